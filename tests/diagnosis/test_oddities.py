"""Planted copies and outliers are listed, and ordinary data has none."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine, make_blobs

import lnray
from lnray.diagnosis.oddities import Oddities


def outliers_of(inputs):
    return sorted(Oddities.of(np.zeros(len(inputs), int), inputs, None).outlier_rows)


def ordinary(kind):
    random = np.random.default_rng(0)
    if kind in ("digits", "wine"):
        return {"digits": load_digits, "wine": load_wine}[kind]().data
    if kind == "skewed":
        return random.lognormal(size=(1_500, 4))
    if kind == "categories":  # one of them is rare
        return np.column_stack([np.eye(5)[random.choice(5, 900, p=[0.6, 0.2, 0.1, 0.097, 0.003])], random.random(900)])
    return make_blobs(700, int(kind), centers=3, random_state=0)[0]


@pytest.mark.parametrize("kind", ["2", "20", "600", "digits", "wine", "skewed", "categories"])
def test_only_planted_rows_are_outliers(kind):
    inputs = ordinary(kind)
    assert outliers_of(inputs) == []
    signs = np.random.default_rng(1).choice([-1, 1], (3, inputs.shape[1]))
    inputs[[5, 50, 150]] = inputs.mean(axis=0) + 9 * signs * inputs.std(axis=0)
    assert outliers_of(inputs) == [5, 50, 150]


def test_one_wild_cell_is_found_among_many_rows_whatever_its_unit():
    inputs = np.random.default_rng(0).normal(size=(9_000, 5)) * [1e-4, 1, 1, 1, 1e6]
    inputs[8_765, 0] = 2e-3
    assert outliers_of(inputs) == [8_765]


def test_rows_that_are_all_alike_or_too_few_have_no_outliers():
    assert outliers_of(np.ones((100, 3))) == []
    assert outliers_of(np.eye(20) * np.arange(20) ** 5) == []


def test_only_copies_whose_labels_differ_are_listed():
    inputs, labels = make_blobs(120, 8, centers=3, shuffle=False, random_state=0)
    labels = np.array(["ash", "elm", "oak"], object)[labels]
    inputs[[50, 100]] = inputs[0]
    inputs[2] = inputs[1]  # these agree
    inputs[60], labels[60] = inputs[3], None
    inputs[110] = inputs[70]
    copies = lnray.diagnose(labels, inputs).audited({50: "ash"}).conflicting_copies
    assert copies.groupby("set")["index"].apply(list).tolist() == [[0, 50, 100], [70, 110]]
    assert copies.loc[1, ["given_label", "corrected_label"]].tolist() == ["elm", "ash"]


def test_rows_that_are_equal_by_chance_are_no_copies():
    random = np.random.default_rng(0)
    diagnosis = lnray.diagnose(random.integers(2, size=200), random.integers(2, size=(200, 3)))
    assert diagnosis.conflicting_copies.empty
    assert diagnosis.outliers.empty


def test_an_embedding_of_the_usual_length_that_points_elsewhere_is_an_outlier():
    random = np.random.default_rng(0)
    inputs = random.gamma(0.5, size=(400, 300)) * random.uniform(0.5, 2, (400, 1))  # as a network's features are
    inputs[7] = 5 * (random.random(300) < 0.03)
    assert outliers_of(inputs) == [7]
