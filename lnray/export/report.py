"""Hand a results folder to the analysis package, and keep the report that it writes."""

import os
import shlex
import tempfile
from pathlib import Path

from lnray.errors import InputError
from lnray.store.folder import Store
from lnray.store.launches import Launch, planned_trials
from lnray.store.results import check_metric, load_results
from lnray.store.schema import SIDE_TABLES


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
