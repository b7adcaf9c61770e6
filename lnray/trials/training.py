"""The jobs that fit models to a trial's noisy labels: the trial itself, and a prerequisite of its method."""

import io
import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from lnray.components.identity import digest
from lnray.deferred import torch
from lnray.errors import concerns_whole_pack
from lnray.store.folder import Store
from lnray.store.saved import Kind
from lnray.store.schema import METRICS
from lnray.store.staging import bundle, stage
from lnray.train.demand import Demand
from lnray.train.fit import Fit
from lnray.train.learner import Learner, NoLearner, check_fits
from lnray.train.method import Method, Prerequisite
from lnray.train.task import History, Task, seeded_for
from lnray.trials import saving
from lnray.trials.data import ArrayKey
from lnray.trials.jobs import Failure, Job, Metrics, PackResult, Worker
from lnray.trials.labels import DrawnTrial, draw_trial
from lnray.trials.resources import Resources
from lnray.trials.rows import success_rows
from lnray.trials.trial import Trial

T = TypeVar("T")


class _LabelsJob(Job):
    """A job that starts from one trial's noisy labels."""

    trial: Trial
    saves: Sequence[Kind] = ()

    @property
    def array_keys(self) -> Sequence[ArrayKey]:
        return self.trial.array_keys

    @property
    def setting(self) -> Hashable:
        """What the jobs of a pack have in common besides their recipe."""
        options = self.trial.curve.train
        return self.resources, self.trial.split_seed, options and options.backend

    @property
    def seed(self) -> int:
        return self.trial.seed

    @property
    def outputs_needed(self) -> dict[str, str]:
        """The ids of the jobs whose outputs its task gets, by the method's names for them."""
        return {}

    def make_learner(self) -> Learner:
        return self.trial.curve.make_learner()


class TrialJob(_LabelsJob):
    is_trial = True

    def __init__(
        self, trial: Trial, resources: Resources, prerequisites: Sequence[Job], saves: Sequence[Kind] = ()
    ) -> None:
        super().__init__(trial.id, "trials", resources, prerequisites)
        self.trial = trial
        self.saves = saves

    @property
    def pack_key(self) -> Hashable:
        return self.trial.curve.pack_id, self.setting

    @property
    def recipe(self) -> str:
        return self.trial.curve.recipe_id

    @property
    def cost_key(self) -> Hashable:
        return self.trial.curve.pack_id, self.resources

    @property
    def demand(self) -> Demand:
        return self.trial.curve.demand

    @property
    def members(self) -> int:
        return self.trial.curve.method.networks

    @property
    def outputs_needed(self) -> dict[str, str]:
        return {name: self.trial.prerequisite_id(name) for name in self.trial.curve.prerequisites}

    @classmethod
    def run(cls, jobs: Sequence[Self], worker: Worker) -> PackResult:
        started = time.perf_counter()
        pack = _Pack(jobs, worker)
        method = jobs[0].trial.curve.method
        fits = pack.work(method, lambda: method.fit_tasks(pack.learner, pack.tasks))
        worker.check()
        check_fits(fits, pack.tasks, f"{method.name}: fit_tasks")
        context = {
            "seconds": (time.perf_counter() - started) / len(jobs),
            "pack_size": worker.pack_size or len(jobs),
            "device": torch.cuda.get_device_name() if worker.device == "cuda" else "cpu",
            "node": worker.node,
            "gpu_share": worker.gpu_share,
            "launch": worker.launch,
        }
        rows: dict[str, list[dict[str, Any]]] = {}
        for job, drawn, task, fit in zip(pack.jobs, pack.drawn, pack.tasks, fits, strict=True):
            if task.failed:
                continue
            with task.alone():
                with_points = task.seed == worker.points_seed or job.id in worker.lost_points
                own = success_rows(drawn, fit, task.notes, context, with_points)
                pack.save_files(job, drawn, fit, own["results"][0]["clean_accuracy"])
                for table, found in own.items() if cls.is_trial else ():
                    rows.setdefault(table, []).extend(found)
        if worker.on_metrics:
            for row in rows.get("results", []):
                worker.on_metrics(row["trial_id"], {name: row.get(name) for name in METRICS})
        if rows:
            content = bundle(rows)
            try:
                stage(worker.store, content)
            except OSError:
                pack.result.bundles.append(content)
        return pack.close()

    def failure_rows(self, failure: Failure) -> list[dict[str, Any]]:
        return [self.trial.columns() | vars(failure)]

    def save(self, output: bytes, store: Store) -> None:
        saving.write_files(store, saving.unpacked_files(output))


class SavingJob(TrialJob):
    """Trains a finished trial again, for the files that `save:` now asks for. Its stored rows stay as they are."""

    is_trial = False

    def __init__(self, trial: Trial, resources: Resources, prerequisites: Sequence[Job], saves: Sequence[Kind]) -> None:
        super().__init__(trial, resources, prerequisites, saves)
        self.id = digest(trial.id, "saving")
        self.plural = "repeats for saving"

    @property
    def pack_key(self) -> Hashable:
        return self.plural, super().pack_key

    def failure_rows(self, failure: Failure) -> list[dict[str, Any]]:
        return []

    def failure_notice(self, failure: Failure) -> str:
        return f"A finished trial failed when it was trained again for saving: {failure.cause}"


