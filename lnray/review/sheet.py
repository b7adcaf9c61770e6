"""The audit sheet: written for a person to fill in, and read back as a spreadsheet saves it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lnray.data.sheets import SheetOptions, SheetPath, read_sheet
from lnray.data.sheets.writing import csv_file
from lnray.diagnosis.answers import as_answers, class_numbers, is_blank, row_numbers
from lnray.diagnosis.audit import UNCHECKED, Plan
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError, within
from lnray.review.records import Folder
from lnray.review.source import Source

MOST_COLUMNS = 200
LONGEST_CELL = 30_000
"""Excel breaks a row at a cell of over 32,767 characters."""


def write_table(folder: Folder, name: str, table: pd.DataFrame) -> None:
    folder.write(name, csv_file(table))


def write_audit_sheet(folder: Folder, diagnosis: Diagnosis, source: Source) -> None:
    """It shows neither suspicion nor a suggested label, which would sway the person who checks."""
    rows = diagnosis.to_check
    sheet = pd.DataFrame({"index": rows, "given_label": diagnosis.class_values[diagnosis.labels[rows]]})
    sheet["true_label"] = ""
    if source.has_pictures:
        places = folder.own.write({f"pictures/{row}.png": source.picture(row) for row in rows})
        sheet["picture"] = list(places.values())
    cells = source.cells(rows).iloc[:, :MOST_COLUMNS]
    for name in cells.select_dtypes(["object", "string", "category"]):
        cells[name] = (
            cells[name].astype(object).map(lambda cell: cell[:LONGEST_CELL] if isinstance(cell, str) else cell)
        )
    sheet = sheet.join(cells.rename(columns=lambda name: f"data.{name}" if name in sheet else name))
    # Excel takes a CSV file for UTF-8 only after a byte-order mark.
    encoding = "utf-8" if sheet.to_csv().isascii() else "utf-8-sig"
    folder.save_plan(diagnosis.plan, diagnosis.labels)
    folder.write("audit.csv", csv_file(sheet, encoding))


class AuditFile(SheetOptions):
    path: SheetPath


@dataclass(frozen=True)
class FilledSheet:
    path: Path
    rows: np.ndarray
    """All that it lists, answered or not."""
    true_labels: pd.Series

    def applied_to(self, diagnosis: Diagnosis, saved: Sequence[Plan]) -> Diagnosis:
        """Correct the diagnosis, under the plan that drew this sheet. Without a saved one it is drawn again."""
        listed = set(self.rows.tolist())

        def shared(plan: Plan) -> int:
            return len(listed.intersection(plan.queue.tolist()))

        def likeness(plan: Plan) -> float:
            return shared(plan) / (len(listed) + len(plan.queue) - shared(plan))

        plan = max([*saved, diagnosis.plan, diagnosis.with_checks(len(listed)).plan], key=likeness)
        with within(self.path.name):
            if shared(plan) < 0.9 * min(len(listed), len(plan.queue)):
                raise InputError(
                    "its rows are not those of an audit.csv drawn for these labels, so they give no fair rate. Give "
                    "the --out folder that the sheet came from, or fill in a new audit.csv"
                )
            return replace(diagnosis, plan=plan).audited(self.true_labels)


def audit_file(entry: str | Mapping[str, Any]) -> AuditFile:
    """A path, or a mapping of `path` and the options of a table."""
    with within("--audit"):
        return AuditFile.parse(dict(entry) if isinstance(entry, Mapping) else {"path": entry}, Path())


def read_audit_sheet(file: AuditFile, labels: np.ndarray, class_names: Sequence[str]) -> FilledSheet:
    with within(file.path.name):
        try:
            needed = {"index": "--audit", "true_label": "--audit"}
            sheet = read_sheet(file.path, file, needed | {"given_label": "--audit"}, labels=None)
            sheet.require(needed)
        except InputError as error:
            example = '--audit "{path: audit.csv, encoding: cp1252}"'
            raise InputError(f"{str(error).rstrip('.')}. Options go with the path, as in {example}") from None
        frame = sheet.frame.astype(object)
        frame = frame[~(frame["index"].map(is_blank) & frame.true_label.map(is_blank))]
        rows = row_numbers(frame["index"].fillna(""), len(labels))
        true_labels = frame.true_label.set_axis(rows)
        as_answers(true_labels, class_names, len(labels))  # refuse a bad answer before the long work
        if "given_label" in frame:
            given = class_numbers(frame.given_label, class_names)
            if len(changed := np.flatnonzero((given != UNCHECKED) & (given != labels[rows]))):
                row, label = rows[changed[0]], class_names[given[changed[0]]]
                raise InputError(
                    f'index {row} has the given_label "{label}", but the data says "{class_names[labels[row]]}". '
                    "The data has changed since the sheet was drawn, or the sheet's columns were sorted apart"
                )
    return FilledSheet(file.path, rows, true_labels)
