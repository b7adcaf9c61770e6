"""The small tables of a diagnosis's folder: its results, and the audit sheet for a person to fill in."""

from collections.abc import Sequence

import pandas as pd

from lnray.diagnosis.checks.answers import in_words
from lnray.diagnosis.result import Diagnosis
from lnray.review.answers.filled_sheets import STAMP_COLUMN
from lnray.review.display import DatasetDisplay

MOST_COLUMNS = 200
"""The audit sheet shows no more of the data's columns."""
LONGEST_CELL = 30_000
"""Excel breaks a row at a cell of over 32,767 characters."""


def result_tables(diagnosis: Diagnosis, display: DatasetDisplay) -> dict[str, pd.DataFrame]:
    """Return the tables of results by the names of their files. A list that is empty gets no file."""
    rows = diagnosis.rows
    counts = diagnosis.class_counts
    classes = diagnosis.classes.round(4).assign(corrected_rows=counts.corrected, estimated_rows=counts.estimated)
    tables = {
        "rows.csv": rows.assign(p_wrong=rows.p_wrong.map("{:.8g}".format, na_action="ignore")),
        "joint.csv": diagnosis.joint.reset_index(allow_duplicates=True),
        "classes.csv": classes.reset_index(),
    }
    if display.file_names is not None:
        tables["files.csv"] = rows[["index"]].assign(file=display.file_names[rows["index"]])
    if diagnosis.annotators is not None:
        tables["annotators.csv"] = diagnosis.annotators.round(4).reset_index()
    if len(confusions := diagnosis.confusions):
        tables["confusions.csv"] = confusions.round(4)
    if len(copies := diagnosis.conflicting_copies):
        tables["copies.csv"] = _with_cells(copies, display)
    if len(outliers := diagnosis.outliers):
        tables["outliers.csv"] = _with_cells(outliers.round({"remoteness": 2}), display)
    return tables


def audit_sheet(
    diagnosis: Diagnosis, display: DatasetDisplay, picture_names: Sequence[str], stamp: str
) -> pd.DataFrame:
    """Return the audit's rows, with their cells and any answers so far.

    The sheet shows neither suspicion nor a suggested label, which would sway the person who checks.
    """
    rows = diagnosis.to_check
    sheet = pd.DataFrame({"index": rows, "given_label": diagnosis.given_labels.values_of(diagnosis.labels[rows])})
    sheet["true_label"] = [in_words(answer, diagnosis.class_names) for answer in diagnosis.answers[rows]]
    if picture_names:
        sheet["picture"] = picture_names
    return _with_cells(sheet, display).assign(**{STAMP_COLUMN: stamp})


def _with_cells(table: pd.DataFrame, display: DatasetDisplay) -> pd.DataFrame:
    """Add what the dataset holds in the rows that a table's `index` names."""
    cells = display.cells(table["index"].to_numpy()).iloc[:, :MOST_COLUMNS]
    for name in cells.select_dtypes(["object", "string", "category"]):
        cells[name] = cells[name].astype(object).map(_shortened)
    clashing_names = {name: f"data.{name}" for name in cells if name in table or name == STAMP_COLUMN}
    return table.join(cells.rename(columns=clashing_names))


def _shortened(cell: object) -> object:
    return cell[:LONGEST_CELL] if isinstance(cell, str) else cell
