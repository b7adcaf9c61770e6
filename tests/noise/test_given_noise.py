"""Noise that users bring: transition matrices, class maps and real labels."""

import os

import numpy as np
import pandas as pd
import pytest
import torch

import lnray
from lnray.noisy_labels import noisy_table
from support import plan_of, reference, run_here

ANIMALS = np.repeat(["bird", "cat", "dog", "plane"], 5000)


def test_a_class_map_flips_the_named_classes_at_epsilon():
    noisy = lnray.add_noise(ANIMALS, {"name": "matrix", "map": {"cat": "dog", "dog": "cat", "bird": "plane"}}, 0.4)
    realised = pd.crosstab(ANIMALS, noisy, normalize="index").to_numpy()
    expected = [[0.6, 0, 0, 0.4], [0, 0.6, 0.4, 0], [0, 0.4, 0.6, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(realised, expected, atol=0.02)
    assert ((realised == 0) == (np.array(expected) == 0)).all()


MATRIX = [[0.9, 0.1, 0, 0], [0.15, 0.7, 0.15, 0], [0, 0, 1, 0], [0, 0, 0.2, 0.8]]


@pytest.mark.parametrize(
    ("options", "epsilon", "rates"),
    [
        ({}, 0.4, [0.2, 0.6, 0, 0.4]),
        ({"as_given": True}, None, [0.1, 0.3, 0, 0.2]),
        ({"balance": "class"}, 0.9, [0.9, 0.9, 0, 0.9]),
    ],
)
def test_a_matrix_is_scaled_to_epsilon(tmp_path, options, epsilon, rates):
    np.savetxt(tmp_path / "matrix.csv", MATRIX, delimiter=";")
    np.save(tmp_path / "matrix.npy", MATRIX)
    sources = [{"matrix": MATRIX}, {"path": tmp_path / "matrix.csv"}, {"path": tmp_path / "matrix.npy"}]
    first, *rest = (lnray.add_noise(ANIMALS, {"name": "matrix", **source, **options}, epsilon) for source in sources)
    np.testing.assert_allclose((first != ANIMALS).reshape(4, -1).mean(axis=1), rates, atol=0.02)
    assert all((other == first).all() for other in rest)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matrix": np.transpose(MATRIX).tolist()}, "transposed"),
        ({"matrix": [[0.5, 0.5], [0.5, 0.5]]}, "4 classes"),
        ({"matrix": np.eye(4).tolist()}, "no class flips"),
        ({"map": {"cat": "horse"}}, '"horse" not among'),
        ({}, "exactly one"),
    ],
)
def test_a_bad_matrix_is_refused(options, message):
    with pytest.raises(lnray.InputError, match=message):
        lnray.add_noise(ANIMALS, {"name": "matrix", **options}, 0.2)


def test_rates_that_a_matrix_cannot_reach_are_skipped():
    noise = {"name": "matrix", "matrix": MATRIX}
    plan = plan_of({"grid": {"dataset": {"name": "gaussian", "classes": 4}, "noise": noise, "epsilon": [0.6, 0.7]}})
    assert [trial.epsilon for trial in plan.trials.values()] == [0.6]
    assert "0.667" in next(iter(plan.skipped))


@pytest.fixture(scope="module")
def cifar_labels(tmp_path_factory):
    """CIFAR-10's training labels in their order, with stand-ins for the images."""
    labels = pd.read_parquet(reference("data/cifar10-jpeg/train.parquet"), columns=["label"])["label"].to_numpy()
    path, inputs = tmp_path_factory.mktemp("cifar") / "cifar.npz", np.zeros((len(labels), 1))
    np.savez(path, x=inputs, y=labels, x_test=inputs[:100], y_test=labels[:100])
    np.savez(path.with_name("sorted.npz"), x=inputs, y=np.sort(labels))
    return path


