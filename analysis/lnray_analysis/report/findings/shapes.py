"""Say which shape of noise hurts soonest, as read off the table of tipping points.

A `prefix` says which estimate is meant: "tolerance" or "tipping".
"""

from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import pandas as pd

from lnray_analysis.render.phrases import join_nonempty, joined, listed, quoted_label
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.report.wording import Passage, seeds_text, without_empty_columns
from lnray_analysis.results.completeness import SEEDS_TO_COMPARE
from lnray_analysis.results.grouping import grouped_rows, records
from lnray_analysis.results.schema import Row, metric_name
from lnray_analysis.tipping.estimates import ESTIMATES, reaches_chance_first
from lnray_analysis.tipping.wording import crossing_text, interval_text

_HEADING = "Which shape hurts soonest"
# Beyond this many datasets and methods, a table takes the place of a paragraph for each.
_MOST_PARAGRAPHS = 4
_ROUNDING = 1e-6
_FALLS = {"tolerance": "lost 5%", "tipping": "halved"}
# A shape is called the first only if it clearly is.
_WORDINGS = {
    ("tolerance", "first"): "{noise} hurts soonest: {fall} at {rate}",
    ("tolerance", "reached"): "{fall} at {rate} under {noise}",
    ("tolerance", "never"): "{no_fall} by {rate} under {noise}",
    ("tipping", "first"): "the tipping point, where {fall}, comes first under {noise}: at {rate}",
    ("tipping", "reached"): "the tipping point, where {fall}, is at {rate} under {noise}",
    ("tipping", "never"): "the tipping point, where {fall}, is not reached by {rate} under {noise}",
}


class ComparedShapes(NamedTuple):
    """One dataset's and method's rows of `tipping_points`: `curves` have estimates, and `unread` too few trials."""

    dataset: str
    method: str
    curves: list[Row]
    unread: list[Row]

    @property
    def first_epsilon(self) -> float:
        """The level at which all the curves start, and to which their estimates are relative."""
        return self.curves[0]["reference_epsilon"]

    @property
    def seeds(self) -> str:
        """The curves' numbers of seeds, in words."""
        return seeds_text(curve[name] for curve in self.curves for name in ("fewest_seeds", "seeds"))

    def soonest_first(self, prefix: str) -> list[Row]:
        """Return the curves that reach an estimate, in the order in which they do."""
        reached = [curve for curve in self.curves if pd.notna(curve[ESTIMATES[prefix]])]
        return sorted(reached, key=itemgetter(ESTIMATES[prefix]))

    def unfinished(self, prefix: str) -> list[str]:
        """List the shapes that stop short of their plan before they reach it, and so have no place in that order."""
        cut_short = [curve for curve in self.curves if pd.notna(curve["unreached"])]
        undecided = [curve for curve in cut_short if pd.isna(curve[ESTIMATES[prefix]])]
        return noise_labels([*undecided, *self.unread])

    def judged(self, prefix: str) -> list[Row]:
        """Return the curves that reach an estimate, or that have finished without reaching it."""
        unfinished = self.unfinished(prefix)
        return [curve for curve in self.curves if curve["noise_label"] not in unfinished]

    def close_to_first(self, prefix: str) -> list[str]:
        """List the shapes that are not clearly later than the first: those whose intervals don't lie after its own."""
        first = self.soonest_first(prefix)[0]
        others = [curve for curve in self.judged(prefix) if curve is not first]
        close = [curve for curve in others if not _is_clearly_later(curve, first, prefix)]
        return noise_labels(sorted(close, key=lambda curve: _least_estimate(curve, prefix)))


def noise_labels(curves: list[Row]) -> list[str]:
    """Return the label of each curve's noise."""
    return [curve["noise_label"] for curve in curves]


def _least_estimate(curve: Row, prefix: str) -> float:
    """Return a curve's estimate. One that never gets there is known to be later only than the end of its own grid."""
    estimate = curve[ESTIMATES[prefix]]
    return curve["largest_epsilon"] + 2 * _ROUNDING if pd.isna(estimate) else estimate


