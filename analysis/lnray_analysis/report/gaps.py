"""What a sweep asked for and doesn't have."""

from typing import NamedTuple

import pandas as pd

from lnray_analysis.frames import groups
from lnray_analysis.render.text import listed
from lnray_analysis.specs import parsed

_NAMES = ["dataset", "features", "noise", "spread", "method", "model", "variant"]


class Failure(NamedTuple):
    cause: str
    trials: int
    curves: str
    traceback: str


class Gaps(NamedTuple):
    """Counts of trials; failures by cause; a row for each curve with missing trials; each curve's unfinished count."""

    done: int
    failed: int
    missing: int
    failures: list[Failure]
    missing_curves: pd.DataFrame
    unfinished: pd.Series


def find_gaps(results: pd.DataFrame, failures: pd.DataFrame, plan: pd.DataFrame) -> Gaps:
    finished = results.get("trial_id", [])
    columns = ["trial_id", "curve_id", "epsilon", "seed", "titles", *_NAMES]
    # A trial that failed and then finished has not failed, and one that failed twice counts once.
    failures, plan = (
        table[~table["trial_id"].isin(finished)].drop_duplicates("trial_id", keep="last")
        for table in (failures.reindex(columns=[*columns, "cause", "traceback"]), plan.reindex(columns=columns))
    )
    missing = plan[~plan["trial_id"].isin(failures["trial_id"])]
    causes = [
        Failure(
            str(cause),
            len(own),
            listed([_name(curve) for _, curve in own.drop_duplicates("curve_id").iterrows()]),
            str(own["traceback"].fillna("").iloc[0]),
        )
        for cause, own in groups(failures, "cause")
    ]
    rows = [
        [_name(own.iloc[0]), len(own), _values(own["epsilon"]), _values(own["seed"])]
        for _, own in groups(missing, "curve_id")
    ]
    return Gaps(
        len(results),
        len(failures),
        len(missing),
        sorted(causes, key=lambda failure: -failure.trials),
        pd.DataFrame(rows, columns=["Curve", "Missing trials", "At ε", "Of seeds"]),
        pd.Series([*missing["curve_id"], *failures["curve_id"]]).value_counts(),
    )


def _name(trial: pd.Series) -> str:
    parts = {name: value for name, value in trial[_NAMES].dropna().items() if value != ""}
    parts |= {name: title for name, title in parsed(trial["titles"]).items() if title}
    return " · ".join(f"s={value:g}" if name == "spread" else value for name, value in parts.items())


def _values(column: pd.Series) -> str:
    return ", ".join(f"{value:.15g}" for value in sorted(column.dropna().unique()))
