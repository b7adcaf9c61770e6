"""Distances from a few rows, the probes, to all the others."""

import numpy as np

_BLOCK_VALUES = 2**17
"""So many distances are worked out at once, which fit the processor's cache."""


def squared_distances(points: np.ndarray, probes: np.ndarray, part: slice = slice(0, None)) -> np.ndarray:
    """Return the squared distances [probes, rows] to a part of the points [n, d]. A probe's to itself is infinite."""
    others = points[part]
    probe_points = points[probes]
    squares = (-2 * probe_points) @ others.T
    squares += np.einsum("ij,ij->i", others, others)
    squares += np.einsum("ij,ij->i", probe_points, probe_points)[:, None]
    places = probes - part.start
    is_in_part = (places >= 0) & (places < len(others))
    squares[is_in_part, places[is_in_part]] = np.inf
    return squares


def nearest_squares(points: np.ndarray, probes: np.ndarray, count: int) -> np.ndarray:
    """Return each probe's squared distances [probes, count] to its nearest other points, in rising order."""
    step = max(8 * count, _BLOCK_VALUES // len(probes))
    nearest_of_parts = []
    for start in range(0, len(points), step):
        squares = squared_distances(points, probes, slice(start, start + step))
        nearest_of_parts.append(_smallest(squares, count))
    return np.sort(_smallest(np.hstack(nearest_of_parts), count))


def _smallest(squares: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` of the smallest values in each row, in any order. The rows are shuffled in place."""
    squares.partition(min(count, squares.shape[1]) - 1, axis=1)
    return squares[:, :count].copy()
