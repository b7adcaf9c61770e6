"""The methods of each dataset and noise shape, in order."""

from typing import Any

import numpy as np
import pandas as pd

from lnray_analysis.completeness import CELL, completeness, curve_completeness, needed_seeds
from lnray_analysis.differences import CURVE, DIFFERENCE, difference_statistics
from lnray_analysis.frames import ORACLE, SETTING, direction, groups
from lnray_analysis.labels import labelled
from lnray_analysis.limits import Limits, below_limits, ranking_limits
from lnray_analysis.recipes import recipe_difference
from lnray_analysis.seeds import SPAN, means_over_levels
from lnray_analysis.selection import Rule, choose

_COLUMNS = [*CURVE, "rank", "mean", *SPAN, *DIFFERENCE, "recipe_difference", "ranked_by", "limit", "gap", "by_seed"]


def method_ranks(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    by: str | None = None,
    history: pd.DataFrame | None = None,
    epoch: Rule | None = None,
) -> pd.DataFrame:
    """The methods of each dataset and noise shape, ranked on the noisy trials that all of them have finished.

    Only levels below `limit` count, where plain training still works. `by` names another column to rank by, such as
    "validation_accuracy", wherever all those trials have it; `ranked_by` says which was used. `mean` is always that of
    `metric`, and `difference`, `low` and `high` are its paired difference from the leader. The oracle takes no part.
    A method that lacks seeds at a level which another has finished comes last, with its `gap` and without a rank.
    """
    trials = labelled(choose(results, metric, history=history, epoch=epoch), metric, by or metric)
    ranks = ranks_within(trials, completeness(trials, metric), ranking_limits(trials, metric), metric, by)
    return ranks.drop(columns="by_seed")


def ranks_within(
    trials: pd.DataFrame, cells: pd.DataFrame, limits: Limits, metric: str, by: str | None
) -> pd.DataFrame:
    """The ranks among those labelled `trials` that belong to `cells`. `by_seed` has the means behind `mean`."""
    cells = cells[cells["method"] != ORACLE]
    cells = cells[cells.groupby(SETTING)["curve_id"].transform("nunique") > 1]
    counting = trials.dropna(subset=metric).merge(_entrants(cells, limits)[[*CELL, "needed"]], on=CELL)
    settings = dict(groups(counting, SETTING))

    rows = []
    for setting, curves in groups(curve_completeness(cells), SETTING):
        own = settings.get(setting, counting[:0])
        ranked_by = by if by and own[by].notna().all() else metric
        limit = limits.get(setting, np.inf)
        facts = {"recipe_difference": "", "ranked_by": ranked_by, "limit": limit if np.isfinite(limit) else np.nan}
        places: dict[str, dict[Any, Any]] = {}
        while own["curve_id"].nunique() > 1 and not (places := _places(own, metric, ranked_by)):
            own = own[own["curve_id"] != own["curve_id"].value_counts().idxmin()]  # they share too few seeds
        listed = [curve | facts | places.get(curve["curve_id"], {}) for curve in curves.to_dict("records")]
        listed = [row for row in listed if places or row["gap"]]
        rows += sorted(listed, key=lambda row: row.get("rank", np.inf))
    return pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(["rank", "seeds", "levels"], "Int64"))


def _entrants(cells: pd.DataFrame, limits: Limits) -> pd.DataFrame:
    """The cells that count, of the methods that have kept up. A method that failed at a rate must not hide it."""
    cells = below_limits(cells.assign(needed=needed_seeds(cells)), limits)
    is_noisy = cells["epsilon"] != 0
    cells = cells[is_noisy | ~is_noisy.groupby([cells[name] for name in SETTING]).transform("any")]
    is_enough = cells["seeds"] >= cells["needed"]
    is_reached = is_enough.groupby([cells[name] for name in (*SETTING, "epsilon")], dropna=False).transform("any")
    behind = cells.loc[is_reached & ~is_enough & (cells["gap"] != ""), "curve_id"]
    return cells[is_enough & ~cells["curve_id"].isin(behind)]


def _places(trials: pd.DataFrame, metric: str, by: str) -> dict[str, dict[Any, Any]]:
    """Each curve's rank in one setting, and its difference from the leader. Empty if they share too few seeds."""
    specs = dict(trials.drop_duplicates("curve_id")[["curve_id", "spec"]].to_numpy())
    seed_means, span = _seed_means(trials, metric, list(specs))
    if not seed_means.size:
        return {}
    scores = seed_means if by == metric else _seed_means(trials, by, list(specs))[0]
    ranks = pd.Series(-direction(by) * scores.mean(axis=0), list(specs)).round(12).rank(method="min").astype(int)
    leader = ranks.idxmin()
    means = pd.DataFrame(seed_means, columns=list(specs))
    behind = means.drop(columns=leader).sub(means[leader], axis=0).melt(var_name="curve_id", value_name="difference")
    differences = difference_statistics(behind, ["curve_id"]).set_index("curve_id")[DIFFERENCE].to_dict("index")
    return {
        curve_id: dict(zip(SPAN, span, strict=True))
        | {"rank": ranks[curve_id], "mean": means[curve_id].mean(), "by_seed": means[curve_id].to_numpy()}
        | {"recipe_difference": recipe_difference(spec, specs[leader])}
        | differences.get(curve_id, {})
        for curve_id, spec in specs.items()
    }


def _seed_means(trials: pd.DataFrame, column: str, curves: list[str]) -> tuple[np.ndarray, tuple[float, ...]]:
    """Means [seed, curve] over the levels that all `curves` have, for the seeds that all have at every one of them."""
    trials = trials.assign(labels=trials["labels_id"].astype(str))
    values = trials.pivot(index=["epsilon", "seed", "labels"], columns="curve_id", values=column)
    common_levels = values.groupby("epsilon", dropna=False).count().all(axis=1).sum()
    shared = values.dropna().reset_index()
    shared = shared[shared.groupby("seed")["seed"].transform("size") == common_levels]
    return means_over_levels(shared if shared["seed"].nunique() >= trials["needed"].max() else shared[:0], curves)
