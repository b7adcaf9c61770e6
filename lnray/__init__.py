"""Label-noise sweeps on Ray Tune. The names here are the whole public interface; each is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "run": "api",
    "load_results": "store.results",
    "load_model": "export.models",
    "load_dataset": "export.labels",
    "add_noise": "export.labels",
    "diagnose": "diagnosis.result",
    "InputError": "errors",
    "InfrastructureError": "errors",
    # For writing components:
    "File": "components",
    "Dataset": "datasets.base",
    "Samples": "datasets.data",
    "FeatureSource": "features.base",
    "Noise": "noise.base",
    "ClassScores": "features.scores",
    "Setting": "noise.base",
    "FlipRule": "noise.base",
    "Model": "models.base",
    "Method": "methods.base",
    "Run": "methods.batch",
    "Batch": "methods.batch",
    "Prerequisite": "methods.base",
    "Learner": "learners.base",
    "Task": "learners.task",
    "Fit": "learners.fit",
}

if TYPE_CHECKING:  # the same names, for type checkers and editors
    from lnray.api import run as run
    from lnray.components import File as File
    from lnray.datasets.base import Dataset as Dataset
    from lnray.datasets.data import Samples as Samples
    from lnray.diagnosis.result import diagnose as diagnose
    from lnray.errors import InfrastructureError as InfrastructureError
    from lnray.errors import InputError as InputError
    from lnray.export.labels import add_noise as add_noise
    from lnray.export.labels import load_dataset as load_dataset
    from lnray.export.models import load_model as load_model
    from lnray.features.base import FeatureSource as FeatureSource
    from lnray.features.scores import ClassScores as ClassScores
    from lnray.learners.base import Learner as Learner
    from lnray.learners.fit import Fit as Fit
    from lnray.learners.task import Task as Task
    from lnray.methods.base import Method as Method
    from lnray.methods.base import Prerequisite as Prerequisite
    from lnray.methods.batch import Batch as Batch
    from lnray.methods.batch import Run as Run
    from lnray.models.base import Model as Model
    from lnray.noise.base import FlipRule as FlipRule
    from lnray.noise.base import Noise as Noise
    from lnray.noise.base import Setting as Setting
    from lnray.store.results import load_results as load_results
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'lnray' has no attribute {name!r}")
        return getattr(import_module(f"lnray.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
