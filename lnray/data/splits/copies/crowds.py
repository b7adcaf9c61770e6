"""Tell one thing that is repeated very often from many things that are alike, as the texts of one template are.

Their inputs look the same in both cases, so the labels decide. A label of -1 is none.
"""

from __future__ import annotations  # so that scipy.sparse loads only when it is used

from itertools import pairwise

import numpy as np
import scipy

from lnray.data.splits.copies.sets import set_sizes

LARGEST_SURE_SET = 10
"""More variants than this are a crowd, which may be no set of copies."""
FEWEST_SETS = 4
"""A class needs this many sets to give a quarter of its rows to a test."""
MANY_SETS = 20
"""A class with this many can be split, however large the largest of them are."""


def is_common(sets: np.ndarray) -> np.ndarray:
    """Mark the rows of the sets that are large enough to be a default, such as a row of zeros or "[deleted]"."""
    return set_sizes(sets) > max(20, len(sets) / 20)


def _class_counts(sets: np.ndarray, labels: np.ndarray) -> scipy.sparse.csr_array:
    """Count the labelled rows [set, class]."""
    is_labelled = (labels >= 0).astype(np.int64)
    return scipy.sparse.csr_array((is_labelled, (sets, labels.clip(0))))


def share_a_label(sets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Tell for each row whether the labels in its set agree: at least halfway from chance to all of them."""
    counts = _class_counts(sets, labels).tocoo()
    class_shares = counts.sum(axis=0) / max(counts.sum(), 1)
    needed = counts.sum(axis=1)[counts.row] * (1 + class_shares[counts.col]) / 2
    return np.isin(sets, counts.row[counts.data >= needed])


def merely_alike(sets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark the rows of crowds that are no copies.

    Where a crowd's labels differ, the little that tells its rows apart is what a model has to learn. Where a few
    crowds make up a class, they show what that class looks like.
    """
    sizes = set_sizes(sets)
    is_kind = ~share_a_label(sets, labels) | _make_up_a_class(sets, labels, FEWEST_SETS - 1)
    return ((sizes > LARGEST_SURE_SET) & is_kind) | ((sizes > 2) & _make_up_a_class(sets, labels, 1))


def _make_up_a_class(sets: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Mark the rows of the `count` largest sets of each class that has little else."""
    counts = _class_counts(sets, labels).tocsc()
    class_like: list[int] = []
    for start, end in pairwise(counts.indptr):
        sizes = counts.data[start:end]
        largest = np.argsort(-sizes, kind="stable")[:count]
        if len(sizes) < MANY_SETS and sizes[largest].sum() > 0.9 * sizes.sum():
            class_like.extend(counts.indices[start:end][largest])
    return np.isin(sets, class_like)
