"""A model that is no neural network, with its learner: each sample goes to the class whose mean is nearest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import lnray


class CentreLearner(lnray.Learner):
    def train(self, tasks: Sequence[lnray.Task], method: lnray.Method) -> list[lnray.Fit]:
        (task,) = tasks
        inputs, labels = task.inputs["train"][task.rows], task.labels[task.rows]
        present = np.unique(labels)  # noise may have emptied a class
        centres = np.stack([inputs[labels == k].mean(axis=0) for k in present])
        weights = {"centres": centres, "present": present}
        logits = {split: self.logits(weights, rows, task.classes) for split, rows in task.inputs.items()}
        return [lnray.Fit(logits, weights=weights)]

    def logits(self, weights: Mapping[str, np.ndarray], inputs: np.ndarray, classes: int) -> np.ndarray:
        logits = np.full((len(inputs), classes), -np.inf)
        logits[:, weights["present"]] = -cdist(inputs, weights["centres"], "sqeuclidean") / self.model.temperature
        return logits

    def restore(self, weights: Mapping[str, np.ndarray], shape: tuple[int, ...], classes: int) -> Any:
        """Needed only for `save: [models]`."""
        return lambda inputs: lnray.Fit({"test": self.logits(weights, inputs, classes)})


class NearestCentre(lnray.Model):
    temperature: float = 2.0

    flattens_inputs = True
    train_options = ()  # epochs, rates and the like mean nothing to it

    def make_learner(self, options: Any) -> lnray.Learner:
        return CentreLearner(self, options)
