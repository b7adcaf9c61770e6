"""What a function or class of a running notebook or script takes from around it: globals, closures and defaults.

Its source does not show these values, and they can change between two calls of `lnray.run`.
"""

import ast
import dis
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from lnray.components.identity import array_digest, canonical


def surroundings(target: Any, script: str | None) -> dict[str, Any]:
    """The values that `target` depends on, by name, as JSON can hold them. Empty if its source says it all.

    `script` is the text of the main file, where there is one. What that text fixes is in the id already.
    """
    reader = _Reader(script)
    target = inspect.unwrap(target, stop=_is_in_session)
    itself = reader.describe(target)
    if reader.found or not isinstance(target, FunctionType | type):
        return reader.found | {"itself": itself}
    return {}


class _Reader:
    def __init__(self, script: str | None) -> None:
        self.in_script = script is not None
        self.literals = _literals(script or "")
        self.found: dict[str, Any] = {}
        self._followed: set[int] = set()
        self._describing: list[int] = []

    def follow(self, code: FunctionType | type) -> None:
        """Record what a function, or each method of a class, reads."""
        if id(code) in self._followed:
            return
        self._followed.add(id(code))
        place = len(self._followed)  # two closures can share every name
        for name, value in _members(code) if isinstance(code, type) else _inputs(code):
            described = self.describe(value)
            if not self._is_fixed(name, value, described):
                self.found[f"{place}.{name}"] = described

    def _is_fixed(self, name: str, value: Any, described: Any) -> bool:
        """Whether the id says so already: an import, or a definition or a constant in the script's text."""
        if isinstance(value, ModuleType) or name == "__class__":
            return True
        if callable(value) and getattr(value, "__name__", None) == name and not inspect.ismethod(value):
            return self.in_script or not _is_in_session(inspect.unwrap(value))
        return name in self.literals and self.describe(self.literals[name]) == described

    def describe(self, value: Any) -> Any:
        """Equal for equal values, in any process."""
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            return repr(value)
        if id(value) in self._describing:
            return "itself"
        self._describing.append(id(value))
        try:
            return self._describe_object(value)
        finally:
            self._describing.pop()

    def _describe_object(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return value.__name__
        if inspect.ismethod(value):
            return [self.describe(value.__self__), self.describe(value.__func__)]
        if isinstance(value, type) or inspect.isroutine(value):
            return self._describe_code(value)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            return [str(value.dtype), self.describe(value.detach().cpu().to_dense().to(torch.complex128).numpy())]
        if isinstance(value, np.ndarray):
            return self.describe(value.tolist()) if value.dtype.kind in "OMm" else array_digest(value)
        if type(value) in (list, tuple):
            return [self.describe(item) for item in value]
        if type(value) is dict:
            return [[self.describe(key), self.describe(item)] for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(canonical(self.describe(item)) for item in value)
        try:
            parts = value.__reduce_ex__(4)  # what pickle would save: a constructor, its arguments and the state
        except Exception:
            return type(value).__qualname__
        if isinstance(parts, str):
            return parts
        return [self.describe(list(part) if isinstance(part, Iterator) else part) for part in parts]

    def _describe_code(self, value: Any) -> str:
        value = inspect.unwrap(value, stop=_is_in_session)
        if isinstance(value, FunctionType | type) and _is_in_session(value):
            self.follow(value)
            return _source(getattr(value, "__code__", value)) or _bytecode(value)
        if isinstance(value, FunctionType) and "<locals>" in value.__qualname__:
            self.follow(value)  # made by a factory elsewhere, from values that came from here
        return f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"


def _is_in_session(code: Any) -> bool:
    if isinstance(code, FunctionType):  # a decorator's wrapper borrows its __module__
        return code.__globals__.get("__name__") == "__main__"
    return getattr(code, "__module__", None) == "__main__"


def _inputs(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The variables of its closure, the globals that it reads, and the defaults that were worked out from any."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            yield name, cell.cell_contents
    if not _is_in_session(function):
        return
    for name in sorted(_global_names(function.__code__) & function.__globals__.keys()):
        yield name, function.__globals__[name]
    if (function.__defaults__ or function.__kwdefaults__) and not _has_constant_defaults(function):
        yield "(defaults)", [function.__defaults__, function.__kwdefaults__]


def _members(cls: type) -> Iterator[tuple[str, Any]]:
    """The methods and constants of a class and of its own bases. Its options are in the id already."""
    for base in filter(_is_in_session, cls.__mro__):
        for name, member in vars(base).items():
            member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            if isinstance(member, FunctionType) and not _is_in_session(member):
                continue
            if isinstance(member, FunctionType) or not name.startswith(("_", "model_config")):
                yield name, member


def _global_names(code: CodeType) -> set[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names.union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _has_constant_defaults(function: FunctionType) -> bool:
    try:
        tree = ast.parse(textwrap.dedent(_source(function) or ""))
        arguments = next(node for node in ast.walk(tree) if isinstance(node, ast.arguments))
    except (SyntaxError, StopIteration):
        return False
    defaults = filter(None, [*arguments.defaults, *arguments.kw_defaults])
    return not any(isinstance(node, ast.Name) for default in defaults for node in ast.walk(default))


def _literals(script: str) -> dict[str, Any]:
    """For each name that a script sets to a constant, the first such constant."""
    literals: dict[str, Any] = {}
    for node in ast.walk(ast.parse(script)):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name):
                with suppress(ValueError, TypeError):
                    literals.setdefault(target.id, ast.literal_eval(node.value))
    return literals


def _source(code: Any) -> str | None:
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):
        return None


def _bytecode(value: Any) -> str:
    """For code whose source is gone. A class is known by its name, and by the members that `follow` records."""
    code = getattr(value, "__code__", value)
    if not isinstance(code, CodeType):
        return value.__qualname__
    constants = [_bytecode(item) if isinstance(item, CodeType) else repr(item) for item in code.co_consts]
    return hashlib.sha256(code.co_code + repr([constants, code.co_names]).encode()).hexdigest()
