"""Diagnose a dataset into a folder of files."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lnray.data.labels import decode
from lnray.diagnosis.estimate import Progress, weigh_evidence
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError
from lnray.features.base import Embed
from lnray.review.page import diagnosis_page, pictures_page
from lnray.review.records import Folder
from lnray.review.sheet import audit_file, read_audit_sheet, write_audit_sheet, write_table
from lnray.review.source import Source, read_source
from lnray.review.sweep import FEWEST_OF_A_CLASS, MATRIX_FILE, ROWS_FILE, write_sweep

DEFAULT_CHECKS = 200
_REWRITTEN = ("rows.csv", "files.csv", "joint.csv", "classes.csv", "sweep.yaml", "index.html", ROWS_FILE, MATRIX_FILE)


@dataclass(frozen=True)
class Request:
    """`dataset` and `features` are as in a sweep file. `command` repeats the run, without its audit."""

    dataset: Any
    out: Path
    features: Any
    checks: int | None
    audit: Any
    command: list[str]


def diagnose_into_folder(request: Request, embed: Embed, say: Progress) -> tuple[Diagnosis, list[str], Path]:
    """Write all the files. Returns the diagnosis, the warnings that its page shows, and that page."""
    file = None if request.audit is None else audit_file(request.audit)
    _check_destination(request, file.path if file else None)
    say("Reading the dataset")
    source = read_source(request.dataset, request.features, embed)
    rows, folder = source.rows, Folder(request.out)
    say(f"{source.title}: {len(rows.labels):,} rows in {len(rows.class_names):,} classes, judged by {source.judged_by}")
    for note in rows.notes:
        if not note.startswith("Warning"):
            say(f"{source.title}: {note}")
    filled = read_audit_sheet(file, rows.labels, rows.class_names) if file else None
    request.out.mkdir(parents=True, exist_ok=True)

    classes = len(rows.class_names)
    evidence = weigh_evidence(
        rows.labels, source.vectors, classes, probabilities=source.probabilities, groups=rows.groups, progress=say
    )
    values = decode(np.arange(classes), rows.class_names)
    drawn = Diagnosis.of(evidence, rows.labels, rows.class_names, values, request.checks or DEFAULT_CHECKS, seed=0)
    diagnosis = drawn
    if filled:
        diagnosis = filled.applied_to(drawn, folder.plans(rows.labels) + Folder(filled.path.parent).plans(rows.labels))

    say("Writing the files")
    if folder.own.is_users("audit.csv"):
        say("audit.csv has been edited, so it stays as it is" + ("" if filled else ". Use it with --audit"))
    elif not filled or request.checks or not (request.out / "audit.csv").exists():
        write_audit_sheet(folder, drawn, source)
        if source.has_pictures:
            folder.write("audit.html", pictures_page(drawn, source).encode())
    warnings, page = _write_results(folder, diagnosis, source, [*request.command, "--audit", _audit_argument(request)])
    if folder.own.note:
        say(folder.own.note)
    return diagnosis, warnings, request.out / page


def _audit_argument(request: Request) -> str:
    return request.audit if isinstance(request.audit, str) else str(request.out / "audit.csv")


def _write_results(
    folder: Folder, diagnosis: Diagnosis, source: Source, audit_command: list[str]
) -> tuple[list[str], str]:
    write_table(folder, "rows.csv", diagnosis.rows.assign(p_wrong=diagnosis.rows.p_wrong.map("{:.8g}".format)))
    if source.files is not None:
        order = diagnosis.rows["index"]
        write_table(folder, "files.csv", order.to_frame().assign(file=source.files[order]))
    write_table(folder, "joint.csv", diagnosis.joint.reset_index(allow_duplicates=True))
    write_table(folder, "classes.csv", diagnosis.classes.round(4).reset_index())
    warnings = [*source.warnings, *diagnosis.warnings, *(n for n in source.rows.notes if n.startswith("Warning"))]
    if test_rows := source.rows.test_rows:
        start = len(diagnosis.labels) - test_rows
        warnings.append(f"The {test_rows:,} separate test rows are judged too. Their indices start at {start}.")
    commands = {"audit": shlex.join(audit_command)}
    if sweep := write_sweep(folder, diagnosis, source):
        results = str(folder.path / "sweep")
        commands["run"] = shlex.join(["lnray", "run", str(folder.path / sweep), "--out", results])
        commands["report"] = shlex.join(["lnray", "report", results])
    else:
        warnings.append(
            f"No sweep was written: it needs two classes with {FEWEST_OF_A_CLASS} rows that look right, in 4 groups."
        )
    return warnings, folder.write("index.html", diagnosis_page(diagnosis, source, warnings, commands).encode())


def _check_destination(request: Request, audit: Path | None) -> None:
    if request.out.exists() and not request.out.is_dir():
        raise InputError(f"--out: {request.out} is a file. Name a folder")
    entries = [entry for entry in (request.dataset, request.features) if isinstance(entry, Mapping)]
    inputs = [Path(str(entry[key])).expanduser() for entry in entries for key in ("path", "test_path") if key in entry]
    for path in inputs:
        if path.is_dir() and request.out.resolve().is_relative_to(path.resolve()):
            raise InputError(f"--out: {request.out} lies in the dataset's folder, and would be read as data next time")
    outputs = {(request.out / name).resolve() for name in _REWRITTEN}
    for path in [*inputs, *([audit] if audit else [])]:
        if path.resolve() in outputs:
            raise InputError(f"--out: {path} is one of the inputs, and would be replaced. Rename it")
