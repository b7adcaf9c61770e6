"""One Tuner that works through a backlog."""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from lnray.cluster.preflight import describe, live_nodes
from lnray.cluster.shipping import Shipper
from lnray.cluster.worker import PackTrainable
from lnray.errors import listing
from lnray.sweep.backlog import Backlog
from lnray.sweep.packing import Pack

PUBLISH_SECONDS = 2
STALL_SECONDS = 20

_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store, not Tune's snapshot, knows what is done
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the backlog sets a limit for each kind of request
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Feeder(Searcher):
    """Hands Tune the backlog's packs as they become ready."""

    def __init__(self, backlog: Backlog, shipper: Shipper) -> None:
        super().__init__()
        self.backlog, self.shipper = backlog, shipper
        self.packs: dict[str, Pack] = {}

    def suggest(self, trial_id: str) -> Any:
        if self.backlog.is_finished():
            return Searcher.FINISHED
        if (pack := self.backlog.take()) is None:
            return None
        self.packs[trial_id] = pack
        return {"ticket": self.shipper.ticket(pack)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The watcher does this, since it alone is told the error."""

    def save(self, checkpoint_path: str) -> None:
        """There is no state to save."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Tune pickles its arguments for `Tuner.restore`, which lnray does not use."""
        return object, ()


class _Watcher(tune.Callback):
    """Tells the backlog how each pack ended, and keeps the store and the user up to date."""

    def __init__(self, feeder: _Feeder, tick: Callable[[], None]) -> None:
        self.packs, self.backlog, self.tick = feeder.packs, feeder.backlog, tick
        self.say = self.backlog.publisher.say
        self.started: set[str] = set()
        self.said: set[str] = set()
        self.published_at = self.busy_at = time.monotonic()

    __reduce__ = _Feeder.__reduce__  # type: ignore[assignment]

    def _once(self, message: str) -> None:
        if message not in self.said:
            self.said.add(message)
            self.say(message)

    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self.started.add(trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        pack, (outcome,) = self.packs.pop(trial.trial_id), trial.last_result["outcome"]
        self.started.discard(trial.trial_id)
        if "cause" in outcome:
            self.backlog.fail(pack, outcome["cause"], outcome["traceback"])
            return
        while outcome["held"]:
            self.backlog.publisher.hold(outcome["held"].pop())
        if outcome["without_cuda"]:
            self._once(f"Warning: torch finds no GPU on {outcome['without_cuda'][:40]}, so it trains on the CPU.")
        self.backlog.finished(pack)

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self.started.discard(trial.trial_id)
        if pack := self.packs.pop(trial.trial_id, None):
            self.say(f"A worker was lost with a pack of {len(pack.trials):,}.")
            self.backlog.lost(pack, trial.get_error() or "")

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        if (now := time.monotonic()) - self.published_at < PUBLISH_SECONDS:
            return
        self.backlog.publisher.publish()
        self.tick()
        self.published_at = time.monotonic()
        nodes = live_nodes()
        self.backlog.hardware = self.backlog.hardware.with_nodes(nodes)
        waiting = {pack.request for pack in self.packs.values()}
        stuck = {request for request in waiting if not any(map(request.slots, nodes))} if self.started else waiting
        if not stuck:
            self.busy_at = now
        elif now - self.busy_at > STALL_SECONDS:
            self.say(
                f"Nothing can start that needs {listing(sorted(map(str, stuck)))}: the live nodes ({describe(nodes)}) "
                "are busy with other work, or do not fit. Waiting for one to come free or join; Ctrl-C loses nothing."
            )
            self.busy_at = now + 300


def work_through(backlog: Backlog, shipper: Shipper, tick: Callable[[], None]) -> None:
    """Run packs until the backlog is finished. `tick` is called every few seconds."""
    feeder, logger = _Feeder(backlog, shipper), logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with tempfile.TemporaryDirectory(prefix="lnray-") as scratch, patch.dict(os.environ, _QUIET_TUNE):
            tune.Tuner(
                tune.with_resources(
                    PackTrainable, lambda config: tune.PlacementGroupFactory([config["ticket"].amounts])
                ),
                tune_config=tune.TuneConfig(
                    search_alg=feeder,
                    num_samples=-1,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    verbose=0,
                    callbacks=[_Watcher(feeder, tick)],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
    finally:
        logger.setLevel(level)
