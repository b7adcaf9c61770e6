"""Which jobs are missing, and which of those are ready."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from lnray.trials.jobs.job import Job


class JobGraph:
    """The jobs of a launch, each waiting for its prerequisites. `made` are the ids of outputs that exist already."""

    def __init__(self, made: Iterable[str]) -> None:
        self.made = set(made)
        self.open: dict[str, Job] = {}
        """Every job that is yet to end, by id."""
        self.planned: Counter[str] = Counter()
        """The number of prerequisite jobs, by what they are called."""
        self.ended: Counter[str] = Counter()
        """How many of those have ended."""
        self.open_seconds: dict[Hashable, float] = defaultdict(float)
        """The guessed seconds of the jobs that are yet to end, by their `cost_key`."""
        self._unmet: dict[str, set[str]] = {}
        """For each waiting job, the ids that it still waits for."""
        self._dependents: dict[str, list[Job]] = defaultdict(list)
        self._waiting: Counter[Hashable] = Counter()
        """The number of waiting jobs, by pack key."""
        self._ready: dict[Hashable, list[Job]] = defaultdict(list)

    def add(self, jobs: Iterable[Job]) -> None:
        """Add jobs, and those of their prerequisites that are missing. A job that is there already is passed over."""
        for job in jobs:
            if job.id in self.made or job.id in self.open:
                continue
            self.open[job.id] = job
            if job.has_work:
                self.open_seconds[job.cost_key] += job.seconds
            if job.has_work and not job.is_trial:
                self.planned[job.plural] += 1
            self._wait(job)

    def _wait(self, job: Job) -> None:
        """Add a job's prerequisites, and hold the job back until they are made. If they all are, release it now."""
        self.add(job.prerequisites)
        unmet = {prerequisite.id for prerequisite in job.prerequisites} - self.made
        if not unmet:
            self._release(job)
            return
        self._unmet[job.id] = unmet
        self._waiting[job.pack_key] += 1
        for job_id in unmet:
            self._dependents[job_id].append(job)

    def _release(self, job: Job) -> None:
        """Make a job ready to be packed. One that has no work succeeds at once."""
        if job.has_work:
            self._ready[job.pack_key].append(job)
        else:
            self.succeeded(job)

    def take_ready(self) -> list[Job]:
        """Hand out the jobs that can start. Those that train as a stack wait for their like, to make full packs."""
        taken = []
        for key, jobs in list(self._ready.items()):
            stacks = jobs[0].demand.pack_bytes is not None
            if not (stacks and self._waiting[key]):
                taken += self._ready.pop(key)
        return taken

    def succeeded(self, job: Job) -> None:
        """End a job, and release those that waited only for it."""
        self._end(job)
        self.made.add(job.id)
        for dependent in self._dependents.pop(job.id, []):
            unmet = self._unmet.get(dependent.id)
            if unmet is None:  # another of its prerequisites has failed
                continue
            unmet.discard(job.id)
            if not unmet:
                self._stop_waiting(dependent)
                self._release(dependent)

    def failed(self, job: Job) -> list[Job]:
        """End a job. Return it, and all those that now cannot run."""
        self._end(job)
        fallen = [job]
        for dependent in self._dependents.pop(job.id, []):
            if dependent.id in self._unmet:
                self._stop_waiting(dependent)
                fallen += self.failed(dependent)
        return fallen

    def start_over(self, job: Job, damaged: Iterable[str]) -> None:
        """Let a job wait again, for prerequisites whose output has turned out to be damaged."""
        self.made.difference_update(damaged)
        self._wait(job)

    def _stop_waiting(self, job: Job) -> None:
        del self._unmet[job.id]
        self._waiting[job.pack_key] -= 1

    def _end(self, job: Job) -> None:
        """Close a job, whether it succeeded or failed, and count its work as ended."""
        del self.open[job.id]
        if job.has_work:
            self.open_seconds[job.cost_key] -= job.seconds
        if job.has_work and not job.is_trial:
            self.ended[job.plural] += 1
