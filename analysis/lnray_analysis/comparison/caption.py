"""What a comparison's table shows, and what it doesn't."""

import pandas as pd

from lnray_analysis.cautions import rule_note, split_note
from lnray_analysis.frames import IMBALANCED, PLAIN_ACCURACIES, SETTING, groups, is_share, metric_name
from lnray_analysis.labels import TOLD_NOTE
from lnray_analysis.leaders import leaders_note
from lnray_analysis.limits import below_limits, ranking_limits
from lnray_analysis.naming import shown_name
from lnray_analysis.render.text import listed


def caption(cells: pd.DataFrame, trials: pd.DataFrame, metric: str) -> str:
    sentences = [_subject(cells, trials, metric), rule_note(cells), _draws(trials), leaders_note(cells)]
    if cells["told_noise"].any():
        sentences.append(TOLD_NOTE)
    sentences += [_at_chance(cells), _imbalance(trials, metric)]
    if not cells["at_chance"].all():
        sentences.append(_past_tipping(trials, metric))
    sentences.append(split_note(trials))
    return " ".join(filter(None, sentences))


def _subject(cells: pd.DataFrame, trials: pd.DataFrame, metric: str) -> str:
    name = metric_name(metric)
    text = name[0].upper() + name[1:] + (" (%)" if is_share(metric) else "")
    if cells["dataset_label"].nunique() == 1:
        text += f" on {cells['dataset_label'].iloc[0]}"
    curves = trials.drop_duplicates("curve_id").to_dict("records")
    if len(models := {shown_name(curve, "model") for curve in curves} - {""}) == 1:
        text += f" with {models.pop()}"
    fewest, most = cells["seeds"].min(), cells["seeds"].max()
    seeds = f"{most}" if fewest == most else f"{fewest} to {most}"
    text += f": mean ± 95% interval over {seeds} seeds" if most > 1 else ": one seed, so no interval"
    return text + "."


def _draws(trials: pd.DataFrame) -> str:
    counts = trials.loc[trials.groupby("curve_id")["candidates"].transform("max") > 1, "candidates"]
    if counts.empty:
        return ""
    span = f"{counts.min():g}" + f" to {counts.max():g}" * bool(counts.min() < counts.max())
    return f"Each method had {span} random draws of its options, the first being its defaults."


def _at_chance(cells: pd.DataFrame) -> str:
    if cells["at_chance"].all():
        return "No method starts clearly above chance."
    several = cells["dataset_label"].nunique() > 1
    cases = []
    for (dataset, method), own in groups(cells, ["dataset_label", "method_label"]):
        noises = list(own.loc[own["at_chance"], "noise_label"].unique())
        if noises:
            where = "" if own["at_chance"].all() else f" under {' and '.join(noises)}"
            cases.append(method + (f" on {dataset}" if several else "") + where)
    return f"Not clearly above chance even at the lowest noise level: {listed(cases)}." if cases else ""


def _imbalance(trials: pd.DataFrame, metric: str) -> str:
    ratio = trials["imbalance"].max()
    if metric not in PLAIN_ACCURACIES or not ratio >= IMBALANCED:
        return ""
    return f"Classes are imbalanced ({ratio:.3g} to 1), so accuracy can hide the loss of one: prefer balanced accuracy."


def _past_tipping(trials: pd.DataFrame, metric: str) -> str:
    past = trials.drop(below_limits(trials, ranking_limits(trials, metric)).index).query("epsilon > 0")
    several = trials["dataset_label"].nunique() > 1
    cases = [
        noise + (f" on {dataset}" if several else "") + f" from ε = {own['epsilon'].min():g}"
        for (dataset, noise), own in groups(past, SETTING)
    ]
    return f"Past the tipping point ({listed(cases, 3)}), fitting the labels worse can score better." if cases else ""
