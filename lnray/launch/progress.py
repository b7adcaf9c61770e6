"""What a run tells its user, on standard error: one live line on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

PLAIN_SECONDS = 10

Update = Callable[[int, int, int | None], None]
"""Takes how many are done, how many failed, and the total if that has changed."""


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(self, message: str) -> None:
        self.console.print(message)

    @contextmanager
    def counting(self, what: str, total: int, already: int = 0) -> Iterator[Update]:
        """The rate and the time left leave out what was `already` done."""
        live = self.console.is_terminal
        columns = (BarColumn(bar_width=20), TextColumn("{task.description}", markup=False))
        bar = Progress(*columns, console=self.console, disable=not live, refresh_per_second=2)
        line = f"{what}: {already:,}/{total:,} done"
        task, started = bar.add_task(line, total=total, completed=already), time.monotonic()
        printed, printed_at = "", started

        def update(done: int, failed: int, new_total: int | None) -> None:
            nonlocal line, total, printed, printed_at
            total, now = new_total or total, time.monotonic()
            rate, left = (done + failed - already) / (now - started), total - done - failed
            line = f"{what}: {done:,}/{total:,} done, {failed:,} failed, {timedelta(seconds=int(now - started))} spent"
            if rate > 0:
                line += f", {rate:,.1f}/s" if rate >= 0.1 else f", {rate * 3600:,.1f}/h"
                line += f", {timedelta(seconds=int(left / rate))} left" if left else ""
            bar.update(task, description=line, completed=done + failed, total=total)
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
