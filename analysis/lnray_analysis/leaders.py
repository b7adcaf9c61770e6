"""Which method leads under each noise and rate. Every table's bold comes from here."""

import numpy as np
import pandas as pd

from lnray_analysis.frames import ORACLE, SETTING, direction, groups, is_share
from lnray_analysis.seeds import CONFIDENCE, p_value

LEADERS_NOTE = (
    "Bold is the best mean on the seeds that all have finished, and underlined are those that a paired t-test "
    "cannot tell from it at the 5% level."
)
COLUMNS = ["best", "tied", "p_value", "paired_seeds"]


def with_leaders(cells: pd.DataFrame, trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """`cells` of a curve and an ε each, with who is `best`, and who is `tied` with it by its `p_value`.

    The methods of a cell are compared on the seeds that they share. Where any has several seeds, one with a single
    seed takes no part. Nor does the oracle.
    """
    rows = []
    for (*_, epsilon), own in groups(trials[trials["method"] != ORACLE].dropna(subset=metric), [*SETTING, "epsilon"]):
        scores = direction(metric) * own.pivot(index="seed", columns="curve_id", values=metric)
        scores = scores.loc[:, scores.count() >= min(2, len(scores))]
        paired = scores.dropna()
        if scores.shape[1] < 2 or len(paired) < min(2, len(scores)):
            continue
        # Means that a table shows as equal are equally good.
        means = (100 * paired.mean()).map(lambda mean: round(mean, 1)) if is_share(metric) else paired.mean().round(9)
        leader = paired[paired.mean().idxmax()]
        for curve_id, values in paired.items():
            chance = np.nan if curve_id == leader.name else p_value((values - leader).to_numpy())
            is_best = bool(means[curve_id] == means.max())
            rows.append((curve_id, epsilon, is_best, not is_best and chance >= 1 - CONFIDENCE, chance, len(paired)))
    found = pd.DataFrame(rows, columns=["curve_id", "epsilon", *COLUMNS]).astype(cells[["curve_id", "epsilon"]].dtypes)
    cells = cells.merge(found, how="left", on=["curve_id", "epsilon"])
    marks = {name: cells[name].isin([True]) for name in ("best", "tied")}
    return cells.assign(**marks, paired_seeds=cells["paired_seeds"].astype(float).fillna(0).astype(int))


def leaders_note(cells: pd.DataFrame) -> str:
    if not cells["best"].any():
        return ""
    seeds = cells.loc[cells["best"], "paired_seeds"]
    if seeds.max() == 1:
        return "Bold is the best, which one seed cannot test."
    if (seeds == cells.loc[cells["best"], "seeds"]).all():
        return LEADERS_NOTE.replace(" on the seeds that all have finished", "")
    count = f"{seeds.min()}" + f" to {seeds.max()}" * bool(seeds.min() < seeds.max())
    return LEADERS_NOTE.replace("the seeds", f"the {count} seeds")
