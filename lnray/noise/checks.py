"""What a launch has to know of a noise model on a feature source, before any label is drawn."""

from collections.abc import Iterable

import numpy as np

from lnray.features.base import FeatureSource
from lnray.features.calibration import confidence_and_accuracy
from lnray.features.scores import ClassScores, Scores, are_tied
from lnray.noise.base import Noise, Setting

_OVERCONFIDENT = 0.1


def saturation_warning(noise: Noise, source: FeatureSource | None, train: ClassScores) -> str | None:
    """What to tell a user whose noise leans on a posterior that is far surer than it is right."""
    if not noise.uses_confidence or train.log_posterior is None or (source and source.calibrate):
        return None
    confidence, accuracy = confidence_and_accuracy(train)
    sampling_error = 2 * np.sqrt(confidence * (1 - confidence) / len(train.labels))
    if confidence - accuracy <= max(_OVERCONFIDENT, sampling_error):
        return None
    subject = f"the posterior from {source.name}" if source else "the posterior"
    mend = f"Write features: {{name: {source.name}, calibrate: true}}" if source else "Pass calibrate=True"
    return (
        f"{subject} has a mean confidence of {confidence:.3f} at an accuracy of {accuracy:.3f}, "
        f"so shapes of noise that should differ may give nearly the same labels. {mend}"
    )


def breaks_ties(noise: Noise, scores: Scores, spread: int) -> bool:
    """Whether this bound noise model has to choose among tied classes for any sample.

    The first release chose the lowest class, so such trials have other labels now, and need other ids.
    """
    for name, split in scores.items():
        if not _any_tie([split.log_posterior, split.log_posterior - split.log_prior, split.class_distance]):
            continue
        try:
            noise.rule(_WatchedScores(**vars(split)), Setting(0.5, spread, 0, name))
        except _TieError:
            return True
        except Exception:  # a faulty rule fails its own trials, and no others
            return False
    return False


def _any_tie(arrays: Iterable[np.ndarray]) -> bool:
    ordered = (np.sort(array, axis=1) for array in arrays)
    return any(are_tied(rows[:, 1:], rows[:, :-1]).any() for rows in ordered)


class _TieError(Exception):
    pass


class _WatchedScores(ClassScores):
    def _tie_order(self) -> np.ndarray:
        raise _TieError
