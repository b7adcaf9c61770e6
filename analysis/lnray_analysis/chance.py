"""What a classifier scores without looking at its inputs, and whether a curve starts clearly above that."""

from typing import Any, NamedTuple

import numpy as np

# A model that learnt nothing passes this many standard errors less than once in 150 times.
_STANDARD_ERRORS = 2.5
# The metrics that have a chance level, the fairest to rare classes first.
METRICS_WITH_CHANCE = ("balanced_accuracy", "clean_accuracy", "auroc")


class Chance(NamedTuple):
    """A metric's value for a classifier that ignores its inputs, and its standard error on the test set."""

    level: float
    error: float


def chance_of(metric: str, curve: Any) -> Chance:
    """From the curve's `classes`, `chance_accuracy`, `imbalance` and `test_size`. NaN where they don't tell."""
    classes = curve["classes"]
    if metric not in METRICS_WITH_CHANCE or not classes >= 2:
        return Chance(np.nan, np.nan)
    largest = _largest_share(curve)
    # Only the largest class's share is stored, so the other classes are taken to be of one size.
    others = np.full(int(classes) - 1, (1 - largest) / (classes - 1))
    size = curve["test_size"]
    counts = np.maximum(size * np.append(others, largest), 1)

    if metric == "clean_accuracy":
        return Chance(largest, np.sqrt(largest * (1 - largest) / size))
    if metric == "balanced_accuracy":
        recall = 1 / classes
        return Chance(recall, np.sqrt(np.sum(recall * (1 - recall) / counts)) / classes)
    # Each class against the rest is a Mann-Whitney statistic, and c of them hold c − 1 comparisons.
    variances = (size + 1) / (12 * counts * np.maximum(size - counts, 1))
    return Chance(0.5, np.sqrt(variances.mean() / (classes - 1)))


def is_at_chance(by_seed: np.ndarray, chance: Chance) -> bool:
    """Whether the luck of the test set and of the seeds could explain how far `by_seed` [seed] lies above chance."""
    by_seed = by_seed[np.isfinite(by_seed)]
    if len(by_seed) == 0:
        return False
    seed_error = by_seed.std(ddof=1) / np.sqrt(len(by_seed)) if len(by_seed) > 1 else 0
    error = np.hypot(np.nan_to_num(chance.error), seed_error)
    return bool(by_seed.mean() - chance.level <= _STANDARD_ERRORS * error + 1e-9)


def _largest_share(curve: Any) -> float:
    """`chance_accuracy`, or without it the least that `imbalance` allows: exact for equal classes, and for two."""
    if np.isfinite(curve["chance_accuracy"]):
        return curve["chance_accuracy"]
    ratio = curve["imbalance"] if np.isfinite(curve["imbalance"]) else 1
    return ratio / (ratio * (curve["classes"] - 1) + 1)
