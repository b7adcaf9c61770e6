"""Noise that is aimed by a trained model's probabilities."""

import numpy as np
from pydantic import Field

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
    """With the margin g, the polynomial f is (1 − g²)/2, 1 − g³ or 1 − (g + g² + g³)/3."""
    revision: int = 2

    default_features = "trained"

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        """As in the authors' program, a label is kept in proportion to 1 − f."""
        second, first = np.exp(np.sort(scores.log_posterior, axis=1)[:, -2:]).T
        g = first - second
        kept = {1: (1 + g**2) / 2, 2: g**3, 3: (g + g**2 + g**3) / 3}[self.type]
        return FlipRule(scores.runner_up, log_keep_weight=np.log(np.maximum(kept, np.finfo(float).tiny)))
