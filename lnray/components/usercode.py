"""Load a user's component by its file or import path."""

import importlib
import sys
import traceback
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from lnray.components import imports
from lnray.components.fingerprint import files_in_options, fingerprint, state_outside
from lnray.components.identity import digest
from lnray.components.imports import SourceFile
from lnray.components.outside import watching
from lnray.components.session import session_fingerprint, session_source
from lnray.errors import InputError, unknown

_folders: list[str] = []
_HELD = "Python object "
_held: dict[str, Any] = {}
_MODULE = "lnray_user_"
_outside: dict[SourceFile, list[str]] = {}
"""What each file found outside itself when it last ran."""


@dataclass(frozen=True)
class UserCode:
    """The `target` that "file.py:name" or "package.module:name" means. A notebook's has no `files`."""

    target: Any
    name: str
    files: list[SourceFile]
    folders: list[Path]

    @property
    def is_library(self) -> bool:
        return bool(self.files) and not imports.is_users(self.files[-1].path)

    def fingerprint(self, options: Any) -> str:
        """Of its code, and of the files that the code or these options name."""
        if self.files:
            code = fingerprint(imports.with_imports(self.files, self.folders), self.name)
        else:
            code = session_fingerprint(self.target)
        return digest(code, files_in_options(options, [Path(), *self.folders]))

    def sources(self) -> tuple[tuple[str, str], ...]:
        if not self.files:
            return ((f"{self.name}.py", text),) if (text := session_source(self.target)) else ()
        if self.is_library:  # following the imports of scikit-learn would take seconds
            return ()
        own = (file for file in imports.with_imports(self.files, self.folders) if imports.is_users(file.path))
        return tuple((file.path.name, decode_source(file.content)) for file in own)


def hold(value: Any, name: str, key: str | None = None) -> str:
    """A name by which a sweep can refer to an object of this process. Equal objects get equal names."""
    if file := getattr(sys.modules.get(getattr(value, "__module__", "")), "__file__", None):
        _add_folders([Path(file).parent] if imports.is_users(Path(file)) else [])  # so that workers are sent its code
    place = _HELD + (key or session_fingerprint(value))
    _held[place] = value
    return f"{place}:{name}"


def is_held(name: str) -> bool:
    return name.startswith(_HELD)


def held(name: str) -> Any:
    place, _, attribute = name.rpartition(":")
    if place not in _held:
        raise InputError(f"{attribute} was given to lnray.run as an object. To go on with it, make that call again")
    return _held[place]


def load(name: str, base: Path) -> UserCode:
    place, _, attribute = name.rpartition(":")
    base = base.resolve()
    if is_held(name):
        return UserCode(held(name), attribute, [], [base])
    files: list[SourceFile]
    try:
        if place == "__main__":
            module, files, folders = sys.modules[place], [], [base]
        elif place.endswith(".py"):
            path = base / Path(place).expanduser()
            folders = [path.resolve().parent, base]
            module, files = _from_file(path, folders)
        else:
            folders = [base, Path.cwd()]
            module, files = _from_package(place, folders)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise InputError(f"importing {place} raised {type(error).__name__}: {error}{where}") from None
    if not hasattr(module, attribute):
        raise InputError(f"{place}: {unknown(attribute, (key for key in vars(module) if not key.startswith('_')))}")
    return UserCode(getattr(module, attribute), attribute, files, folders)


def class_fingerprint(cls: type, options: Any) -> str:
    """Of a class that a user's component has brought along."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if cls.__module__ == "__main__" or file is None:
        return UserCode(cls, cls.__name__, [], []).fingerprint(options)
    source = SourceFile(cls.__module__, Path(file), Path(file).read_bytes())
    places = [source.path.parent, *map(Path, _folders)]
    return UserCode(cls, cls.__qualname__.partition(".")[0], [source], places).fingerprint(options)


def _from_file(path: Path, folders: list[Path]) -> tuple[ModuleType, list[SourceFile]]:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    _add_folders(folders[:1])
    file = SourceFile("", path.resolve(), path.read_bytes())
    return _execute(file, imports.with_imports([file], folders), folders), [file]


def _from_package(name: str, folders: list[Path]) -> tuple[ModuleType, list[SourceFile]]:
    _add_folders(folders)
    files = imports.files_of(name, folders) or imports.files_of(name, [], installed=True)
    if files and files[-1].name == name and imports.is_users(files[-1].path):
        return _execute(files[-1], imports.with_imports(files, folders), folders), files
    try:
        return importlib.import_module(name), files
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError(f'no module named "{name}". For a file, write ./{name}.py:name') from None


def _execute(file: SourceFile, all_files: list[SourceFile], folders: list[Path]) -> ModuleType:
    """Run the file, unless it has run and neither it, its imports nor what they read have changed."""
    if any(other in _outside and _outside[other] != state_outside(other) for other in all_files):
        _forget_modules()
    imports.serve([other for other in all_files if other.name])
    state = digest([(str(other.path), other.content.hex()) for other in all_files])
    name = f"{file.package}.{_MODULE}{state}".lstrip(".")
    if name not in sys.modules:
        importlib.invalidate_caches()
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = str(file.path), file.package
        try:
            with watching([*folders, Path.cwd()]):
                exec(compile(file.content, file.path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        _outside.update({other: state_outside(other) for other in all_files})
    return sys.modules[name]


def _forget_modules() -> None:
    imports.forget([])
    for name in [name for name in sys.modules if _MODULE in name]:
        del sys.modules[name]
    _outside.clear()


def _add_folders(added: list[Path]) -> None:
    _folders[:] = dict.fromkeys([*map(str, added), *_folders])
    sys.path.extend(folder for folder in _folders if folder not in sys.path)


def folders() -> list[str]:
    """Where the user's code came from, the latest first. Workers search them too, for imports inside functions."""
    return list(_folders)