def _is_clearly_later(curve: Row, first: Row, prefix: str) -> bool:
    """Tell whether a curve's estimate lies after that of `first`, and its interval too if `first` has one."""
    estimate, low = _least_estimate(curve, prefix), curve[f"{prefix}_low"]
    if estimate <= first[ESTIMATES[prefix]] + _ROUNDING:
        return False
    if pd.isna(first[f"{prefix}_low"]):
        return True
    earliest = estimate if pd.isna(low) else low
    return earliest > first[f"{prefix}_high"] - _ROUNDING


def compared_shapes(sweep: SweepAnalysis) -> list[ComparedShapes]:
    """Collect the curves whose estimates can be compared. Controls take part only if nothing else has an estimate."""
    # A method that stands in for some shapes is judged on all that it ran, or its "soonest" would be of a remnant.
    tipping = sweep.tipping.merge(sweep.shape_trials[["dataset_label", "method_label"]].drop_duplicates())
    needed_seeds = tipping["planned_seeds"].clip(upper=SEEDS_TO_COMPARE)
    has_lost_too_many = (tipping["gap"] != "") & (tipping["fewest_seeds"] < needed_seeds)
    tipping["is_read"] = (tipping["tipping_text"] != "") & ~has_lost_too_many
    is_control = tipping["curve_id"].isin(sweep.control_ids)
    if (tipping["is_read"] & ~is_control).any():
        tipping = tipping[~is_control]

    rows = records(tipping.assign(is_at_chance_first=reaches_chance_first(tipping)))
    compared = []
    for (dataset, method), shapes in grouped_rows(rows, itemgetter("dataset_label", "method_label")).items():
        read = [shape for shape in shapes if shape["is_read"]]
        unread = [shape for shape in shapes if shape["gap"] and not shape["is_read"] and not shape["at_chance"]]
        # Estimates that are relative to different levels don't compare.
        for curves in grouped_rows(read, itemgetter("reference_epsilon")).values():
            compared.append(ComparedShapes(dataset, method, curves, unread))
    return compared


def fall_sentence(shapes: ComparedShapes, prefix: str, metric: str) -> str:
    """Say under which shape the metric first reaches its "tolerance" or its "tipping" point, and for which model."""
    fall = _FALLS[prefix]
    if shapes.first_epsilon > 0:
        fall += f" from its value at ε = {shapes.first_epsilon:g}"
    falls = {"fall": f"{metric_name(metric)} has {fall}", "no_fall": f"{metric_name(metric)} has not {fall}"}
    if shapes.soonest_first(prefix):
        text = _reached_clause(shapes, prefix, falls)
    else:
        text = _never_clause(shapes, prefix, falls)
    incomplete = unfinished_sentence(shapes.unfinished(prefix))
    return f"On {quoted_label(shapes.dataset)} with {quoted_label(shapes.method)}, {text}.{incomplete}"


def unfinished_sentence(shapes: list[str]) -> str:
    """Return a sentence to append, which names the `shapes` that could not be judged."""
    return f" Incomplete, and not judged: {joined(shapes)}." if shapes else ""


def shape_findings(sweep: SweepAnalysis) -> Iterator[Passage]:
    """Yield the passage on shapes: a paragraph for each dataset and method, or a table if there are many."""
    compared = compared_shapes(sweep)
    if not compared:
        first_notes = sweep.tipping["note"].str.split("; ").str[0]
        reasons = [note for note in first_notes.unique() if note]
        yield Passage(_HEADING, [f"There is no tipping point to estimate: {listed(reasons)}."])
        return

    table = None
    if len(compared) <= _MOST_PARAGRAPHS:
        paragraphs = [_paragraph(shapes, sweep.metric) for shapes in compared]
    else:
        tallies = [_tally(compared, prefix, sweep.metric) for prefix in _FALLS]
        paragraphs = [tally for tally in tallies if tally]
        table = without_empty_columns(pd.DataFrame([_table_row(shapes) for shapes in compared]))

    with_estimate = {shapes.dataset for shapes in compared}
    without_estimate = [dataset for dataset in sweep.cells["dataset_label"].unique() if dataset not in with_estimate]
    if without_estimate:
        paragraphs.append(f"There is no estimate on {joined(without_estimate)}: the table “Tipping points” says why.")
    yield Passage(_HEADING, paragraphs, table)


