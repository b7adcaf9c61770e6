"""Which labels the corrected table may change. A label changes only when checks show that such changes are right.

Every checked row has chances that owe nothing to its own answer. Where those would have changed its label, the answer
tells whether the change would have mended it or broken it. Changes are made from the surest down, and only as far as
those answers show that they mend clearly more labels than they break. Even then, they may not empty a class.
"""

import numpy as np

from lnray.diagnosis.checks.answers import is_decided
from lnray.diagnosis.checks.correction import outcomes_of, with_answers_certain
from lnray.diagnosis.models.unlabelled import UNLABELLED

LEVELS = np.linspace(0, 1, 6)
"""The changes are tested at each of these gains, since the surest may be right while the close calls are wrong."""
CLEAR_SUPPORT = 2.3
"""The mends must outnumber the breaks by so many standard errors."""
CAUTION = 12
"""A change needs a gain of this over the number of answers: 0.4 after 30, and 0.12 after 100. A few answers can show
that the clear changes are right, but not where the close calls fall."""
CLEAR_SHORTFALL = 1.0
CLEAR_SURPLUS = 2.0
"""The labels miss a class, or clearly overstate it, if their count is so many standard errors from its true one."""
A_FEW = 3
LEEWAY = 0.5
"""A loss of this part of a row is none."""


def outcomes_without_own_answer(
    chances: np.ndarray, labels: np.ndarray, answers: np.ndarray, teaching: np.ndarray, is_rare: np.ndarray
) -> np.ndarray:
    """Return the outcome [n] that each row gets if it has no answer: its given label, or else its likeliest outcome.

    The `chances` are [n, c + 1]. The labels of a class that is too rare [c] for the models to judge stay, unless the
    checks have found most of them wrong.
    """
    class_count = len(is_rare)
    all_rows = np.arange(len(labels))
    likeliest = chances.argmax(axis=1)
    is_labelled = labels != UNLABELLED
    gains = chances[all_rows, likeliest] - chances[all_rows, labels]
    is_shielded = is_rare & ~_mostly_found_wrong(labels[teaching], answers[teaching], class_count)
    is_change = is_labelled & ~is_shielded[labels] & (gains > CAUTION / max(len(teaching), 1))

    tested = teaching[is_change[teaching]]
    true_outcomes = outcomes_of(answers[tested], class_count)
    effects = (true_outcomes == likeliest[tested]).astype(int) - (true_outcomes == labels[tested])
    is_change &= gains >= _least_supported_gain(gains[is_change & ~is_decided(answers)], gains[tested], effects)
    is_change &= gains > _least_gains_that_keep_classes(chances, labels, answers, np.where(is_change, gains, 0))[labels]
    return np.where(is_change | ~is_labelled, likeliest, labels)


def _mostly_found_wrong(labels: np.ndarray, answers: np.ndarray, class_count: int) -> np.ndarray:
    """Tell for each label [c] whether the answers [m] have found it wrong more often than right, by a few."""
    is_labelled = labels != UNLABELLED
    verdicts = np.where(answers == labels, -1, 1)
    return np.bincount(labels[is_labelled], verdicts[is_labelled], class_count) >= A_FEW


def _least_supported_gain(gains: np.ndarray, tested_gains: np.ndarray, effects: np.ndarray) -> float:
    """Return the gain down to which the changes are together clearly right, or infinity if none are.

    A change's gain is by how much its new label is likelier than the given one. `gains` are those of the changes that
    could be made. The `effects` of the tested ones are 1 for a mend, −1 for a break, and 0 if both labels are wrong.
    """
    nearness = _nearness_to_levels(tested_gains)
    # Each level starts with one mend and one break, so one without a test adds doubt and no support.
    tests = nearness.sum(axis=0) + 2
    mean_effects = effects @ nearness / tests
    variances = ((effects**2 @ nearness + 2) / tests - mean_effects**2) / (tests + 1)

    for least_gain in np.arange(0, 1, 0.1):
        changes = _nearness_to_levels(gains[gains >= least_gain]).sum(axis=0)
        if changes @ mean_effects > CLEAR_SUPPORT * np.sqrt(changes**2 @ variances):
            return float(least_gain)
    return np.inf


def _nearness_to_levels(gains: np.ndarray) -> np.ndarray:
    """Share each gain out between the two levels that it lies between. The result is [gains, levels]."""
    return (1 - np.abs(gains[:, None] - LEVELS) / LEVELS[1]).clip(min=0)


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
    keeps_rows = surplus <= -CLEAR_SHORTFALL * standard_error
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
