"""Expand a sweep into curves and trials, leaving out the axes that do not matter and the cells that cannot exist."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from lnray.errors import InputError, within
from lnray.features import DEFAULT_FEATURES, FEATURES
from lnray.methods.bayes import Bayes
from lnray.models import DEFAULT_MODELS, MODELS
from lnray.models.mlp import Mlp, Probe
from lnray.noise.base import Noise
from lnray.store.staging import Done
from lnray.sweep.axes import Search
from lnray.sweep.blocks import Block, Choice, Resources, Sweep
from lnray.sweep.search import next_epsilons
from lnray.sweep.supplies import Supplies
from lnray.training.options import Train
from lnray.training.trials import Curve, Trial, shown

_AMBIGUOUS = {"seed", "revision", "path", "test_path", "size", "model"}
_KINDS = {"gaussian": "Gaussian data", "vectors": "tables", "images": "images"}


class Plan:
    """`trials` grows as searches go on. `skipped` counts the impossible cells by reason."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.supplies = sweep, Supplies()
        self.trials: dict[str, Trial] = {}
        self.resources: dict[str, Resources] = {}
        self.searches: list[tuple[Curve, Search, list[int]]] = []
        self._impossible: dict[str, str] = {}
        curves: dict[str, Curve] = {}
        with within(sweep.document.origin):
            for block in sweep.blocks:
                for curve in self._curves(block):
                    self.resources.setdefault(curve.id, block.resources)
                    self._add_curve(curves.setdefault(curve.id, curve), block)

    @property
    def skipped(self) -> dict[str, int]:
        return dict(Counter(self._impossible.values()))

    def _curves(self, block: Block) -> Iterator[Curve]:
        trains = cache(lambda model, method: _recipes(block, model, method))
        for dataset in block.datasets:
            source = self.supplies.source(dataset.component, dataset.spec)
            kind = source.description.kind
            sources = block.features or [Choice(FEATURES.resolve(DEFAULT_FEATURES[kind]))]
            models = block.models or [Choice(MODELS.resolve(DEFAULT_MODELS[kind]))]
            shapes = [
                (noise, features, spread)
                for noise in block.noises
                for features in (sources if noise.component.uses_features else [None])
                for spread in (block.spreads if noise.component.uses_spread else [None])
            ]
            learners = [
                (method, model, *recipe)
                for method in block.methods
                for model in ([None] if isinstance(method.component, Bayes) else models)
                for recipe in trains(model, method)
            ]
            for (noise, features, spread), (method, model, train, train_spec, changed) in itertools.product(
                shapes, learners
            ):
                parts = {"dataset": dataset, "features": features, "noise": noise, "method": method, "model": model}
                spec = {axis: choice and choice.spec for axis, choice in parts.items()}
                spec |= {"dataset": source.spec, "spread": spread, "train": train_spec}
                components: dict[str, Any] = {axis: choice and choice.component for axis, choice in parts.items()}
                variant = _variant(parts, changed)
                yield Curve(
                    **components, description=source.description, spread=spread, train=train, spec=spec, variant=variant
                )

    def _add_curve(self, curve: Curve, block: Block) -> None:
        if self.sweep.metric == "validation_accuracy" and not curve.dataset.validation_size:
            raise InputError(f"metric: validation_accuracy needs a validation_size on {curve.dataset.title}")
        if not _obstacle(curve):
            _check_training(curve)
        if not curve.noise.uses_epsilon:
            self._add(curve, [None], block.seeds)
        elif not isinstance(search := block.epsilons, Search):
            self._add(curve, list(search), block.seeds)
        else:
            self._add(curve, [next_epsilons(search, {})[0]], block.seeds)
            if not _obstacle(curve):
                self.searches.append((curve, search, block.seeds))

    def _add(self, curve: Curve, epsilons: list[Any], seeds: list[int]) -> list[Trial]:
        added, always = [], _obstacle(curve)
        asks = type(curve.noise).obstacle is not Noise.obstacle and curve.noise.uses_epsilon
        for epsilon, seed in itertools.product(epsilons, seeds):
            trial = Trial.on(curve, epsilon, seed)
            if reason := always or (asks and self.supplies.noise(trial).obstacle(epsilon)):
                self._impossible[trial.id] = reason
            elif trial.id not in self.trials:
                self.trials[trial.id] = trial
                added.append(trial)
        return added

    def search(self, done: Done) -> list[Trial]:
        """Add each search's next round, and whatever it can use of the finished trials. Returns the new trials."""
        if not self.searches:
            return []
        values: dict[str, dict[Any, dict[int, float | None]]] = defaultdict(lambda: defaultdict(dict))
        for curve_id, epsilon, seed, value in done.values():
            values[curve_id][epsilon][seed] = value
        added = []
        for curve, search, seeds in self.searches:
            measured = {
                epsilon: float(np.array([by_seed[seed] for seed in seeds], float).mean())
                for epsilon, by_seed in values[curve.id].items()
                if search.start <= epsilon <= search.stop and by_seed.keys() >= set(seeds)
            }
            added += self._add(curve, sorted([*measured, *next_epsilons(search, measured)]), seeds)
        return added


def _recipes(block: Block, model: Choice[Any] | None, method: Choice[Any]) -> list[tuple[Any, Any, dict[str, Any]]]:
    """Each set of training options, with its specification and what differs from the model's own recipe."""
    if model is None:
        block.trains({}, method)  # unused by the oracle, but a mistake in them is still one
        return [(None, None, {})]
    usual, recipes = Train.parse(model.component.recipe).spec(), []
    for train in block.trains(model.component.recipe, method):
        spec, defaults = train.spec(), Train.parse({}).model_dump() | usual
        recipes.append((train, spec, {key: getattr(train, key) for key in spec if spec[key] != defaults[key]}))
    return recipes


def _variant(parts: Mapping[str, Choice[Any] | None], train: dict[str, Any]) -> str:
    changes = {}
    for axis, choice in parts.items():
        for key, value in choice.changes.items() if choice else ():
            if key not in getattr(choice and choice.component, "in_title", ()):
                changes[f"{axis}.{key}" if key in _AMBIGUOUS or key in changes or key in train else key] = value
    return ", ".join(f"{key}={shown(value)}" for key, value in (changes | train).items())


def _obstacle(curve: Curve) -> str | None:
    """Why no trial of a curve can exist."""
    kind, classes = curve.description.kind, curve.description.classes
    if curve.spread and curve.spread >= classes:
        return f"a spread of {curve.spread} needs more than {classes} classes"
    if curve.model is None and (kind != "gaussian" or not curve.noise.synthetic):
        return "bayes needs Gaussian data and synthetic noise"
    for component in (curve.features, curve.model, curve.model.features if isinstance(curve.model, Probe) else None):
        if component is not None and kind not in component.accepts:
            return f"{component.name} takes only {' or '.join(_KINDS[kind] for kind in component.accepts)}"
    return None


def _check_training(curve: Curve) -> None:
    if curve.train is None:
        return
    if curve.train.augment == "crop" and (curve.description.kind != "images" or isinstance(curve.model, Mlp)):
        raise InputError(f"train: augment: crop is for image networks, not {curve.columns['model']} on this data")
    if isinstance(weights := curve.train.class_weights, tuple) and len(weights) != curve.description.classes:
        raise InputError(f"train: class_weights: {len(weights)} are given for {curve.description.classes} classes")
