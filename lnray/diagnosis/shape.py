"""The shape of the noise: where each class's labels go, and whether the errors lie near class boundaries.

Suppose that 70% of the cats are labelled cat, 20% dog and 10% fox. Their flip rate is then 0.3, and their effective
spread is 0.3 / 0.2. Their own label leads the likeliest other by 0.7 − 0.2, which is the column
`distance_from_tipping`. At 0 or below, a class is *outvoted*.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

FEWEST_ERRORS = 10
"""An audit must find this many wrong labels, and as many right ones, before anything is said of where errors lie."""
CLEAR_LEAN = 0.1
"""Errors lie near or far only if their share in the near half differs from a half by more than this."""
RESAMPLES = 1_000
HALF_A_ROW = 0.5
"""An expected number of rows that is below this counts as none."""


def transition_matrix(joint: np.ndarray) -> np.ndarray:
    """Return p(given label | true class) [c, c] from the joint. A class without rows gets zeros."""
    return joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)


def flips_of(matrix: np.ndarray) -> np.ndarray:
    """Return a copy of a matrix of true classes and given labels [c, c] that has zeros for the right labels."""
    return matrix * (1 - np.eye(len(matrix)))


def scaled_to_wrong_count(chances: np.ndarray, labels: np.ndarray, wrong_count: float) -> np.ndarray:
    """Scale all odds of a wrong label in the chances [n, ...], so that they expect `wrong_count` wrong labels."""
    at_label = (np.arange(len(labels)), labels)
    others = chances + 1e-100
    others[at_label] = 0
    p_wrong = others.sum(axis=1)
    log_odds = np.log(p_wrong) - np.log(chances[at_label] + 1e-100)
    wrong_count = np.clip(wrong_count, 1e-6, len(labels) - 1e-6)

    largest_shift = np.abs(log_odds).max() + 40
    shift = brentq(lambda shift: expit(log_odds + shift).sum() - wrong_count, -largest_shift, largest_shift)
    scaled = others * (expit(log_odds + shift) / p_wrong)[:, None]
    scaled[at_label] = expit(-log_odds - shift)
    return scaled


def class_table(joint: np.ndarray, row_count: int, class_values: np.ndarray, is_unjudged: np.ndarray) -> pd.DataFrame:
    """Describe the noise in each true class of the joint [c, c]. A class that is unjudged [c] or empty gets NaN."""
    transitions = transition_matrix(joint)
    flips = flips_of(transitions)
    flip_rate = flips.sum(axis=1)
    largest_flip = flips.max(axis=1)
    table = pd.DataFrame(
        {
            "flip_rate": flip_rate,
            "mistaken_for": pd.Series(class_values[flips.argmax(axis=1)], dtype=object),
            "mistaken_rate": largest_flip,
            "effective_spread": flip_rate / np.maximum(largest_flip, 1e-300),
            "distance_from_tipping": transitions.diagonal() - largest_flip,
        }
    )
    rows_by_true_class = row_count * joint.sum(axis=1)
    has_no_flips = rows_by_true_class * flip_rate < HALF_A_ROW
    table.loc[has_no_flips, ["mistaken_for", "effective_spread"]] = np.nan
    table.loc[is_unjudged | (rows_by_true_class < HALF_A_ROW)] = np.nan

    rows_by_label = np.rint(row_count * joint.sum(axis=0)).astype(int)
    table.insert(0, "rows", rows_by_label)
    return table.set_axis(pd.Index(class_values, name="class"))


def effective_spread(joint: np.ndarray) -> float:
    """Divide all flips by those that go to each class's likeliest other label.

    That gives 1 if each class flips one way, and c − 1 if the flips are uniform.
    """
    flips = flips_of(joint)
    return float(flips.sum() / flips.max(axis=1).sum())


@dataclass(frozen=True)
class ErrorLocation:
    """How many of the wrong labels lie near a class boundary, as an audit estimates it.

    Attributes
    ----------
    share : float
        The share of the wrong labels that lie in the half of the rows that is nearest to a boundary.
    low, high : float
        The ends of its 95% interval.
    verdict : {"near", "far", "neither"}
        Where the errors lie.

    Examples
    --------
    >>> import lnray
    >>> from sklearn.datasets import make_blobs
    >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
    >>> labels = true.copy()
    >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
    >>> diagnosis = lnray.diagnose(labels, inputs, checks=80)
    >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
    >>> location = diagnosis.audit.location
    >>> location.low <= location.share <= location.high
    True
    """

    share: float
    low: float
    high: float

    @property
    def verdict(self) -> Literal["near", "far", "neither"]:
        """Say "near" or "far" if the share differs clearly from a half, and its whole interval is on that side."""
        if self.low > 0.5 and self.share > 0.5 + CLEAR_LEAN:
            return "near"
        if self.high < 0.5 and self.share < 0.5 - CLEAR_LEAN:
            return "far"
        return "neither"


def locate_errors(
    nearness: np.ndarray, labels: np.ndarray, true_classes: np.ndarray, weights: np.ndarray, random: np.random.Generator
) -> ErrorLocation | None:
    """Find where the errors among m audited rows lie. Return None if too few labels are wrong, or too few right.

    `nearness` [m, c] scores the classes, and the `weights` [m] undo the sampling. A row's gap is its true class's score
    less the runner-up's, as in the paper's gap_min and gap_max. The true class is the audit's answer: by the given
    label, every wrong row would seem to lie beyond a boundary.
    """
    is_wrong = true_classes != labels
    if min(is_wrong.sum(), np.sum(~is_wrong)) < FEWEST_ERRORS:
        return None
    is_true_class = true_classes[:, None] == np.arange(nearness.shape[1])
    runner_up = np.where(is_true_class, -np.inf, nearness).max(axis=1)
    nearest_first = np.argsort(nearness[is_true_class] - runner_up)

    def share_in_near_half(row_weights: np.ndarray) -> float:
        """Return the weighted share of the wrong labels that lie in the nearer half of the rows."""
        sorted_weights = row_weights[nearest_first]
        middle_of_row = sorted_weights.cumsum() - sorted_weights / 2
        is_near = middle_of_row < sorted_weights.sum() / 2
        weights_of_errors = np.where(is_wrong[nearest_first], sorted_weights, 0)
        return float(np.average(is_near, weights=weights_of_errors))

    # The Bayesian bootstrap weighs every row by an exponential draw.
    resampled = [share_in_near_half(weights * random.exponential(size=len(labels))) for _ in range(RESAMPLES)]
    low, high = np.quantile(resampled, [0.025, 0.975])
    return ErrorLocation(share_in_near_half(weights), float(low), float(high))
