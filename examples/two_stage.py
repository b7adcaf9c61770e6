"""A method with two stages and a prerequisite: vote on each label, fit, then fit again on what the model accepts."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.neighbors import NearestNeighbors

import lnray


class Votes(lnray.Prerequisite):
    """For each sample, the share of its nearest neighbours that have its label."""

    neighbours: int

    plural = "neighbour votes"
    uses_model = False

    def compute(self, learner: lnray.Learner, tasks: Sequence[lnray.Task], method: lnray.Method) -> list[np.ndarray]:
        inputs = tasks[0].inputs["train"]
        search = NearestNeighbors(n_neighbors=self.neighbours).fit(inputs.reshape(len(inputs), -1))
        nearest = search.kneighbors(return_distance=False)
        return [(task.labels[nearest] == task.labels[:, None]).mean(axis=1) for task in tasks]


class VoteThenRefit(lnray.Method):
    """Learn first from the samples that their neighbours agree with, and then from all that this model agrees with."""

    neighbours: int = 10
    agreement: float = 0.3

    def prerequisites(self) -> Mapping[str, lnray.Prerequisite]:
        return {"votes": Votes(neighbours=self.neighbours)}

    def fit_tasks(self, learner: lnray.Learner, tasks: Sequence[lnray.Task]) -> list[lnray.Fit]:
        voted = [task.but(role="first", subset=task.prerequisites["votes"] >= self.agreement) for task in tasks]
        accepted = []
        for task, first in zip(tasks, learner.fit(voted, self), strict=True):
            agrees = first.probabilities("train").argmax(axis=1) == task.labels
            task.record("accepted", agrees.mean())
            accepted.append(task.but(subset=agrees))
        return learner.fit(accepted, self)
