"""The tipping point and the tolerance of every curve of a results table."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from lnray_analysis import theory
from lnray_analysis.curves import crossing, crossing_interval, rises_again
from lnray_analysis.frames import GRID, IMBALANCED, LABELS, LOWER_IS_BETTER, seed_matrix
from lnray_analysis.labels import labelled

TIPPING_FRACTION = 0.5
TOLERANCE_FRACTION = 0.95

_ESTIMATES = (("tipping_point", "tipping", TIPPING_FRACTION), ("tolerance", "tolerance", TOLERANCE_FRACTION))
_NUMBERS = [
    *(name for estimate, prefix, _ in _ESTIMATES for name in (estimate, f"{prefix}_low", f"{prefix}_high")),
    *("theory", "tipping_below", "tipping_above", "tolerance_below", "tolerance_above"),
    *("reference_epsilon", "reference_value", "largest_epsilon"),
]
_COLUMNS = [
    *("curve_id", *GRID, "metric", *_NUMBERS, "seeds", "levels", "rises_again", "told_noise"),
    *("tipping_text", "tolerance_text", "note", *LABELS),
]
_CLEAN_ACCURACIES = ("clean_accuracy", "balanced_accuracy")
_PLAIN_ACCURACIES = ("clean_accuracy", "noisy_accuracy", "validation_accuracy", "train_accuracy")


def tipping_points(
    results: pd.DataFrame, metric: str = "clean_accuracy", *, resamples: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """One row a curve: the ε at which its seed-mean `metric` has halved, and at which it has lost 5%.

    Intervals are 95%, from `resamples` draws of whole seeds. A number that the trials don't support is NaN, and
    `note` says why. A curve's row depends only on its own trials and on `seed`, but for its labels.
    """
    results = labelled(results, metric)
    trials = [results[name].to_numpy() for name in ("epsilon", "seed", metric)]
    positions = results.groupby("curve_id", sort=False).indices
    told = results["told_noise"].to_numpy()
    rows = []
    for curve in results.drop_duplicates("curve_id")[["curve_id", *GRID, *LABELS, "imbalance"]].to_dict("records"):
        own = positions[curve["curve_id"]]
        epsilon, seeds, values = (column[own] for column in trials)
        row = curve | {"metric": metric, "told_noise": told[own].any(), "seeds": len(set(seeds[np.isfinite(values)]))}
        if metric in _CLEAN_ACCURACIES and (spread := theory_spread(curve)):
            row["theory"] = float(theory.tipping_point(spread))
        if np.isnan(epsilon).all():
            found, notes = _nothing(0), ["these labels have no ε axis"]
        else:
            found, notes = _estimates(*seed_matrix(epsilon, seeds, values), metric, resamples, seed)
        rows.append(row | found | {"note": "; ".join([*notes, *_cautions(row | found)])})
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.astype(dict.fromkeys(_NUMBERS, float) | {"classes": "Int64", "spread": "Int64"})


def crossing_text(row: Any, prefix: str) -> str:
    """A tipping point or tolerance with its interval, such as "0.52 (0.49 to 0.55)"."""
    estimate, low, high = row[f"{prefix}_text"], row[f"{prefix}_low"], row[f"{prefix}_high"]
    if pd.isna(low):
        return estimate or "–"
    # Rounded outwards, so that a narrow interval doesn't pass for none.
    upper = f"> {row['largest_epsilon']:g}" if pd.isna(high) else f"{math.ceil(round(100 * high, 6)) / 100:.2f}"
    return f"{estimate} ({math.floor(round(100 * low, 6)) / 100:.2f} to {upper})"


def theory_spread(curve: Any) -> float | None:
    """The s of the paper's theory for a row of results, if the theory covers its noise."""
    spread = {"uniform": curve["classes"] - 1, "class": curve["spread"]}.get(curve["noise"])
    return None if pd.isna(spread) else spread


def _nothing(levels: int) -> dict[Hashable, Any]:
    return {"levels": levels, "rises_again": False, "tipping_text": "", "tolerance_text": ""}


def _estimates(
    epsilon: np.ndarray, values: np.ndarray, metric: str, resamples: int, seed: int
) -> tuple[dict[Hashable, Any], list[str]]:
    """The estimates of one curve, and remarks on them, from its levels and `values` [seed, level]."""
    found = _nothing(len(epsilon))
    if len(epsilon) == 0:
        return found, [f"{metric} was not measured"]
    mean = np.nanmean(values, axis=0)
    found |= {"reference_epsilon": epsilon[0], "reference_value": mean[0], "largest_epsilon": epsilon[-1]}
    if len(epsilon) == 1:
        return found, ["only one ε"]
    if metric in LOWER_IS_BETTER:
        return found, [f"less {metric} is better, so a fall is no loss"]
    if mean[0] <= 0:
        return found, [f"{metric} starts at {mean[0]:g}, so it has nothing to lose"]

    notes = []
    for name, prefix, fraction in _ESTIMATES:
        point = crossing(epsilon, mean, fraction)
        if point.estimate is None:
            found[f"{prefix}_text"] = f"> {epsilon[-1]:g}"
            continue
        found |= {name: point.estimate, f"{prefix}_text": f"{point.estimate:.2f}"}
        found |= {f"{prefix}_below": point.below, f"{prefix}_above": point.above}
        if len(values) == 1:
            continue
        low, high = crossing_interval(epsilon, values, fraction, resamples, np.random.default_rng(seed))
        if np.isnan(low):
            notes.append(f"no {prefix} interval: an ε that it needs has one seed")
            continue
        # On a kinked curve the resamples can all fall to one side of the estimate.
        found[f"{prefix}_low"] = min(low, point.estimate)
        if np.isinf(high):
            notes.append(f"the {prefix} interval reaches past ε = {epsilon[-1]:g}")
        else:
            found[f"{prefix}_high"] = max(high, point.estimate)
    found["rises_again"] = rises_again(values)
    return found, [*_remarks(found, values), *notes]


def _remarks(found: dict[Hashable, Any], values: np.ndarray) -> list[str]:
    seeds = np.isfinite(values).sum(axis=0)
    alike = seeds.max() > 1 and np.array_equal(np.nanmin(values, axis=0), np.nanmax(values, axis=0))
    remarks = {
        f"not halved by ε = {found['largest_epsilon']:g}": "tipping_point" not in found,
        "rises again": found["rises_again"],
        f"relative to ε = {found['reference_epsilon']:g}": found["reference_epsilon"] > 0,
        "one seed, so no interval": len(values) == 1,
        f"missing trials: each ε has {seeds.min()} to {seeds.max()} of {len(values)} seeds": seeds.min() < len(values),
        "all seeds agree exactly": alike,
    }
    return [text for text, applies in remarks.items() if applies]


def _cautions(row: dict[Hashable, Any]) -> list[str]:
    cautions = []
    if row["metric"] in _PLAIN_ACCURACIES and row["imbalance"] >= IMBALANCED:
        cautions.append(f"classes are imbalanced ({row['imbalance']:.3g} to 1): prefer balanced_accuracy")
    if row["metric"] in _CLEAN_ACCURACIES and row.get("reference_value", np.nan) * row["classes"] < 1.2:
        cautions.append("starts near chance")
    return cautions
