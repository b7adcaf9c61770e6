"""Rows that deserve a look whatever the models say: copies with different labels, and rows like no other.

The same review stands twice, as "good" and as "bad": one of the two labels is wrong. A blank scan lies among the
digits: it may belong to no class. Neither changes a label.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from lnray.data.samples import chunks
from lnray.data.scaling import share_a_unit
from lnray.diagnosis.models.unlabelled import UNLABELLED

NEIGHBOURS = 10
"""A row's remoteness is its mean distance to so many nearest rows."""
FEWEST_ROWS = 50
"""Fewer rows don't show what is usual."""
SAMPLE_ROWS = 500
"""So many rows are drawn to show what is usual, and at most so many are listed as outliers."""
TAILS = 3.5
"""An outlier's remoteness exceeds the 90th percentile by so many times the way from the median to that percentile."""
TAILS_OF_ANGLES = 2.3
"""The same for angles, which are bounded, and so have no long tail."""
SHARE_OF_PAIR_DISTANCE = 0.8
"""With many columns, it is also at least this share of the usual distance between any two rows."""
SKEWED = 3.0
"""A column is skewed if one of its tails is so many times as long as the other."""
MANY_COLUMNS = 32
WIDEST = 512
"""Wider vectors are projected on so many random directions, which nearly keeps their distances."""
_PAIRS_AT_ONCE = 500_000
_OTHERS_AT_ONCE = 2_000

Scaling = Callable[[np.ndarray], np.ndarray]
"""A function that puts rows [m, d] on a scale where distances say how unlike they are."""


@dataclass(frozen=True, eq=False)
class Oddities:
    """The rows of a dataset that are odd. All arrays are empty if there are none."""

    copy_rows: np.ndarray
    """The rows of all sets of copies whose labels differ, set by set."""
    copy_sets: np.ndarray
    """The number of each such row's set, from 0."""
    outlier_rows: np.ndarray
    """The rows that are like no other, the most remote first."""
    remoteness: np.ndarray
    """Each such row's distance to its neighbours, as a multiple of the usual distance between any two rows."""

    @classmethod
    def of(cls, labels: np.ndarray, inputs: np.ndarray | None, copies: np.ndarray | None, seed: int = 0) -> Self:
        """Look through class numbers [n], vectors [n, d], and the numbers [n] that copies share."""
        return cls(*_conflicting_copies(labels, copies), *_outliers(inputs, np.random.default_rng(seed)))