def _never_clause(shapes: ComparedShapes, prefix: str, falls: dict[str, str]) -> str:
    """Say how far the curves have come without reaching the estimate."""
    curves = shapes.judged(prefix) or shapes.curves
    noise = f"any of {len(curves)} shapes"
    if len(curves) == 1:
        noise = f"{quoted_label(curves[0]['noise_label'])} noise"
    shortest_grid_end = min(curve["largest_epsilon"] for curve in curves)
    return _WORDINGS[prefix, "never"].format(**falls, noise=noise, rate=f"ε = {shortest_grid_end:g}")


def _reached_clause(shapes: ComparedShapes, prefix: str, falls: dict[str, str]) -> str:
    """Say where the soonest curve reaches the estimate, and which others are not clearly later."""
    first = shapes.soonest_first(prefix)[0]
    close = shapes.close_to_first(prefix)
    interval = interval_text(first, prefix)
    support = f"95% interval {interval}, {shapes.seeds}" if interval else shapes.seeds
    is_clearly_first = len(shapes.judged(prefix)) > 1 and not close
    wording = _WORDINGS[prefix, "first" if is_clearly_first else "reached"]
    noise = f"{quoted_label(first['noise_label'])} noise"
    text = wording.format(**falls, noise=noise, rate=f"ε = {first[f'{prefix}_text']} ({support})")
    if close:
        text += f", and not clearly later under {joined(close)}"
    return text


def _tally(compared: list[ComparedShapes], prefix: str, metric: str) -> str:
    """Count the shapes that are clearly first, out of the rows of the table that judge them beside another.

    Return "" if no row does.
    """
    times_judged: Counter[str] = Counter()
    times_first: Counter[str] = Counter()
    for shapes in compared:
        judged, reached = shapes.judged(prefix), shapes.soonest_first(prefix)
        if len(judged) < 2:
            continue
        times_judged.update(noise_labels(judged))
        if reached and not shapes.close_to_first(prefix):
            times_first[reached[0]["noise_label"]] += 1
    if not times_judged:
        return ""
    cases = []
    for noise, count in times_first.most_common():
        cases.append(f"{quoted_label(noise)} in {count} of {times_judged[noise]} rows")
    subject = f"The shape under which {metric_name(metric)} has {_FALLS[prefix]} clearly first"
    return f"{subject}: {listed(cases) or 'none'}."


def _table_row(shapes: ComparedShapes) -> dict[str, str]:
    """Return the row for one dataset and method in the table of shapes, by heading."""
    row = {"Dataset": shapes.dataset, "Method": shapes.method}
    for prefix, estimate in {"tolerance": "tolerance", "tipping": "tipping point"}.items():
        reached = shapes.soonest_first(prefix)
        first_text, close = "not reached", ""
        if reached:
            first = reached[0]
            first_text = f"{first['noise_label']}: {crossing_text(first, prefix)}"
            close = listed(shapes.close_to_first(prefix))
        row[f"First {estimate}"] = first_text
        row[f"No clearly later {estimate}"] = close
    at_chance_first = [curve for curve in shapes.curves if curve["is_at_chance_first"]]
    row["At chance before halving"] = listed(noise_labels(at_chance_first))
    row["Seeds"] = shapes.seeds
    row["Incomplete"] = "; ".join(shapes.unfinished("tipping"))
    return row


def _paragraph(shapes: ComparedShapes, metric: str) -> str:
    """Say under which shapes one dataset and method fall first, and which reach chance before they halve."""
    sentences = [fall_sentence(shapes, prefix, metric) for prefix in _FALLS]
    return join_nonempty(" ", [*sentences, _chance_sentence(shapes.curves)])


def _chance_sentence(curves: list[Row]) -> str:
    """Name the shapes that fall to chance before they have halved, as happens with few classes or a weak model.

    Return "" if none does.
    """
    early = sorted((curve for curve in curves if curve["is_at_chance_first"]), key=itemgetter("chance_point"))
    if not early:
        return ""
    points = [f"{crossing_text(row, 'chance')} under {row['noise_label']}" for row in early]
    return (
        f"Halving understates the harm: that model is no better than chance ({early[0]['chance_value']:.2f}) "
        f"sooner, from ε = {listed(points)}."
    )
