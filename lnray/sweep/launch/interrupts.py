"""Ctrl-C and SIGTERM. Either ends a launch, at a point where stopping is safe."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INSIST_SECONDS = 2


def _set(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def exit_on_signals() -> None:
    """For a command that has nothing to tidy outside `holding`. An exception would crash some libraries' imports."""
    _set(lambda *_: os._exit(130))
    atexit.register(_set, signal.SIG_IGN)  # from here on Python has no handlers, and the exit code is settled


@contextmanager
def _restoring() -> Iterator[bool]:
    """Puts the present handlers back afterwards. Yields whether this thread may set any."""
    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)} if main else {}
    try:
        yield main
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def keeping_handlers() -> Iterator[None]:
    """Around a library call that would set handlers of its own."""
    with _restoring():
        real, signal.signal = signal.signal, lambda number, _: signal.getsignal(number)  # type: ignore[assignment]
        try:
            yield
        finally:
            signal.signal = real


class Interrupts:
    """A signal waits for `check`, unless it comes inside `allowed` or is repeated after a while."""

    def __init__(self) -> None:
        self._first: float | None = None
        self._allowed = False

    def handle(self, *_: Any) -> None:
        if self._first is None:
            self._first = time.monotonic()
        if self._allowed or time.monotonic() - self._first > INSIST_SECONDS:
            self._allowed = False
            raise KeyboardInterrupt

    def check(self) -> None:
        if self._first is not None:
            raise KeyboardInterrupt

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Around long work that can stop anywhere."""
        report = sys.unraisablehook

        def report_others(ignored: Any) -> None:  # Python prints and drops what is raised inside a finaliser
            if ignored.exc_type is not KeyboardInterrupt:
                report(ignored)

        try:
            self._allowed, sys.unraisablehook = True, report_others
            self.check()
            yield
        finally:
            self._allowed, sys.unraisablehook = False, report
        self.check()


@contextmanager
def holding() -> Iterator[Interrupts]:
    """A signal that comes inside ends the block with KeyboardInterrupt, whatever else it caused on the way."""
    interrupts = Interrupts()
    with _restoring() as main:
        if main:
            _set(interrupts.handle)
        try:
            yield interrupts
        except Exception:
            interrupts.check()
            raise
    interrupts.check()
