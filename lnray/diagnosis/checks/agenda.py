"""Which row a review asks about next: one of the audit, which measures, or the one where a check mends most.

The audit's first rows come first, so that there soon is a rate. After that, it gets a share of the checks. That share
is smaller the better the answers foretell which labels are wrong, since the rate then needs fewer rows to be as sharp.
"""

from dataclasses import dataclass

import numpy as np

from lnray.diagnosis.checks.answers import UNCHECKED, UNSURE
from lnray.diagnosis.checks.queue import OUTSIDE, AuditQueue, sampled_rows
from lnray.diagnosis.checks.rate import FEWEST_CHECKS

MOST_AUDIT_SHARE = 0.53
LEAST_AUDIT_SHARE = 0.28
"""The audit's share of the usual number of checks. Its rows grow with the root of the checks."""
USUAL_CHECKS = 200
EARLY_AUDIT_SHARE = 0.7
"""Its share is never more than this, so that the first checks also test the suggested changes."""


@dataclass(frozen=True)
class Agenda:
    """The order of a review. It stays of use while further answers come in, until a newer one has been worked out."""

    queue: AuditQueue
    by_benefit: np.ndarray
    """[n]: all rows, from the one where a check helps most."""
    audit_share: float

    def next_questions(self, answers: np.ndarray, count: int) -> dict[int, bool]:
        """Return the next `count` rows that these answers [n] lack, in order, and whether each is for the audit."""
        answers = answers.copy()  # in which each question gets some answer, as it would in a review
        is_waiting = answers == UNCHECKED
        answered = int(np.sum(~is_waiting))
        audit_rows = (row for row in self.queue.rows if answers[row] == UNCHECKED)
        helpful_rows = (row for row in self.by_benefit[is_waiting[self.by_benefit]] if answers[row] == UNCHECKED)
        sampled = sampled_rows(self.queue, answers)

        questions = {}
        for checks in range(answered, min(answered + count, len(answers))):
            decided_checks = np.sum(answers[sampled] != UNSURE) + len(self.queue.removed_checks)
            is_audits_turn = decided_checks < FEWEST_CHECKS or len(sampled) < self._audit_quota(checks)
            audit_row = next(audit_rows, None) if is_audits_turn else None
            row = int(next(helpful_rows) if audit_row is None else audit_row)
            questions[row] = audit_row is not None
            answers[row] = 0
            if row in self.queue.rows:
                sampled = sampled_rows(self.queue, answers)
        return questions

    def _audit_quota(self, checks: int) -> float:
        """Return how many of so many checks go to the audit. Early ones help it most, and teach where to look later."""
        return min(EARLY_AUDIT_SHARE * checks, self.audit_share * np.sqrt(USUAL_CHECKS * checks))


def rows_by_benefit(chances: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Order all rows by how much a check helps, for their chances [n, k] and their outcomes [n] in the corrected table.

    Two kinds of row take turns. The closest calls teach most. The suggested changes that have not been made are the
    likeliest errors, and checking them shows whether they may be made.
    """
    second_best, best = np.partition(chances, -2, axis=1)[:, -2:].T.astype(np.float64)
    turns = np.empty(len(chances))
    turns[np.argsort(best - second_best, kind="stable")] = np.arange(len(chances))

    gains = best - chances[np.arange(len(chances)), outcomes]
    held_back = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    turns[held_back] = np.minimum(turns[held_back], np.arange(len(held_back)) - 0.5)
    return np.argsort(turns)


def audit_share(queue: AuditQueue, p_wrong: np.ndarray) -> float:
    """Return the share of the checks that the audit needs, for these chances [n] of a wrong label."""
    is_inside = queue.stratum != OUTSIDE
    stratum, p_wrong = queue.stratum[is_inside], p_wrong[is_inside]
    rate_of_stratum = np.bincount(stratum, p_wrong)[stratum] / np.bincount(stratum)[stratum]
    variance_within_strata = np.sum(rate_of_stratum * (1 - rate_of_stratum))
    unexplained = np.sum(p_wrong * (1 - p_wrong)) / max(variance_within_strata, 1e-9)
    return float(max(MOST_AUDIT_SHARE * unexplained, LEAST_AUDIT_SHARE))
