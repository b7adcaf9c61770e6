"""Go on with the answers and the audit of earlier runs, although the data may have changed since."""

import numpy as np

from lnray.diagnosis.checks.answers import UNCHECKED, is_decided
from lnray.diagnosis.checks.queue import OUTSIDE, AuditQueue, sampled_rows
from lnray.diagnosis.models.unlabelled import UNLABELLED
from lnray.diagnosis.result import Diagnosis
from lnray.review.answers.data_version import GONE
from lnray.review.answers.history import AnswerHistory
from lnray.review.answers.records import RecordedAudit

MOST_CHANGED = 0.01
"""An audit is out of date once this share of the rows has been relabelled or removed without being checked."""
FEW_ROWS = 3
"""So many changed rows never put an audit out of date, however small the data is."""


def resume(before_checks: Diagnosis, history: AnswerHistory, checks: int) -> tuple[Diagnosis, list[str]]:
    """Return the diagnosis with every recorded answer, and any warnings about them.

    Its audit is the one that has got furthest, lengthened to `checks` rows. If none has begun, a new one is drawn.
    """
    answers = history.answers()
    warnings = []
    if stray_count := history.count_strays():
        warnings.append(f"{stray_count:,} answers are for rows or classes that the data no longer has. They are kept.")

    begun_queues = []
    is_any_out_of_date = False
    for audit in history.records.audits():
        queue = _carried_over(audit, history, answers)
        if queue is None:
            is_any_out_of_date = True
        elif queue.removed_checks or (answers[queue.rows] != UNCHECKED).any():
            begun_queues.append(queue)

    def checks_done(queue: AuditQueue) -> int:
        return len(sampled_rows(queue, answers)) + len(queue.removed_checks)

    if begun_queues:
        furthest = max(reversed(begun_queues), key=checks_done)  # the newest wins a tie
        queue = before_checks.longer_queue(furthest, checks)
    else:
        queue = before_checks.new_queue(checks, answers)
        if is_any_out_of_date and is_decided(answers).any():
            warnings.append("Many unchecked rows have changed since the last audit, so the rate needs a new one.")
    return history.applied_to(before_checks, queue), warnings


def _carried_over(audit: RecordedAudit, history: AnswerHistory, answers: np.ndarray) -> AuditQueue | None:
    """Return an earlier audit's queue for the data as it is now, or None if it no longer speaks for the data.

    Names that begin with `old_` hold a value for each row of the audit's version, and the others for each current row.
    """
    old_queue = audit.queue
    old_labels = old_queue.labels_when_drawn(audit.version.labels)
    labels = history.version.labels
    new_positions, new_classes = history.renumbering(audit.version)

    # A row stays in the audit if it is still in the data, and still has a label.
    old_was_inside = old_queue.stratum != OUTSIDE
    old_stays = old_was_inside & (new_positions != GONE) & (labels[new_positions] != UNLABELLED)
    old_has_left = old_was_inside & ~old_stays
    stratum = np.full(len(labels), OUTSIDE)
    stratum[new_positions[old_stays]] = old_queue.stratum[old_stays]
    drawn_labels = labels.copy()
    drawn_labels[new_positions[old_stays]] = new_classes[old_labels[old_stays]]

    old_answers = np.full(len(old_labels), UNCHECKED)
    if old_has_left.any():  # only those rows need it, and pairing the versions takes time
        old_answers = history.seen_from(audit.version).answers()
    relabelled_unchecked = np.sum((drawn_labels != labels) & ~is_decided(answers))
    removed_unchecked = np.sum(old_has_left & ~is_decided(old_answers))
    if relabelled_unchecked + removed_unchecked > max(FEW_ROWS, MOST_CHANGED * len(old_labels)):
        return None

    # A checked row that has left still speaks for its stratum.
    removed_checks = list(old_queue.removed_checks)
    for row in sampled_rows(old_queue, old_answers):
        if old_has_left[row] and is_decided(old_answers[row]):
            was_wrong = bool(old_answers[row] != old_labels[row])
            removed_checks.append((int(old_queue.stratum[row]), was_wrong))

    # New rows become a stratum of their own.
    is_new = (stratum == OUTSIDE) & (labels != UNLABELLED) & ~is_decided(answers)
    stratum[is_new] = old_queue.stratum.max() + 1
    remaining_rows = old_queue.rows[~old_has_left[old_queue.rows]]
    return AuditQueue(stratum, new_positions[remaining_rows], drawn_labels, tuple(removed_checks))
