"""A model that is no neural network, with its learner: each sample goes to the class whose mean is nearest."""

from collections.abc import Sequence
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
        logits = {}
        for split, rows in task.inputs.items():
            logits[split] = np.full((len(rows), task.classes), -np.inf)
            logits[split][:, present] = -cdist(rows, centres, "sqeuclidean") / self.model.temperature
        return [lnray.Fit(logits)]


class NearestCentre(lnray.Model):
    temperature: float = 2.0

    flattens_inputs = True
    train_options = ()  # epochs, rates and the like mean nothing to it

    def make_learner(self, options: Any) -> lnray.Learner:
        return CentreLearner(self, options)
