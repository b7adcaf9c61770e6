"""The noise as a practitioner can know it: estimated from the noisy training labels and the inputs.

A `DiagnosingMethod` returns `self.estimate_if(...)` from its `prerequisites`, and calls `estimated_noise(run)` in
`start`. The estimate is made once for each set of labels, and shared by all methods and by models with the same inputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lnray.components import added_option
from lnray.data.samples import Description
from lnray.features.as_option import OptionalFeatures
from lnray.features.base import FeatureSource
from lnray.train.protocols.demand import Demand
from lnray.train.protocols.method import Fitter, Method, Prerequisite
from lnray.train.protocols.run import Run
from lnray.train.task import Task

if TYPE_CHECKING:
    from torch import Tensor

DIAGNOSIS_REVISION = 3
"""Raise this when the diagnosis's numbers change. Only the trials that use it then get new ids."""
_PREREQUISITE_NAME = "noise"


class EstimateNoise(Prerequisite):
    """The diagnosis of `lnray diagnose`. Its output is the transition matrix, row by row, and then the rate."""

    features: FeatureSource | None = None
    """The features that the method asked for, if any."""

    plural = "estimates of the noise"
    uses_model = False
    wants_features = True

    def demand(self, data: Description) -> Demand:
        return Demand(pack_bytes=64 * data.rows, seconds=0.5 + 2e-7 * data.rows * data.width)

    def encoder(self, data: Description) -> FeatureSource | None:
        return self.features

    def spec(self, method: Method) -> Any:
        """Return the same, whichever method asks."""
        return ["estimate of the noise", DIAGNOSIS_REVISION]

    def compute(self, learner: Fitter, tasks: Sequence[Task], method: Method) -> list[np.ndarray]:
        outputs = []
        for task in tasks:
            output = np.empty(0)  # which stays if the task fails
            with task.alone():
                output = self._diagnose(task)
            outputs.append(output)
        return outputs

    def _diagnose(self, task: Task) -> np.ndarray:
        """Estimate the noise of a task's labels. Return the flattened transition matrix, with the rate at its end."""
        from lnray.diagnosis.for_training import estimate_noise

        estimate = estimate_noise(task.labels, task.inputs["train"], task.classes, task.seed, task.groups)
        return np.append(estimate.matrix, estimate.rate)


class DiagnosingMethod(Method):
    """A method that may have the labels diagnosed before it trains."""

    features: OptionalFeatures = added_option(None)
    """The features by which the diagnosis judges the labels, such as resnet50, written as on the features axis. Any
    that the model lacks mark the trial `outside_knowledge`. By default it knows only what the model knows."""

    def estimate_if(self, is_needed: bool) -> dict[str, Prerequisite]:
        """Return the `prerequisites` of a method whose options may or may not call for an estimate."""
        return {_PREREQUISITE_NAME: EstimateNoise(features=self.features)} if is_needed else {}


class _EstimatedNoise(NamedTuple):
    rate: Tensor
    """[member]"""
    transition: Tensor
    """[member, true class, given class]"""


def estimated_noise(run: Run) -> _EstimatedNoise:
    """Return each member's estimated `rate` and `transition` matrix, and record the rate as `estimated_epsilon`."""
    output = run.prerequisite(_PREREQUISITE_NAME)
    rate = output[:, -1]
    transition = output[:, :-1].unflatten(1, (run.classes, run.classes))
    run.record("estimated_epsilon", rate)
    return _EstimatedNoise(rate, transition)
