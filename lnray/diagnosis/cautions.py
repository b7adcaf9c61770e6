"""What limits a diagnosis, in sentences."""

import numpy as np

from lnray.diagnosis.checks.answers import UNCHECKED
from lnray.diagnosis.checks.queue import OUTSIDE, AuditQueue, is_lopsided, sampled_rows
from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.models.evidence import Evidence
from lnray.diagnosis.models.unlabelled import UNLABELLED
from lnray.errors import listing

MOST_UNSEEN = 0.01
"""It gets a warning if more than this share of the rows lie in strata that have no check."""


def about_inputs(evidence: Evidence, given_labels: GivenLabels, is_audited: bool) -> list[str]:
    """Warn of inputs that say little, of classes that are too small to judge, and of copies."""
    warnings = []
    skill = (
        f"models guess {evidence.agreement:.0%} of them, "
        f"and always naming the commonest class gets {evidence.commonest_share:.0%}"
    )
    if evidence.is_weak:
        if evidence.by_votes:
            consequence = "only the votes decide"
        else:
            consequence = "the ranking is weak and only a checked row is certain"
        warnings.append(
            f"The inputs barely predict the labels: {skill}. Either the inputs say little or the labels "
            f"are close to random, so {consequence}."
        )
    elif evidence.is_modest and not is_audited:
        warnings.append(
            f"The labels are hard to predict: {skill}. If that is the inputs' fault and not the labels', "
            "many disputed rows are merely hard ones."
        )

    class_names = given_labels.class_names
    has_rows = np.isin(np.arange(len(class_names)), given_labels.labels)
    rare_names = [f'"{class_names[number]}"' for number in np.flatnonzero(evidence.is_rare & has_rows)]
    if rare_names:
        warnings.append(
            "Some classes are too small for the models to judge, and keep their labels unless checks find those "
            f"wrong: {listing(rare_names)}."
        )
    if evidence.has_many_copies:
        warnings.append("Many rows are copies or near-copies of others. They were held out together.")
    return warnings


def about_answers(queue: AuditQueue, labels: np.ndarray, answers: np.ndarray, is_chosen: np.ndarray) -> list[str]:
    """Warn of answers that may not be a fair sample of the data. Those for chosen rows [n] are not meant to be one."""
    sampled = sampled_rows(queue, answers)
    is_stray = is_chosen.copy()
    is_stray[sampled] = False
    answers = np.where(is_stray, UNCHECKED, answers)

    warnings = []
    answered = queue.rows[answers[queue.rows] != UNCHECKED]
    is_partly_answered = 1 < len(answered) < len(queue.rows)
    all_differ = (answers[answered] != queue.labels_when_drawn(labels)[answered]).all()
    if is_partly_answered and all_differ:
        warnings.append(
            "Every answer differs from its given label. If you left the right labels empty, fill them in: an "
            "empty cell counts as unchecked."
        )
    if is_lopsided(queue, labels, answers):
        warnings.append(
            "The answers favour some given labels or some part of the data, as when a sheet is sorted and then "
            "half filled in. The rate may be biased until the other rows are checked."
        )

    is_unseen = (queue.stratum != OUTSIDE) & ~np.isin(queue.stratum, queue.stratum[sampled])
    unseen_share = np.mean(is_unseen[labels != UNLABELLED])
    if len(sampled) and unseen_share > MOST_UNSEEN:
        warnings.append(f"For {unseen_share:.0%} of the data, no row of its kind is checked yet. Check more rows.")
    return warnings
