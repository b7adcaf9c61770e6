"""Feed Tune with packs through a searcher, and hear of them through a callback.

"Searcher" is Tune's word for what suggests the next trial; this one searches for nothing. Here, `trial` and `trial_id`
are Tune's, and stand for a whole pack.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from lnray.cluster.captured_output import take_output
from lnray.cluster.live_metrics import LiveMetrics
from lnray.cluster.preflight import live_nodes
from lnray.cluster.shipping import PackConfig, Shipper
from lnray.cluster.worker import GRACE_SECONDS, Attempt
from lnray.errors import InfrastructureError, listing
from lnray.sweep.launch.executor import PUBLISH_SECONDS
from lnray.sweep.schedule.hardware import Node, ResourceRequest, describe
from lnray.sweep.schedule.packs import Pack
from lnray.sweep.schedule.queue import JobQueue
from lnray.trials.jobs.job import PackResult

SIGNAL_SECONDS = 1
"""A lost worker counts only after this long. A signal to a whole job may reach it before the launcher."""
STALL_SECONDS = 20
"""The user is told when packs have waited this long for resources."""
STALL_REPEAT_SECONDS = 300


class CarriedError(Exception):
    """Carries an exception of lnray's out through Tune, which stops its workers on the way."""


@dataclass
class _RunningPack:
    """A pack that Tune has been given, and what has been heard of it."""

    pack: Pack
    config: PackConfig
    trial: TuneTrial | None = None
    """Tune's trial, once it has started."""
    started_at: float = math.inf
    ended_at: float = 0.0
    attempt: Attempt | None = None
    """What the worker sent back. A pack that ends without it has lost its worker."""

    def has_outrun_timeout(self) -> bool:
        """Return whether it ran for so long that its worker will have ended itself."""
        timeout = self.config.timeout or math.inf
        return self.ended_at - self.started_at > timeout + GRACE_SECONDS

    def take_output(self) -> str | None:
        """Return the end of what the pack printed, if it ran on this machine, and remove that file.

        Return None if there is nothing to read.
        """
        return take_output(self.config.token)


class PackSearcher(Searcher):
    """Suggests the queue's packs to Tune, tells the queue how each ended, and keeps the store up to date.

    `check_interrupts` raises if the user has asked to stop, and `show_progress` updates the display.
    """

    def __init__(
        self,
        queue: JobQueue,
        shipper: Shipper,
        live: LiveMetrics,
        check_interrupts: Callable[[], None],
        show_progress: Callable[[], None],
    ) -> None:
        super().__init__()
        self.queue = queue
        self.shipper = shipper
        self.live = live
        self.check_interrupts = check_interrupts
        self.show_progress = show_progress
        self.say = queue.publisher.say
        self.carried_type: type[BaseException] = Exception  # what leaves Tune inside a CarriedError
        self.running: dict[str, _RunningPack] = {}  # by Tune's trial id
        self.ended: list[str] = []  # the ids of those that have ended, of which the queue has yet to hear
        self._hosts_that_cannot_write: set[str] = set()
        self._stall_watch = _StallWatch(self.say)
        self._published_at = time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle as nothing. Tune pickles its arguments for `Tuner.restore`, which lnray does not use."""
        return object, ()

    def save(self, checkpoint_path: str) -> None:
        """Save nothing, since the store has all the state."""

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Leave this to the listener, which alone is told the error."""

    def suggest(self, trial_id: str) -> Any:
        """Return the next pack's config, None if no pack is ready yet, or FINISHED."""
        with self.carrying_errors():
            self.step()  # while no trial runs, Tune waits here for up to ten minutes, and ends no step of its own
            if self.queue.is_finished():
                return Searcher.FINISHED
            pack = self.queue.take()
            if pack is None:
                return None
            on_head = self.queue.hardware.stays_on_head(pack.request)
            config = self.shipper.ship(pack, self.live.name(pack), on_head=on_head)
            self.running[trial_id] = _RunningPack(pack, config)
            return self.live.config(pack) | {"pack": config}

    @contextmanager
    def carrying_errors(self) -> Iterator[None]:
        """Wrap what the block raises, so that it can be told from Tune's own errors."""
        try:
            yield
        except self.carried_type as error:
            raise CarriedError(error) from None

    def step(self) -> None:
        """Report the packs that have ended. Every few seconds, also publish results and look at the nodes."""
        self.check_interrupts()
        for trial_id in list(self.ended):
            running = self.running[trial_id]
            if running.attempt or time.monotonic() - running.ended_at > SIGNAL_SECONDS:
                self.ended.remove(trial_id)
                del self.running[trial_id]
                self._report_ending(running)
        if time.monotonic() - self._published_at < PUBLISH_SECONDS:
            return
        self.queue.publish()
        self.show_progress()
        self._published_at = time.monotonic()
        nodes = live_nodes()
        self.queue.hardware = self.queue.hardware.with_nodes(nodes)
        self._stall_watch.update(self._stuck_requests(nodes), nodes)

    def _stuck_requests(self, nodes: list[Node]) -> set[ResourceRequest]:
        """Return the requests that are getting nowhere: all if no pack has started, and else those that fit no node."""
        requests = {running.pack.request for running in self.running.values()}
        any_has_started = any(running.trial for running in self.running.values())
        return _fitting_no_node(requests, nodes) if any_has_started else requests

    def _report_ending(self, running: _RunningPack) -> None:
        """Tell the queue how a pack ended."""
        pack = running.pack
        if running.attempt:
            self._report_attempt(pack, running.attempt)
        elif running.has_outrun_timeout():
            self.queue.timed_out(pack, "The worker did not answer, and ended itself.", output=running.take_output())
        else:
            self.say(f"A worker was lost with a pack of {len(pack.jobs):,}.")
            details = ""
            if running.trial and running.trial.error_file:
                details = Path(running.trial.error_file).read_text()
            self.queue.lost(pack, details, running.take_output())

    def _report_attempt(self, pack: Pack, attempt: Attempt) -> None:
        """Tell the queue what a worker sent back."""
        if isinstance(attempt.result, PackResult):
            self._report_result(pack, attempt.result, attempt)
            return
        failure = replace(attempt.result, output=attempt.output)
        if attempt.trouble == "unusable GPU":
            raise InfrastructureError(failure.cause)
        if attempt.trouble == "timeout":
            self.queue.timed_out(pack, failure.traceback, failure.node, failure.output)
        elif attempt.trouble == "GPU fault":
            self.say(f"A worker on {attempt.host} is replaced after {failure.cause}")
            self.queue.lost(pack, failure.traceback, failure.output, failure.cause)
        else:
            self.queue.finished(pack, PackResult(failures={job.id: failure for job in pack.jobs}))

    def _report_result(self, pack: Pack, result: PackResult, attempt: Attempt) -> None:
        """Hand the queue the result of a pack that ran to its end. Each failure in it gets the pack's output."""
        result.failures = {
            job_id: replace(failure, output=attempt.output) for job_id, failure in result.failures.items()
        }
        if result.bundles and attempt.host not in self._hosts_that_cannot_write:
            self._hosts_that_cannot_write.add(attempt.host)
            self.say(f"Warning: {attempt.host} cannot write to the store. Its results go through the launcher.")
        self.queue.finished(pack, result)

    def lose_all(self, details: str) -> None:
        """Report all running packs as lost, when Tune itself has stopped."""
        time.sleep(SIGNAL_SECONDS)
        self.step()
        while self.running:
            _, running = self.running.popitem()
            self.queue.lost(running.pack, details, running.take_output())

    def remove_output_files(self) -> None:
        """Remove the output files of the packs that were still running."""
        for running in self.running.values():
            running.take_output()


