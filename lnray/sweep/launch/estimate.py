"""What a sweep will cost, from timing one pack of each kind of job on this machine."""

import heapq
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import psutil

from lnray.allocator import keep_freed_memory
from lnray.errors import InputError
from lnray.features.cache import embed_roughly
from lnray.lazy_torch import torch
from lnray.store.folder import Store
from lnray.store.staging import Done
from lnray.sweep.launch.in_process import at_work
from lnray.sweep.plan.plan import Plan
from lnray.sweep.schedule.graph import JobGraph
from lnray.sweep.schedule.hardware import Hardware, ResourceRequest
from lnray.sweep.schedule.jobs import JobMaker
from lnray.sweep.schedule.packs import Pack, make_packs
from lnray.sweep.schedule.saving import to_train_again
from lnray.sweep.spec.grid import Sweep
from lnray.trials.jobs.job import Job, Worker
from lnray.trials.jobs.running import run_pack

RAY_START_IN_IMPORTS = 2.5
"""Starting Ray and its workers, and stopping them, takes this many times as long as the launcher's own start."""
RAY_PACK_SECONDS = 0.05
"""What Tune needs to hand a worker its next pack."""
LONG_SECONDS = 30
"""In a pack that takes longer, what is loaded on the way hardly counts."""
ENOUGH_SECONDS = 0.15
"""How long the epochs or steps of a loop are timed."""
_HOUR = 3600


def estimate(sweep: Sweep, store: Store, done: Done, hardware: Hardware, say: Callable[[str], None]) -> dict[str, Any]:
    """Return the hours that the missing jobs will take. Jobs that could not be timed are left out, and counted."""
    import_seconds = sum(psutil.Process().cpu_times()[:2])
    with tempfile.TemporaryDirectory(prefix="lnray-") as folder:
        scratch = Store(folder)
        scratch.create()
        started = time.perf_counter()
        plan = Plan(sweep, read_output=scratch.read_output, embed=embed_roughly)
        _allow_any_card(plan, hardware)
        stages = _stages(plan, store, done, hardware)
        start_seconds = import_seconds + time.perf_counter() - started

        packs = [pack for stage in stages for pack in stage]
        say(f"Timing {len({pack.jobs[0].cost_key for pack in packs}):,} kinds of job.")
        keep_freed_memory()
        timer = _PackTimer(plan, scratch, hardware)
        seconds = {pack: timer.seconds(pack) for pack in packs}

    overhead = 0.0
    if packs and not hardware.one_at_a_time:
        start_seconds += RAY_START_IN_IMPORTS * import_seconds
        overhead = RAY_PACK_SECONDS
    stage_seconds = [_wall_seconds({pack: seconds[pack] + overhead for pack in stage}, hardware) for stage in stages]
    not_timed: Counter[str] = Counter()
    for pack in packs:
        if reason := timer.obstacles.get(pack.jobs[0].cost_key):
            not_timed[reason] += len(pack.jobs)
    used_gpu = any(pack.request.gpu and seconds[pack] for pack in packs)
    return {
        "core_hours": sum(seconds[pack] * pack.request.cpu for pack in packs) / _HOUR,
        "gpu_hours": sum(seconds[pack] * pack.request.gpu for pack in packs) / _HOUR,
        "wall_hours": (start_seconds + sum(stage_seconds)) / _HOUR,
        "not_timed": not_timed,
        "card": torch.cuda.get_device_name() if used_gpu else None,
    }


def _allow_any_card(plan: Plan, hardware: Hardware) -> None:
    """Let jobs that name a kind of GPU be timed on this machine's. Without one, they are left out."""
    if any(node.get("GPU") for node in hardware.nodes):
        for curve_id, resources in plan.resources.items():
            plan.resources[curve_id] = resources.model_copy(update={"accelerator": None})


def _stages(plan: Plan, store: Store, done: Done, hardware: Hardware) -> list[list[Pack]]:
    """Return the packs in groups, each of which waits for the one before.

    To know the later rounds of a search, it pretends that every curve falls in a straight line.
    """
    graph, maker = JobGraph(store.output_ids()), JobMaker(plan)
    done = dict(done)
    plan.continue_searches(done)
    again = to_train_again(plan, store, done)
    stages = []
    while (missing := plan.missing(done)) or again:
        plan.arrays.check([*missing, *again])
        graph.add(maker.jobs(missing, again))
        again = {}
        while ready := graph.take_ready():
            stages.append(make_packs(ready, hardware))
            for job in ready:
                graph.succeeded(job)
        for trial in missing:
            pretended_metric = 1 - 0.8 * (trial.epsilon or 0)
            done[trial.id] = (trial.epsilon, None, pretended_metric)
        plan.continue_searches(done)
    return stages


