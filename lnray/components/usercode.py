"""Load a user's component by its file or import path."""

import importlib
import importlib.util
import inspect
import site
import sys
import tokenize
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from lnray.components.identity import digest, file_digest
from lnray.components.session import surroundings
from lnray.errors import InputError, unknown

_INSTALLED = [Path(place) for place in (sys.prefix, sys.base_prefix, site.getusersitepackages())]
_folders: set[str] = set()


def load(name: str, base: Path) -> tuple[Any, str]:
    """The object that "file.py:name" or "package.module:name" means, and a hash of its code."""
    place, _, attribute = name.rpartition(":")
    try:
        module = _from_file(base / Path(place).expanduser()) if place.endswith(".py") else _from_package(place, base)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise InputError(f"importing {place} raised {type(error).__name__}: {error}{where}") from None
    if not hasattr(module, attribute):
        raise InputError(f"{place}: {unknown(attribute, (key for key in vars(module) if not key.startswith('_')))}")
    target = getattr(module, attribute)
    file = getattr(module, "__file__", None)
    code = file_digest(Path(file)) if file else _source_digest(name, target)
    if place == "__main__" and (values := surroundings(target, _text(file) if file else None)):
        code = digest(code, values)
    return target, code


def _text(script: str) -> str:
    with tokenize.open(script) as file:
        return file.read()


def _source_digest(name: str, target: Any) -> str:
    try:
        return digest(inspect.getsource(target))
    except (OSError, TypeError):
        raise InputError(f"the source of {name} cannot be found, so it has no id. Move it to a .py file") from None


def _from_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{path.absolute()} does not exist")
    _add_folder(path.parent)
    return _execute(path.resolve(), "")


def _from_package(name: str, base: Path) -> ModuleType:
    if name == "__main__":
        return sys.modules[name]
    for folder in (base, Path()):
        _add_folder(folder)
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(f'no module named "{name}". For a file, write ./{name}.py:name')
    path = Path(spec.origin)
    return _execute(path, spec.parent or "") if is_users(path) else importlib.import_module(name)


def _execute(path: Path, package: str) -> ModuleType:
    """Run the file as it is now. An import could return older code, from sys.modules or a .pyc, under the new id."""
    name = f"{package}.lnray_user_{digest(str(path), file_digest(path))}".lstrip(".")
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = str(path), package
        try:
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _add_folder(folder: Path) -> None:
    _folders.add(str(folder.resolve()))
    sys.path.extend(_folders.difference(sys.path))


def is_users(path: Path) -> bool:
    return path.suffix == ".py" and not any(path.is_relative_to(place) for place in _INSTALLED)


def folders() -> list[str]:
    """Where the user's code came from. Workers search them too, for imports made inside functions."""
    return sorted(_folders)
