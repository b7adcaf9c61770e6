"""Count anything that depends on the true labels, with an interval: wrong labels, or a model's right predictions.

The learned chances say what to expect of every row. The audit is a random sample, so it shows how far they are off,
whatever they are worth. Suppose that they expect 300 wrong labels among the unchecked rows, and that the audit finds 2
more than they expected among its own, each of which stands for 40 rows. The estimate is then 300 + 2 · 40. This is the
difference estimator of survey sampling, or prediction-powered inference (Angelopoulos et al. 2023).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lnray.diagnosis.checks.answers import is_decided
from lnray.diagnosis.checks.queue import OUTSIDE, AuditQueue, sampled_rows

Z = 1.96
"""A 95% interval reaches so many standard errors."""
LEARNING_ALLOWANCE = 1.2
"""The variance is so many times that for fixed chances, since these are learned from the same answers."""
DOUBT_BANDS = np.array([0.5, 0.7, 0.8, 0.9, 0.95])
"""The quantiles of doubt at which the rows are cut into bands."""


class Total(NamedTuple):
    """An estimate of a sum over rows, and the ends of its 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class AuditWeights:
    """What part each row plays in an estimate. Every array is [n]."""

    is_known: np.ndarray
    """The rows that a person has decided."""
    is_sampled: np.ndarray
    """The answered rows of the audit, with those whose answer is "can't tell"."""
    is_estimated: np.ndarray
    """The rows that the sample speaks for. Those that a person picked by hand are among them."""
    weights: np.ndarray
    """For how many of those a row stands, or would stand if it were sampled. It is NaN if none like it is sampled."""

    @classmethod
    def of(cls, queue: AuditQueue, answers: np.ndarray, is_chosen: np.ndarray, doubts: np.ndarray) -> Self:
        """Weigh an audit's rows. `is_chosen` marks the rows that were asked about for their `doubts`.

        Those rows are known, so the sample need not speak for them. A sampled row therefore weighs less the more of the
        rows with a doubt like its own have been chosen.
        """
        is_known = is_decided(answers)
        is_sampled = np.zeros(len(answers), bool)
        is_sampled[sampled_rows(queue, answers)] = True
        is_inside = queue.stratum != OUTSIDE
        is_rest = is_inside & ~(is_sampled & is_known)
        is_estimated = (is_rest & ~(is_chosen & is_known)) | ~(is_inside | is_known)

        stratum = queue.stratum - OUTSIDE  # from 0
        rest_of_stratum = np.bincount(stratum, is_rest)
        checks_of_stratum = np.bincount(stratum, is_sampled & is_known)
        weight_of_stratum = rest_of_stratum / np.where(checks_of_stratum > 0, checks_of_stratum, np.nan)
        band = np.searchsorted(np.quantile(doubts, DOUBT_BANDS), doubts)
        chosen_share = np.bincount(band, is_rest & ~is_estimated) / np.bincount(band, is_rest).clip(min=1)
        return cls(is_known, is_sampled, is_estimated, weight_of_stratum[stratum] * (1 - chosen_share[band]))

    def total(
        self, rows: np.ndarray, observed: np.ndarray, p_up: np.ndarray, p_down: np.ndarray | None = None
    ) -> Total:
        """Estimate the sum, over some `rows` [r], of a value that is 1 with the chance `p_up` [r], and else 0.

        `observed` [r] has the values of the known rows. With `p_down` [r], the value is −1 with that chance.
        """
        is_known, is_sampled, is_estimated = self.is_known[rows], self.is_sampled[rows], self.is_estimated[rows]
        is_unseen = is_estimated & np.isnan(self.weights[rows])
        weights = np.nan_to_num(self.weights[rows])
        lowest = 0 if p_down is None else -1
        p_up = p_up.astype(np.float64)
        p_down = np.zeros(len(rows)) if p_down is None else p_down
        expected = p_up - p_down

        corrections = (weights * (observed - expected))[is_sampled & is_known]
        estimate = observed[is_known & ~is_estimated].sum() + expected[is_estimated].sum() + corrections.sum()

        # A small sample may miss every surprise, and the chances may be too sure. So the larger variance counts.
        variances = p_up + p_down - expected**2
        third_moments = expected - 3 * expected * (p_up + p_down) + 2 * expected**3
        expected_variance = np.sum(((weights + 1) * variances)[is_estimated])
        variance = LEARNING_ALLOWANCE * max(expected_variance, corrections @ corrections)
        # A rare value varies more if there is more of it, so the interval leans that way, half as far as Wilson's.
        skew = np.sum(((weights + 1) ** 2 * third_moments)[is_estimated]) / max(expected_variance, 1e-300)
        lean = Z**2 * skew / 4
        middle = estimate + lean
        reach = np.sqrt(Z**2 * variance + lean**2)

        # Nothing is known of the rows that "can't tell" stands for, nor of a stratum without a check.
        unknown_rows = np.where(is_sampled & ~is_known, weights + 1, is_unseen)
        low = middle - reach - unknown_rows @ (expected - lowest)
        high = middle + reach + unknown_rows @ (1 - expected)
        known_sum, open_count = observed[is_known].sum(), np.sum(~is_known)
        return Total(*np.clip([estimate, low, high], known_sum + lowest * open_count, known_sum + open_count).tolist())
