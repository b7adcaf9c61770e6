"""Find the columns that were derived from the given labels, such as counts of votes or a follow-up answer.

Such a column repeats each wrong label, and so hides it from a diagnosis. An honest column follows the true class. It
disagrees with the wrong labels, however strong it is. So the sign of a derived column is that it never disagrees.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from lnray.data.samples import MAX_CLASSES
from lnray.data.splits.leaking_columns import SLIPS
from lnray.data.tables.layout import Cells, ColumnKind

VOTES = "counts votes"
FOLLOW_UP = "is filled in by the label"
RULE = "tells the label"
"""The reasons for which a column is left out."""

MOST_ROWS = 5_000
"""Columns are judged on a sample of this size."""
FEWEST_SURPRISES = 20
"""A blind guess must fail in so many rows that a column gets right, or chance could do it."""
RARE_SLIPS = 0.02
"""Where only its agreement speaks against a column, it may make this share of the mistakes of a blind guess."""
FEW_VALUES = 12
"""Numbers with at most so many values may be codes."""
MOST_TOGETHER = 5
"""So many columns are tried together."""


@dataclass
class _Column:
    """The sampled cells [n] of an input: numbers with NaN for gaps, which stand for words where it has words."""

    name: str
    kind: ColumnKind
    values: np.ndarray

    @cached_property
    def codes(self) -> np.ndarray:
        """A number from 0 for each distinct value. A gap is a value too."""
        return pd.factorize(self.values, use_na_sentinel=False)[0]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The rows that have each code."""
        return np.bincount(self.codes)

    @property
    def holds_categories(self) -> bool:
        """Whether its values are names or codes. Measurements are many, and rare towards their ends."""
        if self.kind == "categorical" or len(self.sizes) <= FEW_VALUES:
            return True
        return self.sizes.mean() >= 10 and np.quantile(self.sizes, 0.1) >= self.sizes.mean() / 3


def derived_columns(cells: Cells, labels: Any, exempt: set[str]) -> dict[str, str]:
    """Return the input columns that follow from the labels, each with the reason. Some input is always left."""
    classes, class_names = pd.factorize(pd.Series(labels))
    labelled_rows = np.flatnonzero(classes >= 0)
    if not 2 <= len(class_names) <= MAX_CLASSES or len(cells.layout.columns) < 2:
        return {}
    rows = _without_copies(np.random.default_rng(0).permutation(labelled_rows)[:MOST_ROWS], cells)
    sample = cells.take(rows)
    classes, sampled_names = pd.factorize(class_names[classes[rows]])
    columns = [column for column in _columns_of(sample) if column.name not in exempt]

    reasons = dict.fromkeys(_vote_counts(columns, classes, list(map(str, sampled_names))), VOTES)
    for column in columns:
        if column.name not in reasons and _is_follow_up(column, classes):
            reasons[column.name] = FOLLOW_UP
    telling = _telling_columns([column for column in columns if column.name not in reasons], classes)
    if telling and _others_would_dispute(sample, {*reasons, *telling}, classes):
        reasons |= dict.fromkeys(telling, RULE)
    return reasons if len(reasons) < len(cells.layout.columns) else {}


def _without_copies(rows: np.ndarray, cells: Cells) -> np.ndarray:
    """Return one of each set of equal rows. A copy agrees with its original, whatever the columns are."""
    sample = cells.take(rows)
    table = np.column_stack([sample.numbers, *(words.codes for words in sample.words.values())])
    return rows[~pd.Index([row.tobytes() for row in table]).duplicated()]


def _columns_of(cells: Cells) -> list[_Column]:
    """Return the columns that have one value in a cell. A date counts by its day."""
    return [
        _Column(column.name, column.kind, values if column.width else np.where(values == "", np.nan, values.codes))
        for column, values in cells.columns_with_values()
        if column.kind != "list"
    ]


# Counts and shares of votes


def _vote_counts(columns: list[_Column], classes: np.ndarray, class_names: list[str]) -> list[str]:
    """Return the names of columns that hold each class's votes or share, if the table has one for every class."""
    candidates = [column for column in columns if column.kind == "numeric" and not (column.values < 0).any()]
    if len(candidates) < len(class_names):
        return []
    table = np.nan_to_num(np.column_stack([column.values for column in candidates]))
    class_means = pd.DataFrame(table).groupby(classes).mean().to_numpy()
    leads = (class_means - table.mean(axis=0)) / (table.std(axis=0) + 1e-12)  # [classes, candidates]

    # Each class takes the column in which it leads most. The names are a second try, since an input may lead more.
    words_of_columns = [_words_of(column.name) for column in candidates]
    is_named = np.array([[name <= words for words in words_of_columns] for name in map(_words_of, class_names)])
    for preference in (leads, leads + 1_000 * is_named):
        chosen = preference.argmax(axis=1)
        are_named = bool(is_named[np.arange(len(chosen)), chosen].all())
        if len(set(chosen)) == len(chosen) and _are_votes(table[:, chosen], classes, are_named):
            return [candidates[position].name for position in np.sort(chosen)]
    return []


