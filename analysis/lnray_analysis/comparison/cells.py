"""The numbers of a comparison."""

from collections import Counter

import pandas as pd

from lnray_analysis.contenders import STOPPED_PREFIX
from lnray_analysis.frames import BASELINE, LABELS, ORACLE, SETTING, direction, groups, is_share
from lnray_analysis.render.text import counted
from lnray_analysis.seeds import half_width

_CURVE = ["curve_id", *LABELS, "dataset", "noise", "method", "told_noise"]


def comparison_cells(trials: pd.DataFrame, tipping: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row for each curve and ε of the contenders' `trials`, whose tipping points are `tipping`."""
    levels = trials.groupby(["curve_id", "epsilon"], sort=False, dropna=False)
    cells = levels.agg(
        realized_epsilon=("realized_epsilon", "mean"),
        mean=(metric, "mean"),
        std=(metric, "std"),
        seeds=(metric, "count"),
        chosen=("chosen", _tally),
    ).reset_index()
    half = half_width(cells.pop("std").to_numpy(), cells["seeds"].to_numpy())
    place = list(cells).index("seeds")
    cells.insert(place, "low", cells["mean"] - half)
    cells.insert(place + 1, "high", cells["mean"] + half)

    curves = trials.drop_duplicates("curve_id")[_CURVE].merge(tipping[["curve_id", "at_chance"]])
    cells = curves.merge(cells, on="curve_id").drop(columns="curve_id")
    cells["method_label"] = _without_lone_baseline(cells)
    return cells.assign(best=_best(cells, metric))


def _tally(chosen: pd.Series) -> str:
    """The options that the seeds chose, such as "gce, q=0.4 (2 seeds); gce, q=0.7 (1 seed)"."""
    names = list(chosen)
    if len(set(names)) == 1:
        return names[0]
    return "; ".join(f"{name} ({counted(count, 'seed')})" for name, count in Counter(names).most_common())


def _without_lone_baseline(cells: pd.DataFrame) -> pd.Series:
    """Where only models are compared, "ce, Trees" and "ce, Linear" become "Trees" and "Linear"."""
    labels = cells["method_label"].copy()
    prefix = f"^({STOPPED_PREFIX})?{BASELINE}, "
    for _, dataset in groups(cells, "dataset_label"):
        own = dataset["method_label"]
        if own.str.match(prefix).all():
            labels[dataset.index] = own.str.replace(prefix, r"\1", regex=True)
    return labels


def _best(cells: pd.DataFrame, metric: str) -> pd.Series:
    """The best of several means under the same noise. The oracle and models that learnt nothing can't be best."""
    score = (direction(metric) * cells["mean"]).where(cells["method"] != ORACLE)
    # Means that the table shows as equal are equally good.
    score = (100 * score).map(lambda value: round(value, 1)) if is_share(metric) else score.round(9)
    rivals = cells.assign(score=score).groupby([*SETTING, "epsilon"], dropna=False)["score"]
    return (score == rivals.transform("max")) & (rivals.transform("count") > 1) & ~cells["at_chance"]
