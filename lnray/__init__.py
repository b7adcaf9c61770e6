"""Label-noise sweeps on Ray Tune. The names here are the whole public interface; each is imported on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "run": "api",
    "load_results": "reporting",
    "load_dataset": "export",
    "add_noise": "export",
    "InputError": "errors",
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
    "Run": "methods.base",
    "Batch": "methods.base",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lnray' has no attribute {name!r}")
    return getattr(import_module(f"lnray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
