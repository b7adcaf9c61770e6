"""The learner that trains with the compiled loops where they are faster, and as a torch stack everywhere else."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from lnray.datasets.data import Description
from lnray.learners.base import Demand
from lnray.learners.fit import Fit
from lnray.learners.fused.kernels import Network
from lnray.learners.fused.language.compiler import Processor
from lnray.learners.fused.layers import weight_count
from lnray.learners.fused.methods import LOSSES
from lnray.learners.fused.trainer import Trainer
from lnray.learners.networks import Diverged, StackLearner
from lnray.learners.task import History, Task
from lnray.methods.base import Method

MOST_WEIGHTS = 2**15
"""Larger networks outgrow the processor's nearer caches, and torch's matrix products catch up."""

_MOST_WAITING = 2**23
"""How many predicted classes may wait to be scored."""


class FusedLearner(StackLearner):
    """For lnray's own `mlp` and `probe`. A subclass of either may be a different network, so it never comes here."""

    def obstacle(self, method: Method) -> str | None:
        return self._unsupported(method) if self.options.backend == "fused" else None

    def _unsupported(self, method: Method) -> str | None:
        if type(method) not in LOSSES:
            return f"the fused backend does not have the method {method.name}"
        if self.options.precision != "fp32":
            return f"the fused backend does not have the precision {self.options.precision}"
        return None

    def fuses(self, widths: Sequence[int], method: Method, device: str = "cpu") -> bool:
        """Whether networks with layers of these widths are trained by the compiled loops."""
        if self._unsupported(method):
            return False
        if self.options.backend == "auto":
            return device == "cpu" and weight_count(widths) <= MOST_WEIGHTS
        return self.options.backend == "fused"

    def demand(self, data: Description, method: Method) -> Demand:
        stacked, widths = super().demand(data, method), self.model.widths(data)
        if not self.fuses(widths, method):
            return stacked
        samples_seen = self.options.length(data.rows) * data.rows
        seconds = samples_seen * (1e-8 + 4e-11 * weight_count(widths))
        return replace(stacked, gpu=0 if self.options.backend == "fused" else stacked.gpu, seconds=seconds)

    def train(self, tasks: Sequence[Task], method: Method) -> list[Fit]:
        widths = (tasks[0].inputs["train"].shape[1], *self.model.hidden, tasks[0].classes)
        checkpoint = self.workspace.checkpoint
        saved = checkpoint.load()
        begun_by_torch = "trainer" in saved
        if begun_by_torch or not self.fuses(widths, method, self.workspace.device):
            return super().train(tasks, method)

        trainer = Trainer(tasks, Network(widths, self.model.activation), method, self.options, Processor.here())
        histories = _Histories(tasks, saved.get("histories"))
        if saved:
            trainer.restore(saved["epoch"], {name: values.numpy() for name, values in saved["arrays"].items()})
        epochs, wants_history = trainer.run.epochs, any(task.wants_history for task in tasks)
        stops = [epoch for epoch in range(1, epochs) if wants_history and self.options.evaluates(epoch, epochs)]
        for stop in [*stops, epochs]:
            while trainer.epoch < stop:
                losses = trainer.train(until=stop)
                _fail_unless(tasks, np.isfinite(losses).all(axis=(1, 2)), "loss")
                if all(task.failed for task in tasks):
                    return [Fit.blank(task) for task in tasks]
                if trainer.epoch == stop:
                    logits = _evaluate(trainer, losses[:, :, -1], histories)
                if trainer.epoch < epochs and checkpoint.due:
                    arrays = {name: torch.from_numpy(values) for name, values in trainer.state.items()}
                    checkpoint.save({"epoch": trainer.epoch, "arrays": arrays, "histories": histories.scored()})
        return _fits(trainer, logits, histories.scored())


class _Histories:
    """Collects the predictions of several epochs, since a task scores many at once almost as quickly as one."""

    def __init__(self, tasks: Sequence[Task], earlier: list[History] | None) -> None:
        self._tasks = tasks
        self._rows: list[History] = earlier or [[] for _ in tasks]
        self._waiting: list[tuple[int, dict[str, np.ndarray], np.ndarray]] = []

    def add(self, epoch: int, classes: dict[str, np.ndarray], losses: np.ndarray) -> None:
        """Each split's classes are [task, network, sample], and the losses [task, network]."""
        self._waiting.append((epoch, classes, losses))
        if len(self._waiting) * sum(values.size for values in classes.values()) >= _MOST_WAITING:
            self.scored()

    def scored(self) -> list[History]:
        """Each task's history so far."""
        if not self._waiting:
            return self._rows
        epochs, classes, losses = zip(*self._waiting, strict=True)
        self._waiting = []
        for position, task in enumerate(self._tasks):
            if task.evaluate and task.wants_history and not task.failed:
                own_classes = {split: np.array([each[split][position] for each in classes]) for split in task.inputs}
                own_losses = np.array([each[position] for each in losses])
                self._rows[position] += task.evaluate(epochs, own_classes, own_losses)
        return self._rows


def _fail_unless(tasks: Sequence[Task], finite: np.ndarray, what: str) -> None:
    for position in np.flatnonzero(~finite).tolist():
        tasks[position].fail(Diverged(what))


def _evaluate(trainer: Trainer, losses: np.ndarray, histories: _Histories) -> dict[str, np.ndarray]:
    """Add the present epoch to the histories. After the last one, returns each split's logits too."""
    classes, logits = {}, {}
    for split, inputs in trainer.tasks[0].inputs.items():
        predictions = trainer.predict(inputs, with_logits=trainer.epoch == trainer.run.epochs)
        _fail_unless(trainer.tasks, predictions.finite, "logits")
        classes[split], logits[split] = predictions.classes, predictions.logits
    histories.add(trainer.epoch, classes, losses)
    return logits


def _fits(trainer: Trainer, logits: dict[str, np.ndarray], histories: list[History]) -> list[Fit]:
    selected = trainer.state.get("selected")
    metrics = {name: values.reshape(len(trainer.tasks), -1).mean(dim=1) for name, values in trainer.run.metrics.items()}
    fits = []
    for position, task in enumerate(trainer.tasks):
        task.notes.told_noise |= trainer.run.told_noise
        own = {split: values[position] for split, values in logits.items()}
        for name, values in metrics.items():
            task.record(name, values[position].item())
        fit = Fit(own, histories[position], None if selected is None else selected[position] > 0)
        if task.keeps_model:
            fit.weights = {
                "weights": trainer.state["weights"][position, :, : weight_count(trainer.network.widths)].copy()
            }
        fits.append(fit)
    return fits
