"""Options and epochs chosen on the validation split. The test set takes no part in a choice."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd

from lnray_analysis.frames import LABELS, SETTING, VALIDATION, groups
from lnray_analysis.labels import labelled
from lnray_analysis.naming import shown_name
from lnray_analysis.specs import TUNED, is_version, options, parsed

_LAST_EPOCH_ONLY = ("noisy_likelihood", "auroc", "selection_precision", "selection_recall", "extra")


def select_options(results: pd.DataFrame) -> pd.DataFrame:
    """For each ε and seed, the trial whose method, model and training options did best on the validation split.

    The curves of one method and model on one dataset and noise shape compete, and become one new curve whose contested
    options read "tuned"; `chosen` names each row's winner. A cell counts once all its candidates have finished.
    Curves with different titles or different versions of their code don't compete, nor does a method that is told the
    noise with one that isn't.
    """
    results = _validated(results)
    results["entrant"] = entrants(results)
    tuned = []
    for _, rivals in groups(results, [*SETTING, "entrant"]):
        curves = rivals.drop_duplicates("curve_id")
        cells = rivals.groupby(["epsilon", "seed"], dropna=False)[VALIDATION]
        winners = rivals.loc[cells.idxmax()[cells.size() == len(curves)]]
        winners = winners.assign(chosen=winners["method_label"], candidates=len(curves))
        if len(curves) > 1:
            common = common_options(curves)
            winners = winners.assign(
                curve_id=_digest(*sorted(curves["curve_id"])),
                spec=[json.dumps(parsed(spec) | common) for spec in winners["spec"]],
                variant="options chosen on validation",
            )
        tuned.append(winners)
    return _as_new_curves(pd.concat(tuned).drop(columns="entrant"))


def select_epoch(results: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Each trial at its recorded epoch of best validation accuracy, the earliest of equals, as a new curve.

    `epoch` is the chosen one. Metrics that the history doesn't hold become null.
    """
    results = _validated(results)
    history = history.reindex(columns=history.columns.union(["trial_id", "epoch", VALIDATION], sort=False))
    history = history[history["trial_id"].isin(results["trial_id"])].dropna(subset=VALIDATION)
    if history.empty:
        raise ValueError("the history holds no validation accuracy for these trials")
    best = history.sort_values([VALIDATION, "epoch"], ascending=[False, True]).drop_duplicates("trial_id")
    results = results.assign(**{name: np.nan for name in _LAST_EPOCH_ONLY if name in results})
    stopped = results.drop(columns=best.columns.drop("trial_id"), errors="ignore").merge(best, on="trial_id")
    specs = [parsed(spec) for spec in stopped["spec"]]
    stopped = stopped.assign(
        curve_id=[_digest(curve_id, "stopped") for curve_id in stopped["curve_id"]],
        spec=[json.dumps(spec | {"train": (spec.get("train") or {}) | {"epochs": TUNED}}) for spec in specs],
    )
    return _as_new_curves(stopped)


def entrants(results: pd.DataFrame) -> pd.Series:
    """For each trial, a key that is equal for curves whose methods and models differ only in tunable options."""
    told = results.groupby("curve_id")["told_noise"].any()
    keys = {}
    for curve in results.drop_duplicates("curve_id", keep="last").to_dict("records"):
        identity: list[Any] = [bool(told[curve["curve_id"]])]
        for part in ("method", "model"):
            versions = {name: value for name, value in options(curve["spec"], part).items() if is_version(name)}
            identity += [str(curve[part]), shown_name(curve, part), versions]
        keys[curve["curve_id"]] = json.dumps(identity, sort_keys=True)
    return results["curve_id"].map(keys)


def common_options(rivals: pd.DataFrame) -> dict[str, Any]:
    """The method, model and training parts of the rivals' specifications, with "tuned" wherever they differ."""
    specs = [parsed(spec) for spec in rivals.drop_duplicates("curve_id")["spec"]]
    return {part: _common([spec.get(part) for spec in specs]) for part in ("method", "model", "train")}


def _validated(results: pd.DataFrame) -> pd.DataFrame:
    results = labelled(results, VALIDATION).dropna(subset=VALIDATION)
    if results.empty:
        raise ValueError("no trial has a validation accuracy: give the dataset a validation_size")
    return results


def _as_new_curves(results: pd.DataFrame) -> pd.DataFrame:
    return results.drop(columns=LABELS).reset_index(drop=True)


def _common(values: list[Any]) -> Any:
    if all(isinstance(value, dict) for value in values):
        names = dict.fromkeys(name for value in values for name in value)
        return {name: _common([value.get(name) for value in values]) for name in names}
    return values[0] if all(value == values[0] for value in values) else TUNED


def _digest(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]
