"""Read a diagnosis's folder without writing to it.

The answers in a sheet or a table that a person has saved count only once they are recorded. So the record and those
files are copied to a temporary folder, and recorded there.
"""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from lnray.data.sources.distrusted_table import DistrustedTable
from lnray.diagnosis.checks.answers import answer_numbers
from lnray.diagnosis.models.ensemble import no_progress
from lnray.diagnosis.models.unlabelled import UNLABELLED
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError
from lnray.features.cache import embed_cached
from lnray.review.answers.data_version import GONE
from lnray.review.answers.edited_files import CORRECTED_NAME, SHEET_NAME
from lnray.review.answers.records import RECORDS, Records
from lnray.review.arguments import DiagnoseArguments
from lnray.review.folder import DiagnosisFolder, JudgedData, judge_data
from lnray.review.outputs.own_format.source import with_room
from lnray.review.predictions import named_columns
from lnray_output.text import counted


@dataclass(frozen=True)
class FolderContents:
    """All that a diagnosis's folder and its data hold. Nothing in it needs a file any more."""

    judged: JudgedData
    diagnosis: Diagnosis
    """It has every answer, and its classes are values of the user's column of labels."""
    cells: pd.DataFrame
    """The user's own cells, with a row for each row of the diagnosis."""
    predictions: pd.DataFrame
    notes: list[str]
    """The page's warnings about the data and about the answers."""
    surprises: list[str]
    """What the user must hear of at once: data that has changed, and answers that could not be read."""


def load_folder(out: Path) -> FolderContents:
    """Diagnose again as the folder's last run did, and add its answers."""
    arguments, typed_in = DiagnoseArguments.load(out)
    with arguments.where_typed(typed_in), TemporaryDirectory(prefix="lnray-") as temporary:
        judged = judge_data(arguments, embed_cached, no_progress)
        copy = Path(temporary)
        _copy_answers(arguments.out, copy)
        folder = DiagnosisFolder(replace(arguments, out=copy), judged, no_progress)
        surprises = _changes_of_data(folder, arguments)
        folder.take_up_answers()
        cells = folder.writer.corrected.file.cells()
    surprises += folder.edited_files.warnings
    diagnosis = folder.diagnosis
    dataset = judged.display.rows.dataset
    if isinstance(dataset, DistrustedTable):
        diagnosis = _with_users_values(diagnosis, _label_columns(cells, dataset))
    notes = [note for note in folder.warnings if note not in [*diagnosis.warnings, *surprises]]
    return FolderContents(judged, diagnosis, with_room(cells), folder.predictions, notes, surprises)


def _copy_answers(out: Path, copy: Path) -> None:
    """Copy all that may hold answers. The record comes last, so that it knows all files of a running review."""
    for path in out.iterdir():
        if SHEET_NAME.fullmatch(path.name) or CORRECTED_NAME.fullmatch(path.name):
            shutil.copy2(path, copy)
    (copy / RECORDS).mkdir()
    for path in (out / RECORDS).iterdir():
        if path.is_file() and not path.name.startswith((".", "answers.sqlite", "lock")):
            (copy / RECORDS / path.name).write_bytes(path.read_bytes())
    Records(out).copy_to(Records(copy))


def _changes_of_data(folder: DiagnosisFolder, arguments: DiagnoseArguments) -> list[str]:
    """Return a warning if the data is not that of the folder's last run. Refuse data that has none of those rows."""
    history = folder.history
    audits = history.records.audits()
    if not audits or audits[-1].version.id == history.version.id:
        return []
    earlier = audits[-1].version
    rows, classes = history.renumbering(earlier)
    is_kept = rows != GONE
    if not is_kept.any():
        raise InputError(
            f"{arguments.dataset} no longer has any of the rows that {arguments.out} was made from, or an input column "
            f"has changed in all of them. Put that data back, or start anew: {arguments.repeating_command}"
        )
    earlier_labels = np.where(earlier.labels == UNLABELLED, UNLABELLED, classes[earlier.labels])
    counts = {
        "removed or edited": np.sum(~is_kept),
        "new": len(history.version.labels) - is_kept.sum(),
        "relabelled": np.sum(earlier_labels[is_kept] != history.version.labels[rows[is_kept]]),
    }
    changes = [f"{counted(int(count), 'row')} {change}" for change, count in counts.items() if count]
    what_changed = ", ".join(changes) or "the order or the names of its rows or classes"
    return [
        f"{arguments.dataset} has changed since {arguments.out} was written ({what_changed}). This is a diagnosis of "
        "the data as it is now, with your answers on their rows. To bring the folder up to date: "
        f"{arguments.repeating_command}"
    ]


def _label_columns(cells: pd.DataFrame, dataset: DistrustedTable) -> list[pd.Series]:
    """Return the columns of a table in which the user has written classes."""
    names = [dataset.label] if isinstance(dataset.label, str) else []
    return [column for _, column in named_columns(cells, [*names, *dataset.voters]).items()]


def _with_users_values(diagnosis: Diagnosis, label_columns: list[pd.Series]) -> Diagnosis:
    """Return the diagnosis with each class as these columns mostly write it, so that True is not "True"."""
    if not label_columns:
        return diagnosis
    cells = pd.concat([column.dropna().astype(object) for column in label_columns])
    by_frequency = cells.value_counts().index
    value_of_class: dict[int, object] = {}
    for number, value in zip(answer_numbers(by_frequency, diagnosis.class_names), by_frequency, strict=True):
        value_of_class.setdefault(int(number), value)
    values = [value_of_class.get(number, value) for number, value in enumerate(diagnosis.given_labels.class_values)]
    class_values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    if class_values.dtype.kind == "f" and diagnosis.given_labels.class_values.dtype.kind == "i":
        return diagnosis  # only gaps have made the column one of floats
    return replace(diagnosis, given_labels=replace(diagnosis.given_labels, class_values=class_values))
