"""The time that a launch still needs, learnt from its packs as they end.

Each job has a rough guess at its seconds. If a pack of DivideMix takes five times its guess, so will the other jobs of
that kind. The work that is left, divided by the number of packs that have been running at once, is the time left.
"""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from statistics import median, median_low

from lnray.sweep.schedule.packs import Pack

_RECENT_PACKS = 15
"""A kind of job is judged by its latest packs, since a machine's speed may change."""


class Forecast:
    """Hears when packs start and end, and says how long the rest will take."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._slowness: dict[Hashable, deque[float]] = defaultdict(partial(deque, maxlen=_RECENT_PACKS))
        """For each kind of job, its packs' real seconds over their guesses."""
        self._started_at: dict[Pack, float] = {}
        self._seconds_worked = 0.0
        self._work_began_at = math.inf
        """When the first pack began to train. Starting Ray and the workers says nothing about the time left."""

    def started(self, pack: Pack) -> None:
        """Note that a worker has begun a pack."""
        self._started_at[pack] = self._clock()

    def finished(self, pack: Pack, seconds: float) -> None:
        """Learn from the seconds of a pack's work. A pack that was cut short has 0, and teaches nothing."""
        self._started_at.pop(pack, None)
        if seconds and pack.seconds:
            self._slowness[pack.kind].append(seconds / pack.seconds)
            self._seconds_worked += seconds
            self._work_began_at = min(self._work_began_at, self._clock() - seconds)

    def seconds_left(self, guesses: Mapping[Hashable, float]) -> float | None:
        """Return the time for the open jobs, given each kind's guessed seconds. Return None until a pack has ended."""
        if not self._slowness:
            return None
        now = self._clock()
        # Of two packs the faster counts, since the first on a worker also loads and compiles code.
        slowness = {kind: median_low(ratios) for kind, ratios in self._slowness.items()}
        usual_slowness = median(slowness.values())
        work_left = sum(seconds * slowness.get(kind, usual_slowness) for kind, seconds in guesses.items())

        seconds_worked = self._seconds_worked
        longest_rest = 0.0
        for pack, started_at in self._started_at.items():
            elapsed = now - max(started_at, self._work_began_at)
            expected = pack.seconds * slowness.get(pack.kind, usual_slowness)
            seconds_worked += elapsed
            work_left -= min(elapsed, expected)
            longest_rest = max(longest_rest, expected - elapsed)

        packs_at_once = seconds_worked / (now - self._work_began_at)
        return max(work_left / packs_at_once, longest_rest)
