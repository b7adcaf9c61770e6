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
CAUTION = 15
"""A change must lead the given label by this over the number of answers: by 0.5 after 30, and by 0.15 after 100. A few
answers can show that the clear changes are right, but not where the close calls fall."""
CLEAR_SURPLUS = 2.0
"""The labels clearly overstate a class if they have so many standard errors more of it than it is believed to have."""
LEEWAY = 0.5
"""A loss of this part of a row is none."""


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
    is_change = is_labelled & ~is_rare[labels] & (gains > 0)

    tested = teaching[is_change[teaching]]
    if _support(chances[tested], labels[tested], outcomes_of(answers[tested], class_count)) < np.log(LEAST_SUPPORT):
        return np.where(is_labelled, labels, likeliest)
    is_change &= gains > CAUTION / len(teaching)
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

    A class that is hard to tell is the likeliest for few rows, so the likeliest labels would all but empty it. Hence a
    class that the labels miss keeps its number of rows. And unless the labels clearly overstate a class, it keeps its
    expected number of rows that truly are of it.
    """
    outcome_count = chances.shape[1]
    is_labelled = labels != UNLABELLED
    is_open = is_labelled & ~is_decided(answers)
    counts = np.bincount(labels[is_open], minlength=outcome_count)
    surplus = counts - chances[is_open].sum(axis=0, dtype=np.float64)
    rows_for_each_check = is_open.sum() / max(np.sum(is_labelled & ~is_open), 1)
    standard_error = np.sqrt(counts * rows_for_each_check)

    changes = np.flatnonzero(is_open & (gains > 0))
    changes = changes[np.argsort(-gains[changes], kind="stable")]
    sources, targets = labels[changes], chances[changes].argmax(axis=1)
    keeps_rows = surplus <= 0
    keeps_true_rows = surplus <= CLEAR_SURPLUS * standard_error
    losses = np.where(keeps_rows[sources], 1, keeps_true_rows[sources] * chances[changes, sources])
    wins = np.where(keeps_rows[targets], 1, chances[changes, targets])

    least_gains = np.zeros(outcome_count, gains.dtype)
    while True:  # a row that one class keeps is lost to another, which may then have to keep more of its own
        is_made = gains[changes] > least_gains[sources]
        allowances = np.bincount(targets[is_made], wins[is_made], outcome_count) + LEEWAY
        total_losses = np.bincount(sources[is_made], losses[is_made], outcome_count)
        shrinking = np.flatnonzero(total_losses > allowances)
        if not len(shrinking):
            return least_gains[:-1]
        for source in shrinking:
            leaving = np.flatnonzero(is_made & (sources == source))
            allowed_count = np.sum(losses[leaving][:-1].cumsum() <= allowances[source])
            least_gains[source] = gains[changes[leaving[allowed_count]]]
