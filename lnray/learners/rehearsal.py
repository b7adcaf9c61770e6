"""How long a fit would take, found from a few of its steps."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lnray.learners.base import Learner
from lnray.learners.checkpoints import Checkpoint
from lnray.learners.fit import Fit
from lnray.learners.networks import NetworkLearner
from lnray.learners.task import FINAL, Task
from lnray.methods.base import Method

ENOUGH_SECONDS = 0.15
"""A shortened fit that takes this long is long enough to time."""


class Rehearsal:
    """Takes the place of `Learner.train`. `seconds_saved` is how much longer the real fits would have taken.

    A network that would train for 200 epochs on 50,000 rows, and be scored after every 10, trains for 10 epochs and
    then for 20, on a batch or a few. The difference is the cost of 10 epochs, free of what a fit costs only once.
    A learner without epochs cannot be cut short, so it does its whole fit.
    """

    def __init__(self) -> None:
        self.seconds_spent = 0.0
        self.seconds_saved = 0.0

    def __call__(self, learner: Learner, tasks: Sequence[Task], method: Method) -> list[Fit]:
        if not isinstance(learner, NetworkLearner):
            return learner.train(tasks, method)
        started = time.perf_counter()
        fits, seconds = _rehearse(learner, tasks, method)
        spent = time.perf_counter() - started
        self.seconds_spent += spent
        self.seconds_saved += seconds - spent
        return [_stretched(fit, task) for fit, task in zip(fits, tasks, strict=True)]


def _rehearse(learner: Learner, tasks: Sequence[Task], method: Method) -> tuple[list[Fit], float]:
    options, all_rows = learner.options, len(tasks[0].labels)
    all_epochs = options.length(all_rows)
    period = next(epoch for epoch in range(1, all_epochs + 1) if options.evaluates(epoch, all_epochs))

    def timed(rows: int, epochs: int) -> tuple[list[Fit], float]:
        short = copy.copy(learner)
        short.options = options.model_copy(update={"epochs": epochs, "steps": None, "eval_every": period})
        short.workspace = replace(learner.workspace, checkpoint=Checkpoint())
        short_tasks = _shortened(tasks, rows, stacked=learner.stacks)
        started = time.perf_counter()
        fits = short.train(short_tasks, method)
        return fits, time.perf_counter() - started

    rows, periods = min(options.batch_size, all_rows), 1
    timed(rows, 1)  # imports and compiles
    _, once = timed(rows, period)
    while once < ENOUGH_SECONDS and (rows < all_rows or periods * period < all_epochs):
        if rows < all_rows:
            rows = min(4 * rows, all_rows)
        else:
            periods = min(4 * periods, math.ceil(all_epochs / period))
        _, once = timed(rows, periods * period)
    fits, twice = timed(rows, 2 * periods * period)
    repeats = all_rows / rows * all_epochs / (periods * period)
    each = max(twice - once, twice / 4)  # a hiccup in the first timing must not make training look free
    return fits, once + each * (repeats - 1)


def _shortened(tasks: Sequence[Task], rows: int, *, stacked: bool) -> list[Task]:
    """The tasks on their first training rows, and on the same share of the other splits."""
    all_rows = len(tasks[0].labels)
    inputs = {split: values[: math.ceil(len(values) * rows / all_rows)] for split, values in tasks[0].inputs.items()}
    shortened = []
    for task in tasks:
        subset = None if task.subset is None else task.subset[task.subset < rows]
        # A lone network is quicker on fewer rows, and a barely trained model says little of how many will be kept.
        if subset is not None and (len(subset) < 2 or (task.role == FINAL and not stacked)):
            subset = None
        outputs = {
            name: output[:rows] if output.shape[:1] == (all_rows,) else output
            for name, output in task.prerequisites.items()
        }
        evaluate = task.evaluate if rows == all_rows or task.evaluate is None else lambda *predictions: []
        shortened.append(
            replace(
                task, inputs=inputs, labels=task.labels[:rows], subset=subset, prerequisites=outputs, evaluate=evaluate
            )
        )
    return shortened


def _stretched(fit: Fit, task: Task) -> Fit:
    """The fit's predictions, repeated until there is one for each of the task's rows."""

    def stretch(values: np.ndarray, split: str, axis: int = -1) -> np.ndarray:
        return values.take(np.arange(len(task.inputs[split])), axis=axis, mode="wrap")

    logits = {split: stretch(values, split, axis=1) for split, values in fit.logits.items()}
    predicted = fit.predicted and {split: stretch(values, split) for split, values in fit.predicted.items()}
    selected = None if fit.selected is None else stretch(fit.selected, "train")
    return replace(fit, logits=logits, predicted=predicted, selected=selected)
