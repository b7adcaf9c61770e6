"""Word the first screen's three statements: what hurts most, where it tips, and which method to use."""

from typing import NamedTuple

import pandas as pd

from lnray_analysis.methods.best_method import standings
from lnray_analysis.render.phrases import joined, quoted_label
from lnray_analysis.report.findings.recommendation import recommendation
from lnray_analysis.report.findings.shapes import compared_shapes, fall_sentence, noise_labels, unfinished_sentence
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.report.wording import seeds_text
from lnray_analysis.results.completeness import CELL, SEEDS_TO_COMPARE
from lnray_analysis.results.schema import direction, metric_name
from lnray_analysis.statistics.means import seed_scores
from lnray_analysis.tables.comparison import has_few_rates


class Headline(NamedTuple):
    """The first two statements speak of `shapes` on one `dataset` under one `method`, the worst shape first."""

    sentences: list[str]
    dataset: str
    method: str
    shapes: list[str]


def headline(sweep: SweepAnalysis) -> Headline:
    """Word the statements for the dataset and method that have most shapes of noise."""
    shapes = max(compared_shapes(sweep), key=lambda each: len(each.curves), default=None)
    if shapes:
        dataset, method = shapes.dataset, shapes.method
    else:
        curve_counts = sweep.shape_trials.groupby(["dataset_label", "method_label"], sort=False)["curve_id"].nunique()
        dataset, method = curve_counts.idxmax()
    cells = sweep.cells[(sweep.cells["dataset_label"] == dataset) & (sweep.cells["method_label"] == method)]

    # A loss of 5% is no measure of harm on a coarse grid, or where the first level is already noisy.
    if shapes and shapes.first_epsilon == 0 and not has_few_rates(cells):
        worst_first = noise_labels(shapes.soonest_first("tolerance"))
        sentences = [fall_sentence(shapes, "tolerance", sweep.metric)]
    else:
        worst_first, harm = _harm_at_one_rate(sweep, cells)
        sentences = [harm]
    if shapes:
        sentences.append(fall_sentence(shapes, "tipping", sweep.metric))
    advice = recommendation(sweep)
    if advice:
        sentences.append(advice)
    all_shapes = list(dict.fromkeys([*worst_first, *cells.loc[cells["seeds"] > 0, "noise_label"]]))
    return Headline(sentences, dataset, method, all_shapes)


def _harm_at_one_rate(sweep: SweepAnalysis, cells: pd.DataFrame) -> tuple[list[str], str]:
    """Order the shapes of `cells` by harm at the largest rate that most of them have, and say what that shows."""
    first = cells.iloc[0]
    subject = f"On {quoted_label(first['dataset_label'])} with {quoted_label(first['method_label'])}"
    if cells.loc[cells["seeds"] > 0, "at_chance"].all():
        return [], f"{subject}, no score is clearly above chance, so nothing can be said of the noise."
    has_enough = cells["seeds"] >= cells["planned_seeds"].clip(upper=SEEDS_TO_COMPARE)
    is_noisy = cells["epsilon"] != 0
    judged = cells[has_enough & is_noisy] if is_noisy.any() else cells[has_enough]
    if judged.empty:
        return [], f"{subject}, too few noisy trials have finished to say what the noise does."

    shape_counts = judged.groupby("epsilon", dropna=False)["noise_label"].transform("nunique")
    rate = judged.loc[shape_counts == shape_counts.max(), "epsilon"].max()
    if pd.isna(rate):
        is_at_rate, where = cells["epsilon"].isna(), "on the labels as given"
    else:
        is_at_rate, where = cells["epsilon"] == rate, f"at ε = {rate:g}"
    more_is_better = direction(sweep.metric) > 0
    worst_first = cells[is_at_rate & has_enough].sort_values("mean", ascending=more_is_better, kind="stable")

    sentence = f"{subject} {where}, {_harm(sweep, worst_first)} ({seeds_text(worst_first['seeds'])})."
    incomplete = list(cells.loc[is_at_rate & ~has_enough, "noise_label"])
    return list(worst_first["noise_label"]), sentence + unfinished_sentence(incomplete)


def _harm(sweep: SweepAnalysis, cells: pd.DataFrame) -> str:
    """Describe one rate's `cells`, of which the worst comes first. It is said to hurt most only if it clearly does.

    At ε = 0, give only the metric's value.
    """
    worst, mildest = cells.iloc[0], cells.iloc[-1]
    value = f"{metric_name(sweep.metric)} is {worst['mean']:.3f}"
    noise = f"{quoted_label(worst['noise_label'])} noise"
    if worst["epsilon"] == 0:
        return value
    if len(cells) == 1:
        return f"{value} under {noise}"
    if cells["at_chance"].all():
        return f"{metric_name(sweep.metric)} is not clearly above chance under any of {len(cells)} shapes"
    close = _close_to_worst(sweep, cells)
    if close:
        return f"{value} under {noise}, and not clearly better under {joined(close)}"
    return f"{noise} hurts most: {value}, against {mildest['mean']:.3f} under {quoted_label(mildest['noise_label'])}"


def _close_to_worst(sweep: SweepAnalysis, cells: pd.DataFrame) -> list[str]:
    """List the shapes among `cells` that are not clearly milder than the first, by the rule that ranks methods."""
    trials = sweep.results.dropna(subset=sweep.metric).merge(cells[CELL])
    trials = trials[trials.groupby("seed")["seed"].transform("size") == len(cells)]
    others = cells.iloc[1:]
    if trials["seed"].nunique() < cells["seeds"].clip(upper=SEEDS_TO_COMPARE).max():
        return list(others["noise_label"])
    # With its scores turned over, the shape that does most harm is the leader.
    scores = seed_scores(trials, sweep.metric)
    scores = scores.assign(contest=0, entrant=scores["curve_id"], score=-scores["score"])
    places = standings(scores, sweep.metric).loc[others["curve_id"]]
    is_close = places["tied"] | (places["rank"] == 1)
    return list(others.loc[is_close.to_numpy(), "noise_label"])