class PrerequisiteJob(_LabelsJob):
    """`trial` is any one of those that wait for it. `name` is its method's name for the prerequisite."""

    def __init__(self, trial: Trial, name: str, resources: Resources, prerequisites: Sequence[Job]) -> None:
        self.trial = trial.for_prerequisite(name)
        self.name = name
        super().__init__(trial.prerequisite_id(name), self.work.plural, resources, prerequisites)

    @property
    def work(self) -> Prerequisite:
        return self.trial.curve.prerequisites[self.name]

    @property
    def pack_key(self) -> Hashable:
        return self.trial.curve.prerequisite_recipe_ids[self.name], self.setting

    @property
    def cost_key(self) -> Hashable:
        return self.trial.curve.prerequisite_recipe_ids[self.name], self.resources

    @property
    def demand(self) -> Demand:
        curve = self.trial.curve
        return curve.demand if self.work.uses_model else self.work.demand(curve.description)

    @property
    def members(self) -> int:
        return self.work.fits * (self.trial.curve.method.networks if self.work.uses_model else 1)

    def make_learner(self) -> Learner:
        return super().make_learner() if self.work.uses_model else NoLearner()

    @classmethod
    def run(cls, jobs: Sequence[Self], worker: Worker) -> PackResult:
        pack = _Pack(jobs, worker)
        work, method = jobs[0].work, jobs[0].trial.curve.method
        outputs = pack.work(method, lambda: work.compute(pack.learner, pack.tasks, method))
        worker.check()
        for job, task, output in zip(pack.jobs, pack.tasks, outputs, strict=True):
            if task.failed:
                continue
            content = io.BytesIO()
            np.save(content, output, allow_pickle=False)
            try:
                job.save(content.getvalue(), worker.store)
            except OSError:
                pack.result.outputs[job.id] = content.getvalue()
        return pack.close()


class _Pack:
    """A pack made ready to fit. `jobs`, `drawn` and `tasks` go together, and leave out what could not start."""

    def __init__(self, jobs: Sequence[_LabelsJob], worker: Worker) -> None:
        self.worker = worker
        self.size = len(jobs)
        self.result = PackResult()
        self._has_encoder = False
        self.jobs: list[_LabelsJob] = []
        self.drawn: list[DrawnTrial] = []
        self.tasks: list[Task] = []
        data = worker.arrays[jobs[0].array_keys[0]].data
        self.inputs = {name: _read_only(split.inputs) for name, split in data.splits.items()}
        for job in jobs:
            self._start(job)

        options = jobs[0].trial.curve.train
        seconds = options.checkpoint_seconds if options else math.inf
        self.learner = jobs[0].make_learner()
        self.learner.workspace = worker.workspace([job.id for job in jobs], seconds)

    def _start(self, job: _LabelsJob) -> None:
        needed = job.outputs_needed
        stored = {id: self.worker.store.read_output(id) for id in needed.values()}
        if damaged := [id for id, content in stored.items() if content is None]:
            self.result.lacking[job.id] = damaged
            return
        outputs = {name: np.load(io.BytesIO(stored[id] or b"")) for name, id in needed.items()}
        try:
            drawn = draw_trial(job.trial, self.worker.arrays)
        except Exception as error:
            if concerns_whole_pack(error):
                raise
            self.result.failures[job.id] = self.worker.failure(error)
            return
        self.jobs.append(job)
        self.drawn.append(drawn)
        task = drawn.task(self.inputs, outputs, keeps_model="models" in job.saves)
        if job.is_trial and self.worker.on_metrics:
            task = _announcing(task, partial(self.worker.on_metrics, job.id))
        self.tasks.append(task)

    def work(self, method: Method, code: Callable[[], list[T]]) -> list[T]:
        if not self.tasks:
            return []
        with seeded_for(self.tasks, method, "method"):
            return code()

    def save_files(self, job: _LabelsJob, drawn: DrawnTrial, fit: Fit, accuracy: float) -> None:
        """Write what the job saves. If this node cannot, the launcher does."""
        if not job.saves:
            return
        files = saving.saved_files(job.saves, drawn, fit, self.learner, accuracy)
        if "models" in job.saves and not self._has_encoder:
            files |= saving.encoder_file(drawn, self.worker.store)
            self._has_encoder = True
        try:
            saving.write_files(self.worker.store, files)
        except OSError:
            self.result.outputs[job.id] = saving.packed_files(files)

    def close(self) -> PackResult:
        for job, task in zip(self.jobs, self.tasks, strict=True):
            self.result.notices |= task.notes.notices
            if task.notes.error is not None:
                self.result.failures[job.id] = self.worker.failure(task.notes.error)
        lone_failure = self.size == 1 and self.result.failures
        unsaved = self.result.bundles or self.result.outputs
        if not (lone_failure or unsaved):  # else a later attempt may yet go on from it
            self.learner.workspace.checkpoint.remove()
        return self.result


def _announcing(task: Task, hear: Callable[[Metrics], None]) -> Task:
    """The same task, which passes on the rows of its history as a learner has them made."""

    def evaluate(*arguments: Any) -> History:
        rows = task.evaluate(*arguments) if task.evaluate else []
        for row in rows:
            hear(row)
        return rows

    return replace(task, evaluate=evaluate)


def _read_only(array: np.ndarray) -> np.ndarray:
    """As it comes from Ray. A learner that wrote to its inputs would change those of later trials."""
    view = array.view()
    view.flags.writeable = False
    return view
