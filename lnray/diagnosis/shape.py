"""The shape of the noise: where each class's labels go, and whether the errors lie near class boundaries."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

FEWEST_ERRORS = 10
"""An audit must find this many wrong labels before anything is said of where they lie."""
CLEAR_LEAN = 0.1
RESAMPLES = 1_000


def class_table(joint: np.ndarray, rows: int, classes: np.ndarray, is_unjudged: np.ndarray) -> pd.DataFrame:
    """One row for each true class of `joint` [c, c], whose labels are `classes` [c].

    With T the transition matrix, class k's distance from tipping is T[k, k] less the largest other entry of its row,
    and its effective spread is its flip rate over that entry.
    """
    transitions = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
    flips = transitions * (1 - np.eye(len(joint)))
    flip_rate, largest = flips.sum(axis=1), flips.max(axis=1)
    table = pd.DataFrame(
        {
            "flip_rate": flip_rate,
            "mistaken_for": pd.Series(classes[flips.argmax(axis=1)], dtype=object),
            "mistaken_rate": largest,
            "effective_spread": flip_rate / np.maximum(largest, 1e-300),
            "distance_from_tipping": transitions.diagonal() - largest,
        }
    )
    true_rows = rows * joint.sum(axis=1)
    table.loc[true_rows * flip_rate < 0.5, ["mistaken_for", "effective_spread"]] = np.nan  # no row flips
    table.loc[is_unjudged | (true_rows < 0.5)] = np.nan
    table.insert(0, "rows", np.rint(rows * joint.sum(axis=0)).astype(int))
    return table.set_axis(pd.Index(classes, name="class"))


def effective_spread(joint: np.ndarray) -> float:
    """All flips over those that take each class's likeliest way: 1 if each has one way, c − 1 if they are uniform."""
    flips = joint * (1 - np.eye(len(joint)))
    return float(flips.sum() / flips.max(axis=1).sum())


@dataclass(frozen=True)
class Location:
    """`share` of the wrong labels, from `low` to `high` at 95%, are in the half of the rows nearest to a boundary."""

    share: float
    low: float
    high: float

    @property
    def verdict(self) -> Literal["near", "far", "neither"]:
        if self.low > 0.5 and self.share > 0.5 + CLEAR_LEAN:
            return "near"
        return "far" if self.high < 0.5 and self.share < 0.5 - CLEAR_LEAN else "neither"


def locate_errors(
    nearness: np.ndarray, labels: np.ndarray, truths: np.ndarray, weights: np.ndarray, random: np.random.Generator
) -> Location | None:
    """Where the errors of audited rows lie. nearness [m, c] scores the classes; `weights` [m] undo the sampling.

    A row's gap is its true class's score less the runner-up's, as in the paper's gap_min and gap_max. The true class
    is the audit's answer: by the given label, every wrong row would seem to lie beyond a boundary.
    """
    is_wrong = truths != labels
    if min(is_wrong.sum(), np.sum(~is_wrong)) < FEWEST_ERRORS:
        return None
    is_true = truths[:, None] == np.arange(nearness.shape[1])
    gap = nearness[is_true] - np.where(is_true, -np.inf, nearness).max(axis=1)
    order = np.argsort(gap)

    def share_in_near_half(weights: np.ndarray) -> float:
        weights = weights[order]
        is_near = weights.cumsum() - weights / 2 < weights.sum() / 2
        return float(np.average(is_near, weights=weights * is_wrong[order]))

    resampled = [share_in_near_half(weights * random.exponential(size=len(gap))) for _ in range(RESAMPLES)]
    low, high = np.quantile(resampled, [0.025, 0.975])  # the Bayesian bootstrap
    return Location(share_in_near_half(weights), float(low), float(high))
