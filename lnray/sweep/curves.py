"""Expand a block of the grid into curves, leaving out the axes that do not matter."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch

from lnray.datasets.data import Description
from lnray.errors import InputError
from lnray.features import DEFAULT_FEATURES, FEATURES
from lnray.learners.options import Train
from lnray.methods.base import Method
from lnray.methods.batch import Run, parameters_of
from lnray.models import DEFAULT_MODELS, MODELS
from lnray.models.base import Model
from lnray.sweep.arrays import Arrays
from lnray.sweep.blocks import Block, Choice
from lnray.trials.trial import Curve, shown

_AMBIGUOUS = {"seed", "revision", "path", "test_path", "size", "model"}
_KINDS = {"gaussian": "Gaussian data", "vectors": "tables", "images": "images"}


@dataclass(frozen=True)
class _Recipe:
    """Training options, with their specification and what differs from the model's own."""

    train: Train | None
    spec: dict[str, Any] | None
    changes: dict[str, Any]


def curves_of(block: Block, arrays: Arrays) -> Iterator[Curve]:
    recipes = cache(partial(_recipes, block))
    for dataset in block.datasets:
        source = arrays.source(dataset.component, dataset.spec)
        description = source.description
        models = block.models or [Choice(MODELS.resolve(DEFAULT_MODELS[description.kind]))]
        method_specs = {method: _method_spec(method, description) for method in block.methods}
        trainings = [
            (method, model, recipe)
            for method in block.methods
            for model in (models if method.component.trains_model else [None])
            for recipe in recipes(model, method)
        ]
        for shape, training in itertools.product(_shapes(block, description), trainings):
            noise, features, spread = shape
            method, model, recipe = training
            parts = {"dataset": dataset, "features": features, "noise": noise, "method": method, "model": model}
            components: dict[str, Any] = {axis: choice and choice.component for axis, choice in parts.items()}
            spec = {axis: choice and choice.spec for axis, choice in parts.items()}
            spec |= {"dataset": source.spec, "method": method_specs[method], "spread": spread, "train": recipe.spec}
            variant = _variant(parts, recipe.changes)
            yield Curve(
                **components, description=description, spread=spread, train=recipe.train, spec=spec, variant=variant
            )


def _shapes(block: Block, data: Description) -> Iterator[tuple[Choice[Any], Choice[Any] | None, int | None]]:
    """Each noise model, with each feature source and spread that it uses."""
    for choice in block.noises:
        noise = choice.component
        sources: list[Any] = [None]
        if noise.uses_features:
            sources = block.features or [
                Choice(FEATURES.resolve(noise.default_features or DEFAULT_FEATURES[data.kind]))
            ]
        spreads: list[Any] = block.spreads if noise.uses_spread else [None]
        for features, spread in itertools.product(sources, spreads):
            yield choice, features, spread


def _recipes(block: Block, model: Choice[Model] | None, method: Choice[Method]) -> list[_Recipe]:
    if model is None:
        block.trains({}, method)  # they are not used, but a mistake in them is still one
        return [_Recipe(None, None, {})]
    heeded = model.component.train_options
    defaults = Train.parse({}).model_dump() | Train.parse(model.component.recipe).spec()
    recipes = []
    for train in block.trains(model.component.recipe, method):
        spec = {key: value for key, value in train.spec().items() if heeded is None or key in heeded}
        changes = {key: getattr(train, key) for key in spec if spec[key] != defaults[key]}
        recipes.append(_Recipe(train, spec, changes))
    return recipes


def _method_spec(method: Choice[Method], data: Description) -> dict[str, Any]:
    """The first release left a method's own parameters frozen, so such a method's trials get new ids."""
    if "_source" in method.spec and _has_parameters(method.component, data):
        return method.spec | {"_corrections": ["parameters"]}
    return method.spec


def _has_parameters(method: Method, data: Description) -> bool:
    members = method.networks
    transition = torch.full([members, data.classes, data.classes], 1 / data.classes)
    epsilon = torch.full([members], 0.5, dtype=torch.float64)
    run = Run(data.rows, data.classes, 1, [data.rows], members, epsilon, transition, [(0, "final")] * members)
    with suppress(Exception), torch.random.fork_rng([]):  # its trials will report the exception
        return bool(parameters_of(method.start(run)))
    return False


def _variant(parts: Mapping[str, Choice[Any] | None], train: dict[str, Any]) -> str:
    changes: dict[str, Any] = {}
    for axis, choice in parts.items():
        if choice is None:
            continue
        for key, value in choice.changes.items():
            if key in getattr(choice.component, "in_title", ()):
                continue
            is_ambiguous = key in _AMBIGUOUS or key in changes or key in train
            changes[f"{axis}.{key}" if is_ambiguous else key] = value
    return ", ".join(f"{key}={shown(value)}" for key, value in (changes | train).items())


def obstacle(curve: Curve) -> str | None:
    """Why no trial of a curve can exist."""
    kind, classes = curve.description.kind, curve.description.classes
    if curve.spread and curve.spread >= classes:
        return f"a spread of {curve.spread} needs more than {classes} classes"
    if reason := curve.method.data_obstacle(curve.description, curve.noise):
        return reason
    for component in (curve.features, curve.model, curve.model and curve.model.input_features()):
        if component is not None and kind not in component.accepts:
            return f"{component.name} takes only {' or '.join(_KINDS[kind] for kind in component.accepts)}"
    return curve.make_learner().obstacle(curve.method)


def check_training(curve: Curve) -> None:
    if curve.model is None or curve.train is None:
        return
    takes_pixels = curve.description.kind == "images" and not curve.model.flattens_inputs
    if curve.spec["train"].get("augment") == "crop" and not takes_pixels:
        raise InputError(f"train: augment: crop is for image networks, not {curve.model.name} on this data")
    weights, classes = curve.train.class_weights, curve.description.classes
    if isinstance(weights, tuple) and len(weights) != classes:
        raise InputError(f"train: class_weights: {len(weights)} are given for {classes} classes")
