"""Train on what the diagnosis believes each sample's true class to be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

from lnray.data.samples import Description
from lnray.train.fit import Fit
from lnray.train.methods.noise_estimate import DIAGNOSIS_REVISION, DiagnosingMethod, EstimateNoise
from lnray.train.protocols.batch import Batch, State
from lnray.train.protocols.demand import Demand
from lnray.train.protocols.method import Fitter, Method, Prerequisite
from lnray.train.protocols.run import Run
from lnray.train.task import Task

if TYPE_CHECKING:
    from torch import Tensor


class Beliefs(EstimateNoise):
    """The diagnosis's beliefs [n, class]: p(true class | inputs, given label), as `lnray.diagnose` has it."""

    plural = "diagnoses"

    def demand(self, data: Description) -> Demand:
        return Demand(pack_bytes=4 * data.rows * (16 + data.classes), seconds=super().demand(data).seconds)

    def spec(self, method: Method) -> Any:
        return ["beliefs", DIAGNOSIS_REVISION]

    def _diagnose(self, task: Task) -> np.ndarray:
        """Diagnose a task's labels, and return the beliefs about each sample's true class."""
        from lnray.diagnosis.for_training import beliefs_for_training

        inputs = task.inputs["train"]
        return beliefs_for_training(task.labels, inputs, task.classes, task.checked, task.seed, task.groups)


class Relabel(DiagnosingMethod):
    """Cross-entropy against the diagnosis's belief in each class, in place of the given label.

    The diagnosis is made once for each set of labels. With few rows and few disputes, it leans toward the given labels.
    A model without gradients learns each sample's likeliest class. Its suspicion of a label is the diagnosis's belief
    in the other classes.
    """

    temperature: PositiveFloat = 1.0
    """The temperature of the beliefs. Below 1 they are sharpened, and above 1 softened."""

    search_space: ClassVar[dict[str, Any]] = {"temperature": {"loguniform": [0.3, 1.5]}}

    @property
    def needs_gradients(self) -> bool:
        """False, since a learner that cannot use the loss still gets the likeliest classes as its labels."""
        return False

    def prerequisites(self) -> Mapping[str, Prerequisite]:
        return {"beliefs": Beliefs(features=self.features)}

    def fit_tasks(self, learner: Fitter, tasks: Sequence[Task]) -> list[Fit]:
        from lnray.diagnosis.models.evidence import doubt

        relabelled = []
        for task in tasks:
            likeliest_classes = task.prerequisites["beliefs"].argmax(axis=1)
            relabelled.append(task.but(labels=likeliest_classes))
        fits = learner.fit(relabelled, self)
        for task, fit in zip(tasks, fits, strict=True):
            fit.suspicion = doubt(task.prerequisites["beliefs"], task.labels)
        return fits

    def start(self, run: Run) -> State:
        log_beliefs = run.prerequisite("beliefs").log()
        return {"beliefs": (log_beliefs / self.temperature).softmax(dim=2)}

    def loss(self, batch: Batch, state: State) -> Tensor:
        index = batch.index.unsqueeze(2).expand(-1, -1, batch.run.classes)
        targets = state["beliefs"].gather(1, index).mT
        return -(targets * batch.log_probabilities).sum(dim=1)
