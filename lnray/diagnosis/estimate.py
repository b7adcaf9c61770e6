"""What the inputs and the given labels alone say about each row's true class."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import entr

from lnray.diagnosis import mixture, opinions
from lnray.diagnosis.folds import blocks, deal
from lnray.diagnosis.scaling import scaled

TRUST = 0.7
"""The power of T in Bayes' rule. People err most on hard rows, which T doesn't know, so a label earns less than 1."""
WEAK_SIGNAL = 0.05
"""Inputs that explain less than this share of the labels' entropy barely predict them."""
CHANCE_GAIN = 6.0
"""Nats of log likelihood, over all rows, that useless inputs can gain by luck."""
FEWEST_ROWS = 5
"""A class with fewer rows cannot be learned well enough to judge its labels."""

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Evidence:
    """beliefs [n, c]: p(true class | inputs, given label). transitions [c, c]: the fitted T, true classes in rows."""

    beliefs: np.ndarray
    transitions: np.ndarray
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

    fixed = [np.broadcast_to(np.log(shares + 1 / len(labels))[:, None], targets.shape)]
    models: list[Callable[[np.ndarray], np.ndarray]] = []
    if probabilities is not None:
        theirs = np.ascontiguousarray(probabilities[order].T, np.float32)
        fixed += [theirs, np.log(theirs + 1e-3 / classes)]
    if inputs is not None:
        progress("Cross-validating")
        columns, points = (view[order] for view in scaled(inputs, random))
        models = [opinions.linear(columns, folds, targets), opinions.kernel(points, folds, targets, random)]
        models.append(opinions.Centres(points, folds))
        if opinions.suits_a_forest(inputs, classes):
            progress("Growing a forest")
            fixed.append(opinions.forest(inputs[order], given, classes, block[order], random))

    progress("Estimating the noise")
    scores = fixed + [model(targets) for model in models]
    plain = mixture.fit(scores, given, noisy=False)
    fitted = mixture.fit(scores, given)
    if models:
        progress("Learning again from the corrected labels")
        corrected = fitted.posterior(given)
        scores = fixed + [model(corrected) for model in models]
        fitted = mixture.fit(scores, given)

    entropy = float(entr(shares).sum())
    gain = entropy - plain.log_loss
    back = np.argsort(order)
    return Evidence(
        beliefs=fitted.posterior(given, TRUST).T[back],
        transitions=fitted.transitions,
        nearness=scores[-1].T[back],
        explained=gain / entropy if gain * len(labels) > CHANCE_GAIN and entropy > 0 else 0.0,
        agreement=float(np.mean(plain.class_probabilities.argmax(axis=0) == given)),
        is_rare=_rare_classes(labels, block, classes),
        block=block,
    )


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
    beliefs = evidence.beliefs.copy()
    unjudged = evidence.is_rare[labels]
    beliefs[unjudged] = identity[labels[unjudged]]
    joint = joint_of(beliefs, labels)
    flows = np.where(evidence.is_rare[:, None], identity, joint + 1e-9 * identity)
    return NoiseEstimate(flows / flows.sum(axis=1, keepdims=True), float(max(0, 1 - joint.trace())))
