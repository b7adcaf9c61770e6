"""Have Ray Tune work through a backlog."""

import logging
import os
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import RayActorError, RayTaskError
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from lnray.cluster.preflight import live_nodes
from lnray.cluster.shipping import Shipper
from lnray.cluster.stalls import Stalls
from lnray.cluster.worker import PackTrainable
from lnray.sweep.backlog import Backlog
from lnray.sweep.packing import Pack

PUBLISH_SECONDS = 2

_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store, not Tune's snapshot, knows what is done
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the backlog sets a limit for each kind of request
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Dispatch:
    """The packs that one Tuner has in hand. It tells the backlog how each ended, and keeps the store up to date."""

    def __init__(self, backlog: Backlog, shipper: Shipper, check: Callable[[], None], show: Callable[[], None]) -> None:
        self.backlog, self.shipper, self.check, self.show = backlog, shipper, check, show
        self.packs: dict[str, Pack] = {}
        self.started: set[str] = set()
        self.ended: list[TuneTrial] = []
        self.say, self._said = backlog.publisher.say, set[str]()
        self._stalls, self._published_at = Stalls(self.say), time.monotonic()

    def next_config(self, trial_id: str) -> Any:
        if self.backlog.is_finished():
            return Searcher.FINISHED
        if (pack := self.backlog.take()) is None:
            return None
        self.packs[trial_id] = pack
        return {"ticket": self.shipper.ticket(pack)}

    def step(self) -> None:
        self.check()
        while self.ended:
            self._close(self.ended.pop())
        if time.monotonic() - self._published_at < PUBLISH_SECONDS:
            return
        self.backlog.publisher.publish()
        self.show()
        self._published_at, nodes = time.monotonic(), live_nodes()
        self.backlog.hardware = self.backlog.hardware.with_nodes(nodes)
        wanted = {pack.request for pack in self.packs.values()}
        self._stalls.watch({request for request in wanted if not (self.started and any(map(request.slots, nodes)))})

    def _once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)

    def _close(self, trial: TuneTrial) -> None:
        self.started.discard(trial.trial_id)
        if (pack := self.packs.pop(trial.trial_id, None)) is None:
            return
        if "outcome" not in trial.last_result:
            self.say(f"A worker was lost with a pack of {len(pack.trials):,}.")
            self.backlog.lost(pack, Path(trial.error_file).read_text() if trial.error_file else "")
            return
        outcome = trial.last_result["outcome"].pop()  # Tune would keep it to the end
        if "cause" in outcome:
            self.backlog.fail(pack, outcome["cause"], outcome["traceback"], node=outcome["node"])
            return
        host = outcome["node"].partition("/")[0]
        for content in outcome["held"]:
            self._once(f"Warning: {host} cannot write to the store. Its results go through the launcher meanwhile.")
            self.backlog.publisher.hold(content)
        if outcome["without_cuda"]:
            self._once(f"Warning: torch finds no GPU on {host}, so it trains on the CPU.")
        self.backlog.finished(pack)

    def lose_all(self, details: str) -> None:
        self.step()
        while self.packs:
            self.backlog.lost(self.packs.popitem()[1], details)
        self.started.clear()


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
    """Tune gives up altogether when Ray kills one worker for its memory. Make that an ordinary lost worker."""
    task_failed, logger = RayActorManager._actor_task_failed, logging.getLogger("ray")

    def as_lost_worker(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
        task_failed(manager, tracked_actor_task, exception)

    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with patch.object(RayActorManager, "_actor_task_failed", as_lost_worker), patch.dict(os.environ, _QUIET_TUNE):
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
    backlog: Backlog, shipper: Shipper, check: Callable[[], None], show: Callable[[], None], *, borrowed: bool
) -> None:
    """Run packs until the backlog is finished, or until `check` raises. `show` is called every few seconds.

    An interruption waits for Tune to stop its workers only on a borrowed Ray. Elsewhere, leaving Ray does that sooner.
    """
    dispatch = _Dispatch(backlog, shipper, check, show)
    while not backlog.is_finished():
        try:
            _fit(dispatch, BaseException if borrowed else Exception)
        except _OwnError as carrier:
            raise carrier.args[0] from None
        except Exception as error:  # Tune has races of its own with nodes that leave. The packs' retries bound this.
            if not dispatch.packs:
                raise
            dispatch.say(f"Ray Tune stopped with {type(error).__name__}, and starts again.")
            dispatch.lose_all(traceback.format_exc())