@pytest.mark.parametrize(
    ("column", "wrong"),
    {
        "aggre_label": 4505,
        "random_label1": 8617,
        "random_label2": 9061,
        "random_label3": 8820,
        "worse_label": 20104,
    }.items(),
)
def test_cifar10n_gives_the_published_counts(cifar_labels, column, wrong):
    noise = {"name": "labels", "path": reference("data/CIFAR-10_human.pt"), "column": column}
    whole = noisy_table({"name": "arrays", "path": cifar_labels}, noise, None, None, 1, 0)
    assert (len(whole), (whole.clean_label != whole.noisy_label).sum()) == (50_000, wrong)
    part = noisy_table({"name": "arrays", "path": cifar_labels, "train_size": 500}, noise, None, None, 1, 0)
    assert part.noisy_label.tolist() == whole.noisy_label[part["index"]].tolist()
    with pytest.raises(lnray.InputError, match="different order"):
        noisy_table({"name": "arrays", "path": cifar_labels.with_name("sorted.npz")}, noise, None, None, 1, 0)


@pytest.fixture(scope="module")
def exported():
    return noisy_table("digits", "gap_min", None, 0.3, 1, 0)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "npz", "pt"])
def test_labels_are_aligned_by_their_index(tmp_path, exported, suffix):
    path, mixed = tmp_path / f"labels.{suffix}", exported.sample(frac=1, random_state=0)
    arrays = {name: column.to_numpy(copy=True) for name, column in mixed.items()}
    {
        "csv": lambda: mixed.to_csv(path, index=False),
        "parquet": lambda: mixed.to_parquet(path, index=False),
        "xlsx": lambda: mixed.to_excel(path, index=False),
        "npz": lambda: np.savez(path, **arrays),
        "pt": lambda: torch.save(arrays, path),
    }[suffix]()
    found = noisy_table("digits", {"name": "labels", "path": path}, None, None, 1, 0)
    assert found.noisy_label.tolist() == exported.noisy_label.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="index"), "has 1,348 labels, but the dataset's file has 1,797 rows"),
        (lambda f: f[5:], "no label for 5 train rows"),
        (lambda f: f.assign(index=f["index"].to_numpy()[::-1]), "different order"),
        (lambda f: f.assign(index=f["index"].to_numpy()[::-1]).drop(columns="clean_label"), "no better than chance"),
        (lambda f: f.assign(index=0), "different row numbers"),
        (lambda f: f.assign(noisy_label=f.noisy_label + 1), '"10" not among'),
        (lambda f: f.rename(columns={"noisy_label": "crowd"}), "which column"),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, exported, change, message):
    change(exported).to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(lnray.InputError, match=message):
        noisy_table("digits", {"name": "labels", "path": tmp_path / "labels.csv"}, None, None, 1, 0)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("suffix", ["pt", "npy"])
def test_loading_labels_runs_no_code(tmp_path, suffix):
    path, trap = tmp_path / f"labels.{suffix}", MakesAFolder(str(tmp_path / "ran"))
    torch.save({"noisy_label": trap}, path) if suffix == "pt" else np.save(path, np.array([trap]))
    with pytest.raises(lnray.InputError, match="never loaded"):
        noisy_table("digits", {"name": "labels", "path": path}, None, None, 1, 0)
    assert not (tmp_path / "ran").exists()


def test_real_labels_have_no_epsilon_and_train_like_the_noise_that_they_copy(tmp_path, exported):
    exported.to_csv(tmp_path / "labels.csv", index=False)
    noise = ["gap_min", {"name": "labels", "path": tmp_path / "labels.csv"}]
    sweep = {"grid": {"dataset": "digits", "noise": noise, "epsilon": [0.3, 0.5]}, "train": {"epochs": 3}}
    synthetic, _, real = run_here(sweep, tmp_path / "out").itertuples()
    assert (real.labels_id, real.clean_accuracy) == (synthetic.labels_id, synthetic.clean_accuracy)
    assert np.isnan([real.epsilon, real.noisy_accuracy, real.noisy_likelihood]).all()
