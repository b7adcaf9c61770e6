"""Read a results folder into DataFrames."""

import json
import os
import warnings
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from lnray.errors import InputError, unknown
from lnray.store.folder import Scan, Store, among, ids_of
from lnray.store.integrity import lacking_rows
from lnray.store.launches import Launch, open_failures, planned_trials
from lnray.store.saved_files import load_predictions
from lnray.store.schema import METRICS, PLAN, TABLES
from lnray_analysis.results.grouping import is_among
from lnray_analysis.results.planned_trials import with_plan


def check_metric(metric: str) -> str:
    """Return `metric`, or raise an InputError if it is not one of the metrics that lnray measures."""
    if metric not in METRICS:
        raise InputError(unknown(metric, METRICS))
    return metric


def load_results(out: str | os.PathLike[str], *, table: str = "results", everything: bool = False) -> pd.DataFrame:
    """Read the finished trials of a sweep into a DataFrame.

    The results remember in their `attrs` which trials failed or are unfinished, so that `lnray_analysis` can mark
    what is missing. `attrs.clear()` forgets that.

    Parameters
    ----------
    out : str or path
        The results folder, or its URI.
    table : {"results", "history", "matrices", "points", "failures", "predictions"}, default="results"
        Which table to read. "history" has the metrics by epoch, "matrices" the transition and confusion counts, and
        "points" 2-d samples with their labels. "failures" has the latest failure of each trial without a result.
        "predictions" needs a sweep that saves them.
    everything : bool, default=False
        Whether to read the rows of every sweep that was launched in the folder. By default, only those of the last.

    Returns
    -------
    DataFrame
        The table's rows. The last sweep's results have a row for each finished trial, in the order of its grid.

    Examples
    --------
    >>> import lnray
    >>> grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": [0, 0.2], "method": "bayes", "seed": 0}
    >>> _ = lnray.run({"grid": grid}, "runs/oracle", in_process=True, quiet=True)
    >>> lnray.load_results("runs/oracle")[["noise", "epsilon", "method", "seed"]]
         noise  epsilon method  seed
    0  uniform      0.0  bayes     0
    1  uniform      0.2  bayes     0
    """
    if table == "predictions":
        return load_predictions(Store(out), load_results(out, everything=everything))
    if table not in TABLES:
        raise InputError(f"table: {unknown(table, [*TABLES, 'predictions'])}")
    return load_tables(out, [table], everything=everything)[table]


def load_tables(
    out: str | os.PathLike[str], tables: Sequence[str], *, everything: bool = False
) -> dict[str, pd.DataFrame]:
    """Read several of the `TABLES` as `load_results` does. All need the results and the plan, which are read once."""
    store = Store(out).require()
    # The results are read first, so that a trial which finishes meanwhile doesn't seem to have lost its other rows.
    finished = store.scan("results", None if "results" in tables else ["trial_id", "train_loss"])
    plan = _read_plan(store, everything)
    frames = {}
    for table in tables:
        if table == "results":
            store.warn_of_damage(finished)
            frames[table] = _load_finished_trials(store, finished.rows, plan, everything)
        else:
            frames[table] = _load_other_table(store, table, finished, plan, everything)
    return frames


def _load_finished_trials(store: Store, rows: pa.Table, plan: pd.DataFrame, everything: bool) -> pd.DataFrame:
    """Return the results of the planned trials that have finished, or with `everything`, of all stored trials.

    If some planned trials have no result, the plan goes along with the table, so that an analysis can tell what is
    missing.
    """
    results = _with_recorded_metrics(_to_frame(rows, plan, everything))
    if everything:
        results = _with_planned_draws(results, plan)
    else:
        # The plan's names are today's: a renamed file keeps its trials, under its new name.
        results = plan.merge(results.drop(columns=PLAN.names[1:]), on="trial_id")

    if is_among(plan["trial_id"], results["trial_id"]).all():
        return results
    failed_ids = store.scan("failures", ["trial_id"]).rows["trial_id"].to_pandas()
    specs = plan["curve_id"].map(_curve_specs(store, everything))
    return with_plan(results, plan.assign(spec=specs), failed_ids)


def _load_other_table(store: Store, table: str, finished: Scan, plan: pd.DataFrame, everything: bool) -> pd.DataFrame:
    """Read the open failures, or a table that describes finished trials. Warn if such a table has lost rows."""
    rows = store.read(table)
    if table == "failures":
        return open_failures(rows, plan["trial_id"], finished.rows["trial_id"])

    lacking = lacking_rows(finished, table, ids_of(rows))
    if lacking and not everything:
        lacking = lacking.intersection(plan["trial_id"])
    if lacking:
        message = f"{store} has lost the {table} of {len(lacking):,} trials, which `lnray resume` runs again"
        warnings.warn(message, stacklevel=4)
    return _to_frame(rows.filter(among(rows, finished.rows["trial_id"])), plan, everything)


def _read_plan(store: Store, everything: bool) -> pd.DataFrame:
    """Return the planned trials, each once. Of a trial that is listed several times, the last row counts."""
    return planned_trials(store, everything).to_pandas().drop_duplicates("trial_id", keep="last")


def _to_frame(rows: pa.Table, plan: pd.DataFrame, everything: bool) -> pd.DataFrame:
    """Convert the rows of the planned trials, or with `everything` all rows."""
    if not everything:
        rows = rows.filter(among(rows, plan["trial_id"]))
    # Each file is a chunk, and pandas picks rows much more slowly from many chunks than from one.
    return rows.combine_chunks().to_pandas()


def _curve_specs(store: Store, everything: bool) -> dict[str, str]:
    """Return the specification of each planned curve as JSON, by its id, as far as the launches recorded them."""
    launches = Launch.all(store) if everything else [Launch.latest(store)]
    specs = {}
    for launch in launches:
        for curve_id, spec in launch.record_or_blank().get("curves", {}).items():
            specs[curve_id] = json.dumps(spec, sort_keys=True)
    return specs


def _with_planned_draws(results: pd.DataFrame, plan: pd.DataFrame) -> pd.DataFrame:
    """Move each trial that the plan has as a draw into its tuned curve.

    The first draw has a method's defaults, so it may have been trained before the sweep tuned anything.
    """
    draws = plan.dropna(subset="draw").set_index("trial_id")
    is_draw = is_among(results["trial_id"], draws.index)
    if not is_draw.any():
        return results
    columns = {}
    for name in ("curve_id", "draw", "search"):
        columns[name] = results["trial_id"].map(draws[name]).where(is_draw, results[name])
    return results.assign(**columns)


def _with_recorded_metrics(results: pd.DataFrame) -> pd.DataFrame:
    """Give each metric that methods recorded in `extra` a column."""
    recorded = results["extra"][results["extra"].fillna("{}") != "{}"]
    metrics = pd.DataFrame([json.loads(text) for text in recorded], index=recorded.index, dtype=float)
    return results.join(metrics[metrics.columns.difference(results.columns)])
