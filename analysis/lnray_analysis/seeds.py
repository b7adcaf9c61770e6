"""Uncertainty over seeds. Arrays have seeds first, and NaN for a missing trial."""

from typing import NamedTuple

import numpy as np
import scipy

CONFIDENCE = 0.95


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    seeds: int


def mean_interval(values: np.ndarray) -> Interval:
    """The mean of `values` [seed] with Student's 95% interval, which one seed doesn't have."""
    values = values[np.isfinite(values)]
    mean = float(values.mean()) if len(values) else np.nan
    if len(values) < 2:
        return Interval(mean, np.nan, np.nan, len(values))
    half = float(half_width(values.std(ddof=1), len(values)))
    return Interval(mean, mean - half, mean + half, len(values))


def p_value(differences: np.ndarray) -> float:
    """Of Student's two-sided test that paired `differences` [seed] have a mean of 0. One seed has none."""
    differences = differences[np.isfinite(differences)].round(12)
    if len(differences) < 2:
        return np.nan
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    if not error:
        return float(not differences.any())
    return float(2 * scipy.special.stdtr(len(differences) - 1, -abs(differences.mean()) / error))


def half_width(std: float | np.ndarray, seeds: int | np.ndarray) -> np.ndarray:
    """Half of Student's 95% interval for a mean of `seeds` values with the standard deviation `std`."""
    return _student(seeds) * std / np.sqrt(seeds)


def resampled_means(values: np.ndarray, resamples: int, generator: np.random.Generator) -> np.ndarray:
    """Seed means [resample, level] of `values` [seed, level], with whole seeds drawn with replacement.

    A plain bootstrap of a few seeds is too narrow: its variance is short by (n − 1)/n and its tails are normal, not
    Student's. Each resample's departure from the mean is stretched to make up for both.
    """
    present = np.isfinite(values)
    mean = np.nanmean(values, axis=0)
    draws = generator.multinomial(len(values), np.full(len(values), 1 / len(values)), resamples).astype(float)
    departure = draws @ np.where(present, values - mean, 0) / np.maximum(draws @ present, 1)
    seeds = np.maximum(present.sum(axis=0), 2)
    stretch = np.sqrt(seeds / (seeds - 1)) * _student(seeds) / scipy.special.ndtri((1 + CONFIDENCE) / 2)
    return mean + stretch * departure


def complete_block(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The seeds and levels (as indices) of a large block of `present` [seed, level] that has no gap.

    A mean over ε must cover the same levels for every seed, or it measures which trials happen to be finished.
    """
    order = np.argsort(-present.sum(axis=1), kind="stable")
    shared = np.logical_and.accumulate(present[order], axis=0)
    sizes = shared.sum(axis=1) * np.arange(1, len(order) + 1)
    last = int(np.flatnonzero(sizes == sizes.max())[-1])
    return order[: last + 1], np.flatnonzero(shared[last])


def _student(seeds: int | np.ndarray) -> np.ndarray:
    return scipy.special.stdtrit(seeds - 1, (1 + CONFIDENCE) / 2)
