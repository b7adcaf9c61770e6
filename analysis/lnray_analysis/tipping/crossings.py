"""Find where a curve of a metric against ε falls to a target, such as half its first value.

Arrays go in, and numbers come out. `epsilon` [level] is the sorted grid. A *step* is the stretch between two levels.

A sweep has thousands of curves, so those on one grid are handled together, and no curve's numbers depend on another's.
A curve has several *versions* that are read alike: its mean, each of its seeds, or each resample of its seeds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from lnray_analysis.statistics.seeds import (
    CONFIDENCE,
    SIGNIFICANCE,
    drawn_seeds,
    half_width,
    mean_interval,
    resampled_means,
)

# A value that equals the target but for rounding has reached it.
_ROUNDING = 1e-9
# A rise counts once it regains this share of the curve's first value.
_CLEAR_RISE = 0.1
# A cliff that lies outside the step in which all seeds had it is taken to lie within half a step, and this much.
_BEYOND_THE_STEP = 0.05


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
        """Return the height [...] of the target for each of `curves` [..., level]."""
        return self.fraction * curves[..., 0] + self.level


class _Fall(NamedTuple):
    """How some `fits` [curve, version, level] that never rise fall to the `heights` [curve, version] of one target.

    `after` [curve, version] is the first level at or below that height, or 0 if there is none.
    """

    fits: np.ndarray
    heights: np.ndarray
    after: np.ndarray


def crossing(epsilon: np.ndarray, values: np.ndarray, fraction: float) -> Crossing:
    """Find where `values` [level] first fall to `fraction` of their value at the smallest ε.

    The crossing is interpolated on a non-increasing fit up to the curve's lowest point. A fraction of 0.5 gives the
    tipping point and 0.95 the tolerance. Levels whose value is NaN are left out.
    """
    epsilon, values = np.asarray(epsilon, dtype=float), np.asarray(values, dtype=float)
    if not 0 < fraction < 1:
        raise ValueError(f"fraction must lie between 0 and 1, not {fraction}")
    if epsilon.ndim != 1 or epsilon.shape != values.shape or not np.all(np.diff(epsilon) > 0):
        raise ValueError("epsilon must be strictly increasing, with one value for each of its levels")
    has_value = np.isfinite(values)
    epsilon, values = epsilon[has_value], values[has_value]
    if len(epsilon) < 2:
        return Crossing()
    ((point,),) = fall_points(epsilon, values[None], [Target(fraction=fraction)])
    return point


def fall_points(epsilon: np.ndarray, means: np.ndarray, targets: Sequence[Target]) -> list[list[Crossing]]:
    """Find for each of the `targets` where each of `means` [curve, level], which have no gaps, first falls to it."""
    levels = epsilon.tolist()
    points_by_target = []
    for fall in _falls(means[:, None], targets):
        estimates = _crossings(epsilon, fall)
        points = []
        for estimate, after in zip(estimates[:, 0].tolist(), fall.after[:, 0].tolist(), strict=True):
            points.append(Crossing(estimate, levels[after - 1], levels[after]) if after else Crossing())
        points_by_target.append(points)
    return points_by_target


def fall_intervals(
    epsilon: np.ndarray, values: np.ndarray, targets: Sequence[Target], resamples: int, generator: np.random.Generator
) -> np.ndarray:
    """Return 95% intervals [target, curve, end] of the ε at which a continuous mean curve falls to each of `targets`.

    `values` are [curve, seed, level]. An interval allows for the seeds by resampling them, and for the grid by taking
    each resample's earliest and latest crossing. An end is infinite if it lies beyond the grid. Both are NaN if the
    interval would rest on a level with one seed.
    """
    intervals = np.full((len(targets), len(values), 2), np.nan)
    seeds_by_level = np.isfinite(values).sum(axis=1)
    starts_with_two = seeds_by_level[:, 0] >= 2
    if not starts_with_two.any():
        return intervals
    draws, repeats = drawn_seeds(values.shape[1], resamples, generator)
    resampled_falls = _falls(resampled_means(values, draws), targets)

    mean = np.nanmean(values, axis=1, keepdims=True)
    is_whole = np.isfinite(values).all(axis=2)
    # A seed that has a gap is never read. The mean only holds its place.
    seed_curves = np.where(is_whole[..., None], values, mean)
    falls = zip(resampled_falls, _falls(mean, targets), _falls(seed_curves, targets), strict=True)
    for number, (of_resamples, of_mean, of_seeds) in enumerate(falls):
        low, high = _resampled_interval(epsilon, of_resamples, repeats, seeds_by_level)
        is_supported = starts_with_two & ~_spans_lone_seed(epsilon, low, high, seeds_by_level)
        shifted_low, shifted_high = _shifted_interval(epsilon, of_mean, of_seeds, is_whole)
        low = np.maximum(np.minimum(low, shifted_low), epsilon[0])
        high = np.maximum(high, shifted_high)
        high[high > epsilon[-1]] = np.inf
        intervals[number, is_supported] = np.column_stack([low, high])[is_supported]
    return intervals


def rises_again(values: np.ndarray) -> bool:
    """Tell whether the seed mean of `values` [seed, level] climbs from an earlier low by more than seeds explain."""
    mean = np.nanmean(values, axis=0)
    regained = mean - np.minimum.accumulate(mean)
    peak = int(regained.argmax())
    if regained[peak] <= _CLEAR_RISE * abs(mean[0]):
        return False
    trough = mean[:peak].argmin()
    rise = mean_interval(values[:, peak] - values[:, trough])
    # With fewer than three seeds the interval is absent or so wide that it would hide every rise.
    return rise.seeds < 3 or rise.low > 0


def _resampled_interval(
    epsilon: np.ndarray, fall: _Fall, repeats: np.ndarray, seeds_by_level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends [curve] of the range that holds the earliest and the latest crossings of 95% of resamples.

    Each version in `fall` stands for as many resamples as its `repeats` [version].
    """
    fits, heights, after = fall
    crosses = after > 0
    fewest_seeds = np.broadcast_to(seeds_by_level.min(axis=1, keepdims=True).clip(min=1), after.shape)
    earliest, latest = np.full(after.shape, np.inf), np.full(after.shape, np.inf)
    earliest[crosses], latest[crosses] = _earliest_and_latest(
        epsilon, fits[crosses], heights[crosses], after[crosses], fewest_seeds[crosses]
    )
    # A resample that starts at or below its target has nothing left to lose.
    starts_below = fits[..., 0] <= heights + _ROUNDING
    earliest[starts_below] = epsilon[0]
    latest[starts_below] = epsilon[0]

    in_each_tail = int(SIGNIFICANCE / 2 * repeats.sum())
    low = np.sort(earliest.repeat(repeats, axis=1))[:, in_each_tail]
    high = np.sort(latest.repeat(repeats, axis=1))[:, -1 - in_each_tail]
    return low, high