def _wall_seconds(seconds: dict[Pack, float], hardware: Hardware) -> float:
    """Return the time for packs that each go to the slot which is free first. Different requests take turns."""
    slot_ends: dict[ResourceRequest, list[float]] = {}
    for pack, duration in seconds.items():
        ends = slot_ends.setdefault(pack.request, [0.0] * max(1, hardware.slots(pack.request)))
        heapq.heapreplace(ends, ends[0] + duration)
    return sum(map(max, slot_ends.values()))


class _PackTimer:
    """Runs packs, cut short, into a scratch folder."""

    def __init__(self, plan: Plan, scratch: Store, hardware: Hardware) -> None:
        self.plan = plan
        self.scratch = scratch
        self.hardware = hardware
        self.obstacles: dict[Hashable, str] = {}
        """Why a kind of job could not be timed."""
        self._pace: dict[Hashable, float] = {}
        """For each kind of job, the seconds that were measured for each second that was guessed."""
        self._timed_ids: set[str] = set()

    def seconds(self, pack: Pack) -> float:
        """Return how long a pack would take. Only the first of its kind is run."""
        kind = pack.kind
        if kind not in self._pace:
            self._time(pack)
        return self._pace[kind] * _guessed_seconds(pack.jobs)

    def _time(self, pack: Pack) -> None:
        """Run a pack in short, and keep its measured time over its guessed time as the pace of its kind of job.

        The first pace of a kind stands. A pack that cannot run here has a pace of 0, and its reason goes into
        `obstacles`.
        """
        kind = pack.kind
        self._timed_ids.update(job.id for job in pack.jobs)
        try:
            if not self.hardware.slots(pack.request):
                raise InputError(f"this machine cannot give {pack.request}")
            self._run_prerequisites(pack.jobs)
            jobs = [job.shortened() for job in pack.jobs]
            with at_work(pack, self.plan.arrays, Worker(self.scratch, observes_reads=False)) as worker:
                pace = _measured_seconds(jobs, worker) / _guessed_seconds(jobs)
        except InputError as error:
            self.obstacles[kind] = str(error)
            pace = 0
        self._pace.setdefault(kind, pace)

    def _run_prerequisites(self, jobs: Iterable[Job]) -> None:
        """Run and time the jobs that these wait for, if that is not done yet.

        Raise the obstacle of any that cannot run.
        """
        needed = {before.id: before for job in jobs for before in job.prerequisites if before.has_work}
        missing = [job for job in needed.values() if job.id not in self._timed_ids]
        for pack in make_packs(missing, self.hardware):
            self._time(pack)
        for job in needed.values():
            if job.cost_key in self.obstacles:
                raise InputError(self.obstacles[job.cost_key])


def _measured_seconds(jobs: Sequence[Job], worker: Worker) -> float:
    """Return how long the jobs would take. Short ones run twice, since a worker loads and compiles only once."""
    seconds = _run_shortened(jobs, worker)
    if seconds > LONG_SECONDS and not jobs[0].demand.compiles:
        return seconds
    return _run_shortened(jobs, worker)


def _run_shortened(jobs: Sequence[Job], worker: Worker) -> float:
    """Run jobs with most rounds skipped, and return the seconds that they would take without the skips.

    The outputs of jobs that `shortened` leaves whole are saved, for the jobs that wait for them. If all fail, raise the
    first cause.
    """
    stopwatch = Stopwatch()
    started = stopwatch.now()
    result = run_pack(jobs, replace(worker, each=stopwatch.each))
    seconds = stopwatch.now() - started
    if len(result.failures) + len(result.lacking) == len(jobs):
        causes = (failure.cause for failure in result.failures.values())
        raise InputError(next(causes, "a job before it failed"))
    for job in jobs:
        if job.id in result.outputs and job.shortened() is job:
            job.save(result.outputs[job.id], worker.store)
    return seconds


def _guessed_seconds(jobs: Sequence[Job]) -> float:
    """Return the sum of the jobs' guessed times. It is never 0, so that one can divide by it."""
    return max(1e-9, sum(job.seconds for job in jobs))


class Stopwatch:
    """Tells how long a job would take, while it skips most of the job's epochs and steps.

    Of 200 epochs, `each` lets the first run, which loads and compiles, a few more that it times, and the last.
    `skipped` is what the others would have taken. Loops may lie within each other, as steps do in epochs.
    """

    def __init__(self) -> None:
        self.skipped = 0.0

    def now(self) -> float:
        """Return the time that it would be if nothing had been skipped."""
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() + self.skipped

    def each(self, rounds: Sequence[Any]) -> Iterator[Any]:
        """Yield the first round, enough further ones to time them, and the last. Add the others' time to `skipped`."""
        yield from rounds[:1]
        middle = rounds[1:-1]
        started, really_started = self.now(), time.perf_counter()
        for count, item in enumerate(middle, 1):
            yield item
            if time.perf_counter() - really_started >= ENOUGH_SECONDS:
                seconds_each = (self.now() - started) / count
                self.skipped += seconds_each * (len(middle) - count)
                break
        if len(rounds) > 1:
            yield rounds[-1]
