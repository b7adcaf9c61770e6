"""Carry a sweep's plan with its results, so that tables can mark the trials that have no row.

The plan is a table of trials, each with a `status`: "finished", "failed" or "unfinished". The results keep it in their
`attrs`, which pandas hands on through filters and most other steps.
"""

import json
from functools import lru_cache

import numpy as np
import pandas as pd

from lnray_analysis.results.draws import ONE_SEED, tuned_spec
from lnray_analysis.results.grouping import is_among
from lnray_analysis.results.schema import COMPONENTS, GRID

_ATTRIBUTE = "plan"
_CURVE_COLUMNS = ["curve_id", *GRID, "titles", "spec"]
_NUMBERS = ["classes", "spread", "epsilon"]
# The columns by which a user's filter can leave out whole curves.
_CURVE_FILTERS = ["curve_id", *COMPONENTS, "spread"]


def with_plan(results: pd.DataFrame, plan: pd.DataFrame, failed_ids: pd.Series) -> pd.DataFrame:
    """Return the same rows, which remember the `plan` if any trial of it is not among them.

    The plan has a row for each trial, with the columns of the results that describe it, and its curve's `spec`.
    """
    plan = plan.drop_duplicates("trial_id")
    is_finished = is_among(plan["trial_id"], results["trial_id"])
    if is_finished.all():
        return results
    has_failed = plan["trial_id"].isin(failed_ids)
    status = np.select([is_finished, has_failed], ["finished", "failed"], default="unfinished")
    tables = {"trials": plan[ONE_SEED].assign(status=status), "curves": _planned_curves(plan)}

    results = results.copy(deep=False)
    # It is kept as text, because pandas copies `attrs` at every step, and text costs nothing to copy.
    results.attrs = {_ATTRIBUTE: json.dumps({name: _as_lists(table) for name, table in tables.items()})}
    return results


def missing_trials(results: pd.DataFrame) -> pd.DataFrame:
    """Return the planned trials of `results` that have no row, with their `status` and their curves' columns.

    What was filtered out of `results` is left out here too: `results[results.epsilon < 0.5]` lacks nothing at 0.8.
    pandas doesn't say what a filter asked for. So a value, such as a method or an ε, counts as filtered out if the
    plan has finished trials with it and `results` has none.
    """
    if _ATTRIBUTE not in results.attrs:
        return pd.DataFrame(columns=[*_CURVE_COLUMNS, "epsilon", "seed", "status"])
    plan = _read_plan(results.attrs[_ATTRIBUTE])
    is_finished = plan["status"] == "finished"
    finished, missing = plan[is_finished], plan[~is_finished]

    # Only the curves that are still there can show that an ε or a seed was filtered out.
    of_remaining_curves = finished[is_among(finished["curve_id"], results["curve_id"])]
    for column in ("epsilon", "seed"):
        filtered_out = _values_gone(of_remaining_curves[column], results[column])
        missing = missing[~missing[column].isin(filtered_out)]
        finished = finished[~finished[column].isin(filtered_out)]

    # A curve that had finished only such levels or seeds went with them. Any other that is gone was filtered out.
    finished_curves = finished.drop_duplicates("curve_id")
    for column in _CURVE_FILTERS:
        filtered_out = _values_gone(finished_curves[column], results[column]).dropna()
        missing = missing[~missing[column].isin(filtered_out)]
    return missing


def _values_gone(before: pd.Series, after: pd.Series) -> pd.Series:
    """Return the distinct values that are in `before` and not in `after`."""
    return before[~is_among(before, after)].drop_duplicates()


def _planned_curves(plan: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each curve of the plan. A tuned one has the `spec` that `best_draws` gives its results."""
    curves = plan.drop_duplicates("curve_id").reindex(columns=[*_CURVE_COLUMNS, "search"])
    specs = [
        tuned_spec(spec, search) if isinstance(spec, str) and isinstance(search, str) else spec
        for spec, search in zip(curves["spec"], curves["search"], strict=True)
    ]
    return curves.assign(spec=specs)[_CURVE_COLUMNS]


def _as_lists(table: pd.DataFrame) -> dict[str, list[object]]:
    """Return the columns of `table` as lists that JSON can hold."""
    return {str(name): column.astype(object).where(column.notna(), None).tolist() for name, column in table.items()}


@lru_cache(maxsize=4)
def _read_plan(text: str) -> pd.DataFrame:
    """Turn a plan's JSON into a table with a row for each trial, which has its curve's columns too."""
    tables = json.loads(text)
    plan = pd.DataFrame(tables["curves"]).merge(pd.DataFrame(tables["trials"]), on="curve_id")
    return plan.astype(dict.fromkeys(_NUMBERS, float))
