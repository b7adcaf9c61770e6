"""Neighbours in time don't vouch for each other's labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import lnray
from diagnosis_fixtures import small_forest  # noqa: F401
from lnray.data.all_rows import all_rows
from lnray.data.splits.time_blocks import time_blocks
from lnray.review.arguments import DiagnoseArguments

RANDOM = np.random.default_rng(0)
MINUTE = np.arange(1_440)
TRUE = MINUTE // 90 % 2
IS_WRONG = MINUTE // 90 == 7
GIVEN = np.where(IS_WRONG, 0, TRUE)
LIGHT = pd.DataFrame({"light": 400 * TRUE + RANDOM.normal(0, 20, len(MINUTE))})
DRIFT = {name: RANDOM.normal(size=len(MINUTE)).cumsum() for name in ("damp", "air")}
DATES = pd.date_range("2021-03-01", periods=len(MINUTE), freq="min")


@pytest.fixture
def rows_of(tmp_path):
    def read(table, **flags):
        table.to_parquet(tmp_path / "room.parquet", index=False)
        return all_rows(DiagnoseArguments(str(tmp_path / "room.parquet"), Path("out"), **flags).resolve_dataset())

    return read


@pytest.mark.parametrize(
    ("columns", "is_shuffled"),
    [
        ({"when": DATES}, True),
        ({"created": 1_600_000_000 + RANDOM.integers(1, 99, len(MINUTE)).cumsum()}, True),
        ({"minute": MINUTE}, True),
        ({"n": MINUTE / 4}, False),
        (DRIFT, False),
    ],
    ids=["dates", "seconds since 1970", "a named counter", "any counter", "only drift"],
)
def test_a_stretch_of_one_label_is_held_out_whole(rows_of, columns, is_shuffled):
    order = RANDOM.permutation(MINUTE) if is_shuffled else MINUTE
    rows = rows_of(LIGHT.assign(**columns, label=GIVEN).iloc[order])
    blocks = rows.groups[np.argsort(order)]
    np.testing.assert_array_equal(np.flatnonzero(np.diff(blocks)), np.flatnonzero(np.diff(GIVEN)))
    assert "neighbours in time" in rows.notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize("true", [TRUE, RANDOM.integers(2, size=len(MINUTE))], ids=["stretches", "a bad hour"])
def test_the_models_dispute_a_wrong_stretch(true):
    labels = np.where(MINUTE // 180 == 3, 0, true)
    inputs = pd.DataFrame({"minute": MINUTE, "light": RANDOM.normal(400 * true, 20), **DRIFT})
    best = lnray.diagnose(labels, inputs).beliefs.argmax(axis=1)
    assert np.sum(best != true) < np.sum(labels != true) / 2


def test_the_users_groups_come_first(rows_of):
    rows = rows_of(LIGHT.assign(when=DATES, room=MINUTE % 7, label=GIVEN), group="room")
    np.testing.assert_array_equal(rows.groups, MINUTE % 7)


def test_dates_that_the_labels_do_not_follow_make_no_blocks(rows_of):
    assert rows_of(LIGHT.assign(when=RANDOM.permutation(DATES), label=GIVEN)).groups is None


@pytest.mark.parametrize("keys", [["target"], ["mean radius"], ["target", "worst area"]], ids=str)
def test_a_sorted_file_is_no_series(keys):
    table = load_breast_cancer(as_frame=True).frame.sort_values(keys)
    labels = np.where(RANDOM.random(len(table)) < 0.05, 1 - table.target, table.target)
    assert time_blocks(table.drop(columns="target").to_numpy(), labels) is None


@pytest.mark.parametrize("seed", range(12))
def test_every_common_class_lies_in_several_blocks(seed):
    random = np.random.default_rng(seed)
    run_count = random.integers(3, 20)
    labels = np.repeat(np.arange(run_count) % random.integers(2, 9), random.integers(100, 300, run_count))
    labels[random.random(len(labels)) < 0.01] = 0
    labels[random.random(len(labels)) < seed / 30] = -1
    blocks = time_blocks(np.arange(len(labels))[:, None], labels).blocks
    assert set(np.diff(blocks)) == {0, 1}
    assert (pd.crosstab(labels, blocks, normalize="index").max(axis=1) < 0.7).all()
