"""Count how much of what was planned is there. Every table, figure and finding reads that here.

A *cell* is one curve at one ε. Of five planned seeds, two may have failed and one be unfinished. The cell then has
2 `seeds` of 5 `planned_seeds`, and its `gap` reads "2 of 5 seeds: 2 trials failed, 1 unfinished".
"""

from typing import Any

import numpy as np
import pandas as pd

from lnray_analysis.render.phrases import range_text
from lnray_analysis.results.borrowed_labels import with_borrowed_labels
from lnray_analysis.results.draws import is_from_history
from lnray_analysis.results.grouping import groups, records
from lnray_analysis.results.labels import in_order
from lnray_analysis.results.planned_trials import missing_trials
from lnray_analysis.results.recipes import recipe_labels
from lnray_analysis.results.schema import CELL, CONTEST, DETECTION, GRID, HELP, LABELS
from lnray_output.text import counted

# The columns that describe a curve in the tables made here.
CURVE = ["curve_id", *GRID, *LABELS, *HELP, "chosen_by"]
SEEDS_TO_COMPARE = 2
# The columns that count missing trials, and the words for each.
CAUSES = {
    "failed": "failed",
    "unfinished": "unfinished",
    "lost_history": "with a lost history",
    "before_detection": "from before lnray scored detection",
}
HOW_TO_GET_DETECTION = "To score those as detectors, run the sweep again with another --out."


def completeness(trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return a row for each planned cell of the labelled `trials`, also where nothing has finished.

    Each has `seeds`, `planned_seeds`, a count for each of the `CAUSES`, and a `gap`, which is "" if the cell is whole.
    A trial that finished without this metric, as `ce` does without a selection, was not planned to have it.
    """
    missing = missing_trials(trials)
    curves = _all_curves(trials, missing)
    counts = _counts_by_cell(trials, missing, metric)
    cells = in_order(curves.merge(counts, on="curve_id"))
    return cells.assign(gap=_gap_texts(cells))


def _all_curves(trials: pd.DataFrame, missing: pd.DataFrame) -> pd.DataFrame:
    """Return a labelled row for each curve that has finished or missing trials."""
    curves = trials.drop_duplicates("curve_id")
    if not missing.empty:
        without_results = missing[~missing["curve_id"].isin(curves["curve_id"])].drop_duplicates("curve_id")
        curves = pd.DataFrame([*records(curves), *with_borrowed_labels(without_results, curves)])
    return curves[CURVE].assign(recipe_label=recipe_labels(curves)).astype({"recipe_label": str})


def _counts_by_cell(trials: pd.DataFrame, missing: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Count each cell's `seeds` that have a value, its `planned_seeds`, and its missing trials by their cause."""
    planned = trials[[*CELL, "seed"]].assign(seeds=trials[metric].notna(), lost_history=trials["lost_history"])
    planned["before_detection"] = is_before_detection(trials, metric)
    planned = planned[planned["seeds"] | (planned["lost_history"] > 0) | planned["before_detection"]]
    if not missing.empty:
        causes = {status: missing["status"] == status for status in ("failed", "unfinished")}
        planned = pd.concat([planned, missing[[*CELL, "seed"]].assign(**causes)])

    counts = planned.reindex(columns=["seeds", *CAUSES]).astype(float).fillna(0).astype(int)
    by_cell = counts.assign(**planned[[*CELL, "seed"]]).groupby(CELL, sort=False, dropna=False)
    cells = by_cell[["seeds", *CAUSES]].sum()
    cells.insert(1, "planned_seeds", by_cell["seed"].nunique())
    return cells.reset_index()


def is_before_detection(trials: pd.DataFrame, metric: str) -> pd.Series:
    """Mark the trials that lack a metric of detection because a release without it stored them.

    Any later trial has one, if it has both right and wrong labels, predicts them, and is read at its last epoch.
    """
    if metric not in DETECTION or "train_accuracy" not in trials:
        return pd.Series(False, trials.index)
    has_both_kinds = trials["realized_epsilon"].between(0, 1, inclusive="neither")
    return trials[metric].isna() & has_both_kinds & trials["train_accuracy"].notna() & ~is_from_history(trials)


def curve_completeness(cells: pd.DataFrame) -> pd.DataFrame:
    """Sum up the `completeness` of `cells` in one row for each curve.

    `unreached` is a curve's smallest planned ε without any result, or infinite if it has results at every ε.
    """
    empty_levels = cells["epsilon"].where(cells["seeds"] == 0, np.inf)
    totals = (
        cells.assign(unreached=empty_levels)
        .groupby("curve_id")
        .agg(
            unreached=("unreached", "min"),
            fewest_seeds=("seeds", "min"),
            most_seeds=("seeds", "max"),
            **{cause: (cause, "sum") for cause in CAUSES},
            planned_seeds=("planned_seeds", "max"),
        )
    )
    curves = cells.drop_duplicates("curve_id")[[*CURVE, "recipe_label"]]
    curves = curves.join(totals, on="curve_id").reset_index(drop=True)
    seed_ranges = [range_text(ends) for ends in curves[["fewest_seeds", "most_seeds"]].to_numpy()]
    gaps = _gap_texts(curves.assign(seeds=seed_ranges))
    return curves.assign(gap=gaps).drop(columns=["fewest_seeds", "most_seeds"])


def needed_seeds(cells: pd.DataFrame) -> pd.Series:
    """Return how many seeds each cell needs to be compared with its rivals: two, unless each was planned with one."""
    most_planned = cells.groupby([*CONTEST, "epsilon"], dropna=False)["planned_seeds"].transform("max")
    return most_planned.clip(upper=SEEDS_TO_COMPARE)


def gap_note(cells: pd.DataFrame, by: str = "method_label") -> str:
    """Return a sentence that names each method, or each other label `by`, that lacks trials among `cells`.

    If all gaps are on one of several datasets, or under one of several noises, the fault may lie there: it says so.
    """
    lacking = _lacking_trials(cells)
    if lacking.empty:
        return ""
    where = ""
    for label, preposition in {"dataset_label": "on", "noise_label": "under"}.items():
        if label != by and lacking[label].nunique() == 1 and cells[label].nunique() > 1:
            where += f" {preposition} {lacking[label].iloc[0]}"
    cases = [f"{name} ({causes_text(rows[list(CAUSES)].sum())})" for name, rows in groups(lacking, by)]
    note = f"Incomplete{where}: {'; '.join(cases)}."
    if lacking["before_detection"].any():
        note += f" {HOW_TO_GET_DETECTION}"
    return note


def causes_text(counts: Any) -> str:
    """Word the counts of the `CAUSES` that are not 0, as in "2 trials failed, 1 unfinished"."""
    phrases: list[str] = []
    for cause, words in CAUSES.items():
        if counts[cause]:
            # Only the first count names what is counted.
            amount = f"{counts[cause]:,}" if phrases else counted(counts[cause], "trial")
            phrases.append(f"{amount} {words}")
    return ", ".join(phrases)


def _lacking_trials(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that lack some trials, for any cause."""
    return table[table[list(CAUSES)].to_numpy().any(axis=1)]


def _gap_texts(table: pd.DataFrame) -> pd.Series:
    """Word the `gap` of each cell or curve."""
    lacking = _lacking_trials(table)
    texts = [
        f"{row['seeds']} of {counted(row['planned_seeds'], 'seed')}: {causes_text(row)}" for row in records(lacking)
    ]
    return pd.Series(texts, lacking.index, dtype=object).reindex(table.index, fill_value="")
