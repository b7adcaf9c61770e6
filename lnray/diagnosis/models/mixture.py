"""Explain the given labels as a true class, which the opinions predict, passed through a transition matrix T.

    p(given label | x) = softmax(Σ weight · opinion(x) + bias) · T

Each opinion gets one weight. So few parameters cannot learn the noise as if it were signal, as a whole classifier does
that is fitted beside T.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from lnray.diagnosis.models.transitions import FIRST_NOISE, Logits, Roots

BIAS_PENALTY = 20.0
WEIGHT_PENALTY = 0.01
PSEUDO_COUNT = 0.1
"""Before any label is seen, each entry of T counts as so many rows."""
MANY_CLASSES = 30
"""From here on, T is drawn towards uniform noise, and the fit is set up to take few steps and little memory."""
_BLOCK_VALUES = 2**16
"""The rows are gone through in blocks with about so many scores of each opinion, which fit the processor's cache."""


@dataclass(frozen=True)
class Mixture:
    """A fitted mixture, in which p(given = j | x) = Σₖ class_probabilities[k, x] · transitions[k, j]."""

    class_probabilities: np.ndarray
    """[c, n]: p(true class | inputs), before the row's label is looked at."""
    transitions: np.ndarray
    """[c, c]: p(given label | true class), with true classes in rows."""
    log_loss: float
    """The mean of −log p(given | x)."""
    parameters: np.ndarray
    """The fit as the optimiser sees it."""

    def posterior(self, labels: np.ndarray) -> np.ndarray:
        """Return p(true class | inputs, given label) [c, n], by Bayes' rule."""
        joint = self.transitions.astype(np.float32).take(labels, axis=1)
        joint *= self.class_probabilities
        joint /= joint.sum(axis=0)
        return joint


def fit(
    opinions: list[np.ndarray],
    labels: np.ndarray,
    *,
    likelihoods: np.ndarray | None = None,
    rough: bool = False,
    start: Mixture | None = None,
) -> Mixture:
    """Fit a mixture of opinions [c, n] to the labels [n], by maximum likelihood.

    `likelihoods` [c, n] is the chance of each row's label or votes under each true class. It takes the place of T,
    which is then not fitted. A `rough` fit stops sooner. `start` is a fit with T to the first of these opinions, or
    to ones like them.
    """
    objective = _Objective(opinions, labels, likelihoods)
    steps_remembered = 10 if len(opinions[0]) < MANY_CLASSES else 5
    options = {"maxiter": 100, "maxcor": steps_remembered, "ftol": 1e-4 if rough else 1e-5}
    first_guess = objective.first_guess(start)
    best = minimize(objective.loss_and_gradient, first_guess, jac=True, method="L-BFGS-B", options=options).x
    return objective.mixture_at(best)


class _Block(NamedTuple):
    """Some rows b, sorted by their labels."""

    scores: np.ndarray
    """[opinions, c, b]: centred in each row."""
    likelihoods: np.ndarray | None
    """[c, b], if they are fixed."""
    labels: np.ndarray
    """The distinct labels."""
    starts: np.ndarray
    """The first row of each of those labels."""
    sizes: np.ndarray
    """The number of rows of each."""


