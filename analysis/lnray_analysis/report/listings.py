"""The report's tables of estimates: text for the page, and numbers for a CSV file."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from lnray_analysis.cautions import rule_note
from lnray_analysis.comparisons import paired_differences
from lnray_analysis.draws import LAST
from lnray_analysis.frames import BASELINE, LABELS, metric_name, recorded_metrics
from lnray_analysis.labels import TOLD_NOTE
from lnray_analysis.limits import below_limits, ranking_limits
from lnray_analysis.published import credit
from lnray_analysis.report.study import Study
from lnray_analysis.report.wording import (
    Block,
    bracket_text,
    difference_text,
    number_text,
    signed,
    span_text,
)
from lnray_analysis.specs import parsed
from lnray_analysis.tipping import crossing_text

Columns = dict[str, str | Callable[[Any], str]]
Listing = tuple[Block, pd.DataFrame]

_NAMES: Columns = {"Dataset": "dataset_label", "Noise": "noise_label", "Method": "method_label"}
_LEVEL: Columns = {"ε": lambda row: "as given" if pd.isna(row["epsilon"]) else f"{row['epsilon']:g}"}
_PAIRED: Columns = {"Over": span_text, "Seeds": "seeds", "Recipes differ in": "recipe_difference"}


def listings(study: Study) -> list[Listing]:
    parts = (_tipping, _differences, _ranks, _real_labels, _published, _chosen, _recorded, _curves)
    return [listing for part in parts for listing in part(study)]


def _listing(heading: str, about: Sequence[str], file: str, table: pd.DataFrame, columns: Columns) -> Iterator[Listing]:
    if not table.empty:
        rows = [
            [row[column] if isinstance(column, str) else column(row) for column in (_NAMES | columns).values()]
            for row in table.to_dict("records")
        ]
        shown = pd.DataFrame(rows, columns=list(_NAMES | columns))
        rule = [rule_note(table)] if "chosen_by" in table else []
        told = [TOLD_NOTE] if "told_noise" in table and table["told_noise"].any() else []
        yield Block(heading, [*about, *rule, *told], shown.loc[:, (shown != "").any()], file), table


def _tipping(study: Study) -> Iterator[Listing]:
    about = (
        f"The tipping point is the ε at which the seed mean of {metric_name(study.metric)} has halved, the tolerance "
        "the ε at which it has lost 5% of its starting value, and the chance point the ε at which it is no better than "
        "guessing. The noisy minimum is the ε at which accuracy on noisy test labels is lowest. Brackets hold 95% "
        "intervals over seeds. They ignore how coarse the grid is, so the grid values around a crossing stand below it."
    )
    columns: Columns = {
        "Starts at": lambda row: number_text(row["reference_value"]),
        "Tipping point": partial(_estimate_text, "tipping"),
        "Theory": lambda row: number_text(row["theory"], 2),
        "Tolerance": partial(_estimate_text, "tolerance"),
        "Chance point": partial(_estimate_text, "chance"),
        "Noisy minimum": partial(_estimate_text, "noisy_minimum"),
        "Seeds": "seeds",
        "Note": "note",
    }
    return _listing("Tipping points", [about], "tipping_points.csv", study.tipping, columns)


def _estimate_text(prefix: str, row: Any) -> str:
    bracket = "" if pd.isna(row[f"{prefix}_below"]) else f"\nbetween {bracket_text(row, prefix)}"
    return crossing_text(row, prefix) + bracket


def _differences(study: Study) -> Iterator[Listing]:
    name = metric_name(study.metric)
    about = f"Each method's {name} minus that of {BASELINE} on the same seed and labels, with a 95% interval."
    columns: Columns = {"Against": "baseline_label", "Difference": difference_text}
    below = below_limits(study.results, ranking_limits(study.results, study.metric))
    mean = paired_differences(below, study.metric, average=True)
    averaged = [about, "It is averaged over the noise levels below the tipping point."]
    yield from _listing("Paired differences", averaged, "tables/differences.csv", mean, columns | _PAIRED)
    by_level = paired_differences(study.results, study.metric)
    columns = _LEVEL | columns | {"Seeds": "seeds"}
    yield from _listing("Paired differences at each ε", [about], "tables/differences_by_epsilon.csv", by_level, columns)


def _ranks(study: Study) -> Iterator[Listing]:
    about = "On the noisy trials below the tipping point that all the methods of a shape have finished. Means and "
    about += f"differences are of {metric_name(study.metric)}."
    columns: Columns = {
        "Rank": "rank",
        "By": lambda row: metric_name(row["ranked_by"]),
        "Mean": lambda row: number_text(row["mean"]),
        "From the first": difference_text,
    }
    return _listing("Method ranks", [about], "tables/ranks.csv", study.ranks, columns | _PAIRED)


def _real_labels(study: Study) -> Iterator[Listing]:
    about = "Each synthetic curve is interpolated at the share of the real labels that are wrong. The matrix "
    about += "distance is the share of the wrong labels that would have to move to give both one transition matrix."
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
    return _listing("Real labels", [about], "tables/real_labels.csv", study.real_labels, columns)


def _published(study: Study) -> Iterator[Listing]:
    about = credit(study.published.get("source", []))
    columns: Columns = {
        "Clean accuracy": lambda row: number_text(row["clean_accuracy"], 4),
        "Published": lambda row: number_text(row["published"], 4),
        "Difference": lambda row: signed(row["difference"]),
        "Seeds": "seeds",
        "Source": lambda row: f"{row['source']} {row['table']}".strip(),
        "Note": "note",
    }
    return _listing("Against published figures", [about], "tables/published.csv", study.published, _LEVEL | columns)


def _chosen(study: Study) -> Iterator[Listing]:
    chosen = study.results[study.results["chosen_by"] != LAST]
    table = chosen.reindex(columns=["trial_id", *LABELS, "epsilon", "seed", "draw", "epoch", "chosen", "chosen_by"])
    numbers = {name.capitalize(): partial(_whole_text, name) for name in ("seed", "draw", "epoch")}
    columns: Columns = {**_LEVEL, **numbers, "Options": "chosen"}
    yield from _listing("What validation chose", [], "tables/chosen.csv", table, columns)


def _whole_text(name: str, row: Any) -> str:
    return "" if pd.isna(row[name]) else f"{row[name]:.0f}"


def _recorded(study: Study) -> Iterator[Listing]:
    """The metrics that methods record themselves."""
    recorded = recorded_metrics(study.last)
    if recorded.empty:
        return
    cells = [study.last[name] for name in (*LABELS, "epsilon")]
    means = recorded.groupby(cells, sort=False, dropna=False).mean().rename_axis(columns="metric")
    table = means.stack().dropna().rename("mean").reset_index()
    columns: Columns = _LEVEL | {"Metric": "metric", "Mean": lambda row: f"{row['mean']:.4g}"}
    yield from _listing(
        "Metrics that methods recorded", ["Means over seeds, at the last epoch."], "tables/recorded.csv", table, columns
    )


def _curves(study: Study) -> Iterator[Listing]:
    about = "What each short name stands for: the components, and every option that differs from its default."
    parts = ["dataset", "features", "noise", "method", "model"]
    curves = study.results.drop_duplicates("curve_id")[["curve_id", *LABELS, *parts, "variant", "titles"]]
    columns: Columns = {"Components": partial(_components, parts), "Options": "variant"}
    return _listing("Curves", [about], "tables/curves.csv", curves.astype(object).fillna(""), columns)


def _components(parts: list[str], row: Any) -> str:
    titles = parsed(row["titles"])
    names = [f"{titles[part]} ({row[part]})" if titles.get(part) else row[part] for part in parts if row[part]]
    return " · ".join(names)
