"""Stratified splits of row numbers."""

import warnings
from fractions import Fraction

import numpy as np

from lnray.errors import InputError


def count(size: float, available: int) -> int:
    """A size below 1 is a share of what is available; any other is a number of samples."""
    return max(1, round(size * available)) if size < 1 else int(size)


def divide(
    rows: np.ndarray, size: float, labels: np.ndarray, random: np.random.Generator, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Take `size` of `rows` in the proportions of their classes. Returns those taken and the rest, both in order."""
    from sklearn.model_selection import StratifiedGroupKFold, train_test_split

    wanted, seed = count(size, len(rows)), int(random.integers(2**32))
    if wanted > len(rows):
        raise InputError(f"{wanted:,} samples are asked for, but only {len(rows):,} are available")
    if wanted == len(rows):
        return rows, rows[:0]
    try:
        if groups is None:
            rest, taken = train_test_split(rows, test_size=wanted, stratify=labels[rows], random_state=seed)
            return np.sort(taken), np.sort(rest)
        share = Fraction(wanted, len(rows))
        available = len(np.unique(groups[rows]))
        share = share.limit_denominator(max(2, min(available, max(10, round(1 / share)))))
        folds = StratifiedGroupKFold(max(2, share.denominator), shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # the caller reports classes that a side lacks
            parts = [part for _, part in folds.split(rows, labels[rows], groups[rows])]
    except ValueError as error:
        raise InputError(f"{wanted:,} of {len(rows):,} samples cannot be split off by class: {error}") from None
    taken = np.sort(rows[np.concatenate(parts[: max(1, share.numerator)])])
    return taken, np.setdiff1d(rows, taken)
