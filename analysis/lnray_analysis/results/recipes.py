"""Find which curves are alike in their model and training, which together are a *recipe*.

An option is an *axis* of the sweep if one method was run with several values of it, as under `hidden: {grid: …}`.
Methods are compared only where all axes agree. Any other difference is part of a method, as when each is trained the
way its authors did, and `recipe_difference` names it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple

import pandas as pd

from lnray_analysis.render.phrases import join_nonempty
from lnray_analysis.results.curve_names import display_name, short_option
from lnray_analysis.results.grouping import grouped_rows, records
from lnray_analysis.results.schema import ORACLE, SETTING, Row
from lnray_analysis.results.specifications import Options, differing, option_text, options, plain_name
from lnray_output.text import printable

# The axis along which the model itself changes. Its options are axes such as "model hidden".
_MODEL = "model"


class _Recipe(NamedTuple):
    """A curve's method as text, the options of its model, among which is its name, and those of its training."""

    method: str
    model: Options
    train: Options

    def place_on(self, axes: Iterable[str]) -> Options:
        """Return the recipe's value on each of these axes."""
        all_options = self.model | self.train
        return {axis: all_options.get(axis) for axis in axes}


def recipe_labels(curves: pd.DataFrame) -> list[str]:
    """Name the place of each of the labelled `curves` on the sweep's axes, such as "hidden=[32]", or "" if it has none.

    Curves of one setting are rivals if these agree. A setting with a single method compares its recipes instead, so
    its curves get "".
    """
    rows = records(curves[["curve_id", *SETTING, "method", "model", "titles", "spec"]])
    trained = [curve for curve in rows if curve["method"] != ORACLE]
    labels: dict[str, str] = {}
    for on_dataset in grouped_rows(trained, itemgetter("dataset_label")).values():
        labels |= _labels_on_dataset(on_dataset)
    for in_setting in grouped_rows(trained, itemgetter(*SETTING)).values():
        if not _has_several_methods(in_setting):
            labels |= {curve["curve_id"]: "" for curve in in_setting}
    return [labels.get(curve["curve_id"], "") for curve in rows]


def without_recipe(method_labels: list[str], recipe_label: str) -> list[str]:
    """Return the names of the rows under a heading that shows their recipe, without what that heading says.

    Under "mlp, lr=0.1", the method "gce, q=0.4, mlp, lr=0.1" is just "gce, q=0.4". The labels stay whole if two would
    become one.
    """
    if not recipe_label:
        return method_labels
    names = method_labels
    for piece in recipe_label.split(", "):
        option, equals, value = piece.partition("=")
        as_in_label = short_option(option, None if value == "true" else value) if equals else piece
        names = [_without_piece(name, as_in_label) for name in names]
    return names if len(set(names)) == len(names) else method_labels


def _without_piece(label: str, piece: str) -> str:
    """Remove a piece from a method's label, and from its baseline's if it is a difference such as "gce − ce".

    A method's own option may read like one of its training, which comes later, so only the last is removed.
    """
    last_piece = re.compile(rf"^(.*), {re.escape(piece)}(?=$|, | †| ‡)")
    return " − ".join(last_piece.sub(r"\1", method) for method in label.split(" − "))


def is_method(curve: Any, method: str) -> bool:
    """Tell whether `method` is the name or the label of a curve's method."""
    return method in (curve["method"], curve["method_label"])


def like_baselines(curve: Row, baselines: list[Row]) -> list[Row]:
    """Return those of a setting's `baselines` that are rivals of `curve`, and of them the nearest in their recipes.

    A method that trains no model, such as the oracle, is a rival of every other.
    """

    def is_rival(baseline: Row) -> bool:
        """Tell whether a baseline has this curve's recipe, or one of the two has no model."""
        lacks_model = pd.isna(baseline["model"]) or pd.isna(curve["model"])
        return lacks_model or baseline["recipe_label"] == curve["recipe_label"]

    def distance(baseline: Row) -> tuple[bool, bool, int]:
        """Return a key that sorts first the baseline whose model and training are most like this curve's."""
        has_other_model = str(curve["model"]) != str(baseline["model"])
        has_unknown_recipe = pd.isna(baseline["spec"])
        return has_other_model, has_unknown_recipe, len(_recipe_changes(curve["spec"], baseline["spec"]))

    rivals = [baseline for baseline in baselines if is_rival(baseline)]
    if len(rivals) < 2:
        return rivals
    distances = [distance(baseline) for baseline in rivals]
    return [baseline for baseline, apart in zip(rivals, distances, strict=True) if apart == min(distances)]


