"""Keep, of a tuned curve's random draws of options, the one that each seed's validation accuracy chose.

The test set takes no part in the choice. The column `chosen_by` says in words what was chosen and on which labels,
such as "last epoch; draw chosen on noisy validation labels".
"""

import json
from typing import Any

import numpy as np
import pandas as pd

from lnray_analysis.render.phrases import join_nonempty
from lnray_analysis.results.schema import CELL
from lnray_analysis.results.specifications import options, parse_json

VALIDATION = "validation_accuracy"
# The ways to read a trial. The words of `chosen_by` begin with these, except for `STOPPED`.
LAST = "last epoch"
AS_RETURNED = "as returned"  # the method has no history from which to choose an epoch
STOPPED = "stopped"  # at the epoch that validation chose
LAST_TEN = "mean of the last ten epochs"
BEST = "best recorded epoch, chosen on the test set"

# The draws that compete with each other agree in these columns.
ONE_SEED = [*CELL, "seed"]


def best_draws(results: pd.DataFrame, readings: pd.Series | None = None) -> pd.DataFrame:
    """Return one row for each curve, ε and seed. Each of the `readings` is `LAST` (the default) or another way to read.

    The result has `chosen_by`, the draw's options in `chosen`, and the number of draws in `candidates`.
    A row that has been through this before keeps its draw.
    """
    is_new = results["chosen_by"].isna()
    if readings is not None:
        results = _with_new_readings(results, readings[~is_new & (readings != LAST)])
    if not is_new.any():
        return results.astype({"chosen_by": str})

    reading = LAST if readings is None else readings
    chosen = results[is_new].assign(reading=reading, chosen=results["variant"], candidates=1)
    if chosen["draw"].notna().any():
        chosen = _best_of_each_seed(chosen)
    is_tuned = chosen.groupby("curve_id", dropna=False)["candidates"].transform("max") > 1
    facts = chosen.pop("reading").tolist(), is_tuned.tolist(), _validation_labels(chosen).tolist()
    chosen["chosen_by"] = list(map(_rule_text, *facts))

    if not is_new.all():
        chosen = pd.concat([results[~is_new], chosen]).sort_index()
    return chosen.reset_index(drop=True)


def is_from_history(rows: pd.DataFrame) -> pd.Series:
    """Mark the rows that are read from their histories, and not at their end. A curve without results is not."""
    rules = rows["chosen_by"].astype(str)
    return (rules != "") & ~rules.str.startswith((LAST, AS_RETURNED))


def is_stopped(rows: pd.DataFrame) -> pd.Series:
    """Mark the rows that are at an epoch which validation chose."""
    return is_from_history(rows) & ~rows["chosen_by"].astype(str).str.startswith((LAST_TEN, BEST))


def tuned_spec(spec: Any, search: Any) -> str:
    """Return the specification of a whole tuned curve, given that of one draw and its column `search`.

    Each distribution stands in place of the value that was drawn from it.
    """
    parts = parse_json(spec)
    for path, text in _distributions(search).items():
        parts = _with_value(parts, path.split("."), text)
    return json.dumps(parts)


def _with_new_readings(results: pd.DataFrame, readings: pd.Series) -> pd.DataFrame:
    """Reword `chosen_by` in the rows of `readings`, whose draws were chosen earlier, at the last epoch."""
    if readings.empty:
        return results
    rows = results.loc[readings.index]
    rules = results["chosen_by"].copy()
    rules.loc[rows.index] = [
        rule.replace(LAST, _rule_text(reading, False, labels))
        for rule, reading, labels in zip(rows["chosen_by"], readings, _validation_labels(rows), strict=True)
    ]
    return results.assign(chosen_by=rules)


def _best_of_each_seed(draws: pd.DataFrame) -> pd.DataFrame:
    """Keep each seed's draw of best validation accuracy, the earliest of equals, and count its `candidates`."""
    draws = draws.assign(candidates=draws.groupby(ONE_SEED, dropna=False)["seed"].transform("size"))
    scores = draws[VALIDATION].astype(float) if VALIDATION in draws else pd.Series(np.nan, draws.index)
    if scores[draws["candidates"] > 1].isna().any():
        raise ValueError(f"the results have several draws for a seed, and no {VALIDATION} to choose one by")
    best_first = draws.assign(score=scores).sort_values(["score", "draw"], ascending=[False, True])
    winners = draws.loc[best_first.drop_duplicates(ONE_SEED).index].sort_index()
    return _described_as_tuned(winners, draws)


def _described_as_tuned(winners: pd.DataFrame, draws: pd.DataFrame) -> pd.DataFrame:
    """Give all `winners` of a tuned curve one `spec` and one `variant`, which name the distributions."""
    first_draws = draws.dropna(subset="draw").sort_values("draw", kind="stable").drop_duplicates("curve_id")
    specs, variants = {}, {}
    for draw in first_draws.to_dict("records"):
        specs[draw["curve_id"]] = tuned_spec(draw["spec"], draw["search"])
        pieces = [draw["variant"]] if pd.notna(draw["variant"]) else []
        for path, text in _distributions(draw["search"]).items():
            option = path.partition(".")[2]
            pieces.append(f"{option}={text}")
        variants[draw["curve_id"]] = join_nonempty(", ", pieces)

    is_drawn = winners["draw"].notna()
    return winners.assign(
        spec=winners["curve_id"].map(specs).where(is_drawn, winners["spec"]),
        variant=winners["curve_id"].map(variants).where(is_drawn, winners["variant"]),
    )


def _distributions(search: Any) -> dict[str, str]:
    """Return the distributions in a cell of the column `search`, such as {"method.q": "uniform(0.1, 0.9)"}."""
    texts = {}
    for path, distribution in parse_json(search).get("space", {}).items():
        for kind, arguments in distribution.items():
            texts[path] = f"{kind}({', '.join(map(json.dumps, arguments))})"
    return texts


def _with_value(nested: Any, path: list[str], value: str) -> Any:
    """Return a copy of the `nested` dictionaries that has `value` at the end of `path`."""
    if not path or not isinstance(nested, dict):
        return value
    name, *rest = path
    return nested | {name: _with_value(nested.get(name, {}), rest, value)}


def _validation_labels(rows: pd.DataFrame) -> pd.Series:
    """Say for each row whether its validation labels are "noisy" or "clean"."""
    specs = rows[["curve_id", "spec"]].drop_duplicates("curve_id").set_index("curve_id")["spec"]
    kinds = specs.map(lambda spec: options(spec, "dataset").get("validation_labels", "noisy"))
    return rows["curve_id"].map(kinds)


def _rule_text(reading: str, is_tuned: bool, labels: str) -> str:
    """Word one row's `chosen_by`."""
    if reading == STOPPED:
        what = "draw and epoch" if is_tuned else "epoch"
        return f"{what} chosen on {labels} validation labels"
    if is_tuned:
        return f"{reading}; draw chosen on {labels} validation labels"
    return reading
