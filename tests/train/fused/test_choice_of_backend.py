from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lnray
from lnray.train.checkpoint import Checkpoint
from lnray.train.fused import trainer
from lnray.train.learners import driver
from support import plan_of, run_here

DATA = {"name": "gaussian", "classes": 3, "train_per_class": 30}
METRICS = ["clean_accuracy", "auroc", "noisy_likelihood", "train_loss", "memorized", "selection_recall"]
OWN_LOSS, OWN_MODEL = (f"{Path(__file__).with_name('subclasses.py')}:{name}" for name in ("Generalised", "Mlp"))


def sweep(train=None, **axes):
    grid = {"dataset": DATA, "noise": "uniform", "epsilon": 0.3, "seed": [0, 1]}
    return {"grid": grid | axes, "train": {"epochs": 12, "lr": 0.02} | (train or {})}


@pytest.fixture
def fused_epochs(monkeypatch):
    """The first epoch of each call to the compiled loops."""
    calls, original = [], trainer.Trainer.train
    monkeypatch.setattr(trainer.Trainer, "train", lambda self, until: calls.append(self.epoch) or original(self, until))
    return calls


@pytest.mark.parametrize(
    ("changes", "fused"),
    [
        ({}, True),
        ({"train": {"backend": "torch"}}, False),
        ({"train": {"precision": "bf16"}}, False),
        ({"model": {"name": "mlp", "hidden": [200, 200]}}, False),
        ({"model": {"name": "mlp", "hidden": [200, 200]}, "train": {"backend": "fused"}}, True),
        ({"method": OWN_LOSS}, False),
        ({"model": OWN_MODEL}, False),
    ],
)
def test_the_compiled_loops_train_only_what_they_know(tmp_path, fused_epochs, changes, fused):
    assert len(run_here(sweep(**changes), tmp_path)) == 2
    assert bool(fused_epochs) == fused


@pytest.mark.parametrize(
    ("changes", "reason"), [({"method": ["ce", OWN_LOSS]}, "the method"), ({"model": ["mlp", OWN_MODEL]}, "the model")]
)
def test_forcing_the_backend_skips_what_it_lacks_and_says_why(changes, reason):
    plan = plan_of(sweep({"backend": "fused"}, **changes))
    assert len(plan.trials) == 2
    assert f"the fused backend does not have {reason}" in str(plan.skipped)


def test_trials_that_ask_for_different_backends_do_not_share_a_pack(tmp_path):
    grid = sweep()["grid"]
    backends = {"uniform": "fused", "gap_max": "torch"}
    blocks = [grid | {"seed": 0, "noise": noise, "train": {"backend": name}} for noise, name in backends.items()]
    assert run_here(sweep() | {"grid": blocks}, tmp_path).pack_size.tolist() == [1, 1]


def test_both_backends_store_the_same_ids_results_and_histories(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "_MOST_WAITING", 1000)  # so that a history is scored in several parts
    tables = {}
    for backend in ("fused", "torch"):
        grid = sweep({"backend": backend}, method=["ce", "cl_both", "coteaching", "forward"])
        results = run_here(grid, tmp_path / backend).set_index("trial_id")[[*METRICS, "told_noise"]]
        history = lnray.load_results(tmp_path / backend, table="history").set_index(["trial_id", "epoch"])
        tables[backend] = results.sort_index(), history[["clean_accuracy", "train_loss"]].sort_index()
    for fused, expected in zip(tables["fused"], tables["torch"], strict=True):
        assert len(expected) >= 8
        pd.testing.assert_frame_equal(fused, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("first", "second", "resumed_at"), [("auto", "auto", [5]), ("torch", "auto", []), ("auto", "torch", [])]
)
def test_a_stopped_fit_goes_on_under_either_backend(tmp_path, monkeypatch, fused_epochs, first, second, resumed_at):
    def run(folder, backend):
        return run_here(sweep({"backend": backend, "checkpoint_seconds": 0}, method="elr"), tmp_path / folder)

    def save_and_stop(self, state, save=Checkpoint.save):
        save(self, state)
        raise KeyboardInterrupt

    expected = run("whole", "auto").sort_values("seed")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        run("resumed", first)
    fused_epochs.clear()
    found = run("resumed", second).sort_values("seed")
    assert fused_epochs[:1] == resumed_at
    np.testing.assert_allclose(found.train_loss, expected.train_loss, atol=1e-4)
    assert sorted(lnray.load_results(tmp_path / "resumed", table="history").epoch) == [5, 5, 10, 10, 12, 12]
