"""List for the report what a sweep asked for and doesn't have."""

from typing import NamedTuple

import pandas as pd

from lnray_analysis.render.phrases import listed
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.results.completeness import CAUSES, causes_text, curve_completeness
from lnray_analysis.results.grouping import groups, is_among
from lnray_analysis.results.schema import LABELS

_MOST_NAMED_CURVES = 12


class FailureCause(NamedTuple):
    """One cause of failure: how many `trials` it hit, the names of their `curves`, and the first `traceback`."""

    cause: str
    trials: int
    curves: str
    traceback: str


class MissingTrials(NamedTuple):
    """The report's section on what is missing.

    `summary` counts the missing trials by cause, and is empty without any. `curves` is a table of the incomplete
    ones, and `without_history` names those that have lost a history.
    """

    summary: str
    failures: list[FailureCause]
    curves: pd.DataFrame
    without_history: str


def list_missing_trials(sweep: SweepAnalysis, failures: pd.DataFrame) -> MissingTrials:
    """Collect what is missing. `failures` has the latest failure of each trial that has no result."""
    incomplete_cells = sweep.cells[sweep.cells["gap"] != ""]
    summary = causes_text(incomplete_cells[list(CAUSES)].sum())
    curves = sweep.cells[["curve_id", *LABELS]].drop_duplicates().to_numpy()
    names = {curve_id: " · ".join(labels) for curve_id, *labels in curves}

    causes = []
    failures = failures.reindex(columns=["curve_id", "cause", "traceback"]).fillna("")
    for cause, trials in groups(failures, "cause"):
        causes.append(FailureCause(str(cause), len(trials), _curves_text(trials, names), trials["traceback"].iloc[0]))
    causes.sort(key=lambda cause: cause.trials, reverse=True)
    without_history = _curves_text(_trials_without_history(sweep), names)
    return MissingTrials(summary, causes, _incomplete_curves(sweep.cells), without_history)


def _curves_text(trials: pd.DataFrame, names: dict[str, str]) -> str:
    """List the curves of these trials, by the `names` of their ids."""
    curve_names = [names[curve_id] for curve_id in trials["curve_id"].unique() if curve_id in names]
    return listed(curve_names, _MOST_NAMED_CURVES)


def _incomplete_curves(cells: pd.DataFrame) -> pd.DataFrame:
    """Return a table of text with each incomplete curve, its gap, and the levels at which it lacks trials."""
    curves = curve_completeness(cells).query("gap != ''")
    levels = cells[cells["gap"] != ""].groupby("curve_id")["epsilon"].agg(_levels_text)
    table = curves[[*LABELS, "gap"]].assign(levels=curves["curve_id"].map(levels))
    return table.set_axis(["Dataset", "Noise", "Method", "Has", "Lacks some at ε"], axis=1)


def _levels_text(levels: pd.Series) -> str:
    return ", ".join(f"{level:g}" for level in levels.dropna())


def _trials_without_history(sweep: SweepAnalysis) -> pd.DataFrame:
    """Return the trials that have lost their history. One that has a training loss had a history."""
    trials = sweep.at_last_epoch
    if "trial_id" not in sweep.history or "train_loss" not in trials:
        return trials[:0]
    has_history = is_among(trials["trial_id"], sweep.history["trial_id"])
    return trials[trials["train_loss"].notna() & ~has_history]
