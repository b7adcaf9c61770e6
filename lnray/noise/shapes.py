"""The paper's eight shapes of noise."""

import numpy as np

from lnray.features.scores import ClassScores, are_tied
from lnray.noise.base import FlipRule, Noise, Setting


def _nearest_classes(scores: ClassScores, spread: int) -> np.ndarray:
    """[n, c]: True at the `spread` classes whose centres are nearest to that of each sample's own class."""
    return scores.lowest(np.where(scores.is_true, np.inf, scores.class_distance[scores.labels]), spread)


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
        return FlipRule(_nearest_classes(scores, setting.spread))


class FeatureDependent(ClassDependent):
    """To the same classes as `class`, but the samples nearest to their centres flip first (section 5)."""

    revision: int = 2

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        destination = _nearest_classes(scores, setting.spread)
        between = scores.class_distance[scores.labels]
        farthest = between.max(axis=1, where=destination, initial=-np.inf, keepdims=True)
        # A class that lost a tie counts too, so that where a sample would go has no bearing on whether it does.
        candidates = destination | (are_tied(between, farthest) & ~scores.is_true)
        return FlipRule(destination, rank_by=scores.distance.min(axis=1, where=candidates, initial=np.inf))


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
