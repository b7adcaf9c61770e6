"""`lnray diagnose` and `lnray review`. Their imports stand inside the functions, so that `--help` stays quick."""

import json
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lnray.errors import InputError
from lnray_output.text import printable

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from lnray.diagnosis.result import Diagnosis
    from lnray.features.base import FeatureSource

_DEFAULT_OUT = Path("diagnosis")


def diagnose(
    dataset: Annotated[
        str,
        typer.Argument(
            help="A table, a folder of images, a dataset as in a sweep file, or an earlier diagnosis's folder."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the page and the tables. Default: diagnosis.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of labels. Default: label.")] = None,
    votes: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMNS_OR_FILE",
            help="Annotators' columns, as a,b,c, or a file of item, annotator and label. Options go with its path: "
            '"{path: votes.csv, encoding: cp1252}".',
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Columns that the labels are not to be judged by, as a,b,c."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Columns to judge by, although they seem to follow from the label."),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="A column, such as a patient, whose rows don't vouch for each other."),
    ] = None,
    checks: Annotated[int | None, typer.Option(metavar="N", min=1, help="Rows in the audit. Default: 200.")] = None,
    audit: Annotated[str | None, typer.Option(metavar="FILE", help="An audit sheet that you saved elsewhere.")] = None,
    features: Annotated[
        str | None, typer.Option(help='What to judge by, as in a sweep file: "{name: file, path: embeddings.npy}".')
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Find the labels that look wrong, and write a corrected table."""
    from lnray.review.arguments import SAVED_ARGUMENTS, DiagnoseArguments
    from lnray.review.folder import diagnose_to_folder
    from lnray.review.outputs.findings import findings
    from lnray.sweep.spec.document import parse_yaml

    audit_sheet = parse_yaml(audit) if audit and audit.startswith("{") else audit
    if os.path.isfile(Path(dataset, SAVED_ARGUMENTS)):  # noqa: PTH113, since Path refuses a name that is too long
        if out or label or votes or ignore or keep or group or features:
            raise InputError(f"{dataset} is a diagnosis, and is repeated as it was. To change an option, name the data")
        out = Path(dataset)
        arguments, typed_in = DiagnoseArguments.load(out)
        arguments = replace(arguments, checks=checks or arguments.checks)
        audit_sheet = _with_absolute_path(audit_sheet)
    else:
        out = out or _DEFAULT_OUT
        arguments = DiagnoseArguments(
            dataset,
            out.resolve(),
            label=label,
            votes=votes,
            features=features,
            checks=checks or _last_checks(out),
            ignore=",".join(ignore) if ignore else None,
            keep=",".join(keep) if keep else None,
            group=group,
        )
        typed_in = Path.cwd()
    with chdir(typed_in):
        folder = diagnose_to_folder(arguments, _embed, _say, audit_sheet=audit_sheet)

    page = str(out / folder.writer.page_name)
    corrected = str(out / folder.writer.corrected_name)
    if as_json:
        summary = _summary(folder.diagnosis) | {"warnings": folder.warnings, "page": page, "corrected": corrected}
        print(json.dumps(summary, indent=2))
        return
    headlines = [finding.headline for finding in findings(folder.diagnosis)]
    for line in [*folder.warnings, *headlines, f"To check labels: {arguments.review_command}", corrected, page]:
        print(printable(line))


def review(
    out: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that lnray diagnose wrote.")],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="On 127.0.0.1. Default: any free one.")] = 0,
) -> None:
    """Check labels in your browser: first the audit's sample, then the rows where a check helps most."""
    from lnray.review.folder import reopen
    from lnray.review.server.app import serve
    from lnray.review.server.session import ReviewSession

    session = ReviewSession(partial(reopen, out.absolute(), _embed, _say))
    for warning in session.folder.warnings:
        _say(warning)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it ends as Ctrl-C ends it
    serve(session, port, _announce)

    folder = session.write_all()
    for name in (folder.writer.page_name, folder.writer.corrected_name):
        print(printable(str(folder.arguments.out / name)))


def _with_absolute_path(audit_sheet: Any) -> Any:
    """Return what `--audit` gave, so that it names the same file from another folder."""
    if isinstance(audit_sheet, dict) and "path" in audit_sheet:
        return audit_sheet | {"path": _with_absolute_path(str(audit_sheet["path"]))}
    return Path(audit_sheet).expanduser().absolute() if isinstance(audit_sheet, str) else audit_sheet


def _last_checks(out: Path) -> int:
    """Return the size of the audit that this folder was last asked for, or else the default."""
    from lnray.review.arguments import DiagnoseArguments

    try:
        last_arguments, _ = DiagnoseArguments.load(out)
    except InputError:
        return DiagnoseArguments.checks
    return last_arguments.checks


def _say(line: str) -> None:
    """Tell the user of progress. It goes to standard error, so that standard output holds only the results."""
    print(printable(line), file=sys.stderr, flush=True)


def _announce(address: str) -> None:
    """Print the review page's address, and open it if a person is at the terminal."""
    print(address, flush=True)
    _say("Open this address. Every answer is saved at once. Stop with Ctrl-C.")
    if sys.stdout.isatty():
        typer.launch(address)


def _embed(source: "FeatureSource", inputs: "np.ndarray") -> "np.ndarray":
    """Return the features of the inputs, with a progress bar for those that the cache lacks."""
    from rich.progress import track

    from lnray.features.cache import embed_cached
    from lnray.sweep.launch.progress import Display

    console = Display().console

    def with_progress_bar(batches: Any) -> Iterable[Any]:
        return track(batches, "Features", console=console) if batches else []

    return embed_cached(source, inputs, with_progress_bar)


def _summary(diagnosis: "Diagnosis") -> dict[str, Any]:
    """Return the findings that `--json` prints."""
    return {
        "rows": len(diagnosis.labels),
        "unlabelled": len(diagnosis.labels) - diagnosis.labelled_count,
        "disputed": diagnosis.disputed,
        "rate": diagnosis.rate,
        "rate_low": diagnosis.rate_low,
        "rate_high": diagnosis.rate_high,
        "rate_note": None if diagnosis.audit else "The true rate may be far higher than disputed. It takes an audit.",
        "checked": diagnosis.audit.rate.checks if diagnosis.audit else 0,
        "errors_left": diagnosis.errors_left,
        "errors_lie": diagnosis.errors_lie,
        "effective_spread": diagnosis.effective_spread,
        "weak_inputs": diagnosis.weak_inputs,
        "classes": _as_records(diagnosis.classes),
        "annotators": None if diagnosis.annotators is None else _as_records(diagnosis.annotators),
    }


def _as_records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    """Return a table's rows, with its index, as values that JSON can hold. NaN becomes None."""
    return json.loads(table.reset_index().to_json(orient="records"))
