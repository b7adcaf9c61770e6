"""Hand a results folder to the analysis package, and keep the report that it writes."""

import importlib.metadata
import os
import shlex
from typing import TYPE_CHECKING, Any

import pandas as pd

from lnray.errors import InputError
from lnray.store.folder import Store
from lnray.store.launches import Launch
from lnray.store.results import check_metric, load_tables
from lnray.store.schema import EPOCH_METRICS, METRICS, TABLES

if TYPE_CHECKING:
    from lnray_analysis.tables.comparison import Comparison


def write_report(
    out: str | os.PathLike[str],
    *,
    figures: bool = False,
    metric: str | None = None,
    epoch: Any = None,
    everything: bool = False,
    deviation: bool = False,
    x: str | None = None,
) -> str:
    """Write the report of the sweep in `out` into `out`/report, and return where its page is."""
    from lnray_analysis import report
    from lnray_analysis.tables.option_axis import NoSuchAxisError

    store = Store(out)
    launch = Launch.latest(store)
    record = launch.record_or_blank()
    options = _command_options(
        {"--figures": figures, "--all": everything, "--deviation": deviation},
        {"--metric": metric, "--epoch": epoch, "--x": x},
    )
    tables = load_tables(out, list(TABLES), everything=everything)
    results = tables.pop("results")
    metric = _checked_metric(store, results, metric, epoch)
    # The page is shown to others, so a URI goes without its keys.
    folder = os.fspath(out) if store.path else str(store)
    about = report.About(
        title=record["name"],
        description=_sweep_note(record),
        version=importlib.metadata.version("lnray"),
        command=shlex.join(["lnray", "report", folder, *options]),
        resume=shlex.join(["lnray", "resume", folder]),
        skipped=record["skipped"],
        code=launch.code_paths(),
    )
    choices: dict[str, Any] = {"metric": metric, "epoch": epoch, "figures": figures, "deviation": deviation, "x": x}
    try:
        page = report.write_report(store.files.inside("report"), results, about, **tables, **choices)
    except NoSuchAxisError as error:
        raise InputError(f"--x: {error}") from None
    return f"{folder.rstrip('/')}/report/{page}"


def compare(
    out: str | os.PathLike[str],
    *,
    against: str | None = None,
    metric: str | None = None,
    epoch: Any = None,
    everything: bool = False,
    deviation: bool = False,
    x: str | None = None,
) -> "Comparison":
    """Compare the methods of the sweep in `out`, by noise and rate."""
    from lnray_analysis.tables.comparison import NothingToCompareError, compare_methods
    from lnray_analysis.tables.option_axis import NoSuchAxisError

    results, history = load_tables(out, ["results", "history"], everything=everything).values()
    metric = _checked_metric(Store(out), results, metric, epoch)
    try:
        return compare_methods(results, metric, against=against, history=history, epoch=epoch, deviation=deviation, x=x)
    except NoSuchAxisError as error:
        raise InputError(f"--x: {error}") from None
    except NothingToCompareError as error:
        raise InputError(f"{Store(out)}: {error}") from None


def _command_options(flags: dict[str, bool], values: dict[str, str | None]) -> list[str]:
    """Return the options with which `lnray report` writes the same report again."""
    options = [flag for flag, is_set in flags.items() if is_set]
    for name, value in values.items():
        if value:
            options += [name, value]
    return options


def _checked_metric(store: Store, results: pd.DataFrame, metric: str | None, epoch: Any) -> str:
    """Check that the results have the metric at this epoch, and return it. By default it is the sweep's metric.

    Any metric that a method recorded will do too.
    """
    from lnray_analysis.results.completeness import HOW_TO_GET_DETECTION, is_before_detection
    from lnray_analysis.results.schema import recorded_metrics

    metric = metric or Launch.latest(store).record_or_blank()["metric"]
    if epoch == "validation" and results["validation_accuracy"].isna().all():
        raise InputError("--epoch validation needs validation rows: give the dataset a validation_size, or set tune")
    if epoch not in (None, "last") and metric not in EPOCH_METRICS:
        raise InputError(f"{metric} is measured at the last epoch only. Use --epoch last")
    if metric not in METRICS and metric not in recorded_metrics(results):
        check_metric(metric)
    if len(results) and results[metric].isna().all():
        message = f"no trial in {store} has a value for {metric}"
        if is_before_detection(results.assign(chosen_by=""), metric).any():
            message += f". They are from before lnray scored detection. {HOW_TO_GET_DETECTION}"
        raise InputError(message)
    return metric


def _sweep_note(record: dict[str, Any]) -> str:
    """Return the `note` of the sweep file, unless `--set` gave another."""
    note = dict(record.get("set", [])).get("note", record["sweep"].get("note"))
    return "" if note is None else str(note)
