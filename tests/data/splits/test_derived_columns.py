"""A diagnosis leaves out what follows from the given label, and keeps what follows from the true class."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lnray.data.all_rows import all_rows
from lnray.review.arguments import DiagnoseArguments, with_flags
from lnray.review.display import DatasetDisplay

ROWS = 600
RANDOM = np.random.default_rng(0)
NAMES = np.array(["calm", "rude", "vile"])
TRUE = RANDOM.integers(3, size=ROWS)
GIVEN = np.where(RANDOM.random(ROWS) < 0.12, (TRUE + RANDOM.integers(1, 3, ROWS)) % 3, TRUE)
INPUTS = pd.DataFrame(RANDOM.normal(size=(ROWS, 3)) + 3 * np.eye(3)[TRUE]).round(3).add_prefix("x")
THIRD_VOTE = np.where(RANDOM.random(ROWS) < 0.4, RANDOM.integers(3, size=ROWS), GIVEN)
COIN = RANDOM.integers(2, size=ROWS)
FRACTION = RANDOM.random(ROWS).round(4)


def votes(classes):
    return 2 * np.eye(3)[classes] + np.eye(3)[THIRD_VOTE]


def winning(scores, classes):
    """Swap each row's highest score into the column of its class."""
    rows, best, swapped = np.arange(ROWS), scores.argmax(axis=1), scores.copy()
    swapped[rows, best], swapped[rows, classes] = scores[rows, classes], scores[rows, best]
    return swapped


def named(table, names):
    return dict(zip(names, table.T, strict=True))


UNEVEN_VOTES = RANDOM.integers(0, 9, (ROWS, 3))
SHARES = RANDOM.dirichlet([1, 1, 1], ROWS).round(3)
FORMS = {
    "counts": lambda classes: named(votes(classes), "abc"),
    "uneven counts": lambda classes: named(winning(UNEVEN_VOTES, classes), "abc"),
    "shares": lambda classes: named(winning(SHARES, classes), "abc"),
    "two of the counts": lambda classes: named(votes(classes)[:, :2], "ab"),
    "one-hot columns": lambda classes: named(np.eye(3)[classes], "abc"),
    "one of the one-hot columns": lambda classes: {"is_vile": classes == 2},
    "sub-category": lambda classes: {"kind": np.array(list("abcdef"))[2 * classes + COIN]},
    "sub-category's code": lambda classes: {"code": 100 * classes + (FRACTION * 9).astype(int)},
    "follow-up": lambda classes: {"aimed_at": np.where((classes > 0) & (FRACTION < 0.7), NAMES[COIN], None)},
    "follow-up in words": lambda classes: {"aimed_at": np.where(classes > 0, np.array(["me", "you"])[COIN], "nobody")},
    "amount": lambda classes: {"fine": np.where(classes == 2, 90 * FRACTION + 5, 0)},
    "score": lambda classes: {"score": classes + FRACTION},
    "two answers": lambda classes: {
        "a": np.where(classes == 1, COIN, classes // 2),
        "b": np.where(classes == 1, 1 - COIN, classes // 2),
    },
}


@pytest.fixture
def rows_of(tmp_path):
    def read(table, **flags):
        table.to_csv(tmp_path / "posts.csv", index=False)
        return all_rows(DiagnoseArguments(str(tmp_path / "posts.csv"), Path("out"), **flags).resolve_dataset())

    return read


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_column_goes_if_it_follows_the_given_label_and_stays_if_it_follows_the_true_class(rows_of, form):
    derived = FORMS[form](GIVEN)
    rows = rows_of(INPUTS.assign(**derived, label=NAMES[GIVEN]))
    np.testing.assert_allclose(rows.inputs, INPUTS, atol=1e-6)
    assert all(f'"{name}"' in rows.notes[-1] for name in derived)
    assert with_flags(rows.notes[-1]).endswith("list it under --keep")

    honest = rows_of(INPUTS.assign(**FORMS[form](TRUE), label=NAMES[GIVEN]))
    assert honest.samples.inputs.layout.names() == [*INPUTS, *derived]


@pytest.mark.parametrize(
    "table",
    [
        INPUTS.assign(size=(20 * TRUE + RANDOM.normal(size=ROWS)).round(1)),
        INPUTS.assign(**named(RANDOM.poisson(1 + 7 * np.eye(3)[TRUE]), "abc")),
        pd.DataFrame({"score": TRUE + FRACTION, "noise": RANDOM.normal(size=ROWS)}),
        pd.DataFrame({"kind": 2 * TRUE + COIN, "size": 20 * TRUE + RANDOM.normal(size=ROWS)}),
    ],
    ids=["a valley between the classes", "counts", "nothing else to judge by", "nothing to hide"],
)
def test_strong_columns_stay_beside_clean_labels(rows_of, table):
    assert rows_of(table.assign(label=NAMES[TRUE])).samples.inputs.layout.names() == list(table)


def test_votes_that_are_named_after_the_classes_go_even_if_the_label_is_not_their_majority(rows_of):
    table = INPUTS.assign(**named(votes(TRUE), [f"n_{name}" for name in NAMES]), label=NAMES[GIVEN])
    rows = rows_of(table)
    assert rows.samples.inputs.layout.names() == list(INPUTS)
    assert list(DatasetDisplay(rows, judged_by="").cells(np.arange(3))) == list(INPUTS)


def test_a_column_that_is_kept_stays_what_it_is(rows_of):
    table = INPUTS.assign(score=GIVEN + FRACTION)
    rows = rows_of(table.assign(label=NAMES[GIVEN]), keep="score")
    np.testing.assert_allclose(rows.inputs, table, atol=1e-6)