def _blocks(
    opinions: list[np.ndarray], labels: np.ndarray, likelihoods: np.ndarray | None, order: np.ndarray
) -> list[_Block]:
    """Put the rows in the `order` of their labels, and cut them into blocks."""
    class_count, row_count = opinions[0].shape
    step = max(128, _BLOCK_VALUES // class_count)
    parts = [slice(start, start + step) for start in range(0, row_count, step)]
    blocks = []
    for part in parts:
        rows = order[part]
        scores = np.empty((len(opinions), class_count, len(rows)), np.float32)
        block_likelihoods = None if likelihoods is None else likelihoods.take(rows, axis=1)
        blocks.append(
            _Block(scores, block_likelihoods, *np.unique(labels[rows], return_index=True, return_counts=True))
        )
    for number, opinion in enumerate(opinions):
        in_order = opinion.take(order, axis=1)
        row_means = in_order.mean(axis=0)
        for block, part in zip(blocks, parts, strict=True):
            np.subtract(in_order[:, part], row_means[part], out=block.scores[number])
    return blocks


def _pseudo_counts(class_count: int) -> np.ndarray:
    """Return the rows [c, c] that T's entries count as before any label is seen.

    With many classes, most of those rows keep their label. T could otherwise learn a few rows of each class by heart,
    and would call nearly every label wrong.
    """
    counts = np.full((class_count, class_count), PSEUDO_COUNT)
    if class_count >= MANY_CLASSES:
        flipped = PSEUDO_COUNT * (class_count - 1)
        np.fill_diagonal(counts, flipped * (1 - FIRST_NOISE) / FIRST_NOISE)
    return counts


class _Parameters(NamedTuple):
    """The parts of the optimiser's flat vector."""

    weight_roots: np.ndarray
    """[opinions]: the square roots of the weights, so that those stay positive."""
    bias: np.ndarray
    """[c]"""
    of_transitions: np.ndarray
    """[c, c], or empty if T is not fitted."""


class _Objective:
    """A mixture's penalised loss, as a function of one flat vector of `_Parameters`."""

    def __init__(self, opinions: list[np.ndarray], labels: np.ndarray, likelihoods: np.ndarray | None) -> None:
        self._class_count, self._row_count = opinions[0].shape
        self._opinion_count = len(opinions)
        self._fits_transitions = likelihoods is None
        self._order = np.argsort(labels.astype(np.uint16), kind="stable")  # NumPy sorts 16 bits in linear time
        self._blocks = _blocks(opinions, labels, likelihoods, self._order)
        # Each opinion is divided by its deviation, so that weights can be compared.
        squares = np.sum([np.einsum("ocb,ocb->o", block.scores, block.scores) for block in self._blocks], axis=0)
        self._deviations = np.maximum(np.sqrt(squares / opinions[0].size), 1e-3)
        self._pseudo_counts = _pseudo_counts(self._class_count)

        self._form: Logits | Roots = Logits(self._class_count)
        self._bias_scale = 1.0
        if self._class_count >= MANY_CLASSES:
            largest_class = np.bincount(labels).max() + self._pseudo_counts[0].sum()
            self._form = Roots(self._class_count, floor=PSEUDO_COUNT / largest_class / 2)
            # This makes the optimiser's steps in the biases about as telling as those in the weights.
            self._bias_scale = np.sqrt(self._row_count / (self._row_count / self._class_count + 2 * BIAS_PENALTY))

    def first_guess(self, start: Mixture | None) -> np.ndarray:
        """Return the parameters of `start`. By default, the weights are equal and the noise is uniform."""
        weight_roots = np.full(self._opinion_count, np.sqrt(2 / self._opinion_count))
        if start:
            opinions_of_start = len(start.parameters) - self._class_count - self._class_count**2
            return np.insert(start.parameters, opinions_of_start, weight_roots[opinions_of_start:])
        bias = np.zeros(self._class_count)
        if not self._fits_transitions:
            return np.concatenate([weight_roots, bias])
        return np.concatenate([weight_roots, bias, self._form.first_guess().ravel()])

    def loss_and_gradient(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient, both as means over the rows."""
        parameters = self._split(vector)
        weight_roots, bias, _ = parameters
        transitions = self._transitions(parameters)

        loss = WEIGHT_PENALTY * np.sum(weight_roots**4) + BIAS_PENALTY * bias @ bias
        weight_gradient = 2 * WEIGHT_PENALTY * weight_roots**2
        bias_gradient = 2 * BIAS_PENALTY * bias
        counts = self._pseudo_counts.copy()  # true classes down, and labels across
        for block in self._blocks:
            prior = self._class_probabilities(block, parameters)
            posterior = prior * _likelihoods(block, transitions)
            chance_of_label = posterior.sum(axis=0)
            posterior /= chance_of_label
            loss -= np.log(chance_of_label).sum(dtype=np.float64)
            if self._fits_transitions:
                counts[:, block.labels] += np.add.reduceat(posterior, block.starts, axis=1)
            score_gradient = np.subtract(prior, posterior, out=prior)
            weight_gradient += block.scores.reshape(self._opinion_count, -1) @ score_gradient.ravel() / self._deviations
            bias_gradient += score_gradient.sum(axis=1)

        gradients = [2 * weight_roots * weight_gradient, self._bias_scale * bias_gradient]
        if self._fits_transitions:
            loss -= np.vdot(self._pseudo_counts, np.log(transitions))
            gradients.append(self._form.gradient(parameters.of_transitions, transitions, counts).ravel())
        return loss / self._row_count, np.concatenate(gradients) / self._row_count

    def mixture_at(self, vector: np.ndarray) -> Mixture:
        """Return the mixture that has these parameters."""
        parameters = self._split(vector)
        transitions = self._transitions(parameters)
        priors = [self._class_probabilities(block, parameters) for block in self._blocks]
        loss = 0.0
        for block, prior in zip(self._blocks, priors, strict=True):
            chance_of_label = (prior * _likelihoods(block, transitions)).sum(axis=0)
            loss -= float(np.log(chance_of_label).sum())
        place_of_row = np.empty_like(self._order)
        place_of_row[self._order] = np.arange(self._row_count)
        class_probabilities = np.hstack(priors).take(place_of_row, axis=1)
        return Mixture(class_probabilities, transitions, loss / self._row_count, vector)

    def _split(self, vector: np.ndarray) -> _Parameters:
        """Split the optimiser's vector into its parts."""
        bias_start = self._opinion_count
        bias_end = bias_start + self._class_count
        return _Parameters(
            weight_roots=vector[:bias_start],
            bias=self._bias_scale * vector[bias_start:bias_end],
            of_transitions=vector[bias_end:].reshape(-1, self._class_count),
        )

    def _transitions(self, parameters: _Parameters) -> np.ndarray:
        """Return the transition matrix [c, c]. With fixed likelihoods, it is the identity."""
        if not self._fits_transitions:
            return np.eye(self._class_count)
        return self._form.matrix(parameters.of_transitions)

    def _class_probabilities(self, block: _Block, parameters: _Parameters) -> np.ndarray:
        """Return the softmax [c, b] of the weighted opinions. It works in place, since most of the time goes here."""
        weights = (np.square(parameters.weight_roots) / self._deviations).astype(np.float32)
        logits = (weights @ block.scores.reshape(self._opinion_count, -1)).reshape(self._class_count, -1)
        logits += parameters.bias.astype(np.float32)[:, None]
        logits -= logits.max(axis=0)
        logits.clip(-30, 0, out=logits)
        probabilities = np.exp(logits, out=logits)
        probabilities /= probabilities.sum(axis=0)
        return probabilities


def _likelihoods(block: _Block, transitions: np.ndarray) -> np.ndarray:
    """Return the chance [c, b] of each row's label under each true class, unless fixed likelihoods replace it."""
    if block.likelihoods is not None:
        return block.likelihoods
    return np.repeat(transitions[:, block.labels].astype(np.float32), block.sizes, axis=1)
