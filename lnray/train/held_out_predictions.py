"""Let work that wants features look at a network's own predictions, where the network starts from bare pixels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lnray.features.scores import PROBABILITY_FLOOR
from lnray.train.methods import METHODS
from lnray.train.methods.confident import CrossValidation
from lnray.train.protocols.method import Fitter, Method, Prerequisite
from lnray.train.task import Task

FOLDS = 3
"""So the cross-validation costs twice as much as one training."""


class OnHeldOutPredictions(Prerequisite):
    """Cross-validates the trial's model with `ce`, and gives `work` the log probabilities [n, class] as its inputs."""

    work: Prerequisite
    """What looks at the predictions, such as the estimate of the noise."""

    plural = "cross-validations"

    @property
    def fits(self) -> int:
        return FOLDS

    def spec(self, method: Method) -> Any:
        return ["on held-out predictions", FOLDS, self.work.spec(method)]

    def compute(self, learner: Fitter, tasks: Sequence[Task], method: Method) -> list[np.ndarray]:
        predictions = CrossValidation(folds=FOLDS).compute(learner, tasks, METHODS.resolve("ce"))
        outputs = []
        for task, probabilities in zip(tasks, predictions, strict=True):
            if task.failed:
                outputs.append(np.empty(0))
                continue
            log_probabilities = np.log(np.maximum(probabilities, PROBABILITY_FLOOR))
            outputs += self.work.compute(learner, [replace(task, inputs={"train": log_probabilities})], method)
        return outputs
