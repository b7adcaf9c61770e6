"""What a run tells its user, on standard error: one live line on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from lnray_output.text import printable_lines

PLAIN_SECONDS = 10
"""The least time between plain lines. In a long run they come more rarely."""


@dataclass(frozen=True)
class Progress:
    """Counts of trials, and the time that the launch still needs if that is known yet."""

    total: int
    done: int
    failed: int = 0
    seconds_left: float | None = None
    others: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """For each other kind of job: how many have ended, and how many there are."""

    def line(self, seconds: float, done_before: int) -> str:
        """Return the progress in words, so many seconds into a launch that began with `done_before` trials done."""
        parts = [f"trials: {self.done:,}/{self.total:,} done", f"{self.failed:,} failed"]
        parts += [f"{ended:,}/{count:,} {plural}" for plural, (ended, count) in self.others.items() if ended < count]
        parts.append(f"{timedelta(seconds=int(seconds))} spent")
        rate = (self.done + self.failed - done_before) / max(seconds, 1e-3)
        if rate > 0:
            parts.append(f"{rate:,.1f}/s" if rate >= 0.1 else f"{rate * 3600:,.1f}/h")
        if self.seconds_left is not None and self.done + self.failed < self.total:
            parts.append(f"{timedelta(seconds=round(self.seconds_left))} left")
        return ", ".join(parts)

    def share_of_time(self, seconds: float) -> float:
        """Return the share of the launch's time that has passed, so many seconds into it."""
        if self.seconds_left is None:
            return 0.0
        return seconds / (seconds + self.seconds_left)


class Display:
    """The messages and the progress of a launch."""

    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(self, message: str) -> None:
        self.console.print(printable_lines(message))

    @contextmanager
    def counting(self, start: Progress, *, live: bool = True) -> Iterator[Callable[[Progress], None]]:
        """Show progress during a block, and yield the function that updates it."""
        live = live and self.console.is_terminal
        columns = (bars.BarColumn(bar_width=20), bars.TextColumn("{task.description}", markup=False))
        bar = bars.Progress(*columns, console=self.console, disable=not live, refresh_per_second=2)
        line, printed = start.line(0, start.done), ""
        task = bar.add_task(line, total=1)
        started = printed_at = time.monotonic()

        def update(progress: Progress) -> None:
            """Show new progress.

            Without a live bar, print a line now and then, and less often as the run grows long.
            """
            nonlocal line, printed, printed_at
            now = time.monotonic()
            line = progress.line(now - started, start.done)
            bar.update(task, description=line, completed=progress.share_of_time(now - started))
            if not live and now - printed_at >= max(PLAIN_SECONDS, (now - started) / 30):
                self.say(line)
                printed, printed_at = line, now

        if live:
            bar.start()
        try:
            yield update
        finally:
            if live:
                bar.stop()
            elif printed != line:
                self.say(line)
