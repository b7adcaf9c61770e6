"""Find the columns that give the label away, and so would flatter any model that saw them."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lnray.data.labels import loose
from lnray.data.samples import MAX_CLASSES

RESTATES = "restates the label"
"""The reason for which the label under other names is left out."""
MOST_ROWS = 50_000
"""Columns are judged on a sample of this size."""
SLIPS = 0.05
"""A restatement may make this share of the mistakes of a blind guess, as after a few labels were mended."""
LEAST_KAPPA = 0.2
"""Another annotator's labels agree with the given ones by a Cohen's κ above this."""

_YES_AND_NO = ("yes", "no", "y", "n", "true", "false")
_NAME_OF_A_LABEL = re.compile(r"(?i)label|truth|true|gold|annotat|\brater|\bcoder|worker|vote|predict|\bpred\b")


class _Coded(NamedTuple):
    """A column as `codes` [n], which count its distinct `values` from 1. A gap has the code 0."""

    codes: np.ndarray
    values: list[str]


def restating_columns(frame: pd.DataFrame, labels: Any) -> dict[Any, str]:
    """Return the columns that hold a label and nothing else, each with the reason.

    That is the label under other names or numbers, its one-hot columns, or someone else's label for the row.
    """
    rows = np.random.default_rng(0).choice(len(frame), min(len(frame), MOST_ROWS), replace=False)
    classes = _coded(pd.Series(labels).iloc[rows])
    if not 2 <= len(classes.values) <= MAX_CLASSES:
        return {}
    most_values = _most_values(classes)
    reasons = {}
    follow_from_class = {}  # as each one-hot column does
    for name, cells in frame.items():
        if _count_values(cells.iloc[rows[: 5 * most_values]]) > most_values:  # a glance rules most columns out
            continue
        column = _coded(cells.iloc[rows])
        if not 1 <= len(column.values) <= most_values:
            continue
        if _restates(column, classes):
            reasons[name] = RESTATES
        elif _is_named_like_another_label(name) and _is_second_label(column, classes, LEAST_KAPPA):
            reasons[name] = "another label"
        elif _determines(classes.codes, column.codes, fewest_blind_mistakes=1):
            follow_from_class[name] = column.codes

    if follow_from_class:
        side_by_side = np.column_stack(list(follow_from_class.values()))
        _, combination_of_row = np.unique(side_by_side, axis=0, return_inverse=True)
        if _determine_each_other(combination_of_row, classes.codes):
            reasons |= dict.fromkeys(follow_from_class, RESTATES)
    return reasons


def other_labels(frame: pd.DataFrame, labels: Any) -> list[Any]:
    """Return the columns, of any name, that hold the classes and agree with the labels as another annotator would."""
    rows = np.flatnonzero(pd.Series(labels).notna())[:MOST_ROWS]
    classes = _coded(pd.Series(labels).iloc[rows])
    kappa_without_name = _kappa_without_name(classes)
    names = []
    for name, cells in frame.items():
        if _count_values(cells.iloc[rows[:1_000]]) > _most_values(classes):
            continue
        column = _coded(cells.iloc[rows])
        least_kappa = LEAST_KAPPA if _is_named_like_another_label(name) else kappa_without_name
        if column.values and _is_second_label(column, classes, least_kappa):
            names.append(name)
    return names


def _kappa_without_name(classes: _Coded) -> float:
    """Return the agreement that makes a column a label, although its name does not say so.

    Many inputs hold whole numbers, or yes and no. If the classes are such, it takes more, and with two of them no
    agreement is enough.
    """
    are_like_inputs = all(name.lstrip("-").isdecimal() or name.casefold() in _YES_AND_NO for name in classes.values)
    if not are_like_inputs:
        return LEAST_KAPPA
    return 0.5 if len(classes.values) > 2 else 1


def follows_classes(labels: Any) -> bool:
    """Tell whether the rows stand about in the order of their classes, so that a row's number tells its class."""
    classes = pd.factorize(pd.Series(labels))[0] + 1  # a gap becomes 0
    same_as_previous = (classes[1:] == classes[:-1]).mean()
    class_shares = np.bincount(classes) / len(classes)
    chance = (class_shares**2).sum()
    standard_error = np.sqrt(chance * (1 - chance) / len(classes))
    return bool(same_as_previous > chance + 3 * standard_error)


