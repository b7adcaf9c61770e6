"""The instance-dependent noise of Xia et al. (2020)."""

import math
from typing import Self

import numpy as np
from pydantic import PositiveFloat, PrivateAttr
from scipy.special import softmax
from scipy.stats import truncnorm

from lnray.components.randomness import stream
from lnray.data.samples import Data, chunks, is_images
from lnray.errors import InputError
from lnray.features.scores import ClassScores
from lnray.noise.base import FlipRule, Noise, Setting


class PartDependent(Noise):
    """Flips each sample at a random rate, to a class picked by a random projection of its inputs (Xia et al. 2020).

    The rates come from a normal distribution around ε that is cut off at 0 and 1. That moves their mean near the ends:
    ε = 0.1 gives 0.129. At exactly 0 and 1, none and all of the labels flip.
    """

    deviation: PositiveFloat = 0.1
    """The standard deviation of the normal distribution around ε that the flip rates come from."""
    pixels: bool = True
    """Project the inputs, scaled to 0–1 and not centred, as Xia et al. do. With false, project the features instead."""

    uses_vectors = True
    uses_confidence = False
    _inputs: dict[str, np.ndarray] = PrivateAttr()
    _low: np.ndarray | float = PrivateAttr(0.0)
    _range: np.ndarray | float = PrivateAttr(1.0)

    @property
    def uses_features(self) -> bool:  # type: ignore[override]
        """Whether a feature source gives the vectors that are projected."""
        return not self.pixels

    def bind(self, data: Data) -> Self:
        """Return a copy that holds each split's inputs, and the range that scales them to 0–1."""
        if not self.pixels:
            return self
        if data.train.inputs.size == 0:
            raise InputError("it projects the inputs, so give those")
        bound = self.model_copy()
        bound._inputs = {name: split.inputs for name, split in data.splits.items()}
        if is_images(data.train.inputs):
            bound._range = 255.0
        else:
            bound._low = data.train.inputs.min(axis=0).ravel().astype(np.float64)
            width = data.train.inputs.max(axis=0).ravel() - bound._low
            bound._range = np.where(width > 0, width, 1.0)
        return bound

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        """Draw each sample's flip rate, and take its destinations from the softmax of its projection."""
        logits = self._projected(scores, setting)
        destination = softmax(np.where(scores.is_true, -np.inf, logits), axis=1)
        epsilon = setting.epsilon
        if epsilon in (0, 1):  # the truncated normal would flip 8% of the labels at ε = 0
            return FlipRule(destination)
        # SciPy takes the ends, 0 and 1, in deviations from the mean.
        lower_end = -epsilon / self.deviation
        upper_end = (1 - epsilon) / self.deviation
        distribution = truncnorm(lower_end, upper_end, loc=epsilon, scale=self.deviation)
        quantiles = stream(setting.seed, "rates", setting.split).random(len(logits))
        rates = distribution.ppf(quantiles).clip(0, 1)
        return FlipRule(destination, flip_probability=rates, expected_flip=distribution.mean())

    def _projected(self, scores: ClassScores, setting: Setting) -> np.ndarray:
        """Return logits [n, c]: each sample's scaled vector times the random matrix of its class."""
        vectors = self._inputs[setting.split] if self.pixels else scores.vectors
        assert vectors is not None
        width = math.prod(vectors.shape[1:])
        logits = np.empty((len(scores.labels), scores.classes))
        for label in np.unique(scores.labels):
            in_class = scores.labels == label
            class_vectors = vectors.take(np.flatnonzero(in_class), axis=0)
            projection = stream(setting.seed, "projection", label).standard_normal((width, scores.classes))
            parts = []
            for rows in chunks(class_vectors):
                scaled = (class_vectors[rows].reshape(-1, width) - self._low) / self._range
                parts.append(scaled @ projection)
            logits[in_class] = np.concatenate(parts)
        return logits
