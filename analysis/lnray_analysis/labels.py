"""Names for curves that show how they differ, read from each trial's specification."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import pandas as pd

from lnray_analysis.frames import GRID, LABELS, checked

TOLD_MARK = "†"
TOLD_NOTE = f"{TOLD_MARK} marks a method that is told the true noise, which a practitioner would not know."
NOISE_ORDER = (
    *("uniform", "class", "feature", "uniform_x", "resampling", "inverse_resampling", "gap_min", "gap_max"),
    *("matrix", "part_dependent", "labels"),
)
METHOD_ORDER = (
    *("ce", "cl_argmax", "cl_both", "cl_pbc", "cl_pbnr", "cl_conf_joint", "mixup", "sce", "coteaching"),
    *("gce", "nce_rce", "elr", "forward", "bayes"),
)
# These turn a noise model into a control, so they are named even where no other curve differs in them.
CONTROLS = ("balance", "shuffle")
# The value of an option that was chosen on the validation split. It is always named too.
TUNED = "tuned"

Options = dict[str, Any]
Curve = dict[Hashable, Any]


def label_curves(results: pd.DataFrame) -> pd.DataFrame:
    """`results` with `dataset_label`, `noise_label` and `method_label`, which together tell all its curves apart.

    A label is a name followed by the options in which it differs from its namesakes. Labels that are already there
    and tell the curves apart are kept, so that a subset keeps its names, and users can write their own.
    """
    return labelled(results)


def labelled(results: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    """The checked and labelled results, in the order in which tables and legends list them."""
    results = checked(results, *metrics)
    if not _has_labels(results):
        results = results.drop(columns=LABELS, errors="ignore")
        curves = results.drop_duplicates("curve_id").sort_values("curve_id")[["curve_id", *GRID, "spec"]]
        told = results.loc[results["told_noise"], "curve_id"]
        names = _names(curves.to_dict("records"), set(told))
        results = results.assign(**{name: results["curve_id"].map(names[name]) for name in LABELS})
    return _in_order(results)


def options(spec: Any, part: str) -> Options:
    """One part of a specification (JSON text or parsed), with dotted names for nested options."""
    parsed = json.loads(spec) if isinstance(spec, str) else spec
    return _flat(parsed.get(part) or {}) if isinstance(parsed, dict) else {}


def is_control(spec: Any) -> bool:
    return any(options(spec, "noise").get(name) for name in CONTROLS)


def differing(all_options: list[Options]) -> list[str]:
    """The names of the options that aren't the same everywhere."""
    names = dict.fromkeys(name for each in all_options for name in each)
    return [name for name in names if any(each.get(name) != all_options[0].get(name) for each in all_options)]


def option_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return re.sub(r"\b([0-9a-f]{8})[0-9a-f]{8,}\b", r"\1", text)  # content hashes


def _flat(nested: Options, prefix: str = "") -> Options:
    flat: Options = {}
    for name, value in nested.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def _has_labels(results: pd.DataFrame) -> bool:
    if not set(LABELS) <= set(results) or results[LABELS].isna().any(axis=None):
        return False
    curves = results[["curve_id", *LABELS]].drop_duplicates()
    return curves["curve_id"].is_unique and not curves.duplicated(LABELS).any()


def _names(curves: list[Curve], told: set[str]) -> dict[str, dict[str, str]]:
    """For each label column, each curve's label. Noise and methods are compared within a dataset."""
    for curve in curves:
        curve["spec"] = json.loads(curve["spec"]) if isinstance(curve["spec"], str) else {}
        curve |= {name: "" for name in GRID if pd.isna(curve[name])}
        curve |= {"dataset_label": [curve["dataset"]], "noise_label": [curve["noise"]]}
        curve |= {"method_label": [curve["method"]]}
        if curve["spread"] != "":
            curve["noise_label"][0] += f" s={curve['spread']:g}"
    _add_differences(curves, "dataset_label", "dataset", lambda curve: curve["dataset"])
    for dataset in _grouped(curves, lambda curve: tuple(curve["dataset_label"])):
        _add_name(dataset, "noise_label", "features")
        _add_differences(dataset, "noise_label", "noise", lambda curve: curve["noise"])
        _add_differences(dataset, "noise_label", "features", lambda curve: curve["features"])
        _add_name(dataset, "method_label", "model")
        _add_differences(dataset, "method_label", "method", lambda curve: curve["method"])
        _add_differences(dataset, "method_label", "model", lambda curve: curve["model"])
        _add_differences(dataset, "method_label", "train", lambda curve: (curve["method"], curve["model"]))
    # Curves that the known parts of the specification don't tell apart must still not share a name.
    for twins in _grouped(curves, lambda curve: tuple(tuple(curve[name]) for name in LABELS)):
        by_variant = len({curve["variant"] for curve in twins}) == len(twins)
        for curve in twins if len(twins) > 1 else ():
            curve["method_label"].append(curve["variant"] if by_variant else f"curve {curve['curve_id']}")
    names = {name: {curve["curve_id"]: ", ".join(filter(None, curve[name])) for curve in curves} for name in LABELS}
    for curve_id in told:
        names["method_label"][curve_id] += f" {TOLD_MARK}"
    return names


def _grouped(curves: list[Curve], key: Callable[[Curve], Hashable]) -> list[list[Curve]]:
    found = defaultdict(list)
    for curve in curves:
        found[key(curve)].append(curve)
    return list(found.values())


def _add_name(curves: list[Curve], label: str, column: str) -> None:
    if len({curve[column] for curve in curves} - {""}) > 1:
        for curve in curves:
            curve[label].append(curve[column])


def _add_differences(curves: list[Curve], label: str, part: str, namesake: Callable[[Curve], Hashable]) -> None:
    for group in _grouped(curves, namesake):
        all_options = [options(curve["spec"], part) for curve in group]
        tuned = [name for own in all_options for name, value in own.items() if value == TUNED]
        shown = dict.fromkeys([*differing(all_options), *tuned, *(CONTROLS if part == "noise" else ())])
        for curve, own in zip(group, all_options, strict=True):
            for name in shown:
                value = own.get(name)
                # These two names occur in several parts, so they say which one is meant.
                title = f"{part} {name}" if name in ("revision", "name") else name
                if value is True:
                    curve[label].append(title)
                elif value is not None and not (value is False and name in CONTROLS):
                    curve[label].append(f"{title}={option_text(value)}")


def _in_order(results: pd.DataFrame) -> pd.DataFrame:
    def natural(text: str) -> list[Any]:
        return [float(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+(?:\.\d+)?)", text))]

    def rank(column: pd.Series) -> pd.Series:
        if column.name in LABELS:
            order = sorted(column.unique(), key=natural)
        elif column.name in ("noise", "method"):
            order = list(NOISE_ORDER if column.name == "noise" else METHOD_ORDER)
        else:
            return column
        return column.map({name: place for place, name in enumerate(order)}).astype(float)

    by = ["dataset_label", "noise", "noise_label", "method", "method_label", "epsilon", "seed"]
    return results.sort_values(by, key=rank, ignore_index=True)
