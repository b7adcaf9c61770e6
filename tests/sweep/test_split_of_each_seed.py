"""Where lnray draws a split, each seed draws its own, so that an interval includes the luck of the split."""

import numpy as np
import pytest

import lnray
from lnray.sweep.plan import datasets
from support import plan_of, run_here

GRID = {"noise": "uniform", "epsilon": 0.2, "seed": [0, 1, 2], "train": {"epochs": 1}}


@pytest.fixture
def arrays(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(80, 3)), np.arange(80) % 2
    np.savez(tmp_path / "whole.npz", x=x, y=y)
    np.savez(tmp_path / "parted.npz", x=x[:60], y=y[:60], x_test=x[60:], y_test=y[60:])
    return lambda name, **options: {"name": "arrays", "path": str(tmp_path / f"{name}.npz"), **options}


@pytest.mark.parametrize(
    ("name", "options", "splits"),
    [
        ("whole", {}, 3),
        ("whole", {"resplit": False}, 1),
        ("parted", {}, 1),
        ("parted", {"train_size": 30}, 3),
        ("parted", {"validation_size": 10}, 3),
    ],
)
def test_a_sweep_trains_on_the_rows_that_its_seed_draws(tmp_path, arrays, name, options, splits):
    dataset = arrays(name, **options)
    results = run_here({"grid": GRID | {"dataset": dataset}, "save": ["predictions"]}, tmp_path / "out")
    predictions = lnray.load_results(tmp_path / "out", table="predictions").query("split == 'train'")
    rows = {
        seed: tuple(predictions[predictions.trial_id == id]["index"])
        for id, seed in results[["trial_id", "seed"]].values
    }
    assert len(set(rows.values())) == splits
    assert rows == {seed: tuple(lnray.load_dataset(dataset, trial_seed=seed).train.index) for seed in rows}


def test_a_launch_makes_each_seeds_split_once(tmp_path, arrays, monkeypatch):
    split, seeds = lnray.Dataset.split, []

    def noting_split(dataset, samples, seed=0):
        seeds.append(seed)
        return split(dataset, samples, seed)

    monkeypatch.setattr(lnray.Dataset, "split", noting_split)
    run_here({"grid": GRID | {"dataset": arrays("whole"), "noise": ["uniform", "class"]}}, tmp_path / "out")
    assert seeds == [0, 1, 2]


def test_data_with_just_one_split_has_one_id_whatever_resplit_says(arrays):
    def ids(name, **options):
        return list(plan_of({"grid": GRID | {"dataset": arrays(name, **options)}}).trials)

    assert ids("parted") == ids("parted", resplit=False)
    assert ids("whole") == ids("whole", resplit=True) != ids("whole", resplit=False)


@pytest.mark.parametrize(("kept_bytes", "is_made_again"), [(2**30, False), (1, True)])
def test_splits_are_kept_only_while_they_fit_in_memory(arrays, monkeypatch, kept_bytes, is_made_again):
    monkeypatch.setattr(datasets, "KEPT_BYTES", kept_bytes)
    plan = plan_of({"grid": GRID | {"dataset": arrays("whole")}})
    trials = list(plan.trials.values())
    first, *_, again = (plan.arrays.get(trial.array_keys.data, trial.curve) for trial in [*trials, trials[0]])
    assert (again is not first) == is_made_again
    assert np.array_equal(again.data.train.inputs, first.data.train.inputs)
