"""A launch is played through on a clock of our own, with packs that take far more or less than their guesses."""

import heapq
import itertools

import numpy as np
import pytest

from lnray.store.folder import Store
from lnray.store.staging import Publisher
from lnray.sweep.schedule.forecast import Forecast
from lnray.sweep.schedule.hardware import Hardware
from lnray.sweep.schedule.queue import JobQueue
from lnray.trials.jobs.job import PackResult
from support import plan_of

GRID = {
    "dataset": {"name": "gaussian", "dims": 2, "classes": 3},
    "noise": "uniform",
    "epsilon": [0.1, 0.2, 0.3, 0.4],
    "method": ["ce", "gce", "mixup", "sop"],
    "seed": list(range(10)),
}
START_UP_SECONDS = 30


def forecasts_and_truths(folder, slots, random):
    """Return the moments at which packs ended, and the time left as it was forecast then."""
    Store(folder).create()
    publisher = Publisher(Store(folder), "clean_accuracy", print)
    plan = plan_of({"grid": GRID, "resources": {"pack": 1}})
    queue = JobQueue(plan, publisher, Hardware([{"CPU": slots}]), 1, print)
    slowness = {kind: 10 ** random.uniform(1, 2.5) for kind in queue.graph.open_seconds}
    now, running, numbers, forecasts = START_UP_SECONDS, [], itertools.count(), {}
    queue.forecast = Forecast(lambda: now)
    assert queue.forecast.seconds_left(queue.graph.open_seconds) is None
    while not queue.is_finished():
        while len(running) < slots and (pack := queue.take()):
            seconds = pack.seconds * slowness[pack.kind] * random.uniform(0.9, 1.1)
            queue.forecast.started(pack)
            heapq.heappush(running, (now + seconds, next(numbers), seconds, pack))
        forecasts[now] = queue.forecast.seconds_left(queue.graph.open_seconds)
        now, _, seconds, pack = heapq.heappop(running)
        queue.finished(pack, PackResult(seconds=seconds))
    return forecasts, now


@pytest.mark.parametrize(("slots", "seed"), [(1, 0), (2, 1), (4, 2)])
def test_the_time_left_can_be_believed_from_a_quarter_of_the_way(tmp_path, slots, seed):
    forecasts, end = forecasts_and_truths(tmp_path, slots, np.random.default_rng(seed))
    length = end - START_UP_SECONDS
    ratios = [left / (end - moment) for moment, left in forecasts.items() if 0.05 < (end - moment) / length < 0.75]
    assert len(ratios) > 20
    assert ratios == pytest.approx([1] * len(ratios), abs=0.3)
