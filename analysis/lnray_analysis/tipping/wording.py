"""Write the estimates in a row of `tipping_points` as text."""

import math
from typing import Any

import pandas as pd


def crossing_text(row: Any, prefix: str) -> str:
    """Write an estimate with its interval, such as "0.52 (0.49 to 0.55)". `prefix` is such as "tipping"."""
    estimate, interval = row[f"{prefix}_text"], interval_text(row, prefix)
    if interval:
        return f"{estimate} ({interval})"
    return estimate or "–"


def interval_text(row: Any, prefix: str) -> str:
    """Write an estimate's interval, or "" if it has none. It is rounded outwards, so that it never shrinks to none."""
    low, high = row[f"{prefix}_low"], row[f"{prefix}_high"]
    if pd.isna(low):
        return ""
    lower = f"{math.floor(_hundredths(low)) / 100:.2f}"
    if pd.isna(high):
        return f"{lower} to > {row['largest_epsilon']:g}"
    return f"{lower} to {math.ceil(_hundredths(high)) / 100:.2f}"


def _hundredths(epsilon: float) -> float:
    """Return a rate in hundredths, free of the error of floating point."""
    return round(100 * epsilon, 6)  # or else 0.57 would be 56.999…, and go down to 0.56
