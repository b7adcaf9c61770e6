"""The planned trials that have no row. A results table remembers them in its `attrs`, so they go wherever it goes."""

import json
from functools import lru_cache

import pandas as pd

from lnray_analysis.frames import GRID

_KEY = "unfinished"
_CURVE = ["curve_id", *GRID, "titles"]
_FILTERED_BY = ["curve_id", "dataset", "features", "noise", "spread", "method", "model", "epsilon", "seed"]
_COLUMNS = [*_CURVE, "epsilon", "seed", "failed", "unfinished"]


def with_unfinished(results: pd.DataFrame, plan: pd.DataFrame, failed: pd.Series) -> pd.DataFrame:
    """The same rows, which remember the trials of `plan` that are not among them. `failed` has the ids of failures."""
    absent = plan[~plan["trial_id"].isin(results["trial_id"])].drop_duplicates("trial_id")
    if absent.empty:
        return results
    absent = absent.reindex(columns=["trial_id", *_CURVE, "epsilon", "seed"])
    absent["failed"] = absent["trial_id"].isin(failed)
    absent["unfinished"] = ~absent["failed"]
    seeds = absent.groupby(["curve_id", "epsilon", "seed"], sort=False, dropna=False)[["failed", "unfinished"]].sum()
    note = {
        "curves": _lists(absent.drop_duplicates("curve_id")[_CURVE]),
        "seeds": _lists(seeds.reset_index()),
        "finished": {name: results[name].dropna().unique().tolist() for name in _FILTERED_BY},
    }
    results = results.copy(deep=False)
    # As text, because pandas copies `attrs` at every step.
    results.attrs = {_KEY: json.dumps(note)}
    return results


def unfinished_trials(results: pd.DataFrame) -> pd.DataFrame:
    """For each curve, ε and seed that lacks trials: how many have `failed`, and how many are `unfinished`.

    What was filtered out of `results` is left out here too: `results[results.epsilon < 0.5]` lacks nothing at 0.8.
    """
    if _KEY not in results.attrs:
        return pd.DataFrame(columns=_COLUMNS)
    absent, finished = _read(results.attrs[_KEY])
    for name, values in finished.items():
        filtered_out = set(values).difference(results[name].unique().tolist())
        absent = absent[~absent[name].isin(filtered_out)]
    return absent


def _lists(table: pd.DataFrame) -> dict[str, list[object]]:
    return {str(name): column.astype(object).where(column.notna(), None).tolist() for name, column in table.items()}


@lru_cache(maxsize=4)
def _read(text: str) -> tuple[pd.DataFrame, dict[str, list[object]]]:
    note = json.loads(text)
    absent = pd.DataFrame(note["curves"]).merge(pd.DataFrame(note["seeds"]), on="curve_id")
    return absent.astype(dict.fromkeys(["classes", "spread", "epsilon"], float)), note["finished"]
