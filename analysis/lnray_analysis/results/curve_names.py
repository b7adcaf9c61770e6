"""Make up short names that tell curves apart: a title or a name, then as few options as it takes.

A sweep with one `gce` calls it "gce". A sweep with two calls them "gce, q=0.4" and "gce, q=0.7".
"""

import re
from collections import defaultdict
from operator import itemgetter
from typing import Any

import pandas as pd

from lnray_analysis.render.phrases import join_nonempty, shortened
from lnray_analysis.results.grouping import grouped_rows
from lnray_analysis.results.schema import COMPONENTS, GRID, LABELS, Row
from lnray_analysis.results.specifications import (
    CONTROLS,
    TUNED,
    Options,
    differing,
    option_text,
    options,
    parse_json,
    plain_name,
)
from lnray_output.text import printable

# In characters: all the options that differ are shown if they fit this room, and otherwise only those needed.
_ROOM = 40
_LONGEST_VALUE = 28
_LONGEST_LABEL = 72
_OMITTED = "…"
# The end of a name such as "gaussian-10c".
CLASS_COUNT_IN_NAME = r"-\d+c$"


def curve_names(rows: list[Row]) -> dict[str, dict[str, str]]:
    """Name curves, given a row of results for each. Return for each of the `LABELS` each curve's label by its id.

    Noises and methods need only differ from the others of their dataset.
    """
    # Until `_join_pieces`, each label of a curve is a list of pieces, such as ["gce", "q=0.4"].
    curves = [_with_bare_labels(row) for row in rows]
    _add_differing_options(curves, "dataset_label", "dataset", among_same=["dataset"])
    for on_dataset in grouped_rows(curves, lambda curve: tuple(curve["dataset_label"])).values():
        _add_spread(on_dataset)
        _add_differing_names(on_dataset, "noise_label", "features")
        _add_differing_options(on_dataset, "noise_label", "noise", among_same=["noise"])
        _add_differing_options(on_dataset, "noise_label", "features", among_same=["features"])
        _add_differing_names(on_dataset, "method_label", "model")
        _add_differing_options(on_dataset, "method_label", "method", among_same=["method"])
        _add_differing_options(on_dataset, "method_label", "model", among_same=["model"])
        _add_differing_options(on_dataset, "method_label", "train", among_same=["method", "model"])
    for label in LABELS:
        _join_pieces(curves, label)
    _separate_twins(curves)
    return {label: {curve["curve_id"]: curve[label] for curve in curves} for label in LABELS}


def display_name(curve: Any, part: str) -> str:
    """Return what a curve's dataset, features, noise, method or model is called: its title, or else its name."""
    title = parse_json(curve["titles"]).get(part)
    if title:
        return printable(str(title))
    name = "" if pd.isna(curve[part]) else str(curve[part])
    if name == "sklearn":
        estimator = options(curve["spec"], part).get("estimator", name)
        name = str(estimator).rpartition(":")[2]
    if ".py:" in name:
        name = re.sub(r".*[/\\]", "", name)  # drop the folder of a user's file
    return printable(name)


def _with_bare_labels(row: Row) -> Row:
    """Return a working copy of a curve's row, in which each label has one piece: its component's name."""
    curve: Row = row | {"spec": parse_json(row["spec"]), "titles": parse_json(row["titles"])}
    curve |= {name: "" for name in GRID if pd.isna(curve[name])}
    curve |= {part: display_name(curve, part) for part in COMPONENTS}
    curve["dataset_label"] = [curve["dataset"]]
    curve["noise_label"] = [curve["noise"]]
    curve["method_label"] = [curve["method"]]
    return curve


def _add_spread(curves: list[Row]) -> None:
    """Add the spread to each noise's name. A title gets it only if it has several."""
    for namesakes in grouped_rows(curves, itemgetter("noise")).values():
        has_several = len({curve["spread"] for curve in namesakes}) > 1
        for curve in namesakes:
            has_title = bool(curve["titles"].get("noise"))
            if curve["spread"] != "" and (has_several or not has_title):
                curve["noise_label"][0] += f" s={curve['spread']:g}"


def _add_differing_names(curves: list[Row], label: str, part: str) -> None:
    """Add to `label` the name of the component `part`, if the curves have several."""
    names = {curve[part] for curve in curves} - {""}
    if len(names) > 1:
        for curve in curves:
            curve[label].append(curve[part])


def _add_differing_options(curves: list[Row], label: str, part: str, among_same: list[str]) -> None:
    """Add to `label` the options of `part` that differ among curves whose components `among_same` are namesakes."""
    for namesakes in grouped_rows(curves, itemgetter(*among_same)).values():
        all_options = [options(curve["spec"], part) for curve in namesakes]
        candidates = _options_worth_naming(namesakes, part, all_options)
        pieces_by_option = {name: [_piece(part, name, each) for each in all_options] for name in candidates}
        telling = _enough_options(pieces_by_option)

        for curve, curve_options in zip(namesakes, all_options, strict=True):
            names = list(telling)
            if part == "noise" and not curve["titles"].get("noise"):
                names += [name for name in CONTROLS if name not in telling]
            curve[label] += [_piece(part, name, curve_options) for name in names]
            if any(_piece(part, name, curve_options) for name in candidates if name not in names):
                curve[label].append(_OMITTED)


