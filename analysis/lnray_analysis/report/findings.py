"""What a sweep found, in sentences. A large sweep gets a tally and a table instead of a sentence for each case."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from lnray_analysis.classes import flip_concentration
from lnray_analysis.comparisons import method_ranks
from lnray_analysis.frames import BASELINE, LABELS, groups, metric_name
from lnray_analysis.labels import TOLD_NOTE
from lnray_analysis.report.study import Study
from lnray_analysis.report.wording import (
    Block,
    bracket_text,
    counted,
    difference_text,
    listed,
    signed,
    span_text,
)
from lnray_analysis.tipping import crossing_text

_MOST_SENTENCES = 4


def findings(study: Study) -> list[Block]:
    if study.results.empty:
        return []
    parts = (_imbalance, _shapes, _methods, _real_labels, _published, _cautions)
    return [block for part in parts for block in part(study)]


def _shapes(study: Study) -> Iterator[Block]:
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
        sentences.append(f"On {dataset} with {method}, {_shape_sentence(curves, hurt, tipped, metric)}")
        soonest = (*_first(hurt, "tolerance"), _close_second(hurt, "tolerance"))
        rows.append([dataset, method, *soonest, *_first(tipped, "tipping"), _close_second(tipped, "tipping")])
    columns = ["Dataset", "Method", "Loses 5% first", "at ε", "Or perhaps", "Halves first", "at ε ", "Or perhaps "]
    table = pd.DataFrame(rows, columns=columns)
    if len(rows) > _MOST_SENTENCES:
        tally = [
            f"First to cost 5% of {metric}, in {len(rows)} settings: {_tally(table[columns[2]])}.",
            f"First to halve it: {_tally(table[columns[5]])}. Brackets hold 95% intervals over seeds.",
        ]
        yield Block("Which shape hurts soonest", tally, table)
    elif rows:
        yield Block("Which shape hurts soonest", sentences)
    else:
        reasons = study.tipping["note"].str.split("; ").str[0].unique()
        yield Block("Which shape hurts soonest", [f"There is no tipping point to estimate: {listed(list(reasons))}."])


def _shape_sentence(curves: pd.DataFrame, hurt: pd.DataFrame, tipped: pd.DataFrame, metric: str) -> str:
    start, end = curves["reference_epsilon"].iloc[0], curves["largest_epsilon"].min()
    relative = f" from its value at ε = {start:g}" if start > 0 else ""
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
        return f"{text} It has not halved by ε = {end:g}."
    if len(curves) == 1:
        return f"{text} It has halved at {crossing_text(tipped.iloc[0], 'tipping')}."
    text += " It halves first under {}, at {}".format(*_first(tipped, "tipping"))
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


def _tally(names: Iterable[str]) -> str:
    return listed([f"{name} in {count}" for name, count in Counter(names).most_common()])


def _methods(study: Study) -> Iterator[Block]:
    if study.ranks.empty:
        return
    told = study.results["told_noise"]
    untold = dict(groups(method_ranks(study.results[~told], study.metric), LABELS[:2])) if told.any() else {}
    sentences, rows, leaders, gains = [], [], [], []
    for (dataset, noise), ranks in groups(study.ranks, LABELS[:2]):
        contests = [ranks]
        if ranks["told_noise"].iloc[0] and (dataset, noise) in untold:
            contests.append(untold[dataset, noise])
        for place, contest in enumerate(contests):
            leader, rival = contest.iloc[0], _rival(contest)
            lead, doubt = difference_text(rival, -1), _doubt(contest, rival)
            opening = "Of the methods not told the noise," if place else f"On {dataset} under {noise},"
            sentences.append(
                f"{opening} {leader['method_label']} does best: its {metric_name(study.metric)} differs from that of "
                f"{rival['method_label']} by {lead}, over {span_text(rival)}.{f' Note: {doubt}.' if doubt else ''}"
            )
            best = leader["method_label"] + (" (best without †)" if place else "")
            rows.append([dataset, noise, best, rival["method_label"], lead, span_text(rival), doubt])
        leaders.append(ranks["method_label"].iloc[0])
        if ranks["method"].iloc[0] != BASELINE and (rival := _rival(ranks))["method"] == BASELINE:
            gains.append(rival)
    columns = ["Dataset", "Noise", "Best method", "Compared with", "Difference", "Over", "Note"]
    remark = "Differences are paired by seed and labels, with 95% intervals. The best of many is picked on these same "
    remark += f"results, which flatters its margin.{f' {TOLD_NOTE}' if told.any() else ''}"
    if len(rows) > _MOST_SENTENCES:
        tally = f"Best mean {metric_name(study.metric)}, in {len(leaders)} settings: {_tally(leaders)}."
        tally += _gains(pd.DataFrame(gains)) if gains else ""
        yield Block("Which method helps", [tally, remark], pd.DataFrame(rows, columns=columns))
    else:
        yield Block("Which method helps", [*sentences, remark])


def _gains(baselines: pd.DataFrame) -> str:
    """From the baseline's rows of the ranks, wherever another method leads."""
    gains, clear = -baselines["difference"], (baselines["low"] * baselines["high"] > 0).sum()
    return (
        f" Where the best is not {BASELINE}, it differs from {BASELINE} by {signed(gains.min())} to "
        f"{signed(gains.max())} (median {signed(gains.median())}), and the interval leaves out 0 in {clear} of "
        f"{counted(len(gains), 'setting')}."
    )


