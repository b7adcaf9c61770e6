"""How a case is timed: in a new process, with the lnray of this checkout or of an earlier one."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]
THIS_CHECKOUT = BENCHMARKS.parent
EARLIER = "The earlier lnray"
MOST_TURNS = 3
ENOUGH_SECONDS = 25
"""The two sides of a case take no further turn once they have taken so long."""


@dataclass(frozen=True)
class Row:
    """lnray's time for a case, and that of what stands beside it."""

    what: str
    seconds: float
    beside: str
    other_seconds: float

    def __str__(self) -> str:
        numbers = [self.seconds, self.other_seconds, self.other_seconds / self.seconds]
        ours, theirs, ratio = (f"{number:,.0f}" if number >= 100 else f"{number:#.3g}" for number in numbers)
        return f"| {self.what} | {ours} | {self.beside} | {theirs} | {ratio} |"


def in_turns(what: str, ours: Callable[[], float], beside: str, theirs: Callable[[], float]) -> Row:
    """Have two functions take turns, and return the medians of the seconds that they report."""
    started = time.perf_counter()
    turns = []
    while len(turns) < MOST_TURNS and time.perf_counter() - started < ENOUGH_SECONDS:
        turns.append((ours(), theirs()))
    our_seconds, their_seconds = map(median, zip(*turns, strict=True))
    return Row(what, our_seconds, beside, their_seconds)


def seconds_of(function: Callable[[], object]) -> float:
    """Return the time of a call. A quick one is repeated, so that its imports don't count."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 100 and sum(times[1:]) < 0.5):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
        if times[0] > 10:
            return times[0]
    return median(times[1:])


@dataclass(frozen=True)
class Bench:
    """The public data, the earlier checkout, and a folder in which all processes work."""

    data: Path
    earlier: Path
    folder: Path

    def start(self, checkout: Path, *arguments: object, **variables: str) -> subprocess.Popen[str]:
        """Start Python with a checkout's packages. Its standard error goes to a log."""
        paths = os.pathsep.join(map(str, [checkout, checkout / "analysis", BENCHMARKS]))
        environment = os.environ | {"PYTHONPATH": paths, "LNRAY_DATA": str(self.folder / "cache")} | variables
        command = [sys.executable, "-P", *map(str, arguments)]
        with (self.folder / "log").open("w") as log:
            return subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def output(self, checkout: Path, *arguments: object, **variables: str) -> str:
        """Run Python with a checkout's packages, and return what it prints."""
        process = self.start(checkout, *arguments, **variables)
        printed, _ = process.communicate()
        if process.returncode:
            sys.exit(f"{arguments} failed:\n{printed}{(self.folder / 'log').read_text()}")
        return printed

    def python(self, checkout: Path, *arguments: object, **variables: str) -> float:
        """Return the seconds of a whole Python process."""
        started = time.perf_counter()
        self.output(checkout, *arguments, **variables)
        return time.perf_counter() - started

    def lnray(self, checkout: Path, *arguments: object, **variables: str) -> float:
        """Return the seconds of a whole `lnray` command."""
        return self.python(checkout, "-m", "lnray", *arguments, **variables)

    def call(self, checkout: Path, function: Callable[..., float], *arguments: Any, **variables: str) -> float:
        """Call a function of these benchmarks in a new process, and return the seconds that it reports."""
        code = f"import json, sys, {function.__module__} as m; print(m.{function.__name__}(*json.loads(sys.argv[1])))"
        printed = self.output(checkout, "-c", code, json.dumps(arguments, default=str), **variables)
        return float(printed.split()[-1])

    def beside_earlier(self, what: str, seconds_with: Callable[..., float], *arguments: Any, **variables: str) -> Row:
        """Time both checkouts in turns. `seconds_with` takes a checkout and then the other arguments."""
        ours, theirs = (partial(seconds_with, each, *arguments, **variables) for each in (THIS_CHECKOUT, self.earlier))
        return in_turns(what, ours, EARLIER, theirs)

    def beside_peer(
        self, what: str, ours: Callable[..., float], peer: str, theirs: Callable[..., float], *arguments: Any
    ) -> Row:
        """Time two functions of these benchmarks in turns, with the same arguments."""
        our_call, their_call = (partial(self.call, THIS_CHECKOUT, each, *arguments) for each in (ours, theirs))
        return in_turns(what, our_call, peer, their_call)
