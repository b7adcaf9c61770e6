"""Learn from a person's answers for a few rows what all rows truly are.

A row's *outcome* is its true class, or "none of these", which has the column after the last class. `learned_chances`
has a regression score every outcome (`regression.py`), and calibrates those scores (`calibration.py`).
"""

import numpy as np
from threadpoolctl import ThreadpoolController

from lnray.diagnosis.checks.answers import NO_CLASS, is_decided
from lnray.diagnosis.checks.calibration import Term, calibrated
from lnray.diagnosis.checks.likeness import Likeness
from lnray.diagnosis.checks.regression import Prior, held_out_scores
from lnray.diagnosis.models.evidence import Evidence, cautious_beliefs, joint_of
from lnray.diagnosis.models.unlabelled import UNLABELLED

FULL_TRUST = 20
"""With fewer answers than this, what is learned from them moves the beliefs only part of the way."""
LEAST_AGREEMENT = 0.05
"""If no more than this share of the answers that nobody asked for confirm a label, they are a list of errors."""
MOST_FOR_CALIBRATING = 5_000


def teaching_rows(labels: np.ndarray, answers: np.ndarray, is_asked: np.ndarray) -> np.ndarray:
    """Return the answered rows that say something about other rows.

    Those that were asked about [n] always do. The others don't if they were picked by their answers, as a list of
    nothing but errors is, or a list without any.
    """
    is_teaching = is_decided(answers)
    is_volunteered = is_teaching & ~is_asked & (labels != UNLABELLED)
    if is_volunteered.any():
        agreement = np.mean(answers[is_volunteered] == labels[is_volunteered])
        if agreement <= LEAST_AGREEMENT or agreement == 1:
            is_teaching &= ~is_volunteered
    return np.flatnonzero(is_teaching)


# NumPy and SciPy each have a pool of threads, and the two slow each other down on matrices this small.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def learned_chances(
    evidence: Evidence,
    likeness: Likeness,
    labels: np.ndarray,
    answers: np.ndarray,
    teaching: np.ndarray,
    labels_when_answered: np.ndarray,
) -> np.ndarray:
    """Return the chance [n, c + 1] of each outcome, as the answers for the `teaching` rows show it.

    No row's chances rest on its own answer, so the answers can still test them.
    """
    beliefs = _beliefs_for_earlier_labels(evidence, labels, labels_when_answered)
    class_count = beliefs.shape[1]
    if not len(teaching):
        return _with_outcomes(beliefs, class_count + 1)

    rows = np.random.default_rng(0).permutation(teaching)[:MOST_FOR_CALIBRATING]  # so that any first part is fair
    outcomes = outcomes_of(answers[rows], class_count)
    outcome_count = max(class_count, outcomes.max() + 1)  # "none of these" is none until somebody says so
    beliefs = _with_outcomes(beliefs, outcome_count).astype(np.float32)
    is_label = (labels_when_answered[:, None] == np.arange(outcome_count)).astype(np.float32)
    start = np.where(labels_when_answered[:, None] == UNLABELLED, beliefs, is_label)
    opinions = [beliefs, _with_outcomes(evidence.predicted, outcome_count)]
    leanings = [_with_outcomes(leaning, outcome_count) for leaning in likeness.leanings]
    prior = Prior(labels_when_answered, start, opinions, leanings)

    scores = held_out_scores(prior, likeness, rows, outcomes)
    terms = [
        Term(scores, usual_weight=2, deviation=1.5),
        Term(np.log(scores.clip(min=0) + 0.03), usual_weight=0.5, deviation=0.4),
        Term(np.log(beliefs + 0.01 / class_count), usual_weight=0.1, deviation=0.2),
        Term(is_label, usual_weight=0, deviation=0.7),
    ]
    trust = min(1, len(rows) / FULL_TRUST)
    chances = trust * calibrated(terms, rows, outcomes) + (1 - trust) * beliefs
    return _with_outcomes(chances, class_count + 1)


def outcomes_of(classes: np.ndarray, class_count: int) -> np.ndarray:
    """Return class numbers as columns of the chances, in which NO_CLASS is the last."""
    return np.where(classes == NO_CLASS, class_count, classes)


def classes_of(outcomes: np.ndarray, class_count: int) -> np.ndarray:
    """Return columns of the chances as class numbers, or NO_CLASS."""
    return np.where(outcomes == class_count, NO_CLASS, outcomes)


def with_answers_certain(chances: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return a copy of the chances [n, c + 1] in which each decided row has its answer for certain."""
    decided = np.flatnonzero(is_decided(answers))
    certain = chances.copy()
    certain[decided] = 0
    certain[decided, outcomes_of(answers[decided], chances.shape[1] - 1)] = 1
    return certain


def _with_outcomes(chances: np.ndarray, outcome_count: int) -> np.ndarray:
    """Add columns of zeros, until there are so many."""
    return np.pad(chances, [(0, 0), (0, outcome_count - chances.shape[1])])


def _beliefs_for_earlier_labels(evidence: Evidence, labels: np.ndarray, earlier_labels: np.ndarray) -> np.ndarray:
    """Return the beliefs before checks [n, c]. A row that has been mended since gets those for its earlier label.

    The models have seen its new label, which gives its answer away. So its beliefs are formed again by Bayes' rule.
    """
    beliefs = cautious_beliefs(evidence, labels)
    mended = np.flatnonzero(earlier_labels != labels)
    if len(mended):
        is_labelled = labels != UNLABELLED
        joint = joint_of(beliefs[is_labelled], labels[is_labelled]) + 1e-6
        transitions = joint / joint.sum(axis=1, keepdims=True)
        had_label = earlier_labels[mended, None] != UNLABELLED
        unscaled = evidence.predicted[mended] * np.where(had_label, transitions.T[earlier_labels[mended]], 1)
        beliefs[mended] = unscaled / unscaled.sum(axis=1, keepdims=True)
    return beliefs
