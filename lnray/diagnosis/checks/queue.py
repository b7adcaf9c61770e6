"""The audit: a stratified random sample of rows for a person to check.

Rows of like suspicion form a *stratum*, and the strata whose labels are least predictable are sampled most.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from lnray.diagnosis.checks.answers import UNCHECKED

STRATA = 5
LEAST_DOUBT = 0.05
"""Checks are allotted as if no stratum were surer than this, since the suspicions can be wrong."""
LEAST_SHARE = 0.04
"""Every stratum gets about this share of the checks, or more."""
LOPSIDED_CHANCE = 0.001
"""Answered rows are lopsided if a fair part of the queue would be as uneven less often than this."""
OUTSIDE = -1
"""The stratum of a row that had no label, or already an answer, when the audit was drawn."""


@dataclass(frozen=True)
class AuditQueue:
    """The rows of an audit, and how they were drawn.

    A sampled row speaks for its stratum as it was drawn, whatever is done to it once it is found wrong.
    """

    stratum: np.ndarray
    """[n]: each row's stratum, or OUTSIDE."""
    rows: np.ndarray
    """[checks]: the rows to check, in order."""
    drawn_labels: np.ndarray | None = None
    """[n]: the labels when the audit was drawn, if some may have been mended since."""
    removed_checks: tuple[tuple[int, bool], ...] = ()
    """For each checked row that has left the data: its stratum, and whether its label was wrong."""

    def labels_when_drawn(self, current_labels: np.ndarray) -> np.ndarray:
        """Return the labels that the audit was drawn for. Unless some were mended, those are the current ones."""
        return current_labels if self.drawn_labels is None else self.drawn_labels


def draw_queue(
    p_wrong: np.ndarray, checks: int, random: np.random.Generator, is_eligible: np.ndarray | None = None
) -> AuditQueue:
    """Draw a stratified random sample of the eligible rows, which by default are all.

    Any first part of the queue is such a sample too, and asking for more checks only adds rows at its end.
    """
    if is_eligible is None:
        is_eligible = np.ones(len(p_wrong), bool)
    stratum = np.full(len(p_wrong), OUTSIDE)
    if is_eligible.any():
        stratum[is_eligible] = _stratify(p_wrong[is_eligible])
    empty_queue = AuditQueue(stratum, rows=np.empty(0, np.int64))
    return lengthened(empty_queue, p_wrong, checks, random)


def _stratify(p_wrong: np.ndarray) -> np.ndarray:
    """Return each row's stratum, from 0 for the least suspect.

    The cuts follow the suspicion, and also its rank, which still tells rows apart when all suspicions are small.
    """
    order = np.argsort(p_wrong, kind="stable")
    suspicion = p_wrong[order].astype(np.float64).clip(0, 1)
    by_suspicion = np.arcsin(np.sqrt(suspicion)) / (np.pi / 2)  # stretches the ends of the scale from 0 to 1
    by_rank = 0.5 * np.arange(len(order)) / len(order)
    position = by_suspicion - by_suspicion[0] + by_rank
    last_position = position[-1] or 1
    stratum = np.empty(len(order), np.int64)
    stratum[order] = np.minimum(STRATA * position / last_position, STRATA - 1)
    return np.unique(stratum, return_inverse=True)[1]  # closes the gaps that empty strata leave


def lengthened(queue: AuditQueue, p_wrong: np.ndarray, checks: int, random: np.random.Generator) -> AuditQueue:
    """Return the queue with rows added until it has `checks`. It gets more where a stratum has no row in it yet."""
    if (queue.stratum == OUTSIDE).all():
        return queue
    drawn = _sampling_order(queue.stratum, p_wrong, random)[: max(checks, 0)]
    candidates = drawn[~np.isin(drawn, queue.rows)]
    is_of_new_stratum = ~np.isin(queue.stratum[candidates], queue.stratum[queue.rows])
    room_for_others = checks - len(queue.rows) - is_of_new_stratum.sum()
    has_room = np.cumsum(~is_of_new_stratum) <= room_for_others
    added = candidates[is_of_new_stratum | has_room]
    return replace(queue, rows=np.concatenate([queue.rows, added]))


def _sampling_order(stratum: np.ndarray, p_wrong: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the rows of all strata in a random order, of which any first part follows Neyman's allocation.

    That allocation samples a stratum in proportion to its size times its standard deviation.
    """
    rows = np.flatnonzero(stratum != OUTSIDE)
    _, stratum_of_row, sizes = np.unique(stratum[rows], return_inverse=True, return_counts=True)
    mean_doubt = np.bincount(stratum_of_row, p_wrong[rows]) / sizes
    mean_doubt = mean_doubt.clip(LEAST_DOUBT, 1 - LEAST_DOUBT)
    allocation = sizes * np.sqrt(mean_doubt * (1 - mean_doubt))
    shares = np.maximum(allocation / allocation.sum(), LEAST_SHARE)

    # Each row gets a random turn within its stratum. The turns of a stratum with twice the share come twice as fast.
    turn = random.random(len(rows))
    for number, size in enumerate(sizes):
        turn[stratum_of_row == number] += random.permutation(size)
    return rows[np.argsort(turn / shares[stratum_of_row])]


def sampled_rows(queue: AuditQueue, answers: np.ndarray) -> np.ndarray:
    """Return the answered rows that count as a random sample.

    Those are the ones from the top of the queue, as far down as most rows have an answer. Stray answers further down
    were picked by hand.
    """
    is_answered = answers[queue.rows] != UNCHECKED
    steps = np.where(is_answered, 1, -1)
    lead_of_answered = np.cumsum([0, *steps])  # among the first 0, 1, 2, … rows of the queue
    end = np.flatnonzero(lead_of_answered == lead_of_answered.max())[-1]
    return queue.rows[:end][is_answered[:end]]


def is_lopsided(queue: AuditQueue, labels: np.ndarray, answers: np.ndarray) -> bool:
    """Tell whether the queue's answered rows differ from its others, by their labels or their place in the data."""
    is_answered = answers[queue.rows] != UNCHECKED
    if is_answered.all() or not is_answered.any():
        return False
    drawn_labels = queue.labels_when_drawn(labels)[queue.rows]
    quarter_of_data = 4 * queue.rows // len(labels)
    return _depends_on(is_answered, drawn_labels) or _depends_on(is_answered, quarter_of_data)


def _depends_on(is_answered: np.ndarray, kinds: np.ndarray) -> bool:
    """Tell by a chi-squared test whether some kinds of row were answered more often than others."""
    _, kind_of_row, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
    if len(sizes) == 1:
        return False
    surplus = np.bincount(kind_of_row, is_answered) - sizes * is_answered.mean()
    chi_squared = np.sum(surplus**2 / sizes) / is_answered.var()
    return bool(chdtrc(len(sizes) - 1, chi_squared) < LOPSIDED_CHANCE)
