"""The paper's eight shapes of noise."""

import numpy as np

from lnray.features.scores import ClassScores
from lnray.noise.base import FlipRule, Noise, Setting


def _nearest(distance: np.ndarray, own: np.ndarray, spread: int) -> np.ndarray:
    """[rows, c]: True at each row's `spread` nearest classes besides its own. Ties go to the lower class."""
    order = np.where(own, np.inf, distance).argsort(axis=1, kind="stable")
    chosen = np.zeros(distance.shape, bool)
    np.put_along_axis(chosen, order[:, :spread], True, axis=1)
    return chosen


class Uniform(Noise):
    """Any sample, to any other class (Eq. 4)."""

    uses_features = False

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(~scores.is_true)


class ClassDependent(Noise):
    """Any sample, to the `spread` classes whose centres are nearest to its class's (Eq. 8)."""

    uses_spread = True

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        neighbours = _nearest(scores.class_distance, np.eye(scores.classes, dtype=bool), setting.spread)
        return FlipRule(neighbours[scores.labels])


class FeatureDependent(Noise):
    """Any sample, to the `spread` other classes whose centres are nearest to that sample (section 5)."""

    uses_spread = True

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        return FlipRule(_nearest(scores.log_prior - scores.log_posterior, scores.is_true, setting.spread))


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
