"""The work that is left. Resuming, retrying, prerequisites and searching all come down to planning again."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace

from lnray.components.usercode.reads import UncoveredRead
from lnray.errors import InfrastructureError
from lnray.store.folder import retrying
from lnray.store.staging import Publisher, bundle
from lnray.sweep.plan.known_reads import KnownReads
from lnray.sweep.plan.plan import Plan
from lnray.sweep.schedule.forecast import Forecast
from lnray.sweep.schedule.graph import JobGraph
from lnray.sweep.schedule.hardware import Hardware, ResourceRequest
from lnray.sweep.schedule.jobs import JobMaker
from lnray.sweep.schedule.packs import Pack, make_packs
from lnray.sweep.schedule.saving import to_train_again
from lnray.trials.jobs.job import Failure, Job, PackResult
from lnray.trials.trial import Trial


class JobQueue:
    """An executor calls `take`, runs the pack, and says that it `finished` or was `lost`, until `is_finished`.

    Each kind of request has a queue of its own, so packs that cannot be placed hide none that can. `on_new` hears of
    the trials that a search adds. If code reads something that its ids lack, the queue raises UncoveredRead.
    """

    def __init__(
        self,
        plan: Plan,
        publisher: Publisher,
        hardware: Hardware,
        launch: int,
        on_new: Callable[[list[Trial]], None],
        known_reads: KnownReads | None = None,
    ) -> None:
        self.plan = plan
        self.publisher = publisher
        self.hardware = hardware
        self.launch = launch
        self.on_new = on_new
        self.queues: dict[ResourceRequest, deque[Pack]] = defaultdict(deque)
        self.running: Counter[ResourceRequest] = Counter()
        self.graph = JobGraph(retrying(publisher.store.output_ids))
        self.forecast = Forecast()
        self._maker = JobMaker(plan)
        self._unsaved: dict[Job, bytes] = {}
        """The outputs that the launcher has yet to save."""
        self._started_over: set[str] = set()
        """The ids of the jobs that have once found a prerequisite's output damaged."""
        self._queued_kinds: set[Hashable] = set()
        self._store_refuses = False
        self._said: set[str] = set()
        self._known_reads = known_reads or KnownReads(publisher.store)
        self._uncovered: UncoveredRead | None = None
        self._add(plan.trials.values())

    def _add(self, trials: Collection[Trial]) -> None:
        """Queue the jobs that these trials still need."""
        missing = [trial for trial in trials if trial.id not in self.publisher.done]
        again = retrying(to_train_again, self.plan, self.publisher.store, self.publisher.done, trials)
        jobs = self._maker.jobs(missing, again)
        for job_id in self._maker.read_by_launcher & self.graph.made:
            if retrying(self.publisher.store.read_output, job_id) is None:  # it is damaged
                self.graph.made.remove(job_id)
        self.graph.add(jobs)
        self._pack_ready_jobs()

    def _pack_ready_jobs(self) -> None:
        """Queue the jobs that can start. Prerequisites go to the front, since other work waits for them.

        So does the first pack of each kind, so that every kind soon shows its results, its faults and its speed.
        """
        ready = self.graph.take_ready()
        urgent = make_packs([job for job in ready if not job.is_trial], self.hardware)
        for pack in make_packs([job for job in ready if job.is_trial], self.hardware):
            if pack.kind in self._queued_kinds:
                self.queues[pack.request].append(pack)
            else:
                self._queued_kinds.add(pack.kind)
                urgent.append(pack)
        for pack in reversed(urgent):
            self.queues[pack.request].appendleft(pack)

    def take(self) -> Pack | None:
        """Return the next pack to hand over, if its queue has room. GPU packs go first, so that they find CPUs free.

        Return None if no pack can go now.
        """
        waiting = [request for request, queue in self.queues.items() if queue]
        ready = [request for request in waiting if self.running[request] < self.hardware.room(request, self.running)]
        if not ready:
            return None
        request = min(ready, key=lambda request: (not request.gpu, self.running[request], -request.gpu))
        self.running[request] += 1
        return self.queues[request].popleft()

    def is_finished(self) -> bool:
        """Return whether all is done. When only a search is left, this plans its next round instead."""
        if self.running.total() or any(self.queues.values()):
            return False
        if self._unsaved:
            self._insist_on_saving()
            return self.is_finished()
        if self._uncovered:
            raise self._uncovered
        if self.plan.searches:
            self.publisher.settle()
            if added := self.plan.continue_searches(self.publisher.done):
                self.on_new(added)
                self._add(added)
                return self.is_finished()
        return True

    def finished(self, pack: Pack, result: PackResult) -> None:
        """Take in what a pack has returned."""
        self.running[pack.request] -= 1
        self.forecast.finished(pack, result.seconds)
        for notice in sorted(result.notices):
            self._say_once(f"Warning: {notice}")
        for content in result.bundles:
            self.publisher.hold(content)
        self._fail([(job, result.failures[job.id]) for job in pack.jobs if job.id in result.failures])
        for job in pack.jobs:
            if job.id in result.uncovered:
                self._uncovered = result.uncovered[job.id]
            elif job.id in result.lacking:
                self._start_over(job, result.lacking[job.id])
            elif job.id in result.outputs:
                self._unsaved[job] = result.outputs[job.id]
            elif job.id not in result.failures:
                self.graph.succeeded(job)
        self._try_saving()
        self._known_reads.add(result.accesses)
        self._known_reads.save()
        if self._uncovered and self._uncovered.is_first:
            raise self._uncovered

    def lost(self, pack: Pack, details: str, output: str | None = None, cause: str | None = None) -> None:
        """Start a pack again whose worker has died, until its retries run out.

        After a second loss it is halved. So it is after a kill for memory, which costs no retry.
        """
        left = self._unfinished(pack)
        short_of_memory = "low on memory" in details or "OutOfMemory" in details
        halve = len(left) > 1 and (short_of_memory or pack.losses > 0)
        losses = pack.losses if halve and short_of_memory else pack.losses + 1
        if losses > pack.jobs[0].resources.retries:
            fate = "ran out of memory" if short_of_memory else "was lost"
            failure = Failure(cause or f"the worker {fate}, with no retry left", details, output=output)
            self._fail([(job, failure) for job in left])
        else:
            self._start_again(replace(pack, jobs=left, losses=losses), halve)
        self._pack_ready_jobs()

    def timed_out(self, pack: Pack, stack: str, node: str | None = None, output: str | None = None) -> None:
        """Halve a pack until the job that hangs is alone, and fail that one. `stack` shows where it hung."""
        left = self._unfinished(pack)
        if len(pack.jobs) > 1:
            self.publisher.say(f"A pack of {len(pack.jobs):,} ran past resources.timeout, and starts again in halves.")
            self._start_again(replace(pack, jobs=left), halve=True)
        else:
            cause = f"timed out after {pack.jobs[0].resources.timeout:g} s (resources.timeout)"
            self._fail([(job, Failure(cause, stack, node, output)) for job in left])
        self._pack_ready_jobs()

    def _start_again(self, pack: Pack, halve: bool) -> None:
        """Put a pack back at the end of its queue, whole or as two halves."""
        middle = len(pack.jobs) // 2
        parts = [pack.jobs[:middle], pack.jobs[middle:]] if halve else [pack.jobs]
        self.queues[pack.request].extend(replace(pack, jobs=part) for part in parts if part)

    def _unfinished(self, pack: Pack) -> list[Job]:
        """Take back a pack that was cut short, and return its unfinished jobs. Some may have been staged by then."""
        self.running[pack.request] -= 1
        self.forecast.finished(pack, seconds=0)
        self.publish()
        left = []
        for job in pack.jobs:
            if job.id in self.publisher.done:
                self.graph.succeeded(job)
            else:
                left.append(job)
        return left

    def publish(self) -> None:
        """Bring the store up to date. Call it every few seconds."""
        self.publisher.publish()
        if self._unsaved:
            self._try_saving()

    def _fail(self, failures: Sequence[tuple[Job, Failure]]) -> None:
        """Record these failures, and those of the jobs that waited for them."""
        rows = []
        for job, failure in failures:
            for failed in self.graph.failed(job):
                rows += failed.failure_rows(failure)
                if notice := failed.failure_notice(failure):
                    self._say_once(notice)
        if rows:
            self.publisher.hold(bundle({"failures": [row | {"launch": self.launch} for row in rows]}))

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.publisher.say(message)

    def _start_over(self, job: Job, damaged: list[str]) -> None:
        """Have the damaged outputs that a job needs made again, but only once."""
        if job.id in self._started_over:
            self._fail([(job, Failure("the stored output of its prerequisite was damaged twice", ""))])
            return
        self._say_once("A file in shared/ is damaged. It is made again.")
        self._started_over.add(job.id)
        self.graph.start_over(job, damaged)

    def _save(self) -> None:
        """Store the outputs that are not saved yet, and pack the jobs that this frees, even if a write fails."""
        try:
            for job, output in list(self._unsaved.items()):
                job.save(output, self.publisher.store)
                del self._unsaved[job]
                self.graph.succeeded(job)
        finally:
            self._pack_ready_jobs()

    def _try_saving(self) -> None:
        """Save the outputs if the store takes them, and otherwise keep them for later."""
        try:
            self._save()
            self._store_refuses = False
        except OSError as error:
            if not self._store_refuses:
                plural = next(iter(self._unsaved)).plural
                self.publisher.say(f"The store refuses writes ({error}). The {plural} are kept until it takes them.")
            self._store_refuses = True

    def _insist_on_saving(self) -> None:
        """Save the outputs or raise, since nothing else is left to do."""
        try:
            retrying(self._save)
        except OSError as error:
            store = self.publisher.store
            raise InfrastructureError(
                f"{store} still refuses writes ({error}). Mend that, then `lnray resume`"
            ) from None
