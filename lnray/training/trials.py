"""A trial, the curve that it lies on, and what a worker needs to run it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lnray.components import Component
from lnray.components.identity import digest
from lnray.datasets.base import Dataset
from lnray.datasets.data import Data, Description
from lnray.features.base import FeatureSource
from lnray.features.scores import Scores
from lnray.methods.base import Method
from lnray.methods.confident import ConfidentLearning
from lnray.models.base import Model
from lnray.models.mlp import stacks
from lnray.noise.base import Noise
from lnray.training.options import Schedule, Train


@dataclass(frozen=True, eq=False)
class Curve:
    """Everything about a trial but ε and the seed. An axis that does not matter is None."""

    dataset: Dataset
    description: Description
    features: FeatureSource | None
    noise: Noise
    spread: int | None
    method: Method
    model: Model | None
    train: Train | None
    spec: dict[str, Any]
    variant: str

    @cached_property
    def id(self) -> str:
        return digest(self.spec)

    @cached_property
    def dataset_id(self) -> str:
        return digest(self.spec["dataset"])

    @cached_property
    def recipe_id(self) -> str:
        """Equal for curves whose trials can share a pack."""
        return digest(*(self.spec[part] for part in ("dataset", "method", "model", "train")))

    @cached_property
    def folds_id(self) -> str:
        """Equal for the confident-learning variants that share a cross-validation."""
        return self.folds_recipe_id and digest(self.folds_recipe_id, self.spec | {"method": None})

    @cached_property
    def folds_recipe_id(self) -> str:
        """Equal for curves whose cross-validations can share a pack. Empty for methods that need none."""
        if not isinstance(self.method, ConfidentLearning):
            return ""
        shared = [self.spec["method"].get(key) for key in ("folds", "revision", "_source")]
        return digest(shared, *(self.spec[part] for part in ("dataset", "model", "train")))

    @cached_property
    def stacked(self) -> bool:
        return self.model is None or stacks(self.model)

    @cached_property
    def columns(self) -> dict[str, Any]:
        return {
            "curve_id": self.id,
            "dataset": self.dataset.title,
            "classes": self.description.classes,
            "features": self.features and self.features.name,
            "noise": self.noise.name,
            "spread": self.spread,
            "method": self.method.name,
            "model": self.model and self.model.name,
            "variant": self.variant,
        }


class Trial(NamedTuple):
    id: str
    curve: Curve
    epsilon: float | None
    seed: int

    @classmethod
    def on(cls, curve: Curve, epsilon: float | None, seed: int) -> "Trial":
        return cls(digest(curve.id, epsilon, seed), curve, epsilon, seed)

    @property
    def folds_id(self) -> str:
        return self.curve.folds_id and digest(self.curve.folds_id, self.epsilon, self.seed)

    @property
    def split_seed(self) -> int:
        """Trials of one dataset with the same value have the same splits."""
        return self.seed if self.curve.dataset.resplit else 0

    def unit(self, folds: bool) -> str:
        """The id of a unit of work: the trial itself, or the cross-validation that it shares with others."""
        return self.folds_id if folds else self.id

    def columns(self) -> dict[str, Any]:
        return {"trial_id": self.id, "epsilon": self.epsilon, "seed": self.seed, **self.curve.columns}


@dataclass(frozen=True)
class Prepared:
    """A dataset as a model takes it, with what results say about the data itself.

    `posterior` [test, c] is the true one, for Gaussian data. `plane` [train, 2] holds 2-d inputs before scaling.
    """

    data: Data
    facts: dict[str, Any]
    posterior: np.ndarray | None
    plane: np.ndarray | None


@dataclass(frozen=True)
class Materials:
    """What a pack's trials need: their one dataset and, by curve id, the scores and the bound noise model."""

    prepared: Prepared
    scores: dict[str, Scores]
    noises: dict[str, Noise]


def shown(value: Any) -> str:
    """An option's value as `variant` shows it."""
    if isinstance(value, Component | Schedule):
        changes = value.changes() if isinstance(value, Component) else value.model_dump(exclude_defaults=True)
        options = " ".join(f"{key}={shown(option)}" for key, option in changes.items() if key != "name")
        return f"{value.name}({options})" if options else value.name
    if isinstance(value, tuple | list):
        return f"[{','.join(map(shown, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{shown(item)}' for key, item in value.items())}}}"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return value.name if isinstance(value, Path) else f"{value:.12g}" if isinstance(value, float) else str(value)
