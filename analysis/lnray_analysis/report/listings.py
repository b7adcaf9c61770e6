"""Make the report's tables of estimates: text for the page, and numbers for a CSV file."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from lnray_analysis.methods.differences import level_differences
from lnray_analysis.reference.published import credit
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.report.wording import (
    Passage,
    difference_text,
    number_text,
    signed,
    span_text,
    without_empty_columns,
)
from lnray_analysis.results.completeness import gap_note
from lnray_analysis.results.draws import BEST
from lnray_analysis.results.grouping import records
from lnray_analysis.results.labels import help_note
from lnray_analysis.results.schema import BASELINE, COMPONENTS, LABELS, metric_name, recorded_metrics
from lnray_analysis.results.specifications import parse_json
from lnray_analysis.tables.cell_text import rounded_up
from lnray_analysis.tipping.wording import crossing_text

MOST_ROWS = 1000

# A table's columns by their headings. Each is the name of a column of numbers, or a function that words a row.
Columns = dict[str, str | Callable[[Any], str]]
# A table as the page shows it, and its numbers.
Listing = tuple[Passage, pd.DataFrame]


def _whole_text(name: str, row: Any) -> str:
    """Write the whole number in one column of a row, or nothing if it is missing."""
    return "" if pd.isna(row[name]) else f"{row[name]:.0f}"


_NAMES: Columns = {"Dataset": "dataset_label", "Noise": "noise_label", "Method": "method_label"}
_LEVEL: Columns = {"ε": lambda row: "as given" if pd.isna(row["epsilon"]) else f"{row['epsilon']:g}"}
_PAIRED: Columns = {
    "Over": span_text,
    "Seeds": partial(_whole_text, "seeds"),
    "Recipes differ in": "recipe_difference",
    "Incomplete": "gap",
}


def listings(sweep: SweepAnalysis) -> list[Listing]:
    """Return the tables that have any rows. Each names the methods that lack trials."""
    note = gap_note(sweep.cells)
    all_listings = []
    for part in (_tipping, _differences, _ranks, _real_labels, _published, _chosen, _recorded, _curves):
        for passage, table in part(sweep):
            if note:
                passage = passage._replace(paragraphs=[*passage.paragraphs, note])
            all_listings.append((passage, table))
    return all_listings


def _listing(heading: str, about: Sequence[str], file: str, table: pd.DataFrame, columns: Columns) -> Iterator[Listing]:
    """Yield one listing, unless `table` is empty. The labels of each row come before its `columns`."""
    if table.empty:
        return
    columns = _NAMES | columns
    rows = []
    for row in records(table.head(MOST_ROWS)):
        rows.append([row[column] if isinstance(column, str) else column(row) for column in columns.values()])
    texts = without_empty_columns(pd.DataFrame(rows, columns=list(columns)))

    paragraphs = list(about)
    if note := help_note(table["method_label"]):
        paragraphs.append(note)
    if len(table) > MOST_ROWS:
        paragraphs.append(f"These are the first {MOST_ROWS:,} of {len(table):,} rows.")
    yield Passage(heading, paragraphs, texts, file), table


def _tipping(sweep: SweepAnalysis) -> Iterator[Listing]:
    """Yield the table of each curve's tipping point and its other estimates."""
    about = (
        f"The tipping point is the ε at which the seed mean of {metric_name(sweep.metric)} has halved, the tolerance "
        "the ε at which it has lost 5% of its starting value, and the chance point the ε at which it is no better than "
        "guessing. The noisy minimum is the ε at which accuracy on noisy test labels is lowest, and the break-even "
        "rate s/(s + 1) the ε at which a wrong label is as frequent as the true one. Brackets hold 95% "
        "intervals, which allow for the seeds and for the grid. Below them stand the grid's values around the estimate."
    )
    columns: Columns = {
        "Starts at": lambda row: number_text(row["reference_value"]),
        "Tipping point": partial(_estimate_text, "tipping"),
        "Break-even rate": lambda row: number_text(row["theory"], 2),
        "Tolerance": partial(_estimate_text, "tolerance"),
        "Chance point": partial(_estimate_text, "chance"),
        "Noisy minimum": partial(_estimate_text, "noisy_minimum"),
        "Seeds": "seeds",
        "Note": "note",
    }
    return _listing("Tipping points", [about, sweep.rule], "tipping_points.csv", sweep.tipping, columns)


def _estimate_text(prefix: str, row: Any) -> str:
    """Write an estimate with its interval, and on a second line the grid's values around it."""
    text = crossing_text(row, prefix)
    below, above = row[f"{prefix}_below"], row[f"{prefix}_above"]
    if pd.notna(below):
        text += f"\nbetween {below:g} and {above:g}"
    return text


def _differences(sweep: SweepAnalysis) -> Iterator[Listing]:
    """Yield the tables of differences from the baseline, on average and at each ε, if there are several methods."""
    if sweep.cells["method"].nunique() < 2:
        return
    name = metric_name(sweep.metric)
    about = f"Each method's {name} minus that of {BASELINE} on the same seed and labels, with a 95% interval."
    about += f" {sweep.rule}"
    columns: Columns = {"Against": "baseline_label", "Difference": difference_text}
    averaged = [about, "It is averaged over the noisy rates that rank methods."]
    yield from _listing("Paired differences", averaged, "tables/differences.csv", sweep.differences, columns | _PAIRED)
    by_level = level_differences(sweep.results, sweep.cells, sweep.metric, BASELINE)
    columns = _LEVEL | columns | {"p": _p_text, "Seeds": "seeds", "Incomplete": "gap"}
    yield from _listing("Paired differences at each ε", [about], "tables/differences_by_epsilon.csv", by_level, columns)


