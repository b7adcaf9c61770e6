"""The first screen's sentences, at most three: what hurts most, where it tips, and which method to use."""

from typing import NamedTuple

import pandas as pd

from lnray_analysis.comparison import has_few_rates
from lnray_analysis.completeness import SEEDS_TO_COMPARE
from lnray_analysis.differences import difference_statistics
from lnray_analysis.frames import direction, metric_name
from lnray_analysis.report.advice import recommendation
from lnray_analysis.report.shapes import Shapes, compared_shapes, tipping_clause
from lnray_analysis.report.study import Study
from lnray_analysis.report.wording import joined, named, seeds_text
from lnray_analysis.seeds import CONFIDENCE
from lnray_analysis.tipping import interval_text


class Headline(NamedTuple):
    """The sentences speak of `shapes` on one `dataset` under one `method`, the worst first, and recommend `winner`."""

    sentences: list[str]
    dataset: str
    method: str
    shapes: list[str]
    winner: str


def headline(study: Study) -> Headline:
    compared = compared_shapes(study)
    counts = study.main.groupby(["dataset_label", "method_label"], sort=False)["curve_id"].nunique()
    shapes = max(compared, key=lambda each: len(each.curves), default=None)
    dataset, method = (shapes.dataset, shapes.method) if shapes else counts.idxmax()
    cells = study.cells[(study.cells["dataset_label"] == dataset) & (study.cells["method_label"] == method)]
    # A loss of 5% is no measure of harm on a coarse grid, or where the first level is already noisy.
    if shapes and not shapes.relative() and not has_few_rates(cells):
        order, harm = list(shapes.in_order("tolerance")["noise_label"]), _soonest(shapes, compared, study.metric)
    else:
        order, harm = _at_one_rate(study, cells)
    winner, advice = recommendation(study)
    sentences = [harm, _tipping(shapes, study.metric) if shapes else "", advice]
    order = list(dict.fromkeys([*order, *cells.loc[cells["seeds"] > 0, "noise_label"]]))
    return Headline(list(filter(None, sentences)), dataset, method, order, winner)


def _soonest(shapes: Shapes, compared: list[Shapes], metric: str) -> str:
    hurt, name = shapes.in_order("tolerance"), metric_name(metric)
    unfinished = _unfinished(shapes.unfinished("tolerance"))
    if hurt.empty:
        text = (
            f"{name} has not lost 5% when a share ε = {shapes.curves['largest_epsilon'].min():g} of the labels is wrong"
        )
        return f"On {named(shapes.dataset)}, {text} ({shapes.seeds()}){unfinished}."
    first = hurt.iloc[0]
    noise, interval = named(first["noise_label"]), interval_text(first, "tolerance")
    text = f"On {named(shapes.dataset)}, " + (
        f"{noise} noise hurts soonest:" if len(shapes.curves) > 1 else f"under {noise} noise,"
    )
    text += f" {name} has lost 5% when a share ε = {first['tolerance_text']} of the labels is wrong"
    text += f" (95% interval {interval}, {shapes.seeds()})" if interval else f" ({shapes.seeds()})"
    if rival := shapes.close_second("tolerance"):
        text += f", though {named(rival)} is not clearly later"
    others = [each for each in compared if each.dataset != shapes.dataset and each.method == shapes.method]
    firsts = {
        each.dataset: list(each.in_order("tolerance")["noise_label"][:1]) for each in others if len(each.curves) > 1
    }
    if firsts and len(shapes.curves) > 1:
        alike = list(firsts.values()).count([first["noise_label"]])
        text += f"; it comes first on {alike + 1} of {len(firsts) + 1} datasets"
    return f"{text}{unfinished}."


def _at_one_rate(study: Study, cells: pd.DataFrame) -> tuple[list[str], str]:
    """The shapes of `cells` in order of harm, and a sentence on it, at the largest rate that most of them have."""
    trials = study.results[study.results["curve_id"].isin(cells["curve_id"])].dropna(subset=study.metric)
    dataset, method = (named(cells[label].iloc[0]) for label in ("dataset_label", "method_label"))
    if study.tipping.loc[study.tipping["curve_id"].isin(trials["curve_id"]), "at_chance"].all():
        return [], f"On {dataset}, {method} does no better than guessing, so nothing can be said of the noise."
    is_enough = cells["seeds"] >= cells["planned_seeds"].clip(upper=SEEDS_TO_COMPARE)
    judged = cells[is_enough & ((cells["epsilon"] != 0) | (cells["epsilon"] == 0).all())]
    if judged.empty:
        return [], f"On {dataset}, too few noisy trials of {method} have finished to say what the noise does."
    shapes = judged.groupby("epsilon", dropna=False)["noise_label"].transform("nunique")
    rate = judged.loc[shapes == shapes.max(), "epsilon"].max()
    is_at_rate = cells["epsilon"].isna() if pd.isna(rate) else cells["epsilon"] == rate
    trials = trials.merge(cells.loc[is_at_rate & is_enough, ["curve_id", "epsilon"]])
    incomplete = cells.loc[is_at_rate & ~is_enough, "noise_label"]
    scores = trials.pivot(index="seed", columns="noise_label", values=study.metric)
    means = scores.mean().sort_values(ascending=direction(study.metric) > 0, kind="stable")
    worst, best = means.index[0], means.index[-1]

    where = "the labels as given" if pd.isna(rate) else f"a share ε = {rate:g} of the labels wrong"
    text = f"On {dataset} with {where}, "
    value = f"{method} has a {metric_name(study.metric)} of {means[worst]:.3f}"
    if len(means) == 1 or rate == 0:
        text += value + f" under {named(worst)} noise" * bool(rate > 0) + f" ({seeds_text(scores.count())})"
    else:
        text += f"{named(worst)} noise hurts most: {value}, against {means[best]:.3f} under {named(best)}"
        text += f" ({seeds_text(scores.count())})"
        behind = (scores[worst] - scores[means.index[1]]).to_frame("difference").assign(pair=0)
        if not difference_statistics(behind, ["pair"])["p_value"].item() < 1 - CONFIDENCE:
            text += f", though {named(means.index[1])} is not clearly milder"
    return list(means.index), f"{text}{_unfinished(list(incomplete))}."


def _tipping(shapes: Shapes, metric: str) -> str:
    text = f"The tipping point, the ε at which {metric_name(metric)} has fallen to half{shapes.relative()},"
    return f"{text} {tipping_clause(shapes)}{_unfinished(shapes.unfinished('tipping'))}."


def _unfinished(names: list[str]) -> str:
    return f"; {joined(names)} {'is' if len(names) == 1 else 'are'} incomplete, and not judged" if names else ""
