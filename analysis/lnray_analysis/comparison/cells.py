"""The numbers of a comparison."""

from collections import Counter

import pandas as pd

from lnray_analysis.frames import BASELINE, LABELS, groups
from lnray_analysis.leaders import with_leaders
from lnray_analysis.render.text import counted
from lnray_analysis.seeds import half_width

_CURVE = ["curve_id", *LABELS, "dataset", "noise", "method", "told_noise", "chosen_by"]


def comparison_cells(trials: pd.DataFrame, tipping: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row for each curve and ε of the labelled `trials`, whose tipping points are `tipping`."""
    levels = trials.groupby(["curve_id", "epsilon"], sort=False, dropna=False)
    cells = levels.agg(
        realized_epsilon=("realized_epsilon", "mean"),
        mean=(metric, "mean"),
        std=(metric, "std"),
        seeds=(metric, "count"),
        draws=("candidates", "min"),
        chosen=("chosen", _tally),
    ).reset_index()
    half = half_width(cells.pop("std").to_numpy(), cells["seeds"].to_numpy())
    place = list(cells).index("seeds")
    cells.insert(place, "low", cells["mean"] - half)
    cells.insert(place + 1, "high", cells["mean"] + half)

    curves = trials.drop_duplicates("curve_id")[_CURVE].merge(tipping[["curve_id", "at_chance"]])
    cells = with_leaders(curves.merge(cells, on="curve_id"), trials, metric).drop(columns="curve_id")
    cells["method_label"] = _without_lone_baseline(cells)
    return cells.assign(best=cells["best"] & ~cells["at_chance"], tied=cells["tied"] & ~cells["at_chance"])


def _tally(chosen: pd.Series) -> str:
    """The options that the seeds chose, such as "q=0.4 (2 seeds); q=0.7 (1 seed)"."""
    names = [name if isinstance(name, str) and name else "defaults" for name in chosen]
    if len(set(names)) == 1:
        return names[0]
    return "; ".join(f"{name} ({counted(count, 'seed')})" for name, count in Counter(names).most_common())


def _without_lone_baseline(cells: pd.DataFrame) -> pd.Series:
    """Where only models are compared, "ce, Trees" and "ce, Linear" become "Trees" and "Linear"."""
    labels = cells["method_label"].copy()
    prefix = f"^{BASELINE}, "
    for _, dataset in groups(cells, "dataset_label"):
        own = dataset["method_label"]
        if own.str.match(prefix).all():
            labels[dataset.index] = own.str.replace(prefix, "", regex=True)
    return labels