def _spans_lone_seed(epsilon: np.ndarray, low: np.ndarray, high: np.ndarray, seeds_by_level: np.ndarray) -> np.ndarray:
    """Mark the intervals [curve] that have a level with fewer than two seeds within them, or next to them."""
    last_level = np.searchsorted(epsilon, high)
    first_level = np.minimum(np.searchsorted(epsilon, low, side="right") - 1, last_level)
    levels = np.arange(len(epsilon))
    is_spanned = (first_level[:, None] <= levels) & (levels <= last_level[:, None])
    return (is_spanned & (seeds_by_level < 2)).sum(axis=1) > 0


def _shifted_interval(
    epsilon: np.ndarray, of_mean: _Fall, of_seeds: _Fall, is_whole: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends [curve] of each mean's crossing, give or take Student's margin of the crossings of single seeds.

    Resampling moves a curve up and down, which cannot carry a cliff past the places at which the seeds had it.
    An interval is empty, from infinity to its negative, unless the mean crosses, and two seeds that are whole do.
    """
    estimates = _crossings(epsilon, of_mean)[:, 0]
    counts = is_whole & (of_seeds.after > 0)  # [curve, seed]
    has_interval = np.isfinite(estimates) & (counts.sum(axis=1) >= 2)
    estimates, counts = estimates[has_interval], counts[has_interval]
    of_seeds = _Fall(*(part[has_interval] for part in of_seeds))

    seed_crossings = np.where(counts, _crossings(epsilon, of_seeds), np.nan)
    margins = half_width(np.nanstd(seed_crossings, axis=1, ddof=1), counts.sum(axis=1))
    lows = estimates - margins
    # A target near the top of a cliff is reached once the earliest few of endless seeds have fallen.
    fallen_shares = _share_of_seeds_that_must_fall(of_seeds, counts)
    is_near_top = fallen_shares < 0.5
    bounds = _lower_bound_of_quantile(seed_crossings[is_near_top], fallen_shares[is_near_top])
    lows[is_near_top] = np.fmin(lows[is_near_top], bounds)

    low, high = np.full(len(is_whole), np.inf), np.full(len(is_whole), -np.inf)
    low[has_interval], high[has_interval] = lows, estimates + margins
    return low, high


def _share_of_seeds_that_must_fall(of_seeds: _Fall, counts: np.ndarray) -> np.ndarray:
    """Return the share [curve] of seeds whose cliffs alone would carry their mean to the target.

    Only a seed that `counts` [curve, seed] takes part. Its cliff is its drop in the step where it crosses, less its
    drop in the gentler of the neighbouring steps. If accuracy falls from 0.9 to 0 at once, the mean has lost 5% when
    5% of the seeds have fallen.
    """
    fits, heights, after = of_seeds
    drops = np.pad(-np.diff(fits), [(0, 0), (0, 0), (1, 1)])  # outside the grid, nothing is known to fall
    cliffs = _at(drops, after) - np.minimum(_at(drops, after - 1), _at(drops, after + 1))
    distance = np.mean(fits[..., 0] - heights, axis=1, where=counts)
    return distance / np.maximum(cliffs.mean(axis=1, where=counts), _ROUNDING)


def _lower_bound_of_quantile(samples: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the lower ends of 95% intervals for the values below which `shares` [curve] of normal populations lie.

    `samples` [curve, seed] are from those populations, with NaN for a gap.
    """
    sizes = np.isfinite(samples).sum(axis=1)
    noncentrality = -scipy.special.ndtri(shares) * np.sqrt(sizes)
    deviations = scipy.special.nctdtrit(sizes - 1, noncentrality, (1 + CONFIDENCE) / 2) / np.sqrt(sizes)
    return np.nanmean(samples, axis=1) - deviations * np.nanstd(samples, axis=1, ddof=1)


def _crossings(epsilon: np.ndarray, fall: _Fall) -> np.ndarray:
    """Return the ε [curve, version] at which each fit passes its height, which is infinite if it never does."""
    crosses = fall.after > 0
    fits, end = fall.fits[crosses], fall.after[crosses]
    start = end - 1
    upper, lower = _at(fits, start), _at(fits, end)
    share_of_step = np.minimum((upper - fall.heights[crosses]) / (upper - lower), 1)
    estimates = np.full(crosses.shape, np.inf)
    estimates[crosses] = (1 - share_of_step) * epsilon[start] + share_of_step * epsilon[end]
    return estimates


def _falls(versions: np.ndarray, targets: Sequence[Target]) -> list[_Fall]:
    """Fit the `versions` [curve, version, level] once, and find how they fall to each of the `targets`."""
    fits = _falling_fit(versions)
    falls = []
    for target in targets:
        heights = target.of(versions)
        is_reached = fits <= heights[..., None] + _ROUNDING
        falls.append(_Fall(fits, heights, after=np.where(heights > 0, is_reached.argmax(axis=-1), 0)))
    return falls


def _at(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return each of `values` [..., level] at its own one of the `levels` [...]."""
    return np.take_along_axis(values, levels[..., None], axis=-1)[..., 0]


def _earliest_and_latest(
    epsilon: np.ndarray, fits: np.ndarray, heights: np.ndarray, after: np.ndarray, seeds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bound where each of `fits` [fit, level] passes its height, within the step of the grid that ends at `after`.

    A curve that steepens and then flattens falls, all through a step, at least as fast as in the gentler of the two
    neighbouring steps. The rest of the step's drop may be a cliff, anywhere in it. So a straight line is placed
    exactly, and a cliff no better than its step.

    A few `seeds` can all have their cliff on one side of a level by luck, which no resampling of them shows. Where
    the seeds that were not seen could carry the mean curve past its height, the bound reaches beyond that level.
    """
    rows = np.arange(len(fits))
    # Column k is the step that ends at level k. Outside the grid, nothing is known to fall.
    slopes = np.zeros((len(fits), len(epsilon) + 1))
    slopes[:, 1:-1] = -np.diff(fits) / np.diff(epsilon)
    slope = slopes[rows, after]
    gentler = np.minimum(slopes[rows, after - 1], slopes[rows, after + 1])
    # Between two steeper steps the curve flattens, and it may do so by as much again within this one.
    least_slope = np.clip(np.minimum(gentler, 2 * slope - gentler), _ROUNDING, slope)

    start, end = epsilon[after - 1], epsilon[after]
    drop_before = fits[rows, after - 1] - heights
    drop_after = heights - fits[rows, after]
    earliest = np.maximum(start, end - (drop_after + _ROUNDING) / least_slope)
    latest = np.minimum(end, start + (drop_before + _ROUNDING) / least_slope)

    cliff_share = 1 - least_slope / slope
    # All the seeds miss a share this large of endless seeds in one sweep of twenty.
    unseen_share = 1 - SIGNIFICANCE ** (1 / seeds)
    unseen_drop = unseen_share * cliff_share * (drop_before + drop_after)
    room = cliff_share**2 * np.minimum((end - start) / 2, _BEYOND_THE_STEP)
    earliest -= np.where(drop_before < unseen_drop, room, 0)
    latest += np.where(drop_after < unseen_drop, room, 0)
    return earliest, np.minimum(latest, epsilon[-1])


def _falling_fit(versions: np.ndarray) -> np.ndarray:
    """Fit `versions` [curve, version, level] by least squares with ones that never rise, flat after their lowest."""
    lowest = versions.argmin(axis=2)
    is_past_lowest = np.arange(versions.shape[2]) > lowest[..., None]
    flattened = np.where(is_past_lowest, _at(versions, lowest)[..., None], versions)
    # Each version is set wholly below the one before it, so that one regression for a curve fits them independently.
    offsets = 2 * np.ptp(flattened, axis=(1, 2), keepdims=True) * np.arange(versions.shape[1])[:, None]
    fits = [scipy.optimize.isotonic_regression(curve.ravel(), increasing=False).x for curve in flattened - offsets]
    return np.reshape(fits, versions.shape) + offsets
