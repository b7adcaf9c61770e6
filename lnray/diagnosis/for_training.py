"""What training methods take from the diagnosis: an estimate of the noise, and beliefs to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lnray.diagnosis.checks.answers import UNCHECKED
from lnray.diagnosis.checks.correction import learned_chances, teaching_rows, with_answers_certain
from lnray.diagnosis.checks.likeness import Likeness
from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.models.evidence import joint_of, moved_to_labels, weigh_evidence
from lnray.diagnosis.result import Diagnosis

CLEARLY_NOISY = 0.3
"""Once this share of the labels is disputed, the beliefs for training no longer lean towards the given labels."""
MANY_ROWS = 1_500
"""With this many rows, they lean half as much as with very few."""
ENOUGH_CHECKS = 100
"""With this many checks they don't lean at all, since the checks have shown how far the labels can be trusted."""


@dataclass(frozen=True)
class NoiseEstimate:
    """The noise in a set of labels, as far as the inputs show it."""

    matrix: np.ndarray
    """[c, c]: p(given label | true class). Each row is a true class and sums to 1."""
    rate: float
    """The share of the labels that are wrong."""


def estimate_noise(
    labels: np.ndarray, inputs: np.ndarray, class_count: int, seed: int = 0, groups: np.ndarray | None = None
) -> NoiseEstimate:
    """Estimate the noise in class numbers [n]. Each row is judged from the inputs [n, ...] outside its group.

    Where nothing can be told, the answer is "no noise": for a rare class, and for inputs that predict nothing.
    """
    labels = np.asarray(labels, np.int64)
    identity = np.eye(class_count)
    no_noise = NoiseEstimate(identity, 0.0)
    if len(np.unique(labels)) < 2:
        return no_noise
    evidence = weigh_evidence(labels, inputs.reshape(len(inputs), -1), class_count, seed, groups=groups)
    if evidence.explained == 0:
        return no_noise

    beliefs = evidence.posterior.copy()
    has_rare_label = evidence.is_rare[labels]
    beliefs[has_rare_label] = identity[labels[has_rare_label]]
    joint = joint_of(beliefs, labels)
    rate = float(max(0, 1 - joint.trace()))

    matrix = joint + 1e-9 * identity  # a class that no row is believed to have gets no noise
    matrix[evidence.is_rare] = identity[evidence.is_rare]
    return NoiseEstimate(matrix / matrix.sum(axis=1, keepdims=True), rate)


def beliefs_for_training(
    labels: np.ndarray,
    inputs: np.ndarray,
    class_count: int,
    checked: Mapping[int, int],
    seed: int,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Return soft targets [n, c] to train on in place of the labels.

    `checked` has the rows whose `labels` a person has confirmed, each with the label that it had before.
    """
    checked_rows = list(checked)
    answers = np.full(len(labels), UNCHECKED)
    answers[checked_rows] = labels[checked_rows]
    labels_before_checks = np.array(labels, np.int64)
    labels_before_checks[checked_rows] = list(checked.values())
    if len(np.unique(labels_before_checks)) < 2:
        return np.eye(class_count, dtype=np.float32)[labels]

    vectors = inputs.reshape(len(inputs), -1)
    evidence = weigh_evidence(labels_before_checks, vectors, class_count, seed, groups=groups)
    teaching = teaching_rows(labels_before_checks, answers, is_asked=np.zeros(len(labels), bool))
    given_labels = GivenLabels.from_class_numbers(labels_before_checks, tuple(map(str, range(class_count))))
    likeness = Likeness(vectors, evidence.predicted, given_labels)
    chances = learned_chances(evidence, likeness, labels_before_checks, answers, teaching, labels_before_checks)
    beliefs = with_answers_certain(chances, answers)[:, :-1].astype(np.float64)
    return _leaning_to_labels(beliefs, labels, labels_before_checks, len(teaching))


def targets_of(diagnosis: Diagnosis, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return soft targets [rows, classes] from a diagnosis. These rows' corrected labels must be among the classes."""
    beliefs = diagnosis.beliefs[np.ix_(rows, classes)].astype(np.float64) + 1e-9
    beliefs /= beliefs.sum(axis=1, keepdims=True)
    corrected = np.searchsorted(classes, diagnosis.best[rows])
    labels_before_checks = np.where(diagnosis.is_changed[rows], -1, corrected)  # only whether they differ counts
    return _leaning_to_labels(beliefs, corrected, labels_before_checks, len(diagnosis.teaching))


def _leaning_to_labels(
    beliefs: np.ndarray, labels: np.ndarray, labels_before_checks: np.ndarray, checks: int
) -> np.ndarray:
    """Return the beliefs [n, c], which so many checks have taught, moved some way to the labels."""
    # Where rows and errors are both few, a disputed row is likelier hard than wrong, and a model needs the hard rows.
    disputed = np.mean(beliefs.argmax(axis=1) != labels_before_checks)
    trust_in_labels = max(0, 1 - disputed / CLEARLY_NOISY) / (1 + len(labels) / MANY_ROWS)
    trust_in_labels *= max(0, 1 - checks / ENOUGH_CHECKS)
    return moved_to_labels(beliefs, labels, np.full(len(labels), trust_in_labels)).astype(np.float32)
