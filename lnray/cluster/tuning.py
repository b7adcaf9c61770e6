"""Have Ray Tune work through a queue of packs."""

import logging
import os
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from lnray.cluster.dispatch import Dispatch
from lnray.cluster.live import Guarded
from lnray.cluster.private_ray import surviving_memory_kills
from lnray.cluster.worker import PackTrainable

_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store, not Tune's snapshot, knows what is done
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the queue sets a limit for each kind of request
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _OwnError(Exception):
    """Carries what lnray raised out through Tune, which stops its workers on the way."""


class _Link:
    """A part of Tune that calls the dispatch."""

    def __init__(self, dispatch: Dispatch, carried: type[BaseException]) -> None:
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


class _Reader(_Link, tune.Stopper):
    """It stops nothing. A stopper may change the result that Tune keeps, while older Rays give callbacks a copy."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        self.dispatch.on_result(trial_id, result)
        return False

    def stop_all(self) -> bool:
        return False


class _Watcher(_Link, tune.Callback):
    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self.dispatch.on_start(trial)

    def on_trial_complete(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self.dispatch.on_end(trial)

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


def _fit(dispatch: Dispatch, carried: type[BaseException]) -> None:
    """Tune copies the three functions below for every pack, so they must hold on to nothing of the sweep."""
    users_callbacks = [Guarded(callback, dispatch.say) for callback in dispatch.live.callbacks]
    with tempfile.TemporaryDirectory(prefix="lnray-", ignore_cleanup_errors=True) as scratch, _adjusted():
        tune.Tuner(
            tune.with_resources(PackTrainable, lambda config: tune.PlacementGroupFactory([config["ticket"].amounts])),
            tune_config=tune.TuneConfig(
                search_alg=_Feeder(dispatch, carried),
                scheduler=_InOrder(),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["ticket"].name or f"pack_{trial.trial_id}",
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                stop=_Reader(dispatch, carried),
                callbacks=[_Watcher(dispatch, carried), *users_callbacks],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


def work_through(dispatch: Dispatch, *, borrowed: bool) -> None:
    """Run packs until the queue is finished, or until the dispatch raises.

    An interruption waits for Tune to stop its workers only on a borrowed Ray. Elsewhere, leaving Ray does that sooner.
    """
    try:
        _fit_until_finished(dispatch, BaseException if borrowed else Exception)
    finally:
        dispatch.remove_output_files()


def _fit_until_finished(dispatch: Dispatch, carried: type[BaseException]) -> None:
    while not dispatch.queue.is_finished():
        try:
            _fit(dispatch, carried)
        except _OwnError as carrier:
            raise carrier.args[0] from None
        except Exception as error:  # Tune has races of its own with nodes that leave. The packs' retries bound this.
            if not dispatch.handed:
                raise
            dispatch.say(f"Ray Tune stopped with {type(error).__name__}, and starts again.")
            dispatch.lose_all(traceback.format_exc())
