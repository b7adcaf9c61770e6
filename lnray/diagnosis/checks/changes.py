"""Which labels the corrected table may change. A label changes only when checks show that such changes are right.

Every checked row has chances that owe nothing to its own answer. Where those would have changed its label, the answer
tells whether the change would have mended it or broken it. Changes are made from the surest down, and only as far as
those answers show that they mend clearly more labels than they break. Even then, they may not empty a class.
"""

import numpy as np

from lnray.diagnosis.checks.answers import is_decided
from lnray.diagnosis.checks.correction import outcomes_of, with_answers_certain
from lnray.diagnosis.models.unlabelled import UNLABELLED

BANDS = 5
"""The changes are tested in so many bands, since the surest may be right while the close calls are wrong."""
CLEAR_SUPPORT = 2.3
"""The mends must outnumber the breaks by so many standard errors, which luck does once in a hundred times."""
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
    if not len(teaching):
        return np.where(is_labelled, labels, likeliest)

    tested = teaching[is_change[teaching]]
    true_outcomes = outcomes_of(answers[tested], class_count)
    effects = (true_outcomes == likeliest[tested]).astype(int) - (true_outcomes == labels[tested])
    is_change &= gains >= _least_supported_gain(gains[is_change & ~is_decided(answers)], gains[tested], effects)
    is_change &= gains > _least_gains_that_keep_classes(chances, labels, answers, np.where(is_change, gains, 0))[labels]
    return np.where(is_change | ~is_labelled, likeliest, labels)


def _least_supported_gain(gains: np.ndarray, tested_gains: np.ndarray, effects: np.ndarray) -> float:
    """Return the gain down to which the changes are together clearly right, or infinity if none are.

    A change's gain is by how much its new label is likelier than the given one. `gains` are those of the changes that
    could be made. The `effects` of the tested ones are 1 for a mend, −1 for a break, and 0 if both labels are wrong.
    """
    if not len(gains):
        return np.inf
    cuts = np.quantile(gains, np.arange(1, BANDS) / BANDS)
    band = np.searchsorted(cuts, tested_gains, side="right")
    # Each band starts with half a mend and half a break, so one without a test adds doubt and no support.
    tests = np.bincount(band, minlength=BANDS) + 1
    mean_effects = np.bincount(band, effects, BANDS) / tests
    variances = ((np.bincount(band, effects**2, BANDS) + 1) / tests - mean_effects**2) / (tests + 1)
    sizes = np.bincount(np.searchsorted(cuts, gains, side="right"), minlength=BANDS)

    for lowest_band, least_gain in enumerate([0.0, *cuts]):
        net_mends = sizes[lowest_band:] @ mean_effects[lowest_band:]
        if net_mends > CLEAR_SUPPORT * np.sqrt(sizes[lowest_band:] ** 2 @ variances[lowest_band:]):
            return least_gain
    return np.inf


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
    true_counts = with_answers_certain(chances, answers)[is_labelled].sum(axis=0, dtype=np.float64)
    surplus = np.bincount(labels[is_labelled], minlength=outcome_count) - true_counts
    rows_for_each_check = is_open.sum() / max(np.sum(is_labelled & ~is_open), 1)
    standard_error = np.sqrt(rows_for_each_check * np.sum(chances[is_open] * (1 - chances[is_open]), axis=0))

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
