"""Pack the numbers behind the page's plots. The browser filters and draws them, and computes nothing."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.colors import to_hex

from lnray_analysis.figures.canvas import KINDS
from lnray_analysis.figures.palette import line_styles
from lnray_analysis.methods.differences import as_cells, baseline_pairs, differences_of_metrics
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.results.cautions import rule_note
from lnray_analysis.results.completeness import CELL, completeness
from lnray_analysis.results.grouping import records
from lnray_analysis.results.labels import without_spread
from lnray_analysis.results.schema import BASELINE, LABELS, MEASUREMENTS, is_share, metric_name, recorded_metrics
from lnray_analysis.statistics.means import with_means
from lnray_analysis.tables.comparison_caption import baseline_name
from lnray_analysis.tipping.wording import crossing_text
from lnray_output.text import escaped

_MEASURED = ["mean", "low", "high", "p_value"]
_COLUMNS = ["curve", "epsilon", "x", "mean", "low", "high", "seeds", "gap"]


class ExplorerNumbers(NamedTuple):
    """`first` has all that the main figure needs. `later` has the other tables, under keys such as "auroc value"."""

    first: dict[str, Any]
    later: dict[str, str]


def explorer_numbers(sweep: SweepAnalysis, view: dict[str, Any]) -> ExplorerNumbers:
    """Return the curves, and for each metric a table of its means and one of its differences from the baseline.

    `view` is that of the main figure. Tables refer to a curve by its number in the list of curves.
    """
    curves = sweep.curves
    curve_numbers = {curve_id: number for number, curve_id in enumerate(curves["curve_id"])}
    descriptions = {}
    tables: dict[str, str] = {}
    for trials, metrics in _metric_families(sweep):
        tables |= _tables(trials, metrics, curve_numbers)
        shared = {"rule": rule_note(trials), "baseline": baseline_name(trials, BASELINE)}
        for metric in metrics:
            descriptions[metric] = shared | {"name": metric_name(metric), "share": is_share(metric)}

    tipping = records(sweep.tipping.dropna(subset="tipping_point"))
    names = {*curves[LABELS].to_numpy().ravel(), *descriptions}
    first = {
        "table": tables.pop(f"{sweep.metric} value"),
        "has_baseline": f"{sweep.metric} difference" in tables,
        "curves": _curves(curves),
        "x_name": sweep.x_name,
        "looks": {lines: _looks(curves, lines) for lines in KINDS},
        "metrics": sorted(descriptions.items(), key=lambda item: item[0] != sweep.metric),  # the report's own first
        "lead": view | {"metric": sweep.metric},
        "tipping": {curve_numbers[row["curve_id"]]: _tipping_mark(row) for row in tipping},
        "escaped": [(name, escaped(name)) for name in sorted(names) if escaped(name) != name],
    }
    return ExplorerNumbers(first, tables)


def _metric_families(sweep: SweepAnalysis) -> list[tuple[pd.DataFrame, list[str]]]:
    """Return tables of trials, each with metrics that just the same of its trials have, and so have the same gaps.

    Some metrics exist only at the last epoch, and their trials are read there.
    """
    at_last_epoch = sweep.at_last_epoch
    recorded = recorded_metrics(at_last_epoch)
    at_last_epoch = at_last_epoch.assign(**{name: recorded[name] for name in recorded if name not in at_last_epoch})
    metrics = list(dict.fromkeys([sweep.metric, *MEASUREMENTS, *recorded]))
    by_epoch = [name for name in metrics if name == sweep.metric or name in sweep.history]
    last_only = [name for name in metrics if name not in by_epoch]

    families = []
    for trials, names in ((sweep.results, by_epoch), (at_last_epoch, last_only)):
        metrics_by_presence = defaultdict(list)
        for metric in names:
            if metric in trials and trials[metric].notna().any():
                metrics_by_presence[trials[metric].notna().to_numpy().tobytes()].append(metric)
        families += [(trials, family) for family in metrics_by_presence.values()]
    return families


def _tables(trials: pd.DataFrame, metrics: list[str], curve_numbers: dict[str, int]) -> dict[str, str]:
    """Return the packed tables of one of the `_metric_families`, by their keys."""
    planned = completeness(trials, metrics[0])
    pairs = baseline_pairs(planned, trials, BASELINE)
    # The curves' numbers stand in for their ids, since they are matched much faster.
    trials = trials.assign(curve_id=trials["curve_id"].map(curve_numbers))
    pairs = pairs.assign(**{name: pairs[name].map(curve_numbers) for name in ("curve_id", "baseline_id")})
    cells = planned[["epsilon", "seeds", "gap"]].assign(curve_id=planned["curve_id"].map(curve_numbers))

    rates = trials.groupby(CELL, dropna=False)["realized_epsilon"].mean().reset_index()
    cells = cells.merge(rates, how="left", on=CELL)
    # Real labels have no ε, and stand at their own rate.
    cells = cells.assign(curve=cells["curve_id"], x=cells["epsilon"].fillna(cells["realized_epsilon"]))

    means = (with_means(cells, trials, metric) for metric in metrics)
    tables = {f"{metric} value": text for metric, text in zip(metrics, _packed(means, _COLUMNS), strict=True)}
    if len(pairs):
        differences = map(as_cells, differences_of_metrics(trials, cells.drop(columns="seeds"), pairs, metrics))
        texts = _packed(differences, [*_COLUMNS, "p_value", "baseline_label"])
        tables |= {f"{metric} difference": text for metric, text in zip(metrics, texts, strict=True)}
    return tables


def _curves(curves: pd.DataFrame) -> list[dict[str, str]]:
    """Return the names by which the page filters each curve."""
    return [
        {
            "dataset": curve["dataset_label"],
            "noise": curve["noise_label"],
            "shape": without_spread(curve["noise_label"], curve["spread"]),
            "spread": "none" if pd.isna(curve["spread"]) else f"{curve['spread']:g}",
            "method": curve["method_label"],
        }
        for curve in records(curves)
    ]


def _looks(curves: pd.DataFrame, lines: str) -> list[tuple[str, dict[str, Any]]]:
    """Return each label with the colour, the marker and the lengths of the dashes that it has in the report's files."""
    looks = []
    for label, style in line_styles(curves, lines).items():
        dashes = () if style["linestyle"] == "-" else style["linestyle"][1]
        looks.append((label, {"colour": to_hex(style["color"]), "marker": style["marker"], "dashes": dashes}))
    return looks


