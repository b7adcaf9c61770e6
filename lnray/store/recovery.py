"""Find what is wrong with a results folder, and put it in order: before a launch, and for `lnray check`."""

from collections.abc import Callable, Iterable, Sequence

from lnray.store.faults import Fault, rewritten, unusable
from lnray.store.folder import MARKER, Store, marker
from lnray.store.launches import launch_faults
from lnray.store.migration import migrate
from lnray.store.saved_faults import saved_faults
from lnray.store.survey import Survey

_SEALED = {
    "staging": "its trials run again",
    "shared": "is made again when a trial needs it",
    "checkpoints": "its pack trains from the start",
}


def recover(store: Store, columns: Sequence[str], say: Callable[[str], None]) -> Survey:
    """Mend all that can be mended, and bring the folder to today's format. Call it only while holding the lock."""
    survey = Survey(store, columns)
    faults = [*_marker_faults(store), *launch_faults(store), *survey.faults, *saved_faults(store, with_models=False)]
    mend(store, faults, say)
    migrate(store, say)
    store.create()
    return survey


def find_faults(store: Store) -> list[Fault]:
    """Read every file that lnray may need again."""
    faults = [*_marker_faults(store), *launch_faults(store), *Survey(store).faults]
    faults += saved_faults(store, with_models=True)
    for folder, consequence in _SEALED.items():
        paths = [f"{folder}/{name}" for name in store.files.names(folder)]
        is_bad = store.files.each(lambda path: store.read_sealed(path) is None and store.files.exists(path), paths)
        faults += [unusable(store, path, consequence) for path, bad in zip(paths, is_bad, strict=True) if bad]
    return faults


def mend(store: Store, faults: Iterable[Fault], say: Callable[[str], None]) -> None:
    """Call it only while holding the lock. It may be killed at any step, and goes on at the next call."""
    store.files.clear_drafts()
    for fault in faults:
        if fault.mend:
            say(str(fault))
            fault.mend()


def _marker_faults(store: Store) -> list[Fault]:
    if store.marked_format() is not None:
        return []
    content = marker(store.format())
    return [rewritten(store, MARKER, lambda: content)]
