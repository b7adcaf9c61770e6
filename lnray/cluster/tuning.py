"""Have Ray Tune work through a queue of packs."""

import logging
import os
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from lnray.cluster.orders import OrderWriter, Ticket
from lnray.cluster.output import take_output
from lnray.cluster.preflight import live_nodes
from lnray.cluster.private_ray import surviving_memory_kills
from lnray.cluster.stalls import Stalls
from lnray.cluster.worker import PackTrainable, Report
from lnray.launch.executor import PUBLISH_SECONDS
from lnray.sweep.packing import Pack
from lnray.sweep.queue import JobQueue
from lnray.trials.jobs import Failure, Outcome

_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store, not Tune's snapshot, knows what is done
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the queue sets a limit for each kind of request
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Dispatch:
    """The packs that one Tuner has in hand. It tells the queue how each ended, and keeps the store up to date."""

    def __init__(
        self, queue: JobQueue, writer: OrderWriter, check: Callable[[], None], show: Callable[[], None]
    ) -> None:
        self.queue, self.writer, self.check, self.show = queue, writer, check, show
        self.packs: dict[str, tuple[Pack, Ticket]] = {}
        self.started: set[str] = set()
        self.ended: list[TuneTrial] = []
        self.say = queue.publisher.say
        self._said: set[str] = set()
        self._stalls = Stalls(self.say)
        self._published_at = time.monotonic()

    def next_config(self, trial_id: str) -> Any:
        if self.queue.is_finished():
            return Searcher.FINISHED
        if (pack := self.queue.take()) is None:
            return None
        ticket = self.writer.ticket(pack)
        self.packs[trial_id] = pack, ticket
        return {"ticket": ticket}

    def step(self) -> None:
        self.check()
        while self.ended:
            self._close(self.ended.pop())
        if time.monotonic() - self._published_at < PUBLISH_SECONDS:
            return
        self.queue.publish()
        self.show()
        self._published_at = time.monotonic()
        nodes = live_nodes()
        self.queue.hardware = self.queue.hardware.with_nodes(nodes)
        wanted = {pack.request for pack, _ in self.packs.values()}
        self._stalls.watch({request for request in wanted if not (self.started and any(map(request.slots, nodes)))})

    def _once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)

    def _close(self, trial: TuneTrial) -> None:
        self.started.discard(trial.trial_id)
        if trial.trial_id not in self.packs:
            return
        pack, ticket = self.packs.pop(trial.trial_id)
        if "report" in trial.last_result:
            self._finished(pack, trial.last_result["report"].pop())  # Tune would keep it to the end
            return
        self.say(f"A worker was lost with a pack of {len(pack.jobs):,}.")
        details = Path(trial.error_file).read_text() if trial.error_file else ""
        self.queue.lost(pack, details, take_output(ticket.token))

    def _finished(self, pack: Pack, report: Report) -> None:
        outcome = report.outcome
        if isinstance(outcome, Failure):
            outcome = Outcome(failures={job.id: outcome for job in pack.jobs})
        outcome.failures = {id: replace(failure, output=report.output) for id, failure in outcome.failures.items()}
        if outcome.bundles:
            self._once(
                f"Warning: {report.host} cannot write to the store. Its results go through the launcher meanwhile."
            )
        if report.lacked_gpu:
            self._once(f"Warning: torch finds no GPU on {report.host}, so it trains on the CPU.")
        self.queue.finished(pack, outcome)

    def lose_all(self, details: str) -> None:
        self.step()
        while self.packs:
            pack, ticket = self.packs.popitem()[1]
            self.queue.lost(pack, details, take_output(ticket.token))
        self.started.clear()

    def remove_output_files(self) -> None:
        """Those of packs that were still running."""
        for _, ticket in self.packs.values():
            take_output(ticket.token)


class _OwnError(Exception):
    """Carries what lnray raised out through Tune, which stops its workers on the way."""


class _Link:
    """A part of Tune that calls the dispatch."""

    def __init__(self, dispatch: _Dispatch, carried: type[BaseException]) -> None:
        super().__init__()
        self.dispatch, self.carried = dispatch, carried

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Tune pickles its arguments for `Tuner.restore`, which lnray does not use."""
        return object, ()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except self.carried as error:
            raise _OwnError(error) from None


class _Feeder(_Link, Searcher):
    def suggest(self, trial_id: str) -> Any:
        return self.call(self.dispatch.next_config, trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The watcher does this, since it alone is told the error."""

    def save(self, checkpoint_path: str) -> None:
        """There is no state to save."""


class _Watcher(_Link, tune.Callback):
    """It only takes notes until the step ends, since Tune swallows what is raised before."""

    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self.dispatch.started.add(trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self.dispatch.ended.append(trial)

    on_trial_error = on_trial_complete

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        self.call(self.dispatch.step)


class _InOrder(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune then starts all pending trials in order. Its own scheduler searches every past trial at each step."""


@contextmanager
def _adjusted() -> Iterator[None]:
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with surviving_memory_kills(), patch.dict(os.environ, _QUIET_TUNE):
            yield
    finally:
        logger.setLevel(level)


def _fit(dispatch: _Dispatch, carried: type[BaseException]) -> None:
    with tempfile.TemporaryDirectory(prefix="lnray-", ignore_cleanup_errors=True) as scratch, _adjusted():
        tune.Tuner(
            tune.with_resources(PackTrainable, lambda config: tune.PlacementGroupFactory([config["ticket"].amounts])),
            tune_config=tune.TuneConfig(
                search_alg=_Feeder(dispatch, carried),
                scheduler=_InOrder(),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Watcher(dispatch, carried)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


def work_through(
    queue: JobQueue, writer: OrderWriter, check: Callable[[], None], show: Callable[[], None], *, borrowed: bool
) -> None:
    """Run packs until the queue is finished, or until `check` raises. `show` is called every few seconds.

    An interruption waits for Tune to stop its workers only on a borrowed Ray. Elsewhere, leaving Ray does that sooner.
    """
    dispatch = _Dispatch(queue, writer, check, show)
    try:
        _fit_until_finished(dispatch, BaseException if borrowed else Exception)
    finally:
        dispatch.remove_output_files()


def _fit_until_finished(dispatch: _Dispatch, carried: type[BaseException]) -> None:
    while not dispatch.queue.is_finished():
        try:
            _fit(dispatch, carried)
        except _OwnError as carrier:
            raise carrier.args[0] from None
        except Exception as error:  # Tune has races of its own with nodes that leave. The packs' retries bound this.
            if not dispatch.packs:
                raise
            dispatch.say(f"Ray Tune stopped with {type(error).__name__}, and starts again.")
            dispatch.lose_all(traceback.format_exc())
