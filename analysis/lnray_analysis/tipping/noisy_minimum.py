"""Find where noisy test accuracy is lowest. The paper's claims on trained networks are about this (its section 4).

A grid can't show whether the bottom of the curve is round, as for a model that fails gradually, or a corner, as for
the Bayes classifier. A parabola places a corner too late, and two lines place a round bottom too early. So both are
fitted, and the estimate lies midway between them. Only where a parabola describes the whole neighbourhood better
than two lines do is it used alone.

The foot of a cliff fits neither shape, so the interval doesn't rest on the fits. See `minimum_interval`.
"""

from collections.abc import Callable

import numpy as np
import scipy

from lnray_analysis.statistics.seeds import SIGNIFICANCE
from lnray_analysis.tipping.crossings import Crossing

# A fit takes the levels within one step of the lowest or within this much ε. A wide fit takes twice as much of both.
_REACH = 0.1
# How many places for the bottom are tried.
_CANDIDATES = 81

# A shape turns distances to the bottom [candidate, level] into the columns of a linear fit [candidate, level, column].
Shape = Callable[[np.ndarray], np.ndarray]


def minimum(epsilon: np.ndarray, values: np.ndarray) -> Crossing:
    """Return the ε at which `values` [level] are lowest, and the grid values around it.

    There is no estimate if they are lowest at an end of the grid, or fall to a floor and stay there.
    """
    lowest = int(values.argmin())
    if lowest == 0 or values[-1] <= values[lowest]:
        return Crossing()
    near, wide = _levels_around(epsilon, lowest, reach=1), _levels_around(epsilon, lowest, reach=2)
    candidates = np.linspace(epsilon[near][0], epsilon[near][-1], _CANDIDATES)[1:-1]
    # The nearest to the lowest level come first, so that they win where the fit can't tell.
    candidates = candidates[np.abs(candidates - epsilon[lowest]).argsort()]

    vertex, _ = _best_fit(epsilon[near], values[near], candidates, _parabola)
    corner, explained_by_lines = _best_fit(epsilon[wide], values[wide], candidates, _two_lines)
    wide_vertex, explained_by_parabola = _best_fit(epsilon[wide], values[wide], candidates, _parabola)
    estimate = wide_vertex if explained_by_parabola > explained_by_lines else (vertex + corner) / 2
    return Crossing(estimate, float(epsilon[lowest - 1]), float(epsilon[lowest + 1]))


def minimum_interval(epsilon: np.ndarray, values: np.ndarray, least_std: float = 0) -> tuple[float, float]:
    """Return the 95% interval of the ε at which the continuous mean curve of `values` [seed, level] is lowest.

    It spans all levels that a paired test can't tell from the lowest, and one more level on each side, because the
    bottom may lie between two levels. That holds for any curve that falls and then rises, whatever its shape.

    The upper end is infinite if the curve may be lowest at the last level. Both ends are NaN if the lowest level has
    one seed. Paired differences are taken to vary by at least `least_std`.
    """
    lowest = int(np.nanmean(values, axis=0).argmin())
    if np.isfinite(values[:, lowest]).sum() < 2:
        return np.nan, np.nan
    # The level that is truly lowest could lose by luck to any of the others, so they share the 5%.
    significance = SIGNIFICANCE / (len(epsilon) - 1)
    candidates = np.flatnonzero(~_are_clearly_positive(values - values[:, [lowest]], significance, least_std))
    before, after = candidates[0] - 1, candidates[-1] + 1
    low = epsilon[max(before, 0)]
    high = epsilon[after] if after < len(epsilon) else np.inf
    return float(low), float(high)


def _are_clearly_positive(differences: np.ndarray, significance: float, least_std: float) -> np.ndarray:
    """Test by Student's one-sided test that each mean of `differences` [seed, level] is above 0. It takes two seeds."""
    has_two = np.isfinite(differences).sum(axis=0) >= 2
    differences = differences[:, has_two]
    is_present = np.isfinite(differences)
    seeds = is_present.sum(axis=0)
    standard_error = np.maximum(differences.std(axis=0, ddof=1, where=is_present), least_std) / np.sqrt(seeds)
    margin = scipy.special.stdtrit(seeds - 1, 1 - significance) * standard_error
    is_clear = np.zeros_like(has_two)
    is_clear[has_two] = differences.mean(axis=0, where=is_present) > margin
    return is_clear


def _levels_around(epsilon: np.ndarray, level: int, reach: int) -> np.ndarray:
    """Mark the levels within `reach` steps of the grid, or `reach` times `_REACH`, of `level`."""
    steps = np.abs(np.arange(len(epsilon)) - level)
    distance = np.abs(epsilon - epsilon[level])
    return (steps <= reach) | (distance <= reach * _REACH + 1e-9)


def _parabola(distance: np.ndarray) -> np.ndarray:
    """Return the terms [..., 2] of a parabola whose vertex is at distance 0: a constant and the square."""
    return np.stack([np.ones_like(distance), distance**2], axis=-1)


def _two_lines(distance: np.ndarray) -> np.ndarray:
    """Return the terms [..., 3] of two lines that meet at distance 0: a constant, and the distance on each side."""
    return np.stack([np.ones_like(distance), np.minimum(distance, 0), np.maximum(distance, 0)], axis=-1)


def _best_fit(epsilon: np.ndarray, values: np.ndarray, candidates: np.ndarray, shape: Shape) -> tuple[float, float]:
    """Return the candidate at which a bottom of this `shape` fits `values` best, and the sum of squares it explains."""
    basis, _ = np.linalg.qr(shape(epsilon - candidates[:, None]))
    explained = ((values @ basis) ** 2).sum(axis=1)  # [candidate]
    is_best = explained >= explained.max() - 1e-12
    return float(candidates[is_best.argmax()]), float(explained.max())