def _rival(ranks: pd.DataFrame) -> pd.Series:
    """Whom the leader is measured against: the best baseline, or the runner-up if that is absent or leads itself."""
    baselines = ranks[ranks["method"] == BASELINE]
    return ranks.iloc[1] if baselines.empty or ranks["method"].iloc[0] == BASELINE else baselines.iloc[0]


def _doubt(ranks: pd.DataFrame, rival: pd.Series) -> str:
    level = list(ranks.loc[(ranks["low"] <= 0) & (ranks["high"] >= 0), "method_label"])
    doubts = ["their recipes differ"] if rival["recipe_difference"] else []
    return "; ".join(doubts + ([f"it is not clearly ahead of {listed(level, 3)}"] if level else []))


def _real_labels(study: Study) -> Iterator[Block]:
    matches = dict(groups(study.real_labels, "curve_id"))
    sentences = []
    for curve_id, trials in groups(study.main[study.main["epsilon"].isna()], "curve_id"):
        dataset, noise, method = trials[LABELS].iloc[0]
        text = f"On {dataset} with {method}, {trials['realized_epsilon'].mean():.1%} of the real labels ({noise}) "
        text += f"are wrong, and {metric_name(study.metric)} is {trials[study.metric].mean():.3f}."
        if curve_id not in matches:
            sentences.append(f"{text} No synthetic curve of this method and these seeds spans that rate.")
            continue
        nearest, others = matches[curve_id].iloc[0], matches[curve_id].iloc[1:]
        text += f" At that rate the nearest shape is {nearest['synthetic_label']}: the real labels differ from it by "
        text += f"{difference_text(nearest)}."
        if alike := list(others.loc[(others["low"] <= 0) & (others["high"] >= 0), "synthetic_label"]):
            text += f" The seeds can't tell them from these either: {listed(alike)}."
        elif nearest["low"] > 0 or nearest["high"] < 0:
            text += " Each shape differs from them by more than the seeds explain."
        sentences.append(text)
    if sentences:
        yield Block("Which shape the real labels resemble", sentences)


def _imbalance(study: Study) -> Iterator[Block]:
    sentences = []
    for dataset, trials in groups(study.imbalanced, "dataset_label"):
        text = f"In {dataset} the largest class is {trials['imbalance'].max():.3g} times the smallest, so plain "
        text += "accuracy can stay high while a class is lost. Judge by balanced_accuracy or worst_class_recall."
        sentences.append(text + _hidden_loss(trials))
    if sentences:
        yield Block("The classes are imbalanced", sentences)


def _hidden_loss(trials: pd.DataFrame) -> str:
    """Where the rarest class's recall has fallen furthest beyond the fall of accuracy."""
    metrics = ["clean_accuracy", "minority_recall"]
    cells = trials.dropna(subset=metrics).groupby(["noise_label", "method_label", "epsilon"])[metrics].mean()
    cells = cells.reset_index()
    starts = cells.groupby(["noise_label", "method_label"]).transform("first")
    hidden = (starts[metrics] - cells[metrics]) @ np.array([-1, 1])
    if cells.empty or hidden.max() <= 0.05:
        return ""
    start, cell = starts.loc[hidden.idxmax()], cells.loc[hidden.idxmax()]
    return (
        f" Under {cell['noise_label']} with {cell['method_label']}, from ε = {start['epsilon']:g} to "
        f"{cell['epsilon']:g}, the recall of the rarest class ({trials['minority_class'].dropna().iloc[0]}) falls from "
        f"{start['minority_recall']:.2f} to {cell['minority_recall']:.2f}, while clean accuracy goes from "
        f"{start['clean_accuracy']:.2f} to {cell['clean_accuracy']:.2f}."
    )


def _published(study: Study) -> Iterator[Block]:
    if not study.published.empty:
        gaps, departing = study.published["difference"], int((study.published["note"] != "").sum())
        text = f"The paper reports {len(gaps)} of this sweep's cells. Clean accuracy here differs from its figures by "
        text += f"{gaps.mean():+.3f} on average, and by {gaps.abs().max():.3f} at most."
        text += f" In {departing} of them the run is not the paper's: the table says how." if departing else ""
        yield Block("Against the paper", [text])


def _cautions(study: Study) -> Iterator[Block]:
    sentences = []
    uneven = flip_concentration(study.results, study.matrices).query("uneven")
    if not uneven.empty:
        uneven = uneven.iloc[np.argsort((uneven["sample_share"] - uneven["flip_share"]).to_numpy(), kind="stable")]
        cases = [
            f"{case.noise_label} on {case.dataset_label}{'' if pd.isna(case.epsilon) else f' at ε = {case.epsilon:g}'} "
            f'puts {case.flip_share:.0%} of them in class "{case.top_class}", which has {case.sample_share:.0%} of the '
            "samples"
            for case in uneven.itertuples()
        ]
        sentences.append(
            f"Flips fall unevenly on the classes, so harm may come from which class is hit, not from the shape: "
            f"{listed(cases, 3)}. For synthetic noise, the options balance: class and shuffle: true separate the two."
        )
    rising = study.tipping.loc[study.tipping["rises_again"], LABELS]
    if not rising.empty:
        names = listed([" · ".join(labels) for labels in rising.to_numpy()], 3)
        sentences.append(f"A tipping point is only the first fall of {counted(len(rising), 'rising curve')}: {names}.")
    if sentences:
        yield Block("Read with care", sentences)
