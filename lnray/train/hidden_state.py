"""What a user's code could remember from call to call, outside its method's state: a counter, a list, a generator.

Tracing runs a loss a few times, and so does the first try at stacking it. If that changed anything, the loss must run
as it is, and must find things as they were.
"""

import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from lnray.deferred import torch

_LIBRARIES = {*sys.stdlib_module_names, "lnray", "torch", "numpy", "scipy", "pandas", "sklearn", "pydantic"}
_STREAMS = (Iterator, random.Random, np.random.Generator, np.random.RandomState)
_PYDANTIC = ("private", "extra")
_MOST_ITEMS, _MOST_BYTES = 1_000, 2**24


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _contents(holder: Any) -> Any:
    """A shallow copy. Python keeps its own notes, such as of warnings, under names with two underscores."""
    if isinstance(holder, CellType):
        with suppress(ValueError):
            return [holder.cell_contents]
        return []
    if isinstance(holder, dict | type):
        entries = holder if isinstance(holder, dict) else vars(holder)
        return {key: value for key, value in entries.items() if not (isinstance(key, str) and key.startswith("__"))}
    return holder.copy() if isinstance(holder, np.ndarray) else list(holder)


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, np.ndarray):
        return old.tobytes() == new.tobytes()
    if isinstance(old, dict):
        return old.keys() == new.keys() and all(new[key] is value for key, value in old.items())
    return len(old) == len(new) and all(one is other for one, other in zip(old, new, strict=True))


def _put_back(holder: Any, old: Any) -> None:
    if isinstance(holder, CellType):
        holder.cell_contents = old[0] if old else None
    elif isinstance(holder, np.ndarray):
        holder[...] = old
    elif isinstance(holder, type):
        for key in _contents(holder).keys() - old.keys():
            delattr(holder, key)
        for key, value in old.items():
            type.__setattr__(holder, key, value)
    elif isinstance(holder, dict):
        for key in _contents(holder).keys() - old.keys():
            del holder[key]
        dict.update(holder, old)
    else:
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(old)


class HiddenState:
    """All that can be reached from `root`, as it is now."""

    def __init__(self, root: Any) -> None:
        self._copies: list[tuple[Any, Any]] = []
        self._has_stream = False
        self._seen: dict[int, Any] = {}
        waiting = [root]
        while waiting:
            if id(value := waiting.pop()) not in self._seen:
                self._seen[id(value)] = value
                waiting += self._reach(value)

    def _watch(self, holder: Any) -> Any:
        self._copies.append((holder, _contents(holder)))
        return self._copies[-1][1]

    def _reach(self, value: Any) -> Iterable[Any]:
        """Watch a value, and return what it leads to."""
        if isinstance(value, (*_STREAMS, torch.Generator)):
            self._has_stream = True
        elif isinstance(value, torch.Tensor):
            with suppress(TypeError, RuntimeError):
                return [value.detach().numpy()]
        elif isinstance(value, np.ndarray):
            if value.nbytes <= _MOST_BYTES:
                self._watch(value)
        elif isinstance(value, dict | list | set | deque | CellType):
            contents = self._watch(value)
            return islice(contents.values() if isinstance(contents, dict) else contents, _MOST_ITEMS)
        elif isinstance(value, tuple):
            return value[:_MOST_ITEMS]
        elif isinstance(value, type):
            if not _is_library(value.__module__):
                return [*self._watch(value).values(), *value.__bases__, vars(value).get("__call__")]
        elif isinstance(value, FunctionType):
            return [vars(value), *(value.__closure__ or ()), *self._globals(value)]
        elif isinstance(value, MethodType | partial | property | staticmethod | classmethod):
            return [getattr(value, name, None) for name in ("__func__", "__self__", "func", "args", "keywords", "fget")]
        elif not isinstance(value, ModuleType) and hasattr(value, "__dict__"):
            return [type(value), vars(value), *(getattr(value, f"__pydantic_{part}__", None) for part in _PYDANTIC)]
        return ()

    def _globals(self, function: FunctionType) -> Iterator[Any]:
        """Those that its code names, also in the user's other modules."""
        if _is_library(function.__module__):
            return
        yield from (function.__defaults__, function.__kwdefaults__)
        names, spaces = _names(function.__code__), [function.__globals__]
        for space in spaces:
            self._watch(space)
            for value in (space[name] for name in names & space.keys()):
                is_own = isinstance(value, ModuleType) and not _is_library(value.__name__)
                if is_own and not any(vars(value) is other for other in spaces):
                    spaces.append(vars(value))
                yield value

    def change(self) -> str | None:
        """What has changed since, in words."""
        for holder, old in self._copies:
            if not _is_same(old, new := _contents(holder)):
                names = [key for key in new if old.get(key) is not new[key]] if isinstance(new, dict) else []
                return f"{names[0]!r}" if names else f"a {type(holder).__name__}"
        return "a generator" if self._has_stream else None

    def restore(self) -> None:
        for holder, old in self._copies:
            if not _is_same(old, _contents(holder)):
                _put_back(holder, old)
