"""Read a results folder into DataFrames, and hand those to the analysis package."""

import os
import shlex
import tempfile
from pathlib import Path

import pandas as pd

from lnray.errors import InputError, unknown
from lnray.store.folder import Store, among
from lnray.store.launches import Launch, open_failures, planned_trials
from lnray.store.schema import METRICS, PLAN, SIDE_TABLES, TABLES


def check_metric(metric: str) -> str:
    if metric not in METRICS:
        raise InputError(unknown(metric, METRICS))
    return metric


def load_results(out: str | os.PathLike[str], *, table: str = "results", everything: bool = False) -> pd.DataFrame:
    """The finished trials of the sweep last launched in `out`, in the order of its grid; with `everything`, all rows.

    `table` may also be "history", "matrices", "points" or "failures".
    """
    if table not in TABLES:
        raise InputError(f"table: {unknown(table, TABLES)}")
    store = Store(out).require()
    rows = store.read(table)
    plan = planned_trials(store, everything).to_pandas().drop_duplicates("trial_id", keep="last")
    if table == "failures":
        return open_failures(rows, plan["trial_id"], store.scan("results", ["trial_id"]).rows["trial_id"])
    frame = (rows if everything else rows.filter(among(rows, plan["trial_id"]))).to_pandas()
    # Two launchers behind a URI, whose lease is best effort, could each have published a trial.
    frame = frame.drop_duplicates(["trial_id", "epoch"] if table == "history" else "trial_id")
    if table != "results" or everything:
        return frame.reset_index(drop=True)
    # The plan's names are today's: a renamed file keeps its trials, under its new name.
    return plan.merge(frame.drop(columns=PLAN.names[1:]), on="trial_id")


def write_report(out: str | os.PathLike[str], *, metric: str | None = None, everything: bool = False) -> str:
    """Write `out`/report, and return where its page is."""
    from lnray_analysis import report

    store = Store(out)
    record = Launch.latest(store).record()
    metric = check_metric(metric or record["metric"])
    results = load_results(out, everything=everything)
    if len(results) and results[metric].isna().all():
        raise InputError(f"no trial in {store} has a value for {metric}")
    tables = {name: load_results(out, table=name, everything=everything) for name in (*SIDE_TABLES, "failures")}
    folder = shlex.quote(os.fspath(out))
    with tempfile.TemporaryDirectory() as draft:
        report.write_report(
            Path(draft),
            results,
            **tables,
            plan=planned_trials(store, everything).to_pandas().drop_duplicates("trial_id"),
            skipped=record["skipped"],
            title=record["name"],
            rerun=[f"lnray resume {folder}", f"lnray report {folder} --metric {metric}" + " --all" * everything],
            metric=metric,
        )
        written = {path.relative_to(draft).as_posix(): path for path in Path(draft).rglob("*") if path.is_file()}
        for name, path in written.items():
            store.files.write(f"report/{name}", path.read_bytes())
    for stale in set(store.files.names("report", recursive=True)) - set(written):
        store.files.remove(f"report/{stale}")
    return f"{os.fspath(out).partition('?')[0].rstrip('/')}/report/index.html"
