"""Check that `help()` answers for the whole public interface. `make lint` runs this.

A function or a method needs a NumPy-style docstring with a summary, all its parameters, its result and an example. A
class needs the same without a result, and a property needs a summary. Every built-in component and every option needs
a docstring too, since the reference is made of them. tests/docs/test_docstrings.py runs the examples.
"""

import inspect
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString, ParseError
from pydantic import BaseModel
from sphinx.pycode import ModuleAnalyzer

from lnray.components import Component
from public_interface import classes_with_options, is_property, public_members, public_names

# Users are given these objects and never construct them, so they need their attributes described, not their parameters.
MADE_BY_LNRAY = {
    *("AlgorithmBatch", "AlgorithmRun", "Batch", "Comparison", "Data"),
    *("Diagnosis", "Run", "SavedDiagnosis", "Split", "Task", "TrainedModel"),
}


def faults_of(value: Any) -> list[str]:
    """Return what the docstring of a function, a method, a class or a property lacks."""
    if not value.__doc__:
        return ["has no docstring"]
    try:
        with warnings.catch_warnings(action="error"):
            docstring = NumpyDocString(inspect.cleandoc(value.__doc__))
    except (ParseError, ValueError, UserWarning) as error:
        return [f"is not in NumPy's style: {str(error).splitlines()[0]}"]

    faults = []
    if not docstring["Summary"]:
        faults.append("has no summary")
    if is_property(value):
        return faults
    faults += _parameter_faults(value, docstring)
    if _has_result(value) and not docstring["Returns"] and not docstring["Yields"]:
        faults.append("has no Returns")
    if not any(">>>" in line for line in docstring["Examples"]):
        faults.append("has no example under Examples")
    return faults


def _parameter_faults(value: Any, docstring: NumpyDocString) -> Iterator[str]:
    if value.__name__ in MADE_BY_LNRAY:
        if not docstring["Attributes"]:
            yield "has no Attributes"
        return
    parameters = _parameters_of(value)
    described = _described_in(docstring, "Parameters")
    if inspect.isclass(value):
        described += _described_in(docstring, "Attributes") + _attributes_with_docstrings(value)
    elif extra := [name for name in described if name not in parameters]:
        yield f"describes parameters that it lacks: {', '.join(extra)}"
    if missing := [name for name in parameters if name not in described]:
        yield f"does not describe {', '.join(missing)}"


def _parameters_of(value: Any) -> list[str]:
    if inspect.isclass(value) and issubclass(value, BaseException):
        return []
    if inspect.isclass(value) and issubclass(value, BaseModel):
        return _options_without_docstrings(value)
    names = inspect.signature(value).parameters
    return [name for name in names if name not in ("self", "cls") and not name.startswith("_")]


def _options_without_docstrings(kind: type[BaseModel]) -> list[str]:
    """Return the options that lack a docstring. `revision` is described once, for all components."""
    return [name for name, field in kind.model_fields.items() if not field.description and name != "revision"]


def _attributes_with_docstrings(kind: type) -> list[str]:
    """Return the fields that have a docstring on the line after them, as those have that only lnray sets."""
    docstrings = ModuleAnalyzer.for_module(kind.__module__).find_attr_docs()
    return [attribute for owner, attribute in docstrings if owner == kind.__name__]


def _described_in(docstring: NumpyDocString, section: str) -> list[str]:
    """Return the names that have a description. One entry may serve several: `inputs, labels : ndarray`."""
    names = []
    for entry in docstring[section]:
        if entry.desc:
            names += [name.strip(" *\\") for name in entry.name.split(",")]
    return names


def _has_result(value: Any) -> bool:
    return not inspect.isclass(value) and inspect.signature(value).return_annotation not in (None, "None")


def _faults_of_options(kind: type[BaseModel]) -> list[str]:
    """Return what a built-in component or a class of settings lacks."""
    faults = []
    if issubclass(kind, Component) and not kind.__doc__:
        faults.append("has no docstring")
    if bare := _options_without_docstrings(kind):
        faults.append(f"has options without a docstring: {', '.join(bare)}")
    return faults


def _documented_objects() -> Iterator[tuple[str, Any]]:
    for name in public_names():
        if inspect.isfunction(name.value):
            yield name.title, name.value
        elif inspect.isclass(name.value):
            yield name.title, name.value
            for member in public_members(name.value):
                yield f"{name.title}.{member}", getattr(name.value, member)


def _place_of(value: Any) -> str:
    if is_property(value):
        value = value.fget if isinstance(value, property) else value.func
    value = inspect.unwrap(value)
    path = Path(inspect.getsourcefile(value))
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return f"{path}:{inspect.getsourcelines(value)[1]}"


def main() -> int:
    checked = [(title, value, faults_of(value)) for title, value in _documented_objects()]
    checked += [(kind.__name__, kind, _faults_of_options(kind)) for kind in classes_with_options()]
    incomplete = 0
    for title, value, faults in checked:
        if faults:
            print(f"{_place_of(value)}: {title} {'; '.join(faults)}")
            incomplete += 1
    print(f"{len(checked) - incomplete} of {len(checked)} public docstrings are complete.")
    return 1 if incomplete else 0


if __name__ == "__main__":
    sys.exit(main())
