"""Which rows must be held out together, so that no model is asked about a label that it has seen.

Two frames of one video are almost equal. If they lay in different folds, each would vouch for the other's label. So
they form one *fold group*, which is dealt to a fold as a whole.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from lnray.data.splits.copies import copied_rows, for_folds, joined
from lnray.data.splits.copies.distances import nearest_squares, squared_distances
from lnray.errors import InputError

FOLDS = 10
PROBES = 100
"""So many random rows show whether the data has near-copies."""
FEWEST_PROBES = 0.25
"""This share of the probes must have some."""
NEIGHBOURS = 64
"""The distances from each probe to so many of its nearest rows are looked at."""
JUMP = 0.7
"""A row's near-copies lie within this share of the distance to its next neighbour."""
FEWEST_COLUMNS = 8
"""In fewer dimensions, rows lie close together by chance."""


def fold_groups(inputs: np.ndarray, groups: np.ndarray | None, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's fold group [n], from 0. The user's groups stay whole, and so do copies and near-copies."""
    if groups is not None and len(np.unique(groups)) == 1:
        raise InputError("all rows are in one group, so none can be judged by the others. Leave the groups out")
    together = joined(groups, for_folds(copied_rows([inputs])))
    together = joined(together, _near_copies(points, labels))
    return np.arange(len(inputs)) if together is None else together


def _near_copies(points: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Return a number [n] that rows share if they are almost equal and have one label, or None if no rows are.

    It is None too if there are too few rows or columns to tell, or if the sets are merely tight classes.
    """
    if points.shape[1] < FEWEST_COLUMNS or len(points) <= 2 * NEIGHBOURS:
        return None
    radius = _radius_of_near_copies(points, labels)
    if radius is None:
        return None
    from sklearn.neighbors import radius_neighbors_graph

    set_of_row = np.arange(len(points))
    sets_in_each_class = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        neighbours = radius_neighbors_graph(points[rows], radius)
        set_count, set_in_class = connected_components(neighbours, directed=False)
        set_of_row[rows] = rows[set_in_class]  # row numbers, so that the sets of two classes never share a number
        sets_in_each_class.append(set_count)
    if np.median(sets_in_each_class) < FOLDS / 2:  # these are tight classes, and no sets of copies
        return None
    return np.unique(set_of_row, return_inverse=True)[1]


def _radius_of_near_copies(points: np.ndarray, labels: np.ndarray) -> float | None:
    """Return the distance that parts near-copies from other neighbours, or None if the probes show no such distance.

    A probe has near-copies if the distances to its neighbours, in order, make a jump. Enough of the probes must have
    some, and nearly all of those must share their label with their nearest row.
    """
    probes = np.random.default_rng(0).choice(len(points), PROBES, replace=False)
    squares = nearest_squares(points, probes, NEIGHBOURS)
    distances = np.sqrt(squares.clip(min=1e-5))  # nearer than this is float32's rounding
    before_jump = (distances[:, :-1] / distances[:, 1:]).argmin(axis=1)
    inner = distances[np.arange(PROBES), before_jump]
    outer = distances[np.arange(PROBES), before_jump + 1]
    has_jump = inner < JUMP * outer
    if has_jump.mean() < FEWEST_PROBES:
        return None

    nearest_rows = squared_distances(points, probes).argmin(axis=1)
    is_exact_copy = (points[probes] == points[nearest_rows]).all(axis=1)
    has_near_copies = has_jump & ~is_exact_copy
    shares_label = labels[nearest_rows] == labels[probes]
    if has_near_copies.mean() < FEWEST_PROBES or shares_label[has_near_copies].mean() < 0.95:
        return None
    return float(np.median(inner[has_near_copies] + outer[has_near_copies]) / 2)
