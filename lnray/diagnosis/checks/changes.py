"""Which labels the corrected table may change. A label changes only when checks show that such changes are right.

Every checked row has chances that owe nothing to its own answer. Where those would have changed its label, the answer
tells whether the change would have mended it or broken it. Nothing changes until the mends clearly outweigh the breaks.
"""

import numpy as np

from lnray.diagnosis.checks.answers import is_decided
from lnray.diagnosis.checks.correction import outcomes_of, with_answers_certain
from lnray.diagnosis.models.unlabelled import UNLABELLED

LEAST_SUPPORT = 20.0
"""The answers must be so many times likelier if the changes are as good as they claim than if they are coin tosses."""
SUREST_CLAIM = 0.9
"""No change claims better odds than this in that test, so that one answer can neither pass it nor ruin it."""
LEAST_GAIN = 0.0


def outcomes_without_own_answer(
    chances: np.ndarray, labels: np.ndarray, answers: np.ndarray, teaching: np.ndarray, is_rare: np.ndarray
) -> np.ndarray:
    """Return the outcome [n] that each row gets if it has no answer: its given label, or else its likeliest outcome.

    The `chances` are [n, c + 1]. The labels of classes that are too rare [c] to judge always stay.
    """
    class_count = len(is_rare)
    all_rows = np.arange(len(labels))
    likeliest = chances.argmax(axis=1)
    is_labelled = labels != UNLABELLED
    gains = chances[all_rows, likeliest] - chances[all_rows, labels]
    is_change = is_labelled & ~is_rare[labels] & (gains > LEAST_GAIN)

    tested = teaching[is_change[teaching]]
    if _support(chances[tested], labels[tested], outcomes_of(answers[tested], class_count)) < np.log(LEAST_SUPPORT):
        return np.where(is_labelled, labels, likeliest)
    least_gains = _least_gains_that_keep_classes(chances, labels, answers, np.where(is_change, gains, 0))
    is_change &= gains > least_gains[labels]
    return np.where(is_change | ~is_labelled, likeliest, labels)


def _support(chances: np.ndarray, labels: np.ndarray, outcomes: np.ndarray) -> float:
    """Return the log likelihood ratio that these m changes are as good as they claim, against being coin tosses."""
    chance_of_mending = chances.max(axis=1)
    chance_of_breaking = chances[np.arange(len(labels)), labels]
    claims = np.minimum(chance_of_mending / (chance_of_mending + chance_of_breaking), SUREST_CLAIM)
    mends = outcomes == chances.argmax(axis=1)
    breaks = outcomes == labels
    return float(np.log(2 * claims[mends]).sum() + np.log(2 - 2 * claims[breaks]).sum())


def _least_gains_that_keep_classes(
    chances: np.ndarray, labels: np.ndarray, answers: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """Return the gain [c] that a change must exceed to take a row from each class. `gains` [n] is 0 for no change.

    A class that is hard to tell is the likeliest for few rows, so the likeliest labels would all but empty it. No class
    may therefore end with fewer rows than it truly has, or than it has now if that is less.
    """
    outcome_count = chances.shape[1]
    is_labelled = labels != UNLABELLED
    with_answers = np.where(is_decided(answers), outcomes_of(answers, outcome_count - 1), labels)
    counts_now = np.bincount(with_answers[is_labelled], minlength=outcome_count)
    true_counts = with_answers_certain(chances, answers)[is_labelled].sum(axis=0, dtype=np.float64)
    may_lose = np.maximum(counts_now - true_counts, 0).astype(int)

    changes = np.flatnonzero((gains > 0) & ~is_decided(answers))
    sources, targets, gains = labels[changes], chances[changes].argmax(axis=1), gains[changes]
    least_gains = np.zeros(outcome_count, gains.dtype)
    while True:  # a row that one class keeps is lost to another, which may then have to keep more of its own
        is_made = gains > least_gains[sources]
        losses = np.bincount(sources[is_made], minlength=outcome_count)
        shortfalls = losses - np.bincount(targets[is_made], minlength=outcome_count) - may_lose
        if (shortfalls <= 0).all():
            return least_gains[:-1]
        for source in np.flatnonzero(shortfalls > 0):
            least_gains[source] = np.sort(gains[is_made & (sources == source)])[shortfalls[source] - 1]
