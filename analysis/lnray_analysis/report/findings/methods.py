"""Say which method helps: the recommendation, and a table with a row for each contest."""

from collections.abc import Iterator

import pandas as pd

from lnray_analysis.methods.verdicts import Verdict
from lnray_analysis.render.phrases import join_nonempty, listed
from lnray_analysis.report.findings.recommendation import recommendation
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.report.wording import Passage, difference_text, span_text, without_empty_columns
from lnray_analysis.results.completeness import gap_note
from lnray_analysis.results.labels import help_note
from lnray_analysis.results.schema import BASELINE, metric_name


def method_findings(sweep: SweepAnalysis) -> Iterator[Passage]:
    """Yield the passage on methods, if the sweep compares any."""
    if not sweep.verdicts:
        return
    table = pd.DataFrame([_table_row(verdict) for verdict in sweep.verdicts])
    paragraphs = [recommendation(sweep), _how_methods_are_ranked(sweep)]
    yield Passage("Which method helps", paragraphs, without_empty_columns(table))


def _table_row(verdict: Verdict) -> dict[str, str]:
    """Return a verdict's row in the table of methods, by heading. A cell that does not apply is empty."""
    best_gain = better = span = seeds = ""
    if verdict.ranked:
        span, seeds = span_text(verdict.ranked[0]), str(verdict.seeds)
        if verdict.best[0] in verdict.gains:
            best_gain = difference_text(verdict.gains[verdict.best[0]])
    close = [row["method_label"] for row in verdict.ranked if row["tied"]]
    if verdict.gains:
        # The baseline has a column of its own.
        close = [method for method in close if method in verdict.gains]
        if verdict.seeds > 1:
            better = listed(verdict.clearly("better")) or "none"
    return {
        "Dataset": verdict.dataset,
        "Noise": verdict.noise,
        "Model and training": verdict.recipe,
        "Best mean": " = ".join(verdict.best),
        f"Best minus {BASELINE}": best_gain,
        "Rivals not clearly behind it": listed(close),
        f"Clearly better than {BASELINE}": better,
        "Over": span,
        "Paired seeds": seeds,
        "Note": _note(verdict),
    }


def _note(verdict: Verdict) -> str:
    """Say why a verdict ranks no method, or what limits its ranking. Return "" if there is nothing to say."""
    if verdict.obstacle:
        return f"not ranked: {verdict.obstacle}"
    notes = []
    if verdict.gains and any(row["recipe_difference"] for row in verdict.ranked):
        notes.append("the methods differ in their model or training too")
    if verdict.unranked:
        notes.append(f"too incomplete to rank: {listed(verdict.unranked, len(verdict.unranked))}")
    return "; ".join(notes)


def _how_methods_are_ranked(sweep: SweepAnalysis) -> str:
    """Return the paragraph that explains the ranking, with the cautions that apply to this sweep."""
    sentences = [
        f"Methods are ranked by their mean {metric_name(sweep.metric)} over the noisy rates at which the labels don't "
        "yet mislead and some method is above chance.",
        "Differences are paired by seed and labels. Each has a 95% interval of its own, while “clearly” allows for the "
        "number of comparisons. The best mean is picked on the same rows that score it, which flatters its margin.",
        sweep.rule,
    ]
    if sweep.results["chosen_by"].str.contains("noisy").any():
        sentences.append("Noisy validation labels can favour a model that learns the noise.")
    if note := help_note(sweep.ranking.table["method_label"]):
        sentences.append(f"{note} The table “Method ranks” includes those.")
    return join_nonempty(" ", [*sentences, gap_note(sweep.cells)])
