"""From a pack of jobs to the tasks that a method fits. Trials and their prerequisites both start this way."""

import io
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from lnray.components import Component
from lnray.data.images.cached import CachedImages
from lnray.errors import concerns_whole_pack
from lnray.train.protocols.learner import Learner
from lnray.train.task import History, Task
from lnray.trials.arrays import ArrayKey
from lnray.trials.jobs.job import Job, Metrics, PackResult, Worker
from lnray.trials.labels import DrawnTrial, draw_trial
from lnray.trials.trial import Curve, Trial


class LabelsJob(Job):
    """A job that starts from one trial's noisy labels."""

    trial: Trial

    @property
    def arrays(self) -> Mapping[ArrayKey, Curve]:
        return dict.fromkeys(self.trial.array_keys, self.trial.curve)

    @property
    def components(self) -> Sequence[Component]:
        curve = self.trial.curve
        return [component for component in (curve.method, curve.model, curve.noise) if component]

    @property
    def circumstances(self) -> Hashable:
        """What the jobs of a pack must have in common besides their recipe: resources, split and backend."""
        options = self.trial.curve.train
        return self.resources, self.trial.split_seed, options.backend if options else None

    @property
    def seed(self) -> int:
        return self.trial.seed

    @property
    def outputs_needed(self) -> dict[str, str]:
        """The ids of the jobs whose outputs its task gets, by the method's names for them."""
        return {}

    @property
    def keeps_model(self) -> bool:
        """Whether its fit must come with weights."""
        return False

    def make_learner(self) -> Learner:
        return self.trial.curve.make_learner()


J = TypeVar("J", bound=LabelsJob)


@dataclass(frozen=True)
class StartedJob(Generic[J]):
    """A job whose labels are drawn, and whose task is ready."""

    job: J
    drawn: DrawnTrial
    task: Task


class PackTasks(Generic[J]):
    """A pack that is ready to fit. A job that could not start is in `result`, and not in `started`."""

    def __init__(self, jobs: Sequence[J], worker: Worker) -> None:
        self.result = PackResult()
        self.started: list[StartedJob[J]] = []
        self._worker = worker
        self._size = len(jobs)
        data = worker.arrays[jobs[0].trial.array_keys.data].data
        inputs = {name: _read_only(split.inputs) for name, split in data.splits.items()}
        for job in jobs:
            self._start(job, inputs)

        options = jobs[0].trial.curve.train
        checkpoint_seconds = options.checkpoint_seconds if options else math.inf
        self.learner = jobs[0].make_learner()
        self.learner.workspace = worker.workspace([job.id for job in jobs], checkpoint_seconds)

    @property
    def tasks(self) -> list[Task]:
        return [started.task for started in self.started]

    def _start(self, job: J, inputs: Mapping[str, np.ndarray]) -> None:
        """Draw a job's labels, and add its task to `started`.

        A job whose prerequisites cannot be read is not started. An error fails only this job, unless it concerns the
        whole pack.
        """
        outputs = self._read_prerequisites(job)
        if outputs is None:
            return
        try:
            drawn = draw_trial(job.trial, self._worker.arrays)
        except Exception as error:
            if concerns_whole_pack(error):
                raise
            self.result.failures[job.id] = self._worker.failure(error)
            return
        task = drawn.task(inputs, outputs, keeps_model=job.keeps_model)
        if job.is_trial and self._worker.on_metrics:
            task = _announcing(task, partial(self._worker.on_metrics, job.id))
        self.started.append(StartedJob(job, drawn, task))

    def _read_prerequisites(self, job: J) -> dict[str, np.ndarray] | None:
        """Return the stored outputs that a job needs. If any is damaged, note that in the result and return None."""
        outputs, damaged = {}, []
        for name, job_id in job.outputs_needed.items():
            content = self._worker.store.read_output(job_id)
            if content is None:
                damaged.append(job_id)
            else:
                outputs[name] = np.load(io.BytesIO(content))
        if damaged:
            self.result.lacking[job.id] = damaged
            return None
        return outputs

    def close(self) -> PackResult:
        """Add the tasks' failures and notices to the result, and remove the checkpoint if it is of no more use."""
        for started in self.started:
            notes = started.task.notes
            self.result.notices |= notes.notices
            if notes.error is not None:
                self.result.failures[started.job.id] = self._worker.failure(notes.error)
        failed_alone = self._size == 1 and self.result.failures
        has_unsaved_work = self.result.bundles or self.result.outputs
        if not (failed_alone or has_unsaved_work):  # in those cases a later attempt may yet go on from it
            self.learner.workspace.checkpoint.remove()
        return self.result


def _announcing(task: Task, hear: Callable[[Metrics], None]) -> Task:
    """Return the same task, but one that passes on each row of its history as it is made."""

    def evaluate(*arguments: Any) -> History:
        rows = task.evaluate(*arguments) if task.evaluate else []
        for row in rows:
            hear(row)
        return rows

    return replace(task, evaluate=evaluate)


def _read_only(array: np.ndarray) -> np.ndarray:
    """Protect an array as Ray does. A learner that wrote to its inputs would change those of later trials."""
    if isinstance(array, CachedImages):  # each read gives a copy
        return array
    view = array.view()
    view.flags.writeable = False
    return view
