"""What the inputs and the given labels alone say about each row's true class."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import entr
from threadpoolctl import ThreadpoolController

from lnray.diagnosis import mixture, opinions
from lnray.diagnosis.folds import blocks, deal
from lnray.diagnosis.scaling import scaled

PLAIN_SHARE = 0.4
"""The weight of the models' plain prediction beside the posterior. People err most on hard rows, which T can't know."""
WEAK_SIGNAL = 0.05
"""Inputs that explain less than this share of the labels' entropy barely predict them."""
CHANCE_GAIN = 6.0
"""Nats of log likelihood, over all rows, that useless inputs can gain by luck."""
FEWEST_ROWS = 5
"""A class with fewer rows cannot be learned well enough to judge its labels."""

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Evidence:
    beliefs: np.ndarray
    """[n, c]: p(true class | inputs, given label)."""
    posterior: np.ndarray
    """[n, c]: the same, if the noise depends on the true class alone."""
    nearness: np.ndarray
    """[n, c]: higher for the classes whose centres are nearer."""
    explained: float
    """The share of the labels' entropy that the inputs explain, out of sample. 0 if that could be luck."""
    agreement: float
    """The share of the given labels that the models predict, out of sample."""
    is_rare: np.ndarray
    """[c]: the classes that are too small to judge."""
    block: np.ndarray
    """[n]: rows with one number were held out together."""

    @property
    def is_weak(self) -> bool:
        return self.explained < WEAK_SIGNAL


# NumPy and SciPy each have a pool of threads, and the two slow each other down on matrices this small.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def weigh_evidence(
    labels: np.ndarray,
    inputs: np.ndarray | None,
    classes: int,
    seed: int = 0,
    *,
    probabilities: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    progress: Progress = lambda step: None,
) -> Evidence:
    """labels [n] are class numbers. Give inputs [n, d], out-of-sample probabilities [n, c], or both."""
    random = np.random.default_rng(seed)
    block = np.arange(len(labels)) if inputs is None else blocks(inputs, groups)
    fold = deal(block, labels, random)
    order = np.argsort(fold, kind="stable")
    folds = [slice(*ends) for ends in pairwise([0, *np.cumsum(np.bincount(fold))])]
    given = labels[order]
    targets = (given == np.arange(classes)[:, None]).astype(np.float32)
    shares = targets.mean(axis=1)

    prior = np.broadcast_to(_log(shares, classes)[:, None], targets.shape)
    votes: list[np.ndarray] = []  # opinions that are formed once
    regressions: list[opinions.Ridge] = []
    if probabilities is not None:
        votes.append(np.ascontiguousarray(probabilities[order].T, np.float32))
    if inputs is not None:
        progress("Cross-validating")
        columns, points = (view[order] for view in scaled(inputs, random))
        regressions = [opinions.linear(columns, folds, targets), opinions.kernel(points, folds, targets, random)]
        if opinions.suits_a_forest(inputs, classes):
            progress("Growing a forest")
            votes.append(opinions.forest(inputs[order], given, classes, block[order], random))

    progress("Estimating the noise")
    predictions = [regression.scores for regression in regressions]
    plain = mixture.fit(
        [prior, *(_log(scores, classes) for scores in votes + predictions)], given, noisy=False, rough=True
    )
    if inputs is None:
        nearness = _log(votes[0], classes)
        fitted = mixture.fit([prior, *votes, nearness], given)
    else:
        centres = opinions.Centres(points, folds)
        fitted = mixture.fit([prior, *votes, *predictions, centres(targets)], given, rough=True)
        corrected = fitted.posterior(given)
        progress("Learning again from the corrected labels")
        predictions = [regression(corrected) for regression in regressions]
        nearness = centres(corrected)
        discriminant = opinions.discriminant(np.sum(predictions, axis=0), folds, corrected)
        fitted = mixture.fit([prior, *votes, *predictions, nearness, discriminant], given, start=fitted)

    posterior = fitted.posterior(given)
    beliefs = plain.class_probabilities**PLAIN_SHARE * posterior ** (1 - PLAIN_SHARE)
    entropy = float(entr(shares).sum())
    gain = entropy - plain.log_loss
    back = np.argsort(order)
    return Evidence(
        beliefs=(beliefs / beliefs.sum(axis=0)).T[back],
        posterior=posterior.T[back],
        nearness=nearness.T[back],
        explained=gain / entropy if gain * len(labels) > CHANCE_GAIN and entropy > 0 else 0.0,
        agreement=float(np.mean(plain.class_probabilities.argmax(axis=0) == given)),
        is_rare=_rare_classes(labels, block, classes),
        block=block,
    )


def _log(scores: np.ndarray, classes: int) -> np.ndarray:
    """The logarithm of rough probabilities, which least squares can make negative."""
    return np.log(np.maximum(scores, 0) + 0.1 / classes)


def _rare_classes(labels: np.ndarray, block: np.ndarray, classes: int) -> np.ndarray:
    blocks_of_class = np.bincount(np.unique(block * classes + labels) % classes, minlength=classes)
    return (np.bincount(labels, minlength=classes) < FEWEST_ROWS) | (blocks_of_class < 2)


def joint_of(beliefs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[c, c]: the shares of all rows, with true classes in rows and given labels in columns."""
    joint = np.stack([np.bincount(labels, column, beliefs.shape[1]) for column in beliefs.T])
    return joint / joint.sum()


def cautious_beliefs(evidence: Evidence, labels: np.ndarray) -> np.ndarray:
    """The beliefs, with the doubt of a label halved where there is too little to go on. It then stays under 0.5."""
    unsure = np.flatnonzero(evidence.is_rare[labels] | evidence.is_weak)
    beliefs = evidence.beliefs.copy()
    beliefs[unsure] *= 0.49
    beliefs[unsure, labels[unsure]] += 0.51
    return beliefs


@dataclass(frozen=True)
class NoiseEstimate:
    matrix: np.ndarray
    """[c, c]: p(given label | true class). Each row is a true class and sums to 1."""
    rate: float
    """The share of the labels that are wrong."""


def estimate_noise(labels: np.ndarray, inputs: np.ndarray, classes: int, seed: int = 0) -> NoiseEstimate:
    """The noise in class numbers `labels` [n], judged from `inputs` [n, ...] alone.

    Where nothing can be told, the answer is "no noise": for a rare class, and for inputs that predict nothing.
    """
    labels = np.asarray(labels, np.int64)
    identity = np.eye(classes)
    if len(np.unique(labels)) < 2:
        return NoiseEstimate(identity, 0.0)
    evidence = weigh_evidence(labels, inputs.reshape(len(inputs), -1), classes, seed)
    if evidence.explained == 0:
        return NoiseEstimate(identity, 0.0)
    beliefs = evidence.posterior.copy()
    unjudged = evidence.is_rare[labels]
    beliefs[unjudged] = identity[labels[unjudged]]
    joint = joint_of(beliefs, labels)
    flows = np.where(evidence.is_rare[:, None], identity, joint + 1e-9 * identity)
    return NoiseEstimate(flows / flows.sum(axis=1, keepdims=True), float(max(0, 1 - joint.trace())))
