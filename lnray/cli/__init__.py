"""The `lnray` command. Each command imports what it needs, so that those which only read start quickly."""

import atexit
import gc
import signal
import sys
import warnings

import typer

from lnray.cli import check, diagnose, merge, noise, report, run, status
from lnray.cli.printing import remark
from lnray.errors import InputError
from lnray.sweep.launch.interrupts import exit_on_signals

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""At Python's 700, looking for garbage takes a fifth of the time of a command's imports."""

app = typer.Typer(
    help="Label-noise sweeps: how much noise, of which shape, can a classifier take?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.command()(run.run)
app.command()(run.resume)
app.command()(status.status)
app.command()(check.check)
app.command()(report.report)
app.command()(report.compare)
app.command()(merge.merge)
app.command()(noise.noise)
app.command()(diagnose.diagnose)
app.command()(diagnose.review)


@app.command("list")
def list_all() -> None:
    """Show the shipped sweeps and every component, with its options."""
    from lnray.cli.catalogue import catalogue

    print(catalogue())


def main() -> None:
    """Run the command. Bad input ends it with a message and the exit code 2, not with a traceback."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python ends by searching all that was imported for garbage, several times over
    atexit.register(gc.collect)  # this runs first, and closes the files that a user's code has left in garbage
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    warnings.showwarning = lambda message, *_, **__: remark(f"warning: {message}")  # without the line of code
    if sys.argv[1:2] in (["run"], ["resume"]):
        exit_on_signals()
    try:
        app(prog_name="lnray")
    except (InputError, OSError) as error:
        remark(f"error: {error}")
        sys.exit(2)
