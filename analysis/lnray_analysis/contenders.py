"""Each method at its best, as far as a validation split can tell: what a headline or a paper's table compares."""

import json

import pandas as pd

from lnray_analysis.frames import BASELINE, EARLY_STOPPED, SETTING, VALIDATION, groups
from lnray_analysis.labels import TOLD_MARK, labelled
from lnray_analysis.selection import common_options, entrants, select_epoch
from lnray_analysis.specs import parsed

STOPPED_PREFIX = "early-stopped "


def contenders(results: pd.DataFrame, history: pd.DataFrame | None, metric: str) -> pd.DataFrame:
    """`results` with one curve for each method, at the options that validation chose for each ε and seed.

    Early-stopped `ce` joins them if `history` allows. `chosen` names each row's options, and `candidates` counts its
    rivals. Trials without a validation accuracy stay as they are, each set of options a curve of its own.
    """
    results = labelled(results, metric).dropna(subset=metric)
    results = results.assign(chosen=results["method_label"], candidates=1)
    if VALIDATION not in results or results[VALIDATION].isna().all():
        return results
    validated = results[results[VALIDATION].notna()]
    entries = pd.concat([validated, *_early_stopped(validated, history, metric)], ignore_index=True)
    entries["entrant"] = entrants(entries)
    entries["method_label"] = _entrant_labels(entries)
    entries["spec"] = _entrant_specs(entries)

    cell = [*SETTING, "entrant", "epsilon"]
    entries["candidates"] = entries.groupby(cell, dropna=False)["curve_id"].transform("nunique")
    entries["curve_id"] = entries.groupby([*SETTING, "entrant"])["curve_id"].transform("min")
    rivals = entries.groupby([*cell, "seed"], dropna=False)
    all_finished = rivals[VALIDATION].transform("size") == entries["candidates"]
    winners = entries[all_finished & entries.index.isin(rivals[VALIDATION].idxmax())]
    others = results[~results["curve_id"].isin(validated["curve_id"])]
    return labelled(pd.concat([winners.drop(columns="entrant"), others]), metric)


def _early_stopped(results: pd.DataFrame, history: pd.DataFrame | None, metric: str) -> list[pd.DataFrame]:
    """The baseline's trials at their best epochs, or nothing if no trial has epochs to choose from."""
    if history is None or history.empty or not {metric, VALIDATION} <= set(history):
        return []
    epochs = history.dropna(subset=VALIDATION).groupby("trial_id")["epoch"].nunique()
    baseline = results[(results["method"] == BASELINE) & results["trial_id"].isin(epochs.index[epochs > 1])]
    if baseline.empty:
        return []
    # Stopping early is no other recipe, so the trials keep their specifications.
    kept = baseline[["trial_id", "spec", *SETTING, "method_label"]].drop_duplicates("trial_id")
    stopped = select_epoch(baseline, history).drop(columns="spec").merge(kept, on="trial_id")
    label = STOPPED_PREFIX + stopped["method_label"]
    return [stopped.assign(method=EARLY_STOPPED, method_label=label, chosen=label)]


def _entrant_labels(entries: pd.DataFrame) -> pd.Series:
    """Each entrant goes by the pieces that the labels of all its curves share."""
    labels = entries["method_label"].copy()
    for _, dataset in groups(entries, "dataset_label"):
        taken: list[str] = []
        for _, own in groups(dataset, "entrant"):
            label = _shared_pieces(list(own["method_label"].unique()))
            labels[own.index] = label + (f" ({taken.count(label) + 1})" if label in taken else "")
            taken.append(label)
    return labels


def _shared_pieces(labels: list[str]) -> str:
    if len(labels) == 1:
        return labels[0]
    mark = f" {TOLD_MARK}" if labels[0].endswith(TOLD_MARK) else ""
    first, *others = (label.removesuffix(mark).split(", ") for label in labels)
    shared = [piece for piece in first if piece != "…" and all(piece in other for other in others)]
    return ", ".join(shared or first) + mark


def _entrant_specs(entries: pd.DataFrame) -> pd.Series:
    """Each trial's specification, in which the options that its rivals contest read "tuned"."""
    specs = entries["spec"].astype(object)
    is_contested = entries.groupby([*SETTING, "entrant"])["curve_id"].transform("nunique") > 1
    for _, rivals in groups(entries[is_contested], [*SETTING, "entrant"]):
        common = common_options(rivals)
        specs[rivals.index] = [json.dumps(parsed(spec) | common) for spec in rivals["spec"]]
    return specs