def _words_of(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold()))


def _are_votes(counts: np.ndarray, classes: np.ndarray, are_named: bool) -> bool:
    """Tell whether counts [n, classes] are votes of which the label is the winner."""
    for_label = counts[np.arange(len(classes)), classes]
    for_runner_up = np.where(np.arange(counts.shape[1]) == classes[:, None], -1, counts).max(axis=1)
    wins = np.sum(for_label > for_runner_up)
    losses = np.sum(for_label < for_runner_up)
    blind_mistakes = _blind_mistakes(classes)
    if blind_mistakes < FEWEST_SURPRISES or wins < len(classes) / 2:
        return False

    totals = counts.sum(axis=1)
    has_one_total = np.isclose(totals, np.median(totals), rtol=0.02).mean() > 0.5
    if are_named and has_one_total:  # these are opinions, even where the label is not their majority's
        return bool(losses <= blind_mistakes / 2)
    if has_one_total and len(np.unique(counts)) > 2:  # an honest category's one-hot columns have one total too
        return bool(losses <= SLIPS * blind_mistakes)
    # Honest counts that often come close would sometimes lose.
    close_calls = np.sum(for_label - for_runner_up <= 1)
    are_whole = np.array_equal(counts, counts.round())
    return bool(are_whole and close_calls >= FEWEST_SURPRISES and losses <= RARE_SLIPS * close_calls / 2)


# Follow-up answers


def _is_follow_up(column: _Column, classes: np.ndarray) -> bool:
    """Tell whether a column is often filled in for some classes, and never for the others."""
    is_filled = ~np.isnan(column.values)
    class_sizes = np.bincount(classes)
    filled_counts = np.bincount(classes, is_filled)
    filled_shares = filled_counts / class_sizes
    is_asked = filled_shares > filled_shares.max() / 4
    if is_asked.all() or not is_asked.any():
        return False
    usual_share = filled_counts[is_asked].sum() / class_sizes[is_asked].sum()
    # A stray lies in a row of another class, so neither side can show more of them than it has rows.
    expected_strays = usual_share * min(class_sizes[is_asked].sum(), class_sizes[~is_asked].sum())
    strays = filled_counts[~is_asked].sum()
    return bool(usual_share >= 0.25 and expected_strays >= FEWEST_SURPRISES and strays <= RARE_SLIPS * expected_strays)


# Columns from which the label can be read


def _telling_columns(columns: list[_Column], classes: np.ndarray) -> list[str]:
    """Return the names of the columns that tell the label or a part of it: alone, or a few together."""
    names = [column.name for column in columns if _tells_alone(column, classes)]
    with_few_values = [column for column in columns if 1 < len(column.sizes) <= FEW_VALUES]
    return names + _telling_together([column for column in with_few_values if column.name not in names], classes)


def _tells_alone(column: _Column, classes: np.ndarray) -> bool:
    """Tell whether a column is a sub-category, a score that was cut into the classes, or a mark of some classes."""
    is_filled = ~np.isnan(column.values)
    if column.holds_categories and _tells(column.codes[is_filled], classes[is_filled]):
        return True
    if column.kind in ("numeric", "date") and _is_cut_into_classes(column.values[is_filled], classes[is_filled]):
        return True
    # A common value, such as 0 or "none", may stand in just the rows of some classes.
    common_codes = np.flatnonzero(column.sizes >= max(FEWEST_SURPRISES, len(classes) / FEW_VALUES))
    return any(_tells(classes, (column.codes == code).astype(np.int64)) for code in common_codes)


def _tells(clue: np.ndarray, target: np.ndarray) -> bool:
    """Tell whether a row's code in `target` can be read from its code in `clue`, but for rare slips."""
    if not len(clue):
        return False
    blind_mistakes = _blind_mistakes(target)
    repeated_share = 1 - len(pd.unique(clue)) / len(clue)  # the first row of each code is right by definition
    surprises = blind_mistakes * repeated_share
    if repeated_share < 0.5 or surprises < FEWEST_SURPRISES:
        return False
    return bool(len(clue) - _cross_table(clue, target).max(axis=1).sum() <= RARE_SLIPS * surprises)


