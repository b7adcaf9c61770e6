"""Turn scores into probabilities that mean what they say, by a small logistic regression on the answers.

Each score that it learns from was formed without that row's answer. So if the rows with a score of 0.7 for a class have
it only half the time, the probability becomes a half.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

NEWTON_STEPS = 12


class Term(NamedTuple):
    """One term of the logits, with the normal prior on its weight."""

    values: np.ndarray
    """[n, k]: a number for each row and outcome."""
    usual_weight: float
    deviation: float


def calibrated(terms: Sequence[Term], rows: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return softmax(Σ weight · term) [n, k], with the weights that best fit the `outcomes` [m] of some `rows` [m]."""
    values = np.stack([term.values[rows] for term in terms], axis=-1).astype(np.float64)  # [m, k, terms]
    usual_weights = np.array([term.usual_weight for term in terms], np.float64)
    deviations = np.array([term.deviation for term in terms], np.float64)
    observed_sums = values[np.arange(len(rows)), outcomes].sum(axis=0)

    weights = usual_weights
    for _ in range(NEWTON_STEPS):
        weighted_values = softmax(values @ weights, axis=1)[:, :, None] * values
        means = weighted_values.sum(axis=1)
        gradient = means.sum(axis=0) - observed_sums + (weights - usual_weights) / deviations**2
        curvature = np.tensordot(weighted_values, values, ((0, 1), (0, 1))) - means.T @ means
        step = np.linalg.solve(curvature + np.diag(deviations**-2), gradient)
        weights = weights - step / max(1, np.abs(step / deviations).max())  # a full step can overshoot

    logits = np.zeros(terms[0].values.shape, np.float32)
    for weight, term in zip(weights, terms, strict=True):
        logits += np.float32(weight) * term.values
    return softmax(logits, axis=1)