def recipe_difference(spec: Any, other_spec: Any) -> str:
    """Word how two specifications differ in their model and training, as in "epochs: 200 against 120"."""
    changes = _recipe_changes(spec, other_spec).items()
    return "; ".join(f"{name}: {option_text(one)} against {option_text(other)}" for name, (one, other) in changes)


def _recipe_changes(spec: Any, other_spec: Any) -> dict[str, tuple[Any, Any]]:
    """Return both values of each option of the model or the training in which two specifications differ."""
    changes = {}
    for part, prefix in {"model": "model ", "train": ""}.items():
        one, other = options(spec, part), options(other_spec, part)
        if one and other:
            for name in differing([one, other]):
                changes[prefix + name] = (one.get(name), other.get(name))
    return changes


def _has_several_methods(curves: list[Row]) -> bool:
    """Tell whether the curves have methods of different names, or one method with different options."""
    names = {curve["method"] for curve in curves}
    option_sets = {_method_options(curve) for curve in curves if pd.notna(curve["spec"])}
    return len(names) > 1 or len(option_sets) > 1


def _method_options(curve: Row) -> str:
    """Return the method's options as JSON, which is equal for equal options."""
    return json.dumps(options(curve["spec"], "method"), sort_keys=True)


def _labels_on_dataset(curves: list[Row]) -> dict[str, str]:
    """Name the recipes of one dataset's curves, by their ids. Without any axis, no curve has a name."""
    with_model = [curve for curve in curves if pd.notna(curve["model"])]
    with_spec = [curve for curve in with_model if pd.notna(curve["spec"])]
    recipes = [_recipe_of(curve) for curve in with_spec]
    axes = _axes(recipes)
    if not axes:
        return {}
    # Rows from elsewhere, such as published figures, have no specification and tell only their model.
    labels = {curve["curve_id"]: display_name(curve, "model") if _MODEL in axes else "defaults" for curve in with_model}
    names = _place_names([recipe.place_on(axes) for recipe in recipes])
    return labels | {curve["curve_id"]: name for curve, name in zip(with_spec, names, strict=True)}


def _recipe_of(curve: Row) -> _Recipe:
    model: Options = {_MODEL: display_name(curve, "model")}
    model |= {f"model {name}": value for name, value in options(curve["spec"], "model").items() if name != "name"}
    return _Recipe(f"{curve['method']} {_method_options(curve)}", model, options(curve["spec"], "train"))


def _axes(recipes: list[_Recipe]) -> list[str]:
    """Find the options that vary for one method. Each model has a training of its own, which is no further axis."""
    comparable: dict[tuple[str, ...], list[Options]] = defaultdict(list)
    for recipe in recipes:
        model_name = recipe.model[_MODEL]
        whole_model = json.dumps(recipe.model, sort_keys=True)
        comparable["models of", recipe.method].append({_MODEL: model_name})
        comparable["model options of", recipe.method, model_name].append(recipe.model)
        comparable["trainings of", recipe.method, whole_model].append(recipe.train)
    axes = dict.fromkeys(name for all_options in comparable.values() for name in differing(all_options))
    return sorted(axes, key=lambda name: name != _MODEL)  # the model comes first


def _place_names(places: list[Options]) -> list[str]:
    """Name each place on the axes by its model, if that is an axis, and by the options that vary for that model."""
    places_by_model = defaultdict(list)
    for place in places:
        places_by_model[place.get(_MODEL, "")].append(place)
    varying_by_model = {model: differing(alike) for model, alike in places_by_model.items()}

    names = []
    for place in places:
        model = place.get(_MODEL, "")
        pieces = [model]
        for axis in varying_by_model[model]:
            pieces.append(f"{plain_name(axis.removeprefix('model '))}={option_text(place[axis])}")
        names.append(printable(join_nonempty(", ", pieces)))
    return names
