"""What an id holds of the user's files: the code that a component can reach, and the files and variables that it reads.

Comments, docstrings, layout and the files' places are left out. So is a function or class that nothing refers to, so
that adding a second loss to a file trains nothing again.
"""

import ast
import dis
import inspect
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from lnray.components.identity import digest, file_digest
from lnray.components.imports import SourceFile, is_users
from lnray.components.outside import ENVIRONMENT, opened_by, variables

_LOOKUPS = {"getattr", "globals", "vars", "eval", "exec", "__dict__", "__subclasses__", "__init_subclass__"}
"""Code that uses one of these may reach a definition without naming it."""
_NOT_INPUTS = ("", ".log", ".txt", ".py")
"""A file with such an ending that the code names is likelier written than read."""
_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".onnx")


def fingerprint(files: Sequence[SourceFile], name: str) -> str:
    """Of the function or class `name`, which one of the `files` defines."""
    code, strings = _reachable(tuple(files), name)
    return digest(code, _inputs(files, strings))


def state_outside(file: SourceFile) -> list[str]:
    """It changes when the file's module may hold something that is out of date, such as weights that it has loaded."""
    return _inputs([file], _all_strings(file))


def _inputs(files: Sequence[SourceFile], strings: set[str]) -> list[str]:
    opened = [path for file in files for path in opened_by(file.path)]
    settings = variables(strings) if is_users(files[0].path) else {}
    return inputs_of_code(strings, [Path(), *(file.path.parent for file in files)], settings, opened)


@lru_cache(maxsize=64)
def _all_strings(file: SourceFile) -> set[str]:
    return _strings_in(list(_statements(file)))


def _strings_in(statements: Collection[ast.stmt]) -> set[str]:
    """With the names by which code reads the environment."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    names = {word for statement in statements for word in _words(statement)} & ENVIRONMENT
    return names | {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


@lru_cache(maxsize=64)
def _reachable(files: tuple[SourceFile, ...], name: str) -> tuple[list[str], set[str]]:
    """Each file's statements that bear on `name`, as text, and the strings in them."""
    bodies = [list(_statements(file)) for file in files]
    waiting = [statement for body in bodies for statement in body]
    mentioned, kept = {name}, set()
    while needed := [statement for statement in waiting if _is_needed(statement, mentioned)]:
        kept.update(needed)
        waiting = [statement for statement in waiting if statement not in kept]
        mentioned.update(word for statement in needed for word in _words(statement))
    code = ["\n".join(ast.unparse(statement) for statement in body if statement in kept) for body in bodies]
    return sorted(filter(None, code)), _strings_in(kept)


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None


def _statements(file: SourceFile) -> Iterator[ast.stmt]:
    """Those that an import runs, with one for each imported name."""
    try:
        body = _WithoutDocstrings().visit(ast.parse(file.content)).body
    except SyntaxError:  # a file that is imported only on a path that is never taken
        return
    for statement in body:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names)
        elif isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            yield from statement.orelse
        else:
            yield statement


def _is_needed(statement: ast.stmt, mentioned: set[str]) -> bool:
    if not _LOOKUPS.isdisjoint(mentioned):
        return True
    match statement:
        case ast.FunctionDef(name=name, decorator_list=[]) | ast.ClassDef(name=name, decorator_list=[]):
            return name in mentioned or name == "__getattr__"
        case ast.Import([alias]) | ast.ImportFrom(_, [alias]):
            return alias.name == "*" or (alias.asname or alias.name).partition(".")[0] in mentioned
    return True


def _words(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Name(word) | ast.Attribute(_, word) | ast.alias(word) | ast.FunctionDef(word):
                yield word
            case ast.Constant(str(word)):
                yield word


def inputs_of_code(
    strings: Iterable[str], folders: Sequence[Path], settings: Mapping[str, str], opened: Iterable[Path] = ()
) -> list[str]:
    """The `settings`, and the contents of files: those `opened`, and those named, as in `HERE / "weights.pt"`.

    A setting that is a path counts by what it names.
    """
    strings = {*strings, *settings.values()}
    inner = [folder / text for folder in set(folders) for text in strings if os.path.isdir(folder / text)]  # noqa: PTH112
    named = [path for path in _existing(strings, [*folders, *inner]) if path.is_dir() or path.suffix not in _NOT_INPUTS]
    named += [path for path in _existing(settings.values(), folders) if path.suffix != ".log"]
    values = [digest(name, value) for name, value in settings.items() if not os.path.isabs(value)]  # noqa: PTH117
    return [*_contents([*named, *opened]), *values]


def files_in_options(options: Any, folders: Sequence[Path]) -> list[str]:
    """The contents of the files that an option names by a plain string, at any depth."""
    return _contents(_existing(_strings(options), folders))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _existing(strings: Iterable[str], folders: Sequence[Path]) -> set[Path]:
    names = [os.path.expanduser(text) for text in strings if text.strip("./")]  # noqa: PTH111
    # Unlike Path.exists, this takes any text, however long.
    return {folder / name for folder in set(folders) for name in names if os.path.exists(folder / name)}  # noqa: PTH110


def _contents(paths: Iterable[Path]) -> list[str]:
    """A folder counts only if it holds a model's weights. Any other may well hold the results."""
    found = set()
    for path in paths:
        if path.is_file():
            found.add(digest(path.name, file_digest(path)))
        elif path.is_dir() and any(file.suffix in _WEIGHTS for file in path.iterdir()):
            found.add(folder_digest(path))
    return sorted(found)


def folder_digest(folder: Path) -> str:
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    return digest({name: file_digest(file) for name, file in files.items() if not name.startswith(".")})


def uses_argument(function: Callable[..., Any], position: int) -> bool:
    """Whether a function's body may touch its argument at this position, counted from 0."""
    code = inspect.unwrap(function).__code__
    if position >= code.co_argcount or not {"locals", "vars"}.isdisjoint(code.co_names):
        return True
    name = code.co_varnames[position]
    touched = (step.argval for step in dis.get_instructions(code) if "FAST" in step.opname)
    return name in code.co_cellvars or any(name in (each if isinstance(each, tuple) else [each]) for each in touched)