def _p_text(row: Any) -> str:
    return "–" if pd.isna(row["p_value"]) else rounded_up(row["p_value"], 4)


def _ranks(sweep: SweepAnalysis) -> Iterator[Listing]:
    """Yield the table of the methods' ranks in each setting."""
    about = (
        f"By mean {metric_name(sweep.metric)}, on the noisy trials that the ranked methods of a setting share, at the "
        "rates where the labels don't yet mislead and some method is above chance."
    )
    columns: Columns = {
        "Rank": partial(_whole_text, "rank"),
        "Mean": lambda row: number_text(row["mean"]),
        "From the first": difference_text,
    }
    notes = [about, sweep.rule]
    return _listing("Method ranks", notes, "tables/ranks.csv", sweep.ranking.table, columns | _PAIRED)


def _real_labels(sweep: SweepAnalysis) -> Iterator[Listing]:
    """Yield the table that compares real labels with each synthetic shape at the same rate."""
    about = (
        f"Each synthetic curve of {metric_name(sweep.metric)} is interpolated at the share of the real labels that are "
        "wrong. The matrix distance is the share of the wrong labels that would have to move to give both one "
        "transition matrix."
    )
    columns: Columns = {
        "Share wrong": lambda row: number_text(row["realized_epsilon"]),
        "Real": lambda row: number_text(row["real"]),
        "Shape": "synthetic_label",
        "Synthetic": lambda row: number_text(row["synthetic"]),
        "Interpolated between": lambda row: f"{row['below']:.2f} and {row['above']:.2f}",
        "Real − synthetic": difference_text,
        "Matrix distance": lambda row: number_text(row["matrix_distance"], 2),
        "Seeds": "seeds",
    }
    return _listing("Real labels", [about], "tables/real_labels.csv", sweep.real_labels, columns)


def _published(sweep: SweepAnalysis) -> Iterator[Listing]:
    """Yield the table that compares clean accuracy with published figures."""
    about = credit(sweep.published.get("source", []))
    columns: Columns = {
        "Clean accuracy": lambda row: number_text(row["clean_accuracy"], 4),
        "Published": lambda row: number_text(row["published"], 4),
        "Difference": lambda row: signed(row["difference"]),
        "Seeds": "seeds",
        "Source": lambda row: f"{row['source']} {row['table']}".strip(),
        "Note": "note",
    }
    return _listing("Against published figures", [about], "tables/published.csv", sweep.published, _LEVEL | columns)


def _chosen(sweep: SweepAnalysis) -> Iterator[Listing]:
    """Yield the table of the draws, epochs and options that validation, or the test set, chose."""
    chosen = sweep.results[sweep.results["chosen_by"].str.contains("chosen")]
    heading = "What the test set chose" if chosen["chosen_by"].str.startswith(BEST).any() else "What validation chose"
    table = chosen.reindex(columns=["trial_id", *LABELS, "epsilon", "seed", "draw", "epoch", "chosen", "chosen_by"])
    numbers = {name.capitalize(): partial(_whole_text, name) for name in ("seed", "draw", "epoch")}
    columns: Columns = {**_LEVEL, **numbers, "Options": "chosen"}
    yield from _listing(heading, [sweep.rule], "tables/chosen.csv", table, columns)


def _recorded(sweep: SweepAnalysis) -> Iterator[Listing]:
    """List the metrics that methods record themselves."""
    recorded = recorded_metrics(sweep.at_last_epoch)
    if recorded.empty:
        return
    cells = [sweep.at_last_epoch[name] for name in (*LABELS, "epsilon")]
    means = recorded.groupby(cells, sort=False, dropna=False).mean().rename_axis(columns="metric")
    table = means.stack().dropna().rename("mean").reset_index()
    columns: Columns = _LEVEL | {"Metric": "metric", "Mean": lambda row: f"{row['mean']:.4g}"}
    yield from _listing(
        "Metrics that methods recorded", ["Means over seeds, at the last epoch."], "tables/recorded.csv", table, columns
    )


def _curves(sweep: SweepAnalysis) -> Iterator[Listing]:
    """Yield the table that says what each curve's short name stands for."""
    about = "What each short name stands for: the components, and every option that differs from its default."
    curves = sweep.results.drop_duplicates("curve_id")[["curve_id", *LABELS, *COMPONENTS, "variant", "titles"]]
    columns: Columns = {"Components": _components_text, "Options": "variant"}
    return _listing("Curves", [about], "tables/curves.csv", curves.astype(object).fillna(""), columns)


def _components_text(row: Any) -> str:
    """Name a curve's components. One that has a title gives its name in brackets."""
    titles = parse_json(row["titles"])
    names = []
    for part in COMPONENTS:
        if row[part]:
            names.append(f"{titles[part]} ({row[part]})" if titles.get(part) else row[part])
    return " · ".join(names)
