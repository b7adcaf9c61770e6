"""The learners that train torch networks: many small MLPs as one stack, and any other network alone."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lnray.datasets.data import Description
from lnray.learners.base import Demand, Learner, Predict
from lnray.learners.batches import DeviceInputs
from lnray.learners.fit import Fit, Weights
from lnray.learners.loop import Trainer
from lnray.learners.options import Train
from lnray.learners.task import History, Task
from lnray.learners.weights import module_bytes, restored, weights_of
from lnray.methods.base import Method


class Diverged(ArithmeticError):
    def __init__(self, what: str) -> None:
        super().__init__(f"training diverged: NaN or infinite {what}")


class NetworkLearner(Learner):
    """Trains any `nn.Module`, one task at a time."""

    def __init__(self, model: Any, options: Train) -> None:
        super().__init__(model, options)
        self._placed: tuple[Mapping[str, np.ndarray], DeviceInputs] | None = None

    def obstacle(self, method: Method) -> str | None:
        if self.options.backend == "fused":
            return f"the fused backend does not have the model {self.model.name}"
        return None

    def demand(self, data: Description, method: Method) -> Demand:
        samples_seen = self.options.length(data.rows) * data.rows
        return Demand(gpu=1, cores=4, seconds=samples_seen * (1e-5 + 1e-6 * data.width))

    def train(self, tasks: Sequence[Task], method: Method) -> list[Fit]:
        trainer = self.trainer(tasks, method)
        if trainer.shares_parameters:
            return [fit for task in tasks for fit in self._train(self.trainer([task], method), [task], resumes=False)]
        return self._train(trainer, tasks, resumes=True)

    def restore(self, weights: Weights, shape: tuple[int, ...], classes: int) -> Predict:
        return restored(self.model, weights, shape, classes, self.options.precision, self.workspace.device)

    def weight_bytes(self, data: Description) -> int | None:
        return module_bytes(self.model, data)

    def trainer(self, tasks: Sequence[Task], method: Method) -> Trainer:
        if self._placed is None or self._placed[0] is not tasks[0].inputs:
            device = torch.device(self.workspace.device)
            self._placed = tasks[0].inputs, DeviceInputs(tasks[0].inputs, device, self.model.channels())
        return Trainer(self._placed[1], tasks, self.model, method, self.options, alone=not self.stacks)

    def _train(self, trainer: Trainer, tasks: Sequence[Task], *, resumes: bool) -> list[Fit]:
        checkpoint, epochs = self.workspace.checkpoint, trainer.run.epochs
        histories: dict[int, History] = {position: [] for position in range(len(tasks))}
        if resumes and "trainer" in (saved := checkpoint.load()):
            trainer.load_state_dict(saved["trainer"])
            histories |= saved["histories"]
        wants_history = any(task.wants_history for task in tasks)
        logits: dict[str, Tensor] = {}
        while trainer.epoch < epochs:
            losses = trainer.train_epoch()
            _pass_on_failures(trainer, losses, "loss")
            if all(task.failed for task in tasks):
                return [Fit.blank(task) for task in tasks]
            if trainer.epoch == epochs or (wants_history and self.options.evaluates(trainer.epoch, epochs)):
                logits = {split: trainer.scored_logits(split) for split in trainer.inputs.splits}
                _evaluate(trainer, tasks, logits, losses, histories)
            if resumes and trainer.epoch < epochs and checkpoint.due:
                checkpoint.save({"trainer": trainer.state_dict(), "histories": histories})
        return _fits(trainer, tasks, logits, histories)


class StackLearner(NetworkLearner):
    """Trains many MLPs of one shape as one computation."""

    stacks = True

    def demand(self, data: Description, method: Method) -> Demand:
        widths = self.model.widths(data)
        weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(widths))
        batch = min(self.options.batch_size, data.rows)
        activations = (12 * batch + 2_000) * sum(widths)
        predictions = data.rows * (120 + 16 * data.classes)
        steps = self.options.length(data.rows) * math.ceil(data.rows / batch)
        return Demand(
            gpu=0.25,
            pack_bytes=24 * weights + activations + predictions,
            least_bytes=20 * weights,
            seconds=steps * batch * (2e-7 + 2e-10 * weights),
        )

    def weight_bytes(self, data: Description) -> int:
        return 4 * sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.model.widths(data)))


def _by_task(values: Tensor, tasks: Sequence[Task]) -> np.ndarray:
    """[member, ...] as [task, network, ...]."""
    return values.unflatten(0, (len(tasks), -1)).cpu().numpy()


def _pass_on_failures(trainer: Trainer, values: Tensor, what: str) -> None:
    """Fail the tasks that the method gave up on, and those with a NaN or an infinity among `values` [member, ...]."""
    for member, error in trainer.run.errors.items():
        trainer.tasks[member].fail(error)
    finite = values.reshape(len(values), -1).sum(dim=1).isfinite()
    finite = finite.repeat_interleave(trainer.run.members // len(values))  # summed logits have a row for each task
    for member in (~finite).nonzero().flatten().tolist():
        trainer.run.errors.setdefault(member, Diverged(what))
        trainer.tasks[member].fail(trainer.run.errors[member])


def _evaluate(
    trainer: Trainer, tasks: Sequence[Task], logits: dict[str, Tensor], losses: Tensor, histories: dict[int, History]
) -> None:
    """Add the present epoch to the histories."""
    predicted = {}
    for split, values in logits.items():
        peaks, classes = values.max(dim=1)
        _pass_on_failures(trainer, peaks, "logits")
        predicted[split] = _by_task(classes, tasks)
    task_losses = _by_task(losses, tasks)
    for position, task in enumerate(tasks):
        if task.evaluate and task.wants_history and not task.failed:
            own = {split: classes[position][None] for split, classes in predicted.items()}
            histories[position] += task.evaluate([trainer.epoch], own, task_losses[position][None])


def _fits(
    trainer: Trainer, tasks: Sequence[Task], logits: dict[str, Tensor], histories: dict[int, History]
) -> list[Fit]:
    by_task = {split: _by_task(values.mT, tasks) for split, values in logits.items()}
    selected = None if trainer.selected is None else _by_task(trainer.selected, tasks)
    metrics = {name: _by_task(values, tasks).mean(axis=1) for name, values in trainer.run.metrics.items()}
    fits = []
    for position, task in enumerate(tasks):
        task.notes.told_noise |= trainer.run.told_noise
        for name, values in metrics.items():
            task.record(name, values[position])
        own = {split: values[position] for split, values in by_task.items()}
        fit = Fit(own, histories[position], None if selected is None else selected[position])
        if task.keeps_model:
            fit.weights = weights_of(trainer, position)
        fits.append(fit)
    return fits
