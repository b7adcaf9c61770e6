"""The report's tables of estimates: text for the page, and numbers for a CSV file."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from lnray_analysis.comparisons import paired_differences
from lnray_analysis.frames import BASELINE, metric_name
from lnray_analysis.labels import TOLD_NOTE
from lnray_analysis.report.study import Study
from lnray_analysis.report.wording import (
    Block,
    bracket_text,
    difference_text,
    number_text,
    signed,
    span_text,
)
from lnray_analysis.selection import select_epoch, select_options
from lnray_analysis.tables import summary
from lnray_analysis.tipping import crossing_text

Columns = dict[str, str | Callable[[Any], str]]
Listing = tuple[Block, pd.DataFrame]

_NAMES: Columns = {"Dataset": "dataset_label", "Noise": "noise_label", "Method": "method_label"}
_LEVEL: Columns = {"ε": lambda row: "as given" if pd.isna(row["epsilon"]) else f"{row['epsilon']:g}"}
_PAIRED: Columns = {"Over": span_text, "Seeds": "seeds", "Recipes differ in": "recipe_difference"}


def listings(study: Study) -> list[Listing]:
    parts = (_tipping, _differences, _ranks, _real_labels, _published, _chosen)
    return [listing for part in parts for listing in part(study)]


def _listing(heading: str, about: Sequence[str], file: str, table: pd.DataFrame, columns: Columns) -> Iterator[Listing]:
    if not table.empty:
        rows = [
            [row[column] if isinstance(column, str) else column(row) for column in (_NAMES | columns).values()]
            for row in table.to_dict("records")
        ]
        shown = pd.DataFrame(rows, columns=list(_NAMES | columns))
        told = [TOLD_NOTE] if "told_noise" in table and table["told_noise"].any() else []
        yield Block(heading, [*about, *told], shown.loc[:, (shown != "").any()], file), table


def _tipping(study: Study) -> Iterator[Listing]:
    about = (
        f"The tipping point is the ε at which the seed mean of {metric_name(study.metric)} has halved, and the "
        "tolerance the ε at which it has lost 5% of its starting value. Brackets hold 95% intervals over seeds. They "
        "ignore how coarse the grid is, so the two grid values around each crossing stand beside them."
    )
    columns: Columns = {
        "Starts at": lambda row: number_text(row["reference_value"]),
        "Tipping point": lambda row: crossing_text(row, "tipping"),
        "Between": lambda row: bracket_text(row, "tipping"),
        "Theory": lambda row: number_text(row["theory"], 2),
        "Tolerance": lambda row: crossing_text(row, "tolerance"),
        "Between ": lambda row: bracket_text(row, "tolerance"),
        "Seeds": "seeds",
        "Note": "note",
    }
    return _listing("Tipping points", [about], "tipping_points.csv", study.tipping, columns)


def _differences(study: Study) -> Iterator[Listing]:
    name = metric_name(study.metric)
    about = f"Each method's {name} minus that of {BASELINE} on the same seed and labels, with a 95% interval."
    columns: Columns = {"Against": "baseline_label", "Difference": difference_text}
    mean = paired_differences(study.results, study.metric, average=True)
    yield from _listing("Paired differences", [about], "tables/differences.csv", mean, columns | _PAIRED)
    by_level = paired_differences(study.results, study.metric)
    columns = _LEVEL | columns | {"Seeds": "seeds"}
    yield from _listing("Paired differences at each ε", [about], "tables/differences_by_epsilon.csv", by_level, columns)


def _ranks(study: Study) -> Iterator[Listing]:
    about = f"By mean {metric_name(study.metric)} on the noisy trials that all the methods of a shape have finished."
    columns: Columns = {"Rank": "rank", "Mean": lambda row: number_text(row["mean"]), "From the best": difference_text}
    return _listing("Method ranks", [about], "tables/ranks.csv", study.ranks, columns | _PAIRED)


def _real_labels(study: Study) -> Iterator[Listing]:
    about = "Each synthetic curve is interpolated at the share of the real labels that are wrong. The nearest is first."
    columns: Columns = {
        "Share wrong": lambda row: number_text(row["realized_epsilon"]),
        "Real": lambda row: number_text(row["real"]),
        "Shape": "synthetic_label",
        "Synthetic": lambda row: number_text(row["synthetic"]),
        "Interpolated between": lambda row: f"{row['below']:.2f} and {row['above']:.2f}",
        "Real − synthetic": difference_text,
        "Seeds": "seeds",
    }
    return _listing("Real labels", [about], "tables/real_labels.csv", study.real_labels, columns)


def _published(study: Study) -> Iterator[Listing]:
    about = (
        'Published figures are from Tables S4 to S7 of "Robustness to Label Noise Depends on the Shape of the Noise '
    )
    about += 'Distribution in Feature Space".'
    columns: Columns = {
        "Clean accuracy": lambda row: number_text(row["clean_accuracy"], 4),
        "Published": lambda row: number_text(row["published"], 4),
        "Difference": lambda row: signed(row["difference"]),
        "Seeds": "seeds",
        "Table": "table",
        "Note": "note",
    }
    return _listing("Against the paper", [about], "tables/published.csv", study.published, _LEVEL | columns)


def _chosen(study: Study) -> Iterator[Listing]:
    results, history, metric = study.results, study.history, study.metric
    if "validation_accuracy" not in results or results["validation_accuracy"].isna().all():
        return
    columns: Columns = _LEVEL | {
        "Mean": lambda row: number_text(row["mean"]),
        "Standard deviation": lambda row: number_text(row["std"]),
        "Seeds": "seeds",
    }
    tuned = select_options(results).query("candidates > 1")
    about = f"{metric_name(metric).capitalize()} of the options with the best validation accuracy for each ε and seed."
    table = _with_choices(tuned, metric, "chosen")
    yield from _listing(
        "Options chosen on validation", [about], "tables/chosen_options.csv", table, columns | {"Chosen": "chosen"}
    )
    validated = results.loc[results["validation_accuracy"].notna(), "trial_id"]
    if metric in history and history.loc[history["trial_id"].isin(validated), "validation_accuracy"].notna().any():
        about = f"{metric_name(metric).capitalize()} at each trial's epoch of best validation accuracy, not its last."
        table = _with_choices(select_epoch(results, history), metric, "epoch")
        yield from _listing(
            "Epoch chosen on validation", [about], "tables/chosen_epochs.csv", table, columns | {"Epochs": "epoch"}
        )


def _with_choices(chosen: pd.DataFrame, metric: str, column: str) -> pd.DataFrame:
    """The summary of `chosen`, with what each seed chose."""
    if chosen.empty:
        return chosen
    choices = chosen.groupby(["curve_id", "epsilon"], dropna=False)[column].agg(lambda own: "; ".join(map(str, own)))
    return summary(chosen, metric).drop(columns="best").merge(choices.reset_index())
