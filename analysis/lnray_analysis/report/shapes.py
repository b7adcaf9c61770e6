"""The findings on which shape of noise hurts soonest."""

from collections.abc import Iterator

import pandas as pd

from lnray_analysis.frames import groups, metric_name
from lnray_analysis.render.text import counted, listed
from lnray_analysis.report.study import Study
from lnray_analysis.report.wording import MOST_SENTENCES, Block, bracket_text, tally
from lnray_analysis.tipping import crossing_text, reaches_chance_first


def shape_findings(study: Study) -> Iterator[Block]:
    # A method that stands in for some shapes is judged on all that it ran, or its "soonest" would be of a remnant.
    tipping = study.tipping.merge(study.main[["dataset_label", "method_label"]].drop_duplicates())
    tipping = tipping[tipping["tipping_text"] != ""]
    plain = tipping[~tipping["curve_id"].isin(study.controls)]
    metric = metric_name(study.metric)
    sentences, rows = [], []
    # Estimates that are relative to different levels don't compare.
    for (dataset, method, _), curves in groups(
        tipping if plain.empty else plain, ["dataset_label", "method_label", "reference_epsilon"]
    ):
        hurt = curves.dropna(subset="tolerance").sort_values("tolerance", kind="stable")
        tipped = curves.dropna(subset="tipping_point").sort_values("tipping_point", kind="stable")
        sentence = f"On {dataset} with {method}, {_shape_sentence(curves, hurt, tipped, metric)}"
        sentences.append(sentence + _chance_sentence(curves) + _minimum_sentence(curves))
        soonest = (*_first(hurt, "tolerance"), _close_second(hurt, "tolerance"))
        rows.append([dataset, method, *soonest, *_first(tipped, "tipping"), _close_second(tipped, "tipping")])
    columns = ["Dataset", "Method", "Loses 5% first", "at ε", "Or perhaps", "Halves first", "at ε ", "Or perhaps "]
    table = pd.DataFrame(rows, columns=columns)
    if len(rows) > MOST_SENTENCES:
        tallies = [
            f"First to cost 5% of {metric}, in {len(rows)} settings: {tally(table[columns[2]])}.",
            f"First to halve it: {tally(table[columns[5]])}. Brackets hold 95% intervals over seeds.",
        ]
        if early := int(reaches_chance_first(tipping).sum()):
            tallies.append(f"In {counted(early, 'curve')} chance comes before halving: read the chance point there.")
        yield Block("Which shape hurts soonest", tallies, table)
    elif rows:
        yield Block("Which shape hurts soonest", sentences)
    else:
        reasons = study.tipping["note"].str.split("; ").str[0].unique()
        yield Block("Which shape hurts soonest", [f"There is no tipping point to estimate: {listed(list(reasons))}."])


def _shape_sentence(curves: pd.DataFrame, hurt: pd.DataFrame, tipped: pd.DataFrame, metric: str) -> str:
    start, end = curves["reference_epsilon"].iloc[0], curves["largest_epsilon"].min()
    relative = f" (of its value at ε = {start:g})" if start > 0 else ""
    if hurt.empty:
        return f"{metric} has not lost 5%{relative} by ε = {end:g} under {listed(list(curves['noise_label']))}."
    first = hurt.iloc[0]
    subject = f"{first['noise_label']} hurts soonest:" if len(curves) > 1 else f"under {first['noise_label']},"
    text = f"{subject} {metric} has lost 5%{relative} at ε = {crossing_text(first, 'tolerance')}"
    text += f", between the grid's {bracket_text(first, 'tolerance')}."
    if len(hurt) > 1:
        second = hurt.iloc[1]
        text += f" Next is {second['noise_label']} at {crossing_text(second, 'tolerance')}"
        text += "; the seeds don't settle their order." if _close_second(hurt, "tolerance") else "."
    if tipped.empty:
        return f"{text} The {metric} has not halved by ε = {end:g}."
    if len(curves) == 1:
        return f"{text} It has halved at {crossing_text(tipped.iloc[0], 'tipping')}."
    text += " The {} halves first under {}, at {}".format(metric, *_first(tipped, "tipping"))
    if rival := _close_second(tipped, "tipping"):
        text += f", though not clearly before {rival}"
    if len(tipped) < len(curves):
        spared = curves.loc[curves["tipping_point"].isna(), "noise_label"]
        return f"{text}, and not within the grid under {listed(list(spared))}."
    return text + ", and last under {}, at {}.".format(*_first(tipped.iloc[::-1], "tipping"))


def _first(curves: pd.DataFrame, prefix: str) -> tuple[str, str]:
    if curves.empty:
        return "none", "–"
    return curves["noise_label"].iloc[0], crossing_text(curves.iloc[0], prefix)


def _close_second(curves: pd.DataFrame, prefix: str) -> str:
    """The second of the sorted `curves`, unless its interval lies wholly after the first's."""
    if len(curves) < 2 or curves[f"{prefix}_high"].iloc[0] < curves[f"{prefix}_low"].iloc[1]:
        return ""
    return curves["noise_label"].iloc[1]


def _chance_sentence(curves: pd.DataFrame) -> str:
    """With few classes or a weak model, chance lies above half of the starting value."""
    early = curves[reaches_chance_first(curves)].sort_values("chance_point", kind="stable")
    if early.empty:
        return ""
    return (
        f" Halving understates the harm here: the model is no better than chance ({early['chance_value'].iloc[0]:.2f}) "
        f"before that, from ε = {_each(early, 'chance')}."
    )


def _minimum_sentence(curves: pd.DataFrame) -> str:
    turning = curves.dropna(subset="noisy_minimum").sort_values("noisy_minimum", kind="stable")
    if turning.empty:
        return ""
    return f" Noisy accuracy is lowest, which is the paper's tipping point, at ε = {_each(turning, 'noisy_minimum')}."


def _each(curves: pd.DataFrame, prefix: str) -> str:
    rows = curves.to_dict("records")
    return listed([f"{crossing_text(row, prefix)} under {row['noise_label']}" for row in rows])