def _most_values(classes: _Coded) -> int:
    """Return how many values a column of labels may have, with a few spellings of each class and some strays."""
    return 3 * len(classes.values) + 3


def _is_named_like_another_label(name: Any) -> bool:
    """Tell whether a column is named like another labelling of the rows, as "gold", "annotator" or "prediction" are.

    A name with "label" in it counts too, but "target" and "class" don't.
    """
    return bool(_NAME_OF_A_LABEL.search(str(name).replace("_", " ")))


def _count_values(cells: pd.Series) -> int:
    """Count the distinct values of a column, with gaps among them."""
    return len(pd.unique(_hashable(cells)))


def _hashable(cells: pd.Series) -> pd.Series:
    """Return the cells in a form that can be hashed: all as text if any is a list or a record."""
    holds_lists = cells.dtype == object and not all(map(pd.api.types.is_scalar, cells))
    return cells.map(str) if holds_lists else cells


def _coded(cells: pd.Series) -> _Coded:
    """Number a column's values, with one number for all the ways to type a value."""
    spelling_of_row, spellings = pd.factorize(_hashable(cells))
    value_of_spelling, values = pd.factorize(np.array([loose(spelling) for spelling in spellings], object))
    code_of_spelling = np.append(value_of_spelling + 1, 0)  # a gap's spelling is -1, which picks the last
    return _Coded(code_of_spelling[spelling_of_row], list(values))


def _restates(column: _Coded, classes: _Coded) -> bool:
    """Tell whether a column is the label under other names: in all rows, or in those where it is filled in."""
    if _determine_each_other(column.codes, classes.codes):
        return True
    is_filled = column.codes > 0
    return _determine_each_other(column.codes[is_filled], classes.codes[is_filled])


def _determine_each_other(first: np.ndarray, second: np.ndarray) -> bool:
    return _determines(first, second) and _determines(second, first)


def _determines(clue: np.ndarray, target: np.ndarray, fewest_blind_mistakes: int = 5) -> bool:
    """Tell whether a row's code in `target` can be read from its code in `clue`, but for a few slips.

    A blind guess must fail in enough rows, or chance could do it.
    """
    clue_codes, target_codes = clue.max() + 1, target.max() + 1
    pair_of_row = clue.ravel() * target_codes + target.ravel()
    counts = np.bincount(pair_of_row, minlength=clue_codes * target_codes).reshape(clue_codes, target_codes)
    mistakes = len(clue) - counts.max(axis=1).sum()
    blind_mistakes = len(clue) - counts.sum(axis=0).max()
    return bool(blind_mistakes >= fewest_blind_mistakes and mistakes <= SLIPS * blind_mistakes)


def _is_second_label(column: _Coded, classes: _Coded, least_kappa: float) -> bool:
    """Tell whether a column holds the label's own classes, and agrees with it by a Cohen's κ above `least_kappa`."""
    if not set(column.values) <= set(classes.values):
        return False
    is_filled = column.codes > 0
    class_code_of_value = np.array([classes.values.index(value) + 1 for value in column.values])
    second_labels = class_code_of_value[column.codes[is_filled] - 1]
    first_labels = classes.codes[is_filled]

    code_count = len(classes.values) + 1
    second_sizes = np.bincount(second_labels, minlength=code_count)
    first_sizes = np.bincount(first_labels, minlength=code_count)
    chance = second_sizes @ first_sizes / len(first_labels) ** 2
    agreement = (second_labels == first_labels).mean()
    return bool(agreement > chance + least_kappa * (1 - chance))
