"""Methods compared on the same noisy labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lnray_analysis.frames import BASELINE, LABELS, ORACLE, direction, first_row, groups, seed_matrix
from lnray_analysis.labels import labelled
from lnray_analysis.seeds import complete_block, mean_interval
from lnray_analysis.specs import differing, option_text, options

_CURVE = ["curve_id", *LABELS, "noise", "method", "told_noise"]
_SPAN = ["seeds", "levels", "smallest_epsilon", "largest_epsilon"]
# Stands for the null ε of real labels while trials are matched.
_NO_EPSILON = -1.0


def paired_differences(
    results: pd.DataFrame, metric: str = "clean_accuracy", *, baseline: str = BASELINE, average: bool = False
) -> pd.DataFrame:
    """Each method's `metric` minus the baseline's, on trials with the same seed and labels, with a 95% interval.

    One row for each curve and ε, or with `average` one for each curve: the mean over the ε above 0 that both ran.
    `baseline` is a method's name or label. Of several such curves the one with the nearest recipe is taken, and
    `recipe_difference` lists the model and training options in which the two still differ.
    """
    rows = []
    for curves, values in _shapes(labelled(results, metric), metric):
        for curve in curves:
            for other in [] if is_method(curve, baseline) else nearest_recipes(curve, curves, baseline):
                pairs = (values[curve["curve_id"]] - values[other["curve_id"]]).dropna()
                if pairs.empty:
                    continue
                row = curve | {"baseline_label": other["method_label"], "baseline_id": other["curve_id"]}
                row["recipe_difference"] = recipe_difference(curve["spec"], other["spec"])
                if average:
                    seed_means, span = _seed_means(pairs.to_frame())
                    rows.append(row | _difference(seed_means[:, 0]) | span)
                else:
                    levels, matrix = _matrix(pairs)
                    for level, column in zip(levels, matrix.T, strict=True):
                        rows.append(row | {"epsilon": _epsilon(level)} | _difference(column))
    extent = _SPAN if average else ["seeds", "epsilon"]
    columns = [*_CURVE, "baseline_label", "baseline_id", *extent, "difference", "low", "high", "recipe_difference"]
    return pd.DataFrame(rows, columns=columns)


def method_ranks(results: pd.DataFrame, metric: str = "clean_accuracy") -> pd.DataFrame:
    """The methods of each dataset and noise shape, ranked on the trials above ε = 0 that all of them have finished.

    `difference`, `low` and `high` are the paired difference from the leader. The oracle takes no part.
    """
    results = labelled(results, metric)
    rows = []
    for curves, values in _shapes(results[results["method"] != ORACLE], metric):
        shared = values[[curve["curve_id"] for curve in curves]].dropna()
        if len(curves) < 2 or shared.empty:
            continue
        seed_means, span = _seed_means(shared)
        means = seed_means.mean(axis=0)
        ranks = pd.Series(-direction(metric) * means).round(12).rank(method="min").astype(int).to_numpy()
        leader = int(ranks.argmin())
        for place in np.argsort(ranks, kind="stable"):
            row = curves[place] | {"rank": ranks[place], "mean": means[place]} | span
            row["recipe_difference"] = recipe_difference(curves[place]["spec"], curves[leader]["spec"])
            behind = _difference(seed_means[:, place] - seed_means[:, leader]) if place != leader else {}
            rows.append(row | behind)
    columns = [*_CURVE, "rank", "mean", *_SPAN, "difference", "low", "high", "recipe_difference"]
    return pd.DataFrame(rows, columns=columns)


def is_method(curve: Any, method: str) -> bool:
    return method in (curve["method"], curve["method_label"])


def nearest_recipes(curve: Any, curves: list[Any], method: str) -> list[Any]:
    """Those of `curves` that use `method` and whose model and training are closest to `curve`'s."""

    def distance(other: Any) -> tuple[bool, int]:
        changes = _recipe_changes(curve["spec"], other["spec"])
        return "model name" in changes, len(changes)

    candidates = [(distance(other), other) for other in curves if is_method(other, method)]
    return [other for apart, other in candidates if apart == min(apart for apart, _ in candidates)]


def recipe_difference(spec: Any, other_spec: Any) -> str:
    changes = _recipe_changes(spec, other_spec).items()
    return "; ".join(f"{name}: {option_text(own)} against {option_text(other)}" for name, (own, other) in changes)


def _recipe_changes(spec: Any, other_spec: Any) -> dict[str, tuple[Any, Any]]:
    changes = {}
    for part in ("model", "train"):
        own, other = options(spec, part), options(other_spec, part)
        for name in differing([own, other]) if own and other else ():
            changes[f"model {name}" if part == "model" else name] = (own.get(name), other.get(name))
    return changes


def _shapes(results: pd.DataFrame, metric: str) -> Iterator[tuple[list[dict[Any, Any]], pd.DataFrame]]:
    """For each dataset and noise shape: its curves, and `metric` with a column a curve and a row a set of labels."""
    results = results.dropna(subset=metric)
    results = results.assign(epsilon=results["epsilon"].fillna(_NO_EPSILON), labels_id=results["labels_id"].map(str))
    for _, shape in groups(results, ["dataset_label", "noise_label"]):
        curves = [first_row(curve, [*_CURVE, "spec"]) for _, curve in groups(shape, "curve_id")]
        yield curves, shape.pivot(index=["epsilon", "seed", "labels_id"], columns="curve_id", values=metric)


def _matrix(values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    epsilon, seed = (values.index.get_level_values(name).to_numpy() for name in ("epsilon", "seed"))
    return seed_matrix(epsilon, seed, values.to_numpy())


def _seed_means(values: pd.DataFrame) -> tuple[np.ndarray, dict[str, float]]:
    """Means [seed, column] over noisy levels that are the same for every seed, and what they cover."""
    noisy = values[values.index.get_level_values("epsilon") != 0]
    values = values if noisy.empty else noisy
    levels = _matrix(values.iloc[:, 0])[0]
    cube = np.stack([_matrix(values[name])[1] for name in values], axis=-1)
    seeds, kept = complete_block(np.isfinite(cube[..., 0]))
    span = (len(seeds), len(kept), _epsilon(levels[kept[0]]), _epsilon(levels[kept[-1]]))
    return cube[seeds][:, kept].mean(axis=1), dict(zip(_SPAN, span, strict=True))


def _difference(by_seed: np.ndarray) -> dict[str, float]:
    return dict(zip(("difference", "low", "high", "seeds"), mean_interval(by_seed), strict=True))


def _epsilon(level: float) -> float:
    return np.nan if level == _NO_EPSILON else level
