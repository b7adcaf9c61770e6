"""Make a posterior as sure as it is right, with one temperature."""

from dataclasses import replace

import numpy as np
import scipy

from lnray.features.scores import ClassScores, Scores

_FLATTEST = 1e-3
"""The least that a sample's log probabilities may span, on average. Below it, classes would begin to tie."""
_SHARPEST = 1e6


def fit_temperature(scores: ClassScores) -> float:
    """The T for which scipy.special.softmax(log posterior / T) gives the true labels the greatest likelihood.

    Where no sample is misclassified, the likelihood grows without end as T falls. The temperature is then 1.
    """
    if (scores.log_gap >= 0).all():
        return 1.0
    span = np.ptp(scores.log_posterior, axis=1).mean()
    above_true = (scores.log_posterior - scores.log_true[:, None]) / span

    def slope(log_sharpness: float) -> float:
        """Of the negative log likelihood, which is convex in 1/T."""
        probabilities = scipy.special.softmax(np.exp(log_sharpness) * above_true, axis=1)
        return float((probabilities * above_true).sum())

    flattest, sharpest = np.log(_FLATTEST), np.log(_SHARPEST)
    if slope(flattest) >= 0:
        return float(span / _FLATTEST)
    # Far outliers make the span large, so the upper end has to reach well past T = 1.
    sharpest += max(np.log(span), 0)
    if slope(sharpest) <= 0:
        return 1.0
    return float(span / np.exp(scipy.optimize.brentq(slope, flattest, sharpest)))


def calibrate(scores: Scores) -> Scores:
    """Every split's scores at the temperature that fits the training split."""
    temperature = fit_temperature(scores["train"])
    return {
        name: replace(split, log_posterior=scipy.special.log_softmax(split.log_posterior / temperature, axis=1))
        for name, split in scores.items()
    }


def confidence_and_accuracy(scores: ClassScores) -> tuple[float, float]:
    """The mean probability of the likeliest class, and how often it is the true one. Tied classes share the credit."""
    top = scores.log_posterior.max(axis=1)
    tied = (scores.log_posterior == top[:, None]).sum(axis=1)
    return float(np.exp(top).mean()), float(((scores.log_true == top) / tied).mean())