def _conflicting_copies(labels: np.ndarray, copies: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the labelled rows whose copies have another label, and the number of each one's set."""
    if copies is None:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    rows = np.flatnonzero(labels != UNLABELLED)
    labels_in_set = pd.Series(labels[rows]).groupby(copies[rows]).transform("nunique").to_numpy()
    rows = rows[labels_in_set > 1]
    sets, _ = pd.factorize(copies[rows])
    order = np.argsort(sets, kind="stable")
    return rows[order], sets[order]


def _outliers(inputs: np.ndarray | None, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that lie far from all others, and how far.

    Embeddings and pixels are compared by distance and by angle, and a table's rows by distance in its columns' units.
    """
    if inputs is None or len(inputs) < FEWEST_ROWS:
        return np.empty(0, np.int64), np.empty(0)
    sample = random.permutation(len(inputs))[:SAMPLE_ROWS]
    usual_rows = inputs[sample].astype(np.float64)
    deviation = usual_rows.std(axis=0)
    if share_a_unit(deviation):
        centre = usual_rows.mean(axis=0)
        by_distance = _points(inputs, lambda rows: (rows - centre) / deviation.max(), random)
        by_angle = _points(inputs, _of_length_one, random)
        remoteness = np.maximum(_if_remote(by_distance, sample, TAILS), _if_remote(by_angle, sample, TAILS_OF_ANGLES))
    else:
        remoteness = _if_remote(_points(inputs, _table_scaling(inputs, usual_rows), random), sample, TAILS)
    rows = np.argsort(-remoteness, kind="stable")[: min(np.count_nonzero(remoteness), SAMPLE_ROWS)]
    return rows, remoteness[rows]


def _if_remote(points: np.ndarray, sample: np.ndarray, tails: float) -> np.ndarray:
    """Return the remoteness [n] of each outlier, in usual distances between two rows, and 0 for any other row.

    A row that has near neighbours among a few rows has them among all. So few rows are compared with all others, and
    the work grows only in step with the rows.
    """
    remoteness = np.zeros(len(points))
    usual_points = points[sample]
    distances = _distances(usual_points, _partial_squares(usual_points, usual_points))
    if not distances.any():
        return remoteness
    pair_distance = np.median(distances[distances > 0])

    # With few columns, most rows have close neighbours while those at the edge do not. This keeps them from the list.
    varying_columns = np.count_nonzero(np.ptp(usual_points, axis=0))
    limit = (SHARE_OF_PAIR_DISTANCE + 1 / math.sqrt(varying_columns)) * pair_distance
    candidates = np.flatnonzero(_remoteness(points, usual_points[:FEWEST_ROWS]) > limit)
    among_usual = _remoteness(points[candidates], usual_points)
    farthest = np.argsort(-among_usual, kind="stable")[: min(SAMPLE_ROWS, np.count_nonzero(among_usual > limit))]
    candidates = candidates[farthest]
    remoteness[candidates] = _remoteness(points[candidates], points)

    if remoteness.max() > limit:  # with many columns, all rows are far apart, and the usual remoteness sets the limit
        median, high = np.quantile(_remoteness(usual_points, points), [0.5, 0.9])
        limit = max(limit, high + tails * (high - median))
    return np.where(remoteness > limit, remoteness / pair_distance, 0)


def _points(inputs: np.ndarray, scale: Scaling, random: np.random.Generator) -> np.ndarray:
    """Scale the inputs a chunk at a time, and return them as float32 points [n, at most WIDEST]."""
    width = inputs.shape[1]
    directions = random.standard_normal((width, WIDEST), np.float32) if width > WIDEST else None
    points = []
    for part in chunks(inputs, 200_000):
        columns = scale(inputs[part].astype(np.float64))
        columns = columns.clip(-1_000, 1_000).astype(np.float32)  # so that single precision holds their squares
        points.append(columns if directions is None else columns @ directions)
    return np.concatenate(points)


def _of_length_one(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def _table_scaling(inputs: np.ndarray, usual_rows: np.ndarray) -> Scaling:
    """Return what gives each of a table's columns a unit of its own, and draws in the long tail of a skewed one."""
    low, median, high = np.quantile(usual_rows, [0.05, 0.5, 0.95], axis=0)
    is_skewed = np.maximum(high - median, median - low) > SKEWED * np.minimum(high - median, median - low)
    unit = (high - low) / 3.3  # for a normal column, that is its standard deviation
    if len(unit) >= MANY_COLUMNS:  # among so many, most rows are extreme in one, as a text is in its rare words
        squares = sum(np.square(inputs[part] - median).sum(axis=0) for part in chunks(inputs, 200_000))
        unit = np.maximum(unit, np.sqrt(squares / len(inputs)))
    # A rare category, or a count that is nearly always 0, must not set a row apart by itself.
    is_coarse = (low == high) | ((usual_rows == low) | (usual_rows == high)).all(axis=0)
    unit[is_coarse] = np.ptp(inputs[:, is_coarse].astype(np.float64), axis=0)
    unit[unit == 0] = 1

    def scale(rows: np.ndarray) -> np.ndarray:
        columns = (rows - median) / unit
        columns[:, is_skewed] = np.arcsinh(columns[:, is_skewed])
        return columns

    return scale


def _partial_squares(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the squared distance [points, others] of each pair, less the point's own squared length."""
    squares = points @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", others, others)
    return squares


def _distances(points: np.ndarray, partial_squares: np.ndarray) -> np.ndarray:
    """Turn the points' partial squares into distances. What only rounding has made counts as 0."""
    squared_lengths = np.einsum("ij,ij->i", points, points)[:, None]
    squares = partial_squares + squared_lengths
    return np.sqrt(np.where(squares > 2e-5 * squared_lengths, squares, 0))


def _remoteness(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return each point's mean distance to its nearest others, among which it may be itself."""
    remoteness = np.empty(len(points), np.float32)
    points_at_once = _PAIRS_AT_ONCE // min(len(others), _OTHERS_AT_ONCE)
    for first in range(0, len(points), points_at_once):
        part = slice(first, first + points_at_once)
        blocks = (others[start : start + _OTHERS_AT_ONCE] for start in range(0, len(others), _OTHERS_AT_ONCE))
        nearest = _smallest(np.hstack([_smallest(_partial_squares(points[part], block)) for block in blocks]))
        remoteness[part] = _distances(points[part], nearest).sum(axis=1) / NEIGHBOURS
    return remoteness


def _smallest(squares: np.ndarray) -> np.ndarray:
    """Return the values of a point itself and of its neighbours, which are the smallest of each row."""
    squares.partition(min(NEIGHBOURS, squares.shape[1] - 1), axis=1)
    return squares[:, : NEIGHBOURS + 1].copy()


NO_ODDITIES = Oddities.of(np.empty(0, np.int64), None, None)
