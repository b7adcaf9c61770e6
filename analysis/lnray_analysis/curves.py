"""Where one curve of a metric against ε falls to a target, such as half its first value. Arrays in, numbers out."""

from typing import NamedTuple

import numpy as np
import scipy

from lnray_analysis.seeds import CONFIDENCE, mean_interval, resampled_means

__all__ = ["Crossing", "crossing"]

# A value that equals the target but for rounding has reached it.
_ROUNDING = 1e-9
# A rise counts once it regains this share of the curve's first value.
_CLEAR_RISE = 0.1
# A parabola through three levels understates a bend that is sharpest between two of them.
_BEND_MARGIN = 2


class Crossing(NamedTuple):
    """The ε of a crossing and the two grid values around it. All are None if the curve never gets there."""

    estimate: float | None = None
    below: float | None = None
    above: float | None = None


class Target(NamedTuple):
    """What a curve falls to: a `fraction` of its first value, or a fixed `level`."""

    fraction: float = 0
    level: float = 0

    def of(self, curves: np.ndarray) -> np.ndarray:
        """The value [curve] for each of `curves` [curve, level]."""
        return self.fraction * curves[:, 0] + self.level


def crossing(epsilon: np.ndarray, values: np.ndarray, fraction: float) -> Crossing:
    """Where `values` [level] first fall to `fraction` of their value at the smallest of the sorted `epsilon` [level].

    The crossing is interpolated on a non-increasing fit up to the curve's lowest point. A fraction of 0.5 gives the
    tipping point and 0.95 the tolerance. Levels whose value is NaN are left out.
    """
    epsilon, values = np.asarray(epsilon, dtype=float), np.asarray(values, dtype=float)
    if not 0 < fraction < 1:
        raise ValueError(f"fraction must lie between 0 and 1, not {fraction}")
    if epsilon.ndim != 1 or epsilon.shape != values.shape or not np.all(np.diff(epsilon) > 0):
        raise ValueError("epsilon must be strictly increasing, with one value for each of its levels")
    known = np.isfinite(values)
    epsilon, values = epsilon[known], values[known]
    if len(epsilon) < 2:
        return Crossing()
    return fall_to(epsilon, values, Target(fraction=fraction))


def fall_to(epsilon: np.ndarray, values: np.ndarray, target: Target) -> Crossing:
    """Where `values` [level], which have no gaps, first fall to `target`."""
    (estimate,), (after,) = _crossings(epsilon, values[None], target)
    if np.isinf(estimate):
        return Crossing()
    return Crossing(float(estimate), float(epsilon[after - 1]), float(epsilon[after]))


def fall_interval(
    epsilon: np.ndarray, values: np.ndarray, target: Target, resamples: int, generator: np.random.Generator
) -> tuple[float, float]:
    """The 95% interval of the seed mean's fall to `target`, from `values` [seed, level]. See `resampled_interval`."""
    curves = resampled_means(values, resamples, generator)
    estimates, _ = _crossings(epsilon, curves, target)
    # A resample that starts at or below its target has nothing left to lose.
    estimates[curves[:, 0] <= target.of(curves)] = epsilon[0]
    if np.isfinite(values[:, 0]).sum() < 2:
        return np.nan, np.nan
    return resampled_interval(epsilon, values, estimates)


def bend(epsilon: np.ndarray, values: np.ndarray, point: Crossing) -> tuple[float, float]:
    """How much earlier and how much later than `point` the curve `values` [level] may cross, since it isn't straight.

    The crossing was interpolated on a straight line between two levels. A parabola through those and either of their
    neighbours says how far the curve may sag or bulge between them.
    """
    if point.estimate is None or point.below is None:
        return 0, 0
    fit = _falling_fit(values[None])[0]
    slopes = np.diff(fit) / np.diff(epsilon)
    curvatures = np.diff(slopes) / (epsilon[2:] - epsilon[:-2])
    step = int(np.searchsorted(epsilon, point.below))
    before, after = point.estimate - epsilon[step], epsilon[step + 1] - point.estimate
    neighbouring = curvatures[max(step - 1, 0) : step + 1]
    shifts = _BEND_MARGIN * neighbouring * before * after / slopes[step]
    return float(min(-shifts.min(initial=0), before)), float(min(shifts.max(initial=0), after))


def resampled_interval(epsilon: np.ndarray, values: np.ndarray, estimates: np.ndarray) -> tuple[float, float]:
    """The middle 95% of `estimates` [resample], which were made from `values` [seed, level].

    The upper end is infinite if it lies beyond the grid. Both ends are NaN if the interval would rest on a level that
    has a single seed.
    """
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(estimates, [tail, 1 - tail], method="inverted_cdf")
    seeds = np.isfinite(values).sum(axis=0)
    first = max(np.searchsorted(epsilon, low) - 1, 0)
    last = np.searchsorted(epsilon, high)
    if seeds[first : last + 1].min() < 2:
        return np.nan, np.nan
    return float(max(low, epsilon[0])), float(high)


def rises_again(values: np.ndarray) -> bool:
    """Whether the seed mean of `values` [seed, level] climbs from an earlier low by more than its seeds explain."""
    mean = np.nanmean(values, axis=0)
    regained = mean - np.minimum.accumulate(mean)
    peak = int(regained.argmax())
    if regained[peak] <= _CLEAR_RISE * abs(mean[0]):
        return False
    rise = mean_interval(values[:, peak] - values[:, mean[:peak].argmin()])
    # With fewer than three seeds the interval is absent or so wide that it would hide every rise.
    return rise.seeds < 3 or rise.low > 0


def _crossings(epsilon: np.ndarray, curves: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """For each of `curves` [curve, level]: its crossing (infinite if none), and the first level at or past it."""
    fit = _falling_fit(curves)
    heights = target.of(curves)
    reached = fit <= heights[:, None] + _ROUNDING
    after = reached.argmax(axis=1)
    rows = np.flatnonzero((after > 0) & (heights > 0))
    right = after[rows]
    upper, lower = fit[rows, right - 1], fit[rows, right]
    share = np.minimum((upper - heights[rows]) / (upper - lower), 1)
    estimates = np.full(len(curves), np.inf)
    estimates[rows] = (1 - share) * epsilon[right - 1] + share * epsilon[right]
    return estimates, after


def _falling_fit(curves: np.ndarray) -> np.ndarray:
    """The least-squares non-increasing fit of each of `curves` [curve, level] up to its lowest point, then flat."""
    past_lowest = np.arange(curves.shape[1]) > curves.argmin(axis=1)[:, None]
    held = np.where(past_lowest, curves.min(axis=1, keepdims=True), curves)
    # Each curve is set wholly below the one before it, so that a single regression fits them all independently.
    steps = 2 * np.ptp(held) * np.arange(len(held))[:, None]
    fit = scipy.optimize.isotonic_regression((held - steps).ravel(), increasing=False).x
    return fit.reshape(held.shape) + steps
