"""The opinion of a forest, which finds the thresholds and rules of a table that regressions miss.

A full forest takes most of a diagnosis's time, and many tables gain nothing by it. So a few trees are grown first, and
the rest only if those few tell something new.
"""

import math

import numpy as np
from scipy.sparse import coo_array

from lnray.data.samples import chunks
from lnray.diagnosis.models import trees

FIRST_TREES = 8
TREES = 56
LEAST_NEWS = 0.04
"""The forest is grown in full if its first trees add this share to what the regressions explain of the labels."""
SHARE_SEEN = 0.55
ROWS_A_TREE = 6_000
"""A tree learns from `SHARE_SEEN` of the rows, but from no more than these."""
_BATCH_VALUES = 1_000_000
"""Trees grow together until their rows times their thresholds are so many."""
_VOTING_ROWS = 2**15
"""So many rows go down the trees at once."""


def suits_a_forest(inputs: np.ndarray, class_count: int) -> bool:
    """Tell whether trees are worth their time. They help on tables: inputs that are narrow or have yes/no columns."""
    width = inputs.shape[1]
    if class_count > 50 or width > 2_000:
        return False
    if width < 100:
        return True
    sample = _sample(inputs)
    lowest = sample.min(axis=0)
    highest = sample.max(axis=0)
    is_extreme = (sample == lowest) | (sample == highest)
    has_two_values = is_extreme.all(axis=0) & (lowest < highest)
    return bool(has_two_values.any())


def forest_opinion(
    inputs: np.ndarray,
    one_hot: np.ndarray,
    fold_groups: np.ndarray,
    regressions: list[np.ndarray],
    random: np.random.Generator,
) -> np.ndarray:
    """Return a forest's opinion of the labels [c, n]. It has more trees if it adds to the regressions' opinions."""
    forest = _Forest(inputs, one_hot, fold_groups, random)
    forest.add_trees(min(FIRST_TREES, TREES))
    explained_before, explained_after = _explained(one_hot, [*regressions, forest.opinion()])[-2:]
    if explained_after > (1 + LEAST_NEWS) * explained_before:
        forest.add_trees(TREES - FIRST_TREES)
    return forest.opinion()


def _explained(one_hot: np.ndarray, opinions: list[np.ndarray]) -> list[float]:
    """Return the labels' sum of squares that the first opinion explains, that the first two do, and so on."""
    class_shares = one_hot.mean(axis=1, keepdims=True)
    deviations = np.stack([(scores - class_shares).ravel() for scores in [*opinions, one_hot]])
    products = (deviations[:-1] @ deviations.T).astype(np.float64)
    sums_of_squares = []
    for count in range(1, len(opinions) + 1):
        with_labels = products[:count, -1]
        weights = np.linalg.lstsq(products[:count, :count], with_labels, rcond=1e-5)[0]
        sums_of_squares.append(float(weights @ with_labels))
    return sums_of_squares


class _Forest:
    """The votes of the trees so far. Each tree learns from some fold groups, and votes on the rows of all others."""

    def __init__(
        self, inputs: np.ndarray, one_hot: np.ndarray, fold_groups: np.ndarray, random: np.random.Generator
    ) -> None:
        self._values = _tree_values(inputs)
        self._labels = one_hot.argmax(axis=0)
        self._fold_groups = fold_groups
        self._group_count = fold_groups.max() + 1
        self._random = random
        # One vote to begin with, in case every tree sees a row.
        self._votes = np.tile(one_hot.mean(axis=1), (len(inputs), 1))  # [n, c]

    def opinion(self) -> np.ndarray:
        """Return the mean vote [c, n]."""
        votes = np.ascontiguousarray(self._votes.T)
        return votes / votes.sum(axis=0)

    def add_trees(self, count: int) -> None:
        """Grow so many more trees, and add their votes."""
        row_count, width = self._values.shape
        rows_a_batch = _BATCH_VALUES // trees.candidate_count(width)
        batch_size = max(1, int(rows_a_batch / min(ROWS_A_TREE, SHARE_SEEN * row_count)))
        for start in range(0, count, batch_size):
            self._add_batch(min(batch_size, count - start))

    def _add_batch(self, count: int) -> None:
        """Grow so many trees together, and add their votes."""
        # Of a few large groups, a tree sees the usual share, and then only some of their rows.
        share_of_groups = min(SHARE_SEEN, max(ROWS_A_TREE / len(self._labels), 100 / self._group_count))
        is_group_seen = self._random.random((count, self._group_count), np.float32) < share_of_groups
        is_group_seen = is_group_seen[is_group_seen.any(axis=1)]
        if not len(is_group_seen):
            return
        is_seen = is_group_seen.take(self._fold_groups, axis=1)  # [trees, n]
        samples = [self._at_most_a_trees_rows(np.flatnonzero(marks)) for marks in is_seen]
        class_count = self._votes.shape[1]
        grown = trees.grow(self._values, self._labels, class_count, samples, self._random)

        step = math.ceil(_VOTING_ROWS / len(samples))
        for start in range(0, len(self._labels), step):
            part = slice(start, start + step)
            roots, rows = np.nonzero(~is_seen[:, part])
            leaves = grown.leaves(self._values[part], rows, roots)
            shape = (len(self._votes[part]), len(grown.class_shares))
            self._votes[part] += coo_array((np.ones(len(rows), np.float32), (rows, leaves)), shape) @ grown.class_shares

    def _at_most_a_trees_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows if len(rows) <= ROWS_A_TREE else self._random.choice(rows, ROWS_A_TREE, replace=False)


def _tree_values(inputs: np.ndarray) -> np.ndarray:
    """Return the inputs as float32 [n, d], moved and scaled so that no value overflows and close ones stay apart.

    A column whose median is its highest value is turned over, since a tree only parts off what lies above a value.
    """
    centre = np.median(_sample(inputs).astype(np.float64), axis=0)
    above = inputs.max(axis=0) - centre
    below = centre - inputs.min(axis=0)
    unit = np.where(above > 0, 1, -1) * np.maximum(np.maximum(above, below), 1e-300)
    values = np.empty(inputs.shape, np.float32)
    for rows in chunks(inputs, 200_000):
        values[rows] = (inputs[rows] - centre) / unit
    return values


def _sample(inputs: np.ndarray) -> np.ndarray:
    """Return up to 500 rows, from all over the inputs."""
    return inputs[:: 1 + len(inputs) // 500]
