"""Noise that is aimed by a trained model's probabilities."""

import numpy as np
from pydantic import Field
from scipy.special import logsumexp

from lnray.features.scores import ClassScores
from lnray.noise.base import FlipRule, Noise, Setting

_THRESHOLD = 1e9
"""Raising a keep weight to this power turns "in proportion to" into "the smallest first"."""


class BadLabel(Noise):
    """The samples with the least likely other class flip first, to that class (Zhang et al. 2024)."""

    default_features = "trained"

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        others = np.where(scores.is_true, np.inf, scores.log_posterior)
        return FlipRule(scores.lowest(others), log_keep_weight=_THRESHOLD * others.min(axis=1))


class PolynomialMargin(Noise):
    """The smaller a sample's margin, the likelier it flips, to its runner-up class (Zhang et al. 2021)."""

    type: int = Field(1, ge=1, le=3)
    """With the margin g, flips are in proportion to (1 − g²)/2, 1 − g³ or 1 − (g + g² + g³)/3."""

    default_features = "trained"

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        # Each polynomial is (1 − g) times a factor. A sure model has g = 1 to rounding, so 1 − g is taken in logs.
        ordered = np.sort(scores.log_posterior, axis=1)
        log_rest = logsumexp(ordered[:, :-1], axis=1)
        log_one_minus_g = np.logaddexp(log_rest, ordered[:, -2])
        g = 1 - np.exp(log_one_minus_g)
        factor = {1: (1 + g) / 2, 2: 1 + g + g**2, 3: (3 + 2 * g + g**2) / 3}[self.type]
        return FlipRule(scores.runner_up, log_flip_weight=log_one_minus_g + np.log(factor))
