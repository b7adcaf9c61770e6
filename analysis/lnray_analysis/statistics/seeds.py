"""Measure uncertainty over seeds. Arrays have seeds first, and NaN for a missing trial."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

CONFIDENCE = 0.95
SIGNIFICANCE = 1 - CONFIDENCE
# The columns that say what a mean over several levels of ε covers.
SPAN = ["seeds", "levels", "smallest_epsilon", "largest_epsilon"]


class Interval(NamedTuple):
    """A mean over `seeds` values, and the ends of its 95% interval."""

    mean: float
    low: float
    high: float
    seeds: int


def mean_interval(values: np.ndarray, least_std: float = 0) -> Interval:
    """Return the mean of `values` [seed] with Student's 95% interval, which one seed doesn't have.

    The values are taken to vary by at least `least_std`.
    """
    values = values[np.isfinite(values)]
    seeds = len(values)
    mean = float(values.mean()) if seeds else np.nan
    if seeds < 2:
        return Interval(mean, np.nan, np.nan, seeds)
    std = max(values.std(ddof=1), least_std)
    margin = float(half_width(std, seeds))
    return Interval(mean, mean - margin, mean + margin, seeds)


def seed_statistics(trials: pd.DataFrame, by: list[str], column: str, *, with_test: bool = False) -> pd.DataFrame:
    """Return each group's `seeds`, `mean`, `std`, `lowest` and `highest`, and Student's `margin`, `low` and `high`.

    On a small test set, seeds often get the same score by luck. So the interval takes them to vary by at least the
    trials' `one_row`, which is what one test row adds to a score. `with_test` adds a `p_value`, which likewise
    tests that the mean is 0.
    """
    grouped = trials.groupby(by, sort=False, dropna=False)
    table = grouped[column].agg(seeds="count", mean="mean", std="std", lowest="min", highest="max").reset_index()
    mean = table["mean"].to_numpy(float)
    seeds = table["seeds"].to_numpy()
    std = np.maximum(table["std"].to_numpy(float), grouped["one_row"].mean().to_numpy(float))
    margin = half_width(std, seeds)
    table = table.assign(margin=margin, low=mean - margin, high=mean + margin)
    return table.assign(p_value=_p_values(mean, std, seeds)) if with_test else table


def _p_values(mean: np.ndarray, std: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Test by Student's two-sided test that values with this `mean` and `std` are 0. One seed has no p.

    Values that don't vary at all give that test no scale. They show only that they have one sign, as coins might.
    """
    mean, std = np.round(mean, 12), np.round(std, 12)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_student = 2 * scipy.special.stdtr(seeds - 1, -np.abs(mean) * np.sqrt(seeds) / std)
    by_signs = np.where(mean == 0, 1, 0.5 ** (seeds - 1.0))
    return np.where(std == 0, by_signs, by_student)


def are_clear(p_values: pd.Series, families: pd.Series, sizes: pd.Series) -> pd.Series:
    """Mark the `p_values` that stay significant among all the tests of their family, of which there are `sizes`.

    This is Benjamini and Hochberg's rule. Where nothing in a family differs, it marks something in at most 5% of runs.
    """
    ranks = p_values.groupby(families).rank(method="max")
    passing = p_values.where(p_values < SIGNIFICANCE * ranks / sizes)
    largest_passing = passing.groupby(families).transform("max")
    return p_values <= largest_passing


def half_width(std: float | np.ndarray, seeds: int | np.ndarray) -> np.ndarray:
    """Return half of Student's 95% interval for a mean of `seeds` values with the standard deviation `std`."""
    return _student_quantile(seeds) * std / np.sqrt(seeds)


def drawn_seeds(seeds: int, resamples: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw whole seeds with replacement. Return the distinct draws [draw, seed], and how often each came up [draw].

    A draw counts how often it has each seed. Five seeds can be drawn in only 126 ways, however many `resamples` are.
    """
    times_drawn = generator.multinomial(seeds, np.full(seeds, 1 / seeds), resamples)
    draws, repeats = np.unique(times_drawn, axis=0, return_counts=True)
    return draws.astype(float), repeats


def resampled_means(values: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return the means [curve, draw, level] of `values` [curve, seed, level] over each of the `draws` [draw, seed].

    A plain bootstrap of a few seeds is too narrow: its variance is short by (n − 1)/n and its tails are normal, not
    Student's. Each resample's departure from the mean is stretched to make up for both.
    """
    is_present = np.isfinite(values)
    mean = np.nanmean(values, axis=1, keepdims=True)
    residuals = np.where(is_present, values - mean, 0)
    departures = draws @ residuals / np.maximum(draws @ is_present.astype(float), 1)

    seeds = np.maximum(is_present.sum(axis=1, keepdims=True), 2)
    normal_quantile = scipy.special.ndtri((1 + CONFIDENCE) / 2)
    stretch = np.sqrt(seeds / (seeds - 1)) * _student_quantile(seeds) / normal_quantile
    return mean + stretch * departures


def means_over_levels(
    epsilon: np.ndarray, seed: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, tuple[float, ...]]:
    """Average one curve's `values` [trial, column] over noisy levels that are the same for every seed.

    Return the means [seed, column], and the `SPAN` that they cover. Clean labels count only where there are no others.
    """
    is_noisy = epsilon != 0
    if is_noisy.any():
        epsilon, seed, values = epsilon[is_noisy], seed[is_noisy], values[is_noisy]
    levels, level_numbers = np.unique(epsilon, return_inverse=True)
    seeds, seed_numbers = np.unique(seed, return_inverse=True)
    matrix = np.full((len(seeds), len(levels), values.shape[1]), np.nan)
    matrix[seed_numbers, level_numbers] = values

    whole_seeds, shared_levels = _largest_whole_rectangle(np.isfinite(matrix[..., 0]))
    means = matrix[whole_seeds][:, shared_levels].mean(axis=1)
    return means, (len(whole_seeds), len(shared_levels), levels[shared_levels[0]], levels[shared_levels[-1]])


def _largest_whole_rectangle(is_present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the seeds and the levels, as indices, of a large part of `is_present` [seed, level] that has no gap.

    A mean over ε must cover the same levels for every seed, or it measures which trials happen to be finished.
    """
    fullest_first = np.argsort(-is_present.sum(axis=1), kind="stable")
    # Row k has the levels that the fullest k + 1 seeds share.
    is_shared = np.logical_and.accumulate(is_present[fullest_first], axis=0)
    seed_counts = np.arange(1, len(fullest_first) + 1)
    sizes = is_shared.sum(axis=1) * seed_counts
    best = int(np.flatnonzero(sizes == sizes.max())[-1])  # of equal sizes, the one with most seeds
    return fullest_first[: best + 1], np.flatnonzero(is_shared[best])


def _student_quantile(seeds: int | np.ndarray) -> np.ndarray:
    """Return the multiple of the standard error that is half the width of a t interval over this many seeds."""
    distinct_counts, places = np.unique(seeds, return_inverse=True)  # a quantile takes long, and few counts differ
    quantiles = scipy.special.stdtrit(distinct_counts - 1, (1 + CONFIDENCE) / 2)
    return quantiles[places].reshape(np.shape(seeds))
