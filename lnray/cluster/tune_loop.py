"""Have Ray Tune work through a queue of packs."""

import logging
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler

from lnray.cluster.live_metrics import GuardedCallback
from lnray.cluster.private_ray import serving_oldest_first, surviving_memory_kills
from lnray.cluster.scoped_settings import environment
from lnray.cluster.searcher import CarriedError, PackListener, PackSearcher
from lnray.cluster.worker import PackTrainable

_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store, not Tune's snapshot, knows what is done
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the queue sets a limit for each kind of request
    "RAY_AIR_NEW_OUTPUT": "0",
}


def work_through(searcher: PackSearcher, *, borrowed: bool) -> None:
    """Run packs until the queue is finished, or until the searcher raises.

    An interruption waits for Tune to stop its workers only on a borrowed Ray. Elsewhere, leaving Ray does that sooner.
    """
    searcher.carried_type = BaseException if borrowed else Exception
    try:
        _run_until_finished(searcher)
    finally:
        searcher.remove_output_files()


def _run_until_finished(searcher: PackSearcher) -> None:
    """Run Tune, and start it again if it stops by a fault of its own."""
    while not searcher.queue.is_finished():
        try:
            _run_tuner(searcher)
        except CarriedError as carrier:
            raise carrier.args[0] from None
        except Exception as error:  # Tune has races of its own with nodes that leave. The packs' retries bound this.
            if not searcher.running:
                raise
            searcher.say(f"Ray Tune stopped with {type(error).__name__}, and starts again.")
            searcher.lose_all(traceback.format_exc())


def _run_tuner(searcher: PackSearcher) -> None:
    """Run one Tuner, which takes packs from the searcher until that has no more."""
    users_callbacks = [GuardedCallback(callback, searcher.say) for callback in searcher.live.callbacks]
    with tempfile.TemporaryDirectory(prefix="lnray-", ignore_cleanup_errors=True) as scratch, _tune_settings():
        # Tune copies the three lambdas for every pack, so they must hold on to nothing of the sweep.
        tuner = tune.Tuner(
            tune.with_resources(PackTrainable, lambda config: tune.PlacementGroupFactory([config["pack"].amounts])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_InOrderScheduler(),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["pack"].name or f"pack_{trial.trial_id}",
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[PackListener(searcher), *users_callbacks],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        tuner.fit()


@contextmanager
def _tune_settings() -> Iterator[None]:
    """Keep Tune quiet and in order, and make it survive a worker that runs out of memory."""
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with surviving_memory_kills(), serving_oldest_first(), environment(_QUIET_TUNE):
            yield
    finally:
        logger.setLevel(level)


class _InOrderScheduler(FIFOScheduler):
    """Lets Tune start all pending trials in order. Its own scheduler goes through every past trial at each step."""

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose none, which leaves the order alone."""
