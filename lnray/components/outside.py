"""What a user's code takes from outside itself: the files that it opens when it is imported, and its variables.

`json.load(open(f"{NAME}.json"))` names no file that a reader of the code could find. So the import is watched.
"""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from lnray.components.imports import is_users

ENVIRONMENT = {"environ", "getenv"}

_opened: dict[Path, set[Path]] = {}
"""By the source file that opened them."""
_watched: list[Path] = []


def opened_by(source: Path) -> set[Path]:
    return _opened.get(source, set())


def variables(strings: Collection[str]) -> dict[str, str]:
    """The environment variables that code with these strings and names can read. `_` is only the shell's command."""
    if ENVIRONMENT.isdisjoint(strings):
        return {}
    return {name: value for name, value in sorted(os.environ.items()) if name in strings and name != "_"}


@contextmanager
def watching(folders: Sequence[Path]) -> Iterator[None]:
    """Note which files in these folders the user's modules read, while Python runs them."""
    _listen()
    outer, _watched[:] = list(_watched), folders
    try:
        yield
    finally:
        _watched[:] = outer


@cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watched:
        return
    if event == "exec" and getattr(arguments[0], "co_name", "") == "<module>":
        _opened.pop(Path(arguments[0].co_filename), None)
    elif (
        event == "open" and isinstance(arguments[0], str | os.PathLike) and _is_input(Path(arguments[0]), arguments[2])
    ):
        source = _running_module(sys._getframe())
        _opened.setdefault(source, set()).add(Path(arguments[0]).absolute())


def _is_input(path: Path, flags: int) -> bool:
    """Hidden folders hold the caches of libraries."""
    if flags & (os.O_WRONLY | os.O_RDWR) or path.suffix in (".py", ".pyc") or not is_users(path.absolute()):
        return False
    inside = (path.absolute().relative_to(folder) for folder in _watched if path.absolute().is_relative_to(folder))
    return any(not any(part.startswith(".") and part != ".." for part in own.parts) for own in inside)


def _running_module(frame: FrameType) -> Path:
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return Path(frame.f_code.co_filename)
