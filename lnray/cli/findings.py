"""Word what a finished run prints of its results.

The analysis is imported inside the functions, so that a run loads it only once it has something to show.
"""

import os
import textwrap

import pandas as pd

from lnray.store.results import load_results
from lnray_output.text import padded, screen_width

MAX_CURVES = 60
MAX_TABLE_LINES = 120
_WIDTH = 110


def closing_summary(out: str | os.PathLike[str], metric: str) -> str:
    """Return a table of methods if the sweep in `out` compares them at a few rates, and else its tipping points.

    Return "" if no trial has the metric.
    """
    from lnray_analysis import choose
    from lnray_analysis.results.completeness import completeness
    from lnray_analysis.results.labels import labelled
    from lnray_analysis.tables.comparison import compares_methods, has_few_rates

    results = load_results(out)
    if results[metric].isna().all():
        return ""
    history = load_results(out, table="history")
    planned = completeness(labelled(results, metric), metric)
    if compares_methods(planned) and has_few_rates(planned):
        return method_table(results, history, metric)
    return tipping_table(choose(results, metric, history=history), metric)


def method_table(results: pd.DataFrame, history: pd.DataFrame, metric: str) -> str:
    """Return the table that `lnray compare` prints, cut short if it is long."""
    import lnray_analysis
    from lnray_analysis.tables.comparison import NothingToCompareError

    try:
        comparison = lnray_analysis.compare_methods(results, metric, history=history)
    except NothingToCompareError:
        return tipping_table(results, metric)
    lines = comparison.table("text").splitlines()
    if len(lines) > MAX_TABLE_LINES:
        lines[MAX_TABLE_LINES:] = ["and more, which `lnray compare` prints"]
    warning = _chance_warning(lnray_analysis.tipping_points(results, metric, resamples=1, history=history))
    return "\n".join(["", *lines, *warning, "", ""])


def tipping_table(results: pd.DataFrame, metric: str) -> str:
    """Return a line for each curve, worded as in the report. What all curves share is said once.

    Return "" if no trial has the metric.
    """
    import lnray_analysis
    from lnray_analysis.results.cautions import rule_note, split_note
    from lnray_analysis.results.labels import help_note, labelled

    if results[metric].isna().all():
        return ""
    results = labelled(results, metric)
    curves = lnray_analysis.tipping_points(results, metric)
    table = _estimates_table(curves)
    legend = _legend(curves, table, metric)
    shared_notes, other_notes = _split_notes(curves)
    table[""] = other_notes

    lines = _aligned(table.head(MAX_CURVES))
    if len(table) > MAX_CURVES:
        lines.append(f"and {len(table) - MAX_CURVES:,} more curves, which the report lists")
    lines += [f"Note: {note}." for note in shared_notes]
    lines += textwrap.wrap(rule_note(curves), _WIDTH)
    if "method" in table:
        lines += textwrap.wrap(help_note(curves["method_label"]), _WIDTH)
    if curves[["tipping_low", "tolerance_low"]].notna().any(axis=None):
        lines += textwrap.wrap(split_note(results), _WIDTH)
    return "\n".join(["", *textwrap.wrap(legend, _WIDTH), "", *lines, *_chance_warning(curves), "", ""])


def _estimates_table(curves: pd.DataFrame) -> pd.DataFrame:
    """Return the curves' names and estimates as text. A dataset or a method that all curves share has no column."""
    from lnray_analysis.tipping.estimates import reaches_chance_first
    from lnray_analysis.tipping.wording import crossing_text

    table = pd.DataFrame(index=curves.index)
    for axis in ("dataset", "noise", "method"):
        labels = curves[f"{axis}_label"]
        if axis == "noise" or labels.nunique() > 1:
            table[axis] = labels
    table["tipping point"] = curves.apply(crossing_text, axis=1, prefix="tipping")
    table["break-even"] = curves["theory"].map(lambda value: "–" if pd.isna(value) else f"{value:.2f}")
    table["tolerance"] = curves.apply(crossing_text, axis=1, prefix="tolerance")
    if reaches_chance_first(curves).any():
        table["chance point"] = curves.apply(crossing_text, axis=1, prefix="chance")
    if curves["noisy_minimum"].notna().any():
        table["noisy minimum"] = curves.apply(crossing_text, axis=1, prefix="noisy_minimum")
    return table


def _legend(curves: pd.DataFrame, table: pd.DataFrame, metric: str) -> str:
    """Say what the columns of `table` mean, and name the dataset and the method if it has no column for them."""
    from lnray_analysis.results.schema import metric_name

    shared = [curves[f"{axis}_label"].iloc[0] for axis in ("dataset", "method") if axis not in table]
    opening = f"For {' with '.join(shared)}, the" if shared else "The"
    legend = f"{opening} ε at which {metric_name(metric)} has halved (tipping point) and lost 5% (tolerance)"
    if "chance point" in table:
        legend += ", at which it is no better than guessing (chance point)"
    if "noisy minimum" in table:
        legend += ", and at which accuracy on noisy test labels is lowest (noisy minimum)"
    return legend + ", with 95% intervals. At break-even, a wrong label is as frequent as the true one."


def _split_notes(curves: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the notes that all curves share, and for each curve the rest of its `note`."""
    notes_by_curve = [note.split("; ") for note in curves["note"]]
    shared = [note for note in notes_by_curve[0] if note and all(note in notes for notes in notes_by_curve)]
    rests = []
    for notes in notes_by_curve:
        rests.append("; ".join(note for note in notes if note not in shared))
    return shared, rests


def _aligned(table: pd.DataFrame) -> list[str]:
    """Return a table of text as lines with aligned columns."""
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(screen_width, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(padded, row, widths)).rstrip() for row in rows]


def _chance_warning(curves: pd.DataFrame) -> list[str]:
    """Return the lines that warn of curves which learnt nothing, if there are any."""
    from lnray_analysis.results.cautions import chance_warning

    warning = chance_warning(curves)
    if not warning:
        return []
    return ["", *textwrap.wrap(f"Warning: {warning}", _WIDTH)]
