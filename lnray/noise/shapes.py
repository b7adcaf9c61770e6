"""The paper's eight shapes of noise."""

import numpy as np

from lnray.features.scores import ClassScores
from lnray.noise.base import FlipRule, Noise, Setting


def _nearest(scores: ClassScores, distance: np.ndarray, spread: int) -> np.ndarray:
    """[n, c]: True at each sample's `spread` nearest classes besides its own, by `distance` [n, c]."""
    return scores.lowest(np.where(scores.is_true, np.inf, distance), spread)


class Uniform(Noise):
    """Any sample, to any other class (Eq. 4)."""

    uses_features = False

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(~scores.is_true)


class ClassDependent(Noise):
    """Any sample, to the `spread` classes whose centres are nearest to its class's (Eq. 8)."""

    uses_spread = True
    uses_confidence = False

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(_nearest(scores, scores.class_distance[scores.labels], setting.spread))


class FeatureDependent(Noise):
    """Any sample, to the `spread` other classes whose centres are nearest to that sample (section 5)."""

    uses_spread = True
    uses_confidence = False

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(_nearest(scores, scores.log_prior - scores.log_posterior, setting.spread))


class UniformX(Noise):
    """Any sample, to other classes in proportion to their posterior (Table 1)."""

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(scores.other_posterior)


class Resampling(Noise):
    """The samples least likely in their own class flip first (Table 1)."""

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(scores.other_posterior, log_keep_weight=scores.log_true)


class InverseResampling(Noise):
    """The samples most likely in their own class flip first (Table 1)."""

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(scores.other_posterior, log_keep_weight=-scores.log_true)


class GapMin(Noise):
    """The samples nearest to a boundary flip first, to their runner-up class (Table 1)."""

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(scores.runner_up, log_keep_weight=scores.log_gap)


class GapMax(Noise):
    """The samples farthest from a boundary flip first, to their runner-up class (Claim 3.7)."""

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(scores.runner_up, log_keep_weight=-scores.log_gap)
