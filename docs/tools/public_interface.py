"""List the public interface: Python names, components and options.

The reference shows it, and `make lint` checks its docstrings. A Python name is public if it is in the `__all__` of one
of MODULES, or is a class that such a function returns.
"""

import functools
import importlib
import inspect
import sys
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lnray
import lnray_analysis
from lnray.components import Options, Registry
from lnray.data import DATASETS
from lnray.data.files.options import AlignedSheetOptions
from lnray.noise import NOISES
from lnray.sweep.spec.axes import Search
from lnray.sweep.spec.tuning import Tune
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.options import Schedule, Train
from lnray.trials.resources import Resources
from lnray.trials.trained_features import NOISE_FEATURES

MODULES = ["lnray", "lnray_analysis", "lnray_analysis.figures", "lnray_analysis.theory", "lnray_analysis.report"]

# These classes also have members that only lnray calls. Of any other class, every member without a leading underscore
# is public. Plain attributes are not listed, since the class's own docstring describes them.
PUBLIC_MEMBERS = {
    "Algorithm": "start begin_epoch epoch_rows loss end_step end_epoch predict suspicion",
    "Batch": "views step_index logits log_probabilities log_p peer",
    "ClassScores": "is_true log_true log_gap runner_up other_posterior",
    "Comparison": "table figure write",
    "Data": "classes",
    "Dataset": "read",
    "Diagnosis": (
        "audited corrected confidence p_wrong rows joint classes annotators disputed rate rate_low rate_high"
        " errors_left errors_lie effective_spread weak_inputs warnings to_check to_fix"
        " suggested decided_by beliefs next_rows gain_of_checks errors_left_low errors_left_high confusions"
        " class_counts accuracy_of accuracy_difference"
    ),
    "FeatureSource": "embed",
    "Fit": "probabilities",
    "Learner": "fit train restore",
    "Method": "loss start parameter_optimizer begin_epoch fit_tasks prerequisites",
    "Model": "build make_learner",
    "Noise": "rule",
    "Prerequisite": "compute",
    "Run": "members epsilon transition labels predict weights prerequisite peer draw record",
    "Samples": "",
    "Task": "rows but random record alone ask_noise",
}

REGISTRIES: dict[str, Registry[Any]] = {
    "datasets": DATASETS,
    "feature sources": NOISE_FEATURES,
    "noise models": NOISES,
    "methods": METHODS,
    "models": MODELS,
}
SETTINGS: dict[str, type[Options]] = {
    "reading files": AlignedSheetOptions,
    "train": Train,
    "schedule": Schedule,
    "resources": Resources,
    "tune": Tune,
    "search": Search,
}
# These datasets are how lnray holds objects that were given in Python. Nobody writes their names.
UNNAMED_DATASETS = {"pair", "frame"}


@dataclass(frozen=True)
class PublicName:
    """A public function, class or type. `title` is what a reader calls it, and `path` is how it is imported."""

    module: str
    title: str
    path: str
    value: Any


def public_names() -> list[PublicName]:
    """Return every public name, module by module. A class that is only returned follows its function."""
    names = []
    for module_name in MODULES:
        module = importlib.import_module(module_name)
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            path = f"{module_name}.{name}"
            names.append(PublicName(module_name, path, path, value))
            for kind in _classes_returned_by(value):
                names.append(PublicName(module_name, kind.__name__, f"{kind.__module__}.{kind.__name__}", kind))
    return names


def public_members(kind: type) -> list[str]:
    """Return the names of a class's public methods and properties."""
    if kind.__name__ in PUBLIC_MEMBERS:
        return PUBLIC_MEMBERS[kind.__name__].split()
    members = []
    for name, member in vars(kind).items():
        if not name.startswith("_") and (inspect.isfunction(member) or is_property(member)):
            members.append(name)
    return members


def component_names(registry: Registry[Any]) -> list[str]:
    """Return the names of the built-in components that a sweep file may have."""
    return [name for name in registry.entries if name not in UNNAMED_DATASETS]


def classes_with_options() -> list[type[Options]]:
    """Return every class whose options a sweep file may set."""
    classes = list(SETTINGS.values())
    for registry in REGISTRIES.values():
        classes += [registry.builtin(name) for name in component_names(registry)]
    return classes


def is_property(member: Any) -> bool:
    return isinstance(member, property | functools.cached_property)


def _classes_returned_by(value: Any) -> list[type]:
    if value is lnray.load_dataset:
        dataset = _returned_class(value)
        return [dataset, typing.get_type_hints(dataset)["train"]]
    if value is lnray.diagnose:
        diagnosis = _returned_class(value)
        return [diagnosis, _returned_class(diagnosis.accuracy_of)]
    if value in (lnray.load_model, lnray_analysis.compare_methods):
        return [_returned_class(value)]
    return []


def _returned_class(function: Callable[..., Any]) -> type:
    annotation = inspect.signature(function).return_annotation
    if isinstance(annotation, str):
        return getattr(sys.modules[function.__module__], annotation)
    return annotation
