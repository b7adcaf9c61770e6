"""Methods compared on the same noisy labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lnray_analysis.frames import BASELINE, LABELS, ORACLE, SETTING, direction, groups, seed_matrix
from lnray_analysis.labels import labelled
from lnray_analysis.limits import below_limits, ranking_limits
from lnray_analysis.seeds import complete_block, mean_interval, p_value
from lnray_analysis.selection import Rule, choose
from lnray_analysis.specs import differing, option_text, options

_CURVE = ["curve_id", *LABELS, "noise", "method", "told_noise", "chosen_by"]
_SPAN = ["seeds", "levels", "smallest_epsilon", "largest_epsilon"]
# Stands for the null ε of real labels while trials are matched.
_NO_EPSILON = -1.0


def paired_differences(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    baseline: str = BASELINE,
    average: bool = False,
    history: pd.DataFrame | None = None,
    epoch: Rule | None = None,
) -> pd.DataFrame:
    """Each method's `metric` minus the baseline's, on trials with the same seed and labels, with a paired t-test.

    One row for each curve and ε, or with `average` one for each curve: the mean over the ε above 0 that both ran.
    `baseline` is a method's name or label. Of several such curves the one with the nearest recipe is taken, and
    `recipe_difference` lists the model and training options in which the two still differ.
    """
    rows = []
    for _, trials in groups(
        labelled(choose(results, metric, history=history, epoch=epoch), metric).dropna(subset=metric), SETTING
    ):
        curves, values = _side_by_side(trials, metric)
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
    columns = [
        *_CURVE,
        "baseline_label",
        "baseline_id",
        *extent,
        "difference",
        "low",
        "high",
        "p_value",
        "recipe_difference",
    ]
    return pd.DataFrame(rows, columns=columns)


def method_ranks(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    by: str | None = None,
    history: pd.DataFrame | None = None,
    epoch: Rule | None = None,
) -> pd.DataFrame:
    """The methods of each dataset and noise shape, ranked on the noisy trials that all of them have finished.

    Only levels below the tipping point count: `limit` is that ε. `by` names another column to rank by, such as
    "validation_accuracy", wherever all those trials have it; `ranked_by` says which was used. `mean` is always that of
    `metric`, and `difference`, `low` and `high` are its paired difference from the leader. The oracle takes no part.
    """
    results = labelled(choose(results, metric, history=history, epoch=epoch), metric, by or metric).dropna(
        subset=metric
    )
    results = results[results["method"] != ORACLE]
    results = results[results.groupby(SETTING)["curve_id"].transform("nunique") > 1]
    limits = ranking_limits(results, metric)
    rows = []
    for setting, trials in groups(below_limits(results, limits), SETTING):
        ranked_by = by if by and trials[by].notna().all() else metric
        limit = limits[setting] if np.isfinite(limits[setting]) else np.nan
        rows += [row | {"ranked_by": ranked_by, "limit": limit} for row in _ranked(trials, metric, ranked_by)]
    columns = [*_CURVE, "rank", "mean", *_SPAN, "difference", "low", "high", "recipe_difference", "ranked_by", "limit"]
    return pd.DataFrame(rows, columns=columns)


def _ranked(trials: pd.DataFrame, metric: str, by: str) -> Iterator[dict[Any, Any]]:
    """A row for each curve of one setting, the best first."""
    curves, values = _side_by_side(trials, metric)
    if len(curves) < 2 or values.dropna().empty:
        return
    seed_means, span = _seed_means(values.dropna())
    scores = seed_means if by == metric else _seed_means(_side_by_side(trials, by)[1].dropna())[0]
    ranks = pd.Series(-direction(by) * scores.mean(axis=0)).round(12).rank(method="min").astype(int).to_numpy()
    leader = int(ranks.argmin())
    for place in np.argsort(ranks, kind="stable"):
        row = curves[place] | {"rank": ranks[place], "mean": seed_means[:, place].mean()} | span
        row["recipe_difference"] = recipe_difference(curves[place]["spec"], curves[leader]["spec"])
        if place != leader:
            row |= _difference(seed_means[:, place] - seed_means[:, leader])
        yield row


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


def _side_by_side(trials: pd.DataFrame, metric: str) -> tuple[list[dict[Any, Any]], pd.DataFrame]:
    """The curves of one setting, and `metric` with a column for each of them and a row for each set of labels."""
    trials = trials.assign(epsilon=trials["epsilon"].fillna(_NO_EPSILON), labels_id=trials["labels_id"].map(str))
    curves = trials.drop_duplicates("curve_id")[[*_CURVE, "spec"]].to_dict("records")
    values = trials.pivot(index=["epsilon", "seed", "labels_id"], columns="curve_id", values=metric)
    return curves, values[[curve["curve_id"] for curve in curves]]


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
    interval = dict(zip(("difference", "low", "high", "seeds"), mean_interval(by_seed), strict=True))
    return interval | {"p_value": p_value(by_seed)}


def _epsilon(level: float) -> float:
    return np.nan if level == _NO_EPSILON else level
