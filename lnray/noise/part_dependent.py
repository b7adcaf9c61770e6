"""The instance-dependent noise of Xia et al. (2020)."""

import numpy as np
from pydantic import PositiveFloat
from scipy.special import softmax
from scipy.stats import truncnorm

from lnray.components.identity import stream
from lnray.features.scores import ClassScores
from lnray.noise.base import FlipRule, Noise, Setting


class PartDependent(Noise):
    """A random flip rate for each sample, and a destination from a random projection of its features."""

    deviation: PositiveFloat = 0.1
    """Of the normal around ε, truncated to 0–1, that the flip rates come from."""

    uses_vectors = True

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        assert scores.vectors is not None
        logits = np.empty((len(scores.labels), scores.classes))
        for k in np.unique(scores.labels):
            projection = stream(setting.seed, "projection", k).standard_normal(
                (scores.vectors.shape[1], scores.classes)
            )
            logits[scores.labels == k] = scores.vectors[scores.labels == k] @ projection
        destination = softmax(np.where(scores.is_true, -np.inf, logits), axis=1)
        epsilon = setting.epsilon
        if epsilon in (0, 1):  # the truncated normal would flip 8% of the labels at ε = 0
            return FlipRule(destination)
        rates = truncnorm(-epsilon / self.deviation, (1 - epsilon) / self.deviation, epsilon, self.deviation)
        quantiles = stream(setting.seed, "rates", setting.split).random(len(logits))
        return FlipRule(destination, flip_probability=rates.ppf(quantiles).clip(0, 1), expected_flip=rates.mean())