def _options_worth_naming(namesakes: list[Row], part: str, all_options: list[Options]) -> list[str]:
    """Return the names of the options that differ among the namesakes, or that were tuned."""
    names = differing(all_options)
    for curve_options in all_options:
        names += [name for name, value in curve_options.items() if value == TUNED and name not in names]
    if part == "features" and "calibrate" in names and not _one_noise_differs_in_calibration(namesakes):
        names.remove("calibrate")
    if part == "method":
        names = _without_details_of_features(names, all_options)
    return names


def _without_details_of_features(names: list[str], all_options: list[Options]) -> list[str]:
    """Leave out what follows from the name of a method's `features`, such as the size of a ResNet's images."""
    details = [name for name in names if name.startswith(("features.", "_inputs.")) and name != "features.name"]
    by_source = defaultdict(list)
    for curve_options in all_options:
        by_source[curve_options.get("features.name")].append(curve_options)
    telling = {name for alike in by_source.values() for name in differing(alike)}
    return [name for name in names if name not in details or name in telling]


def _one_noise_differs_in_calibration(curves: list[Row]) -> bool:
    """Tell whether some noise ran both with and without calibrated features.

    Two noises may differ in that by default, since one that reads no probabilities is never calibrated.
    """
    kinds = {(curve["noise"], options(curve["spec"], "features").get("calibrate")) for curve in curves}
    noises = {noise for noise, _ in kinds}
    return len(kinds) > len(noises)


def _piece(part: str, name: str, curve_options: Options) -> str:
    """Write one option as a label shows it, such as "alpha=6" or "shuffle". Return "" if there is nothing to say."""
    value = curve_options.get(name)
    if value is None or (value is False and name in CONTROLS):
        return ""
    # These two names occur in several parts, so they say which one is meant.
    shown_name = f"{part} {name}" if name in ("revision", "name") else plain_name(name)
    return short_option(shown_name, None if value is True else option_text(value))


def short_option(name: str, value: str | None) -> str:
    """Shorten an option's name and the text of its value for a label. A switch that is on has no `value`."""
    text = name.removeprefix("params.").removesuffix(".name")
    if value is not None:
        text += f"={shortened(value, _LONGEST_VALUE)}"
    return printable(text)


def _enough_options(pieces_by_option: dict[str, list[str]]) -> list[str]:
    """Return all the options if they fit, or else a few that tell as many curves apart.

    `pieces_by_option` has each option's piece for each curve.
    """

    def distinct_labels(names: list[str]) -> int:
        """Count the different labels that these options would give."""
        return len(set(zip(*(pieces_by_option[name] for name in names), strict=True)))

    def width(name: str) -> int:
        """Return the most characters that an option adds to a label."""
        return max(map(len, pieces_by_option[name])) + len(", ")

    all_names = list(pieces_by_option)
    if sum(map(width, all_names)) <= _ROOM:
        return all_names
    chosen: list[str] = []
    while distinct_labels(chosen) < distinct_labels(all_names):
        # Take the option that tells most curves apart, and of equals the shortest.
        chosen.append(max(all_names, key=lambda name: (distinct_labels([*chosen, name]), -width(name))))
    return [name for name in all_names if name in chosen]


def _join_pieces(curves: list[Row], label: str) -> None:
    """Turn the pieces of `label` into text. Options that are still too long give way to a number."""
    long_texts_by_name: dict[str, list[str]] = defaultdict(list)
    for curve in curves:
        name, *pieces = curve[label]
        option_pieces = [piece for piece in pieces if piece not in ("", _OMITTED)]
        ending = _OMITTED if _OMITTED in pieces else ""
        text = join_nonempty(", ", [name, *option_pieces, ending])
        if option_pieces and len(text) > max(_LONGEST_LABEL, len(name) + _ROOM):
            long_texts = long_texts_by_name[name]
            if text not in long_texts:
                long_texts.append(text)
            text = f"{name}, variant {long_texts.index(text) + 1}"
        curve[label] = text


def _separate_twins(curves: list[Row]) -> None:
    """Add its variant, or else its id, to each curve that the known parts of the specification don't tell apart."""
    for twins in grouped_rows(curves, itemgetter(*LABELS)).values():
        if len(twins) == 1:
            continue
        endings = [shortened(printable(curve["variant"]), _ROOM) for curve in twins]
        if len(set(endings)) < len(twins):
            endings = [f"curve {curve['curve_id']}" for curve in twins]
        for curve, ending in zip(twins, endings, strict=True):
            curve["method_label"] = join_nonempty(", ", [curve["method_label"], ending])
