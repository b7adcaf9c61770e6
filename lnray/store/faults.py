"""What can be wrong with a file of a results folder, and the ways to mend it that lose nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lnray.store.folder import Store


@dataclass(frozen=True)
class Fault:
    """`problem` goes on from the path, as "is damaged" does. Without `mend`, only training or the user can help."""

    path: str
    problem: str
    remedy: str
    mend: Callable[[], None] | None = None
    is_damage: bool = True
    """If not, the file is merely one too many."""

    def __str__(self) -> str:
        return f"{self.path} {self.problem}. {self.remedy}"


def lost(store: Store, path: str) -> str:
    return "is damaged" if store.files.exists(path) else "is missing"


def set_aside(store: Store, path: str) -> None:
    """Move a file to `damaged/`, where it replaces no other."""
    if not store.files.exists(path):
        return
    target, number = f"damaged/{path}", 1
    while store.files.exists(target):
        number += 1
        target = f"damaged/{path}.{number}"
    store.files.move(path, target)


def rewritten(store: Store, path: str, content: Callable[[], bytes], remedy: str = "It is written again.") -> Fault:
    """The fault of a damaged or missing file whose content is known."""

    def mend() -> None:
        good = content()
        set_aside(store, path)
        store.files.write(path, good)

    return Fault(path, lost(store, path), remedy, mend)


def restored(store: Store, path: str, source: str) -> Fault:
    return rewritten(store, path, partial(store.files.read, source), f"It is restored from {source}.")


def unusable(store: Store, path: str, then: str) -> Fault:
    """The fault of a damaged file that has no copy. `then` says what follows from its loss."""
    return Fault(path, "is damaged", f"It moves to damaged/, and {then}.", partial(set_aside, store, path))


def surplus(store: Store, path: str, original: str) -> Fault:
    """The fault of a copy. It is deleted only if the original has the very same bytes."""

    def mend() -> None:
        if store.files.read(path) == store.files.read(original):
            store.files.remove(path)
        else:
            set_aside(store, path)

    return Fault(path, f"is a copy of {original}", "It is taken out of the table.", mend, is_damage=False)