def _tipping_mark(row: Any) -> dict[str, Any]:
    """Return the point at which a curve has halved, with the text that goes beside it."""
    return {"x": row["tipping_point"], "y": row["reference_value"] / 2, "text": crossing_text(row, "tipping")}


def _packed(tables: Iterable[pd.DataFrame], columns: list[str]) -> Iterator[str]:
    """Write these `columns` of each table as gzipped JSON, which the page unpacks when they are asked for.

    The tables of one family differ in little but their measurements, so a column that repeats is written once.
    """
    previous = pd.DataFrame()
    texts: dict[str, str] = {}
    for table in tables:
        for name in columns:
            if not table[name].equals(previous.get(name)):
                texts[name] = _json_list(table[name])
        previous = table
        text = "{" + ",".join(f'"{name}":{texts[name]}' for name in columns) + "}"
        yield base64.b64encode(gzip.compress(text.encode(), compresslevel=2, mtime=0)).decode()


def _json_list(column: pd.Series) -> str:
    """Write a column as JSON. Measurements get six digits, and a loss that diverged to infinity becomes null."""
    if column.name not in _MEASURED:
        values = column.astype(object).where(column.notna(), None).tolist()
        return json.dumps(values, separators=(",", ":"))
    numbers = ",".join(["%.6g"] * len(column)) % tuple(column.tolist())
    return "[" + numbers.replace("-inf", "null").replace("inf", "null").replace("nan", "null") + "]"
