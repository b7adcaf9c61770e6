"""`lnray check`."""

import shlex
from typing import Annotated

import typer

from lnray.cli.arguments import Folder
from lnray.errors import printable_lines

Repair = Annotated[bool, typer.Option("--repair", help="Mend it. What cannot be rebuilt moves to DIR/damaged/.")]


def check(folder: Folder, repair: Repair = False) -> None:
    """Name the damaged, missing and doubled files in DIR. Reads every file, and exits with 1 if a fault is left."""
    from lnray.store.folder import Store, writing
    from lnray.store.launches import Status
    from lnray.store.lock import exclusive
    from lnray.store.recovery import find_faults, mend

    store, quoted = Store(folder).require(), shlex.quote(folder)
    if repair:
        with exclusive(store, _say), writing(store):
            mend(store, find_faults(store), _say)
            store.create()
    faults = find_faults(store)
    if any(fault.mend for fault in faults):
        _say(f"Nothing has been changed. `lnray check {quoted} --repair` does as follows.")
    for fault in faults:
        _say(str(fault))
    if faults:
        raise typer.Exit(1)
    _say(f"{store} is in order.")
    if store.files.names("launches", recursive=True):
        status = Status.latest(store)
        if status.done < status.total:
            _say(f"{status.total - status.done:,} of {status.total:,} trials are still to do: lnray resume {quoted}")


def _say(line: str) -> None:
    print(printable_lines(line))
