"""Expand a block of the grid into curves, leaving out the axes that do not matter."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lnray.components.hashing import canonical
from lnray.components.option_text import option_text
from lnray.data.dataset import Dataset
from lnray.data.samples import Description
from lnray.features import DEFAULT_FEATURES
from lnray.features.base import FeatureSource
from lnray.noise.base import Noise
from lnray.sweep.plan.arrays import ArrayMaker
from lnray.sweep.plan.datasets import PlannedDataset
from lnray.sweep.spec.choices import Choice
from lnray.sweep.spec.grid import Block
from lnray.sweep.spec.tuning import HISTORY_ROWS, Tunable
from lnray.train import training
from lnray.train.choices import input_obstacle, named_views
from lnray.train.models.defaults import suited_model
from lnray.train.options import Train
from lnray.train.protocols.method import Method
from lnray.train.protocols.model import Model
from lnray.trials import ids
from lnray.trials.trained_features import NOISE_FEATURES
from lnray.trials.trial import Curve, Draw

_AMBIGUOUS_OPTIONS = {"seed", "revision", "path", "test_path", "size", "model"}
"""In a variant, these always come with their axis, as in `dataset.seed=1`."""


class SeededCurve(NamedTuple):
    """A curve, and the seeds that it runs with."""

    curve: Curve
    seeds: list[int]


Family = list[SeededCurve]
"""The curves that a table shows as one. That is a single curve or, under `tune`, the draws of one method."""


class _Shape(NamedTuple):
    """A shape of noise: its model, and the features and the spread if it uses them."""

    noise: Choice[Noise]
    features: Choice[FeatureSource] | None
    spread: int | None


@dataclass(frozen=True)
class _Recipe:
    """A method, a model and their training options, with the seeds that run them."""

    method: Choice[Method]
    model: Choice[Model] | None
    seeds: list[int]
    draw: int = 0
    train: Train | None = None
    train_spec: ids.Spec | None = None
    train_changes: dict[str, Any] = field(default_factory=dict)
    """The training options that differ from the model's own."""


class _Tuning(NamedTuple):
    """The recipes that are drawn from some distributions. Without `tune`, there is one recipe and no distribution."""

    distributions: dict[str, Any]
    recipes: list[_Recipe]


def families_of(block: Block, arrays: ArrayMaker) -> Iterator[Family]:
    """Yield the block's curves: each dataset with each shape of noise and each recipe."""
    for dataset in block.datasets:
        planned = arrays.add_dataset(dataset.component, dataset.spec)
        tunings = list(_tunings(block, planned.description))
        for shape, tuning in itertools.product(_shapes(block, planned.description), tunings):
            curves = [_curve(dataset, planned, shape, recipe) for recipe in tuning.recipes]
            if block.tune:
                curves = _as_draws(curves, tuning, block.tune.draws)
            yield [SeededCurve(curve, recipe.seeds) for curve, recipe in zip(curves, tuning.recipes, strict=True)]


def obstacle(curve: Curve) -> str | None:
    """Return why no trial of a curve can exist, or None if they can."""
    data = curve.description
    if curve.spread and curve.spread >= data.classes:
        return f"a spread of {curve.spread} needs more than {data.classes} classes"
    reason = training.obstacle(curve.method, curve.make_learner(), data, has_synthetic_noise=curve.noise.synthetic)
    return reason or input_obstacle(data, curve.features)


def _shapes(block: Block, data: Description) -> Iterator[_Shape]:
    """Yield each noise model with each feature source and each spread that it uses."""
    for choice in block.noises:
        noise = choice.component
        sources: list[Any] = [None]
        if noise.uses_features and block.features:
            sources = block.features
        elif noise.uses_features:
            sources = [Choice(NOISE_FEATURES.resolve(noise.default_features or DEFAULT_FEATURES[data.kind]))]
        spreads: list[Any] = block.spreads if noise.uses_spread else [None]
        for features, spread in itertools.product(sources, spreads):
            yield _Shape(choice, features, spread)


def _tunings(block: Block, data: Description) -> Iterator[_Tuning]:
    """Yield a tuning for each method, each model and each set of training options."""
    named_models: list[Any] = block.models or [None]
    models = [_decided_by_data(model, data) for model in named_models]
    for method in block.methods:
        if not method.component.trains_model:
            block.trains({}, method)  # they are not used, but a mistake in them is still one
            yield _Tuning({}, [_Recipe(method, None, block.seeds)])
            continue
        for model in models:
            for train in block.trains(_model_training(model), method):
                yield _tuning(block, method, model, train, data)


