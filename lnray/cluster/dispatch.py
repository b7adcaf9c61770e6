"""Keep account of the packs that Tune has in hand."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from lnray.cluster.live import Live
from lnray.cluster.orders import OrderWriter, Ticket
from lnray.cluster.output import take_output
from lnray.cluster.preflight import live_nodes
from lnray.cluster.private_ray import kill_worker
from lnray.cluster.stalls import Stalls
from lnray.cluster.worker import Report
from lnray.errors import InfrastructureError
from lnray.launch.executor import PUBLISH_SECONDS
from lnray.sweep.packing import Pack
from lnray.sweep.queue import JobQueue
from lnray.trials.jobs import Outcome

SIGNAL_SECONDS = 1
"""A lost worker counts only after this long. A signal to a whole job may reach it before the launcher."""
SILENT_ROUNDS = 5
"""A worker reports its own timeout. One that does not is killed after this many rounds of publishing."""


@dataclass
class _Handed:
    """A pack that Tune has been given, and what has been heard of it."""

    pack: Pack
    ticket: Ticket
    trial: TuneTrial | None = None
    started_at: float = 0.0
    ended_at: float | None = None
    report: Report | None = None
    silent_rounds: int = 0


class Dispatch:
    """It tells the queue how each pack ended, and keeps the store up to date.

    `on_start`, `on_result` and `on_end` only take notes for `step`, since Tune swallows what they raise.
    """

    def __init__(
        self, queue: JobQueue, writer: OrderWriter, live: Live, check: Callable[[], None], show: Callable[[], None]
    ) -> None:
        self.queue, self.writer, self.live, self.check, self.show = queue, writer, live, check, show
        self.handed: dict[str, _Handed] = {}
        self.say = queue.publisher.say
        self._ended: list[str] = []
        self._cannot_write: set[str] = set()
        self._stalls = Stalls(self.say)
        self._published_at = time.monotonic()

    def next_config(self, trial_id: str) -> Any:
        self.step()  # while no trial runs, Tune waits here for up to ten minutes, and ends no step of its own
        if self.queue.is_finished():
            return Searcher.FINISHED
        if (pack := self.queue.take()) is None:
            return None
        on_head = self.queue.hardware.stays_on_head(pack.request)
        ticket = self.writer.ticket(pack, self.live.name(pack), on_head=on_head)
        self.handed[trial_id] = _Handed(pack, ticket)
        return self.live.config(pack) | {"ticket": ticket}

    def on_start(self, trial: TuneTrial) -> None:
        if handed := self.handed.get(trial.trial_id):
            handed.trial, handed.started_at = trial, time.monotonic()

    def on_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """It takes lnray's own objects out of the result, which Tune would keep to the end."""
        if handed := self.handed.get(trial_id):
            handed.report, handed.silent_rounds = result.pop("report", None), 0
            self.live.pass_on(handed.pack, result.pop("metrics", {}), result)
            if handed.report:
                outcome = handed.report.outcome
                result["failed"] = len(outcome.failures if isinstance(outcome, Outcome) else handed.pack.jobs)

    def on_end(self, trial: TuneTrial) -> None:
        handed = self.handed.get(trial.trial_id)
        if handed and handed.ended_at is None:
            handed.trial, handed.ended_at = trial, time.monotonic()
            self._ended.append(trial.trial_id)

    def step(self) -> None:
        self.check()
        for trial_id in list(self._ended):
            handed = self.handed[trial_id]
            if handed.report or time.monotonic() - (handed.ended_at or 0) > SIGNAL_SECONDS:
                self._ended.remove(trial_id)
                self._close(self.handed.pop(trial_id))
        if time.monotonic() - self._published_at < PUBLISH_SECONDS:
            return
        self.queue.publish()
        self.show()
        self._published_at = time.monotonic()
        self._kill_silent_workers()
        nodes = live_nodes()
        self.queue.hardware = self.queue.hardware.with_nodes(nodes)
        wanted = {handed.pack.request for handed in self.handed.values()}
        any_runs = any(handed.trial for handed in self.handed.values())
        self._stalls.watch({request for request in wanted if not (any_runs and any(map(request.slots, nodes)))})

    def _kill_silent_workers(self) -> None:
        """Native code that hangs while it holds Python's lock leaves a worker unable to report."""
        for handed in self.handed.values():
            timeout = handed.ticket.timeout
            if timeout and handed.trial and handed.ended_at is None and time.monotonic() > handed.started_at + timeout:
                handed.silent_rounds += 1
                if handed.silent_rounds == SILENT_ROUNDS:
                    kill_worker(handed.trial)

    def _close(self, handed: _Handed) -> None:
        pack = handed.pack
        if handed.report:
            self._reported(pack, handed.report)
        elif handed.silent_rounds >= SILENT_ROUNDS:
            self.queue.timed_out(pack, "The worker did not answer, and was killed.", output=_output(handed))
        else:
            self.say(f"A worker was lost with a pack of {len(pack.jobs):,}.")
            error_file = handed.trial and handed.trial.error_file
            self.queue.lost(pack, Path(error_file).read_text() if error_file else "", _output(handed))

    def _reported(self, pack: Pack, report: Report) -> None:
        outcome = report.outcome
        if isinstance(outcome, Outcome):
            outcome.failures = {id: replace(failure, output=report.output) for id, failure in outcome.failures.items()}
            if outcome.bundles and report.host not in self._cannot_write:
                self._cannot_write.add(report.host)
                self.say(f"Warning: {report.host} cannot write to the store. Its results go through the launcher.")
            self.queue.finished(pack, outcome)
            return
        failure = replace(outcome, output=report.output)
        if report.trouble == "unusable GPU":
            raise InfrastructureError(failure.cause)
        if report.trouble == "timeout":
            self.queue.timed_out(pack, failure.traceback, failure.node, failure.output)
        elif report.trouble == "GPU fault":
            self.say(f"A worker on {report.host} is replaced after {failure.cause}")
            self.queue.lost(pack, failure.traceback, failure.output, failure.cause)
        else:
            self.queue.finished(pack, Outcome(failures={job.id: failure for job in pack.jobs}))

    def lose_all(self, details: str) -> None:
        """When Tune itself has stopped."""
        time.sleep(SIGNAL_SECONDS)
        self.step()
        while self.handed:
            handed = self.handed.popitem()[1]
            self.queue.lost(handed.pack, details, _output(handed))

    def remove_output_files(self) -> None:
        """Those of packs that were still running."""
        for handed in self.handed.values():
            _output(handed)


def _output(handed: _Handed) -> str | None:
    return take_output(handed.ticket.token)
