"""A trial, and the curve that it lies on."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from lnray.data.dataset import Dataset
from lnray.data.samples import Description
from lnray.features.base import FeatureSource
from lnray.noise.base import Noise
from lnray.train.choices import learner_for
from lnray.train.options import Train
from lnray.train.protocols.demand import Demand
from lnray.train.protocols.learner import Learner, NoLearner
from lnray.train.protocols.method import Method, Prerequisite
from lnray.train.protocols.model import Model
from lnray.train.training import has_outside_knowledge, prerequisite_models, prerequisites_in_sweep
from lnray.trials import ids
from lnray.trials.arrays import ArrayKey, ArrayKeys


class Draw(NamedTuple):
    """A curve's place in the tuning of a method."""

    number: int
    """Counted from 0. The first draw is the method's defaults."""
    tuning_id: str
    tuning: str
    """The number of draws and each option's distribution, as JSON."""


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
    spec: ids.Spec
    variant: str
    """The options that differ from their defaults, for readers."""
    draw: Draw | None = None

    @cached_property
    def id(self) -> str:
        return ids.curve_id(self.spec)

    @cached_property
    def keys(self) -> ids.SharingKeys:
        """The keys that say what this curve can share with others, such as its data and its pack."""
        return ids.sharing_keys(self.spec, self.noise, self.method, self.model)

    @cached_property
    def prerequisites(self) -> Mapping[str, Prerequisite]:
        return prerequisites_in_sweep(self.method, self.model, self.description)

    @cached_property
    def prerequisite_curves(self) -> dict[str, "Curve"]:
        """For each prerequisite, this curve with a model that takes the inputs which the prerequisite needs."""
        models = prerequisite_models(self.method, self.model, self.description)
        return {name: replace(self, model=models[name]) if name in models else self for name in self.prerequisites}

    @cached_property
    def prerequisite_keys(self) -> dict[str, ids.PrerequisiteKeys]:
        return {
            name: ids.prerequisite_keys(self.spec, self.method, self.prerequisites[name], curve.keys.inputs)
            for name, curve in self.prerequisite_curves.items()
        }

    @cached_property
    def has_outside_knowledge(self) -> bool:
        return has_outside_knowledge(self.method, self.model, self.description)

    def make_learner(self) -> Learner:
        """Return the learner of the curve's model, or a NoLearner if it has no model."""
        if self.model is None or self.train is None:
            return NoLearner()
        return learner_for(self.model, self.train)

    @cached_property
    def demand(self) -> Demand:
        """What training one of its networks asks of a machine."""
        return self.make_learner().demand(self.description, self.method)

    @cached_property
    def titles(self) -> dict[str, str]:
        """The titles that the sweep file gave to its components, by axis."""
        components = {axis: getattr(self, axis) for axis in ("dataset", "features", "noise", "method", "model")}
        return {axis: part.given_title for axis, part in components.items() if part and part.given_title}

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The columns that name this curve in the results."""
        return {
            "curve_id": self.draw.tuning_id if self.draw else self.id,
            "draw": self.draw.number if self.draw else None,
            "search": self.draw.tuning if self.draw else None,
            "dataset": self.dataset.title,
            "classes": self.description.classes,
            "features": self.features.name if self.features else None,
            "noise": self.noise.name,
            "spread": self.spread,
            "method": self.method.name,
            "model": self.model.name if self.model else None,
            "variant": self.variant,
            "titles": json.dumps(self.titles, ensure_ascii=False) if self.titles else None,
        }


class Trial(NamedTuple):
    """One model, trained once on one set of noisy labels. `epsilon` is None for labels that were collected."""

    id: str
    curve: Curve
    epsilon: float | None
    seed: int

    @classmethod
    def on(cls, curve: Curve, epsilon: float | None, seed: int) -> "Trial":
        """Return a curve's trial at this ε and seed, with its id."""
        return cls(ids.trial_id(curve.id, epsilon, seed), curve, epsilon, seed)

    def prerequisite_id(self, name: str) -> str:
        """Return the id under which the output of one of its prerequisites is stored."""
        return ids.trial_id(self.curve.prerequisite_keys[name].output, self.epsilon, self.seed)

    def for_prerequisite(self, name: str) -> "Trial":
        """Return a stand-in for this trial, whose inputs are in the form that the prerequisite takes."""
        return self._replace(curve=self.curve.prerequisite_curves[name])

    @property
    def split_seed(self) -> int:
        """The seed that draws its training, validation and test rows."""
        return self.seed if self.curve.spec["dataset"]["resplit"] else 0

    @property
    def array_keys(self) -> ArrayKeys:
        """The keys of the three arrays that the trial needs: its data, its class scores and its bound noise."""
        keys, split_seed = self.curve.keys, self.split_seed
        return ArrayKeys(
            data=ArrayKey("data", keys.dataset, split_seed, keys.inputs),
            scores=ArrayKey("scores", keys.dataset, split_seed, keys.scores),
            noise=ArrayKey("noise", keys.dataset, split_seed, keys.noise),
        )

    def columns(self) -> dict[str, Any]:
        """Return the columns that name this trial in the results."""
        return {"trial_id": self.id, "epsilon": self.epsilon, "seed": self.seed, **self.curve.columns}
