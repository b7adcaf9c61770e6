"""Expand a block of the grid into curves, leaving out the axes that do not matter."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from lnray.data.samples import Description
from lnray.features import DEFAULT_FEATURES
from lnray.sweep.arrays import Arrays
from lnray.sweep.blocks import Block, Choice
from lnray.train.choices import input_obstacle
from lnray.train.method import Method
from lnray.train.model import Model
from lnray.train.models.defaults import suited
from lnray.train.options import Train
from lnray.trials.trained import NOISE_FEATURES
from lnray.trials.trial import Curve, shown

_AMBIGUOUS = {"seed", "revision", "path", "test_path", "size", "model"}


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
        models = [_suited(model, description) for model in block.models or []] or [_suited(None, description)]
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
            spec |= {"dataset": source.spec, "spread": spread, "train": recipe.spec}
            if features and not noise.component.uses_confidence:
                spec["features"] = features.component.vectors_spec()
            variant = _variant(parts, recipe.changes)
            curve = Curve(
                **components, description=description, spread=spread, train=recipe.train, spec=spec, variant=variant
            )
            yield _with_prerequisite_inputs(curve)


def _suited(model: Choice[Model] | None, data: Description) -> Any:
    found = suited(model.component if model else None, data)
    written = model.component.model_dump(exclude_unset=True) if model and found else {}
    return Choice(*found, written=written) if found else model


def _with_prerequisite_inputs(curve: Curve) -> Curve:
    """Features that only a prerequisite looks at bear on the result too."""
    inputs = {name: model.spec()["features"] for name, model in curve.prerequisite_models.items()}
    if not inputs:
        return curve
    return replace(curve, spec=curve.spec | {"method": curve.spec["method"] | {"_inputs": inputs}})


def _shapes(block: Block, data: Description) -> Iterator[tuple[Choice[Any], Choice[Any] | None, int | None]]:
    """Each noise model, with each feature source and spread that it uses."""
    for choice in block.noises:
        noise = choice.component
        sources: list[Any] = [None]
        if noise.uses_features:
            sources = block.features or [
                Choice(NOISE_FEATURES.resolve(noise.default_features or DEFAULT_FEATURES[data.kind]))
            ]
        spreads: list[Any] = block.spreads if noise.uses_spread else [None]
        for features, spread in itertools.product(sources, spreads):
            yield choice, features, spread


def _recipes(block: Block, model: Choice[Model] | None, method: Choice[Method]) -> list[_Recipe]:
    if model is None:
        block.trains({}, method)  # they are not used, but a mistake in them is still one
        return [_Recipe(None, None, {})]
    own = model.component.recipe | (model.train or {})
    defaults = Train.parse({}).model_dump() | Train.parse(own).spec()
    recipes = []
    for train in block.trains(own, method):
        spec = {key: value for key, value in train.spec().items() if model.component.heeds(key)}
        changes = {key: getattr(train, key) for key in spec if spec[key] != defaults[key]}
        recipes.append(_Recipe(train, spec, changes))
    return recipes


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
    data, model = curve.description, curve.model
    if curve.spread and curve.spread >= data.classes:
        return f"a spread of {curve.spread} needs more than {data.classes} classes"
    return (
        curve.method.data_obstacle(data, synthetic=curve.noise.synthetic)
        or input_obstacle(data, curve.features, model, model and model.input_features())
        or curve.make_learner().obstacle(curve.method)
    )