def _decided_by_data(choice: Choice[Model] | None, data: Description) -> Choice[Model]:
    """Let the data decide what the sweep has left open of a model, together with the training that suits it."""
    suited_pair = suited_model(choice.component if choice else None, data)
    if suited_pair is None:
        assert choice is not None
        return choice
    model, train = suited_pair
    if choice is None:
        return Choice(model, train, written={})
    tunable = choice.tunable
    if tunable and model.entry:
        tunable = replace(tunable, options=model.entry[0] | tunable.options)
    return Choice(model, train, written=choice.component.model_dump(exclude_unset=True), tunable=tunable)


def _model_training(model: Choice[Model]) -> dict[str, Any]:
    """Return the training options that a model has unless the sweep gives others."""
    return model.component.recipe | (model.train or {})


def _tuning(
    block: Block, method: Choice[Method], model: Choice[Model], train: Tunable[Train], data: Description
) -> _Tuning:
    """Return the defaults for all seeds and, if anything is tuned, the further draws for each seed."""
    distributions = {
        name: distribution
        for name, distribution in train.described().items()
        if model.component.heeds(name.split(".")[1])
    }
    for choice in (method, model):
        if choice.tunable:
            distributions |= choice.tunable.described()
    usual = Train.parse({}).model_dump() | Train.parse(_model_training(model)).spec()

    def recipe(method: Choice[Method], model: Choice[Model], train: Train, seeds: list[int], draw: int) -> _Recipe:
        """Return a recipe, with the training options that ids cover and those that are not the usual ones."""
        written = train.spec()
        if block.tune and train.eval_every is None:  # tuning chooses an epoch from the history
            train = train.model_copy(update={"eval_every": math.ceil(train.epochs_for(data.rows) / HISTORY_ROWS)})
        spec = ids.train_spec(train, model.component)
        changes = {name: getattr(train, name) for name in spec if written[name] != usual[name]}
        return _Recipe(method, model, seeds, draw, train, spec, changes)

    recipes = [recipe(method, model, train.defaults(), block.seeds, draw=0)]
    if block.tune and distributions:
        for draw, seed in itertools.product(range(1, block.tune.draws), block.seeds):
            drawn_method, drawn_model = method.drawn(seed, draw), model.drawn(seed, draw)
            recipes.append(recipe(drawn_method, drawn_model, train.drawn(seed, draw), [seed], draw))
    return _Tuning(distributions, recipes)


def _curve(dataset: Choice[Dataset], planned: PlannedDataset, shape: _Shape, recipe: _Recipe) -> Curve:
    """Put a dataset, a noise shape and a recipe together as a curve, with the specification that its id covers."""
    noise, method = shape.noise.component, recipe.method.component
    model = recipe.model.component if recipe.model else None
    features, features_spec = None, None
    if shape.features:
        features = shape.features.component
        features_spec = ids.features_spec(features, shape.features.spec, noise)
    prerequisites = training.prerequisites_in_sweep(method, model, planned.description)
    prerequisite_models = training.prerequisite_models(method, model, planned.description)
    views = named_views(method, model, recipe.train, planned.description)
    spec = {
        "dataset": planned.spec,
        "features": features_spec,
        "noise": shape.noise.spec,
        "method": ids.method_spec(recipe.method.spec, prerequisites, prerequisite_models, views),
        "model": recipe.model.spec if recipe.model else None,
        "spread": shape.spread,
        "train": recipe.train_spec,
    }
    choices: dict[str, Choice[Any] | None] = {
        "dataset": dataset,
        "features": shape.features,
        "noise": shape.noise,
        "method": recipe.method,
        "model": recipe.model,
    }
    variant = _variant(choices, recipe.train_changes)
    return Curve(
        dataset.component,
        planned.description,
        features,
        noise,
        shape.spread,
        method,
        model,
        recipe.train,
        spec,
        variant,
    )


def _as_draws(curves: list[Curve], tuning: _Tuning, draws: int) -> list[Curve]:
    """Mark each curve with its place in the tuning."""
    tuning_id = ids.tuning_id(curves[0].id, tuning.distributions)
    text = canonical({"draws": draws, "space": tuning.distributions})
    pairs = zip(curves, tuning.recipes, strict=True)
    return [replace(curve, draw=Draw(recipe.draw, tuning_id, text)) for curve, recipe in pairs]


def _variant(choices: Mapping[str, Choice[Any] | None], train_changes: dict[str, Any]) -> str:
    """Return the options that differ from their defaults, such as "alpha=6, epochs=2"."""
    changes: dict[str, Any] = {}
    for axis, choice in choices.items():
        if choice is None:
            continue
        for name, value in choice.changes.items():
            if name in getattr(choice.component, "in_title", ()):
                continue
            is_ambiguous = name in _AMBIGUOUS_OPTIONS or name in changes or name in train_changes
            changes[f"{axis}.{name}" if is_ambiguous else name] = value
    return ", ".join(f"{name}={option_text(value)}" for name, value in (changes | train_changes).items())