def _is_cut_into_classes(values: np.ndarray, classes: np.ndarray) -> bool:
    """Tell whether each class has a range of its own, and two of them meet where many rows lie.

    An honest measurement that parts the classes leaves a valley between them, or else makes mistakes.
    """
    if len(values) < 2 * FEWEST_SURPRISES:
        return False
    ranges = np.full((classes.max() + 1, 2), [np.inf, -np.inf])
    np.minimum.at(ranges[:, 0], classes, values)
    np.maximum.at(ranges[:, 1], classes, values)
    ranges = np.array(sorted(map(tuple, ranges[np.isfinite(ranges[:, 0])])))
    if (ranges[:-1, 1] > ranges[1:, 0]).any():
        return False
    low, high = np.quantile(values, [0.01, 0.99])
    reach = (high - low) / 10
    for (_, end), (start, _) in pairwise(ranges):
        cut = (end + start) / 2
        rows_below = np.sum((cut - reach <= values) & (values < cut))
        rows_above = np.sum((cut < values) & (values <= cut + reach))
        if min(rows_below, rows_above) >= max(FEWEST_SURPRISES / 2, len(values) / 100):
            return True
    return False


def _telling_together(columns: list[_Column], classes: np.ndarray) -> list[str]:
    """Return the names of a few columns whose combination tells the label. They are added best first."""
    chosen: list[_Column] = []
    remaining = list(columns)
    while remaining and len(chosen) < MOST_TOGETHER:
        so_far = _combination(chosen, len(classes))
        impurities = [_impurity(so_far * FEW_VALUES + column.codes, classes) for column in remaining]
        chosen.append(remaining.pop(int(np.argmin(impurities))))
        if _tells(_combination(chosen, len(classes)), classes):
            return [column.name for column in _without_needless(chosen, classes)]
    return []


def _without_needless(columns: list[_Column], classes: np.ndarray) -> list[_Column]:
    """Return the columns less each that the others can do without."""
    needed = columns
    for column in columns:
        others = [other for other in needed if other is not column]
        if _tells(_combination(others, len(classes)), classes):
            needed = others
    return needed


def _combination(columns: list[_Column], row_count: int) -> np.ndarray:
    """Return a code [n] for each combination of the columns' values."""
    codes = np.zeros(row_count, np.int64)
    for column in columns:
        codes = pd.factorize(codes * FEW_VALUES + column.codes)[0]
    return codes


def _impurity(clue: np.ndarray, classes: np.ndarray) -> float:
    """Return the share of rows whose class is not that of another row with their clue, which is drawn at random."""
    pairs, rows_of_pair = np.unique(clue * MAX_CLASSES + classes, return_counts=True)
    rows_of_clue = np.bincount(clue)[pairs // MAX_CLASSES]
    return 1 - float(np.sum(rows_of_pair * (rows_of_pair - 1) / np.maximum(rows_of_clue - 1, 1))) / len(clue)


def _cross_table(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how many rows have each pair of codes."""
    width = second.max() + 1
    return np.bincount(first * width + second, minlength=(first.max() + 1) * width).reshape(-1, width)


def _blind_mistakes(target: np.ndarray) -> int:
    """Return the mistakes of always guessing the commonest code."""
    return len(target) - int(np.bincount(target).max())


def _others_would_dispute(cells: Cells, left_out: set[str], classes: np.ndarray) -> bool:
    """Tell whether the other columns predict the labels in part. Text is taken to.

    If they predict none, there is nothing else to judge by. If they predict all, no wrong label is being hidden.
    """
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import KFold, cross_val_predict

    layout = cells.layout
    if set(layout.names("text")) - left_out:
        return True
    name_of_number = np.repeat(layout.names(), [column.width for column in layout.columns])
    numbers = cells.numbers[:, ~np.isin(name_of_number, list(left_out))]
    codes = [words.codes for name, words in cells.words.items() if name not in left_out]
    inputs = np.column_stack([numbers, *codes]).clip(-1e30, 1e30)  # trees work in single precision
    if not inputs.shape[1]:
        return False
    forest = RandomForestClassifier(20, max_leaf_nodes=200, random_state=0)
    guesses = cross_val_predict(forest, inputs, classes, cv=KFold(3))
    mistakes = np.sum(guesses != classes)
    class_shares = np.bincount(classes) / len(classes)
    chance_mistakes = np.sum(1 - class_shares[guesses])
    return bool(RARE_SLIPS / 2 * _blind_mistakes(classes) < mistakes < 0.85 * chance_mistakes)