class PackListener(tune.Callback):
    """Takes notes for the searcher's `step`. It does no more, since Tune swallows errors while it handles a trial."""

    def __init__(self, searcher: PackSearcher) -> None:
        self.searcher = searcher

    __reduce__ = PackSearcher.__reduce__

    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        """Note when a pack started."""
        if running := self.searcher.running.get(trial.trial_id):
            running.trial = trial
            running.started_at = time.monotonic()
            self.searcher.queue.forecast.started(running.pack)

    def on_trial_result(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, result: dict[str, Any], **info: Any
    ) -> None:
        """Take lnray's own objects out of the result, which Tune would keep to the end."""
        running = self.searcher.running.get(trial.trial_id)
        if running is None:
            return
        running.attempt = result.pop("attempt", None)
        self.searcher.live.pass_on(running.pack, result.pop("metrics", {}), result)
        if running.attempt:
            outcome = running.attempt.result
            failed_jobs = outcome.failures if isinstance(outcome, PackResult) else running.pack.jobs
            result["failed"] = len(failed_jobs)

    def on_trial_complete(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        """Note that a pack has ended, with or without an error."""
        running = self.searcher.running.get(trial.trial_id)
        if running and not running.ended_at:
            running.trial = trial
            running.ended_at = time.monotonic()
            self.searcher.ended.append(trial.trial_id)

    on_trial_error = on_trial_complete

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        """Let the searcher act on the notes. What is raised here does leave Tune."""
        with self.searcher.carrying_errors():
            self.searcher.step()


class _StallWatch:
    """Says so when packs wait for resources, which Ray does in silence and for ever."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._due_at = time.monotonic() + STALL_SECONDS

    def update(self, stuck: set[ResourceRequest], nodes: list[Node]) -> None:
        """Take note of the requests that are getting nowhere. Call it every few seconds."""
        if not stuck:
            self._due_at = time.monotonic() + STALL_SECONDS
        elif time.monotonic() > self._due_at:
            self._due_at = time.monotonic() + STALL_REPEAT_SECONDS
            unfit = _fitting_no_node(stuck, nodes)
            waiting = sorted(str(request) for request in unfit or stuck)
            reason = "none fits" if unfit else "those that fit are busy with other work, or slow to start"
            self._say(
                f"Waiting for {listing(waiting)}. The live nodes have {describe(nodes)}, and {reason}. "
                "An autoscaler takes minutes to add one; stopping and resuming loses no finished trial."
            )


def _fitting_no_node(requests: set[ResourceRequest], nodes: list[Node]) -> set[ResourceRequest]:
    """Return the requests that no node has room for."""
    return {request for request in requests if not any(request.slots(node) for node in nodes)}
