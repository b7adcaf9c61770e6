"""The corrected table: the user's own file, with each row's best label in added columns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from lnray.data.all_rows import AllRows
from lnray.data.files import Sheet, SheetOptions, formats, read_sheet
from lnray.data.files.options import PARQUET_SUFFIXES
from lnray.data.files.writing import sheet_file, workbook
from lnray.data.sources.distrusted_table import DIAGNOSIS_COLUMNS, DistrustedTable
from lnray.diagnosis.checks.answers import UNCHECKED, is_decided
from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.result import Diagnosis
from lnray.review.answers.data_version import DataVersion
from lnray.review.answers.edited_table import TableReading, confidence_marks
from lnray.review.answers.records import CORRECTED_TABLE, FileState
from lnray.review.display import DatasetDisplay
from lnray.review.outputs.own_format.delimited import DelimitedFile, cells_as_written
from lnray.review.outputs.own_format.json_records import JsonFile
from lnray.review.outputs.own_format.parquet import ParquetFile, read_table
from lnray.review.outputs.own_format.source import OriginalFile, OwnFormat, with_room
from lnray.review.outputs.own_format.workbook import WorkbookFile


@dataclass(frozen=True)
class CorrectedTable:
    """How a dataset's corrected table is written, and how it is read again once a person has edited it."""

    file: OwnFormat
    reading: TableReading

    @classmethod
    def of(cls, display: DatasetDisplay) -> Self:
        """Read the user's file again, or make a table for a dataset that has no file with a row for each sample."""
        rows = display.rows
        dataset = rows.dataset
        if not isinstance(dataset, DistrustedTable):
            return cls(_file_for_other_data(display), TableReading(SheetOptions(), ("file",), "label"))

        label = dataset.label if isinstance(dataset.label, str) else None
        label_as_given = label if rows.samples.votes is None else None
        reading = TableReading(SheetOptions(missing=dataset.missing), tuple(dataset.expected_columns), label_as_given)
        is_labelling_tools_export = rows.samples.votes is not None and not (dataset.voters or dataset.votes_path)
        if not is_labelling_tools_export:
            source, test_sheet = _source_file(rows, dataset)
            file = _own_format(source, dataset, test_sheet, label)
            if file is not None:
                return cls(file, replace(reading, options=_options_to_read_again(source.sheet, dataset)))
        is_workbook = dataset.path.suffix.lower() in (".xlsx", ".xlsm")
        return cls(_NewTable(rows.originals, ".xlsx" if is_workbook else ".csv"), reading)

    @property
    def name(self) -> str:
        """Return the name of its file."""
        return f"corrected{self.file.suffix}"

    def content(self, diagnosis: Diagnosis) -> bytes:
        """Return the file, with the columns of this diagnosis."""
        return self.file.content(added_columns(diagnosis))


def added_columns(diagnosis: Diagnosis) -> pd.DataFrame:
    """Return each row's corrected and suggested label, the confidence in the first, and who decided it."""
    columns = (diagnosis.corrected, diagnosis.suggested, _confidence(diagnosis), diagnosis.decided_by)
    return pd.DataFrame(dict(zip(DIAGNOSIS_COLUMNS, columns, strict=True)))


def table_state(name: str, diagnosis: Diagnosis, version: DataVersion) -> FileState:
    """Return what a diagnosis's corrected table holds. "None of these" is an empty cell there."""
    cells = diagnosis.best.clip(min=UNCHECKED)
    return FileState(name, CORRECTED_TABLE, version, cells, confidence_marks(_confidence(diagnosis)))


def _confidence(diagnosis: Diagnosis) -> np.ndarray:
    """Return the confidences [n] to four decimals. Only a person's answer has 1."""
    by_model = diagnosis.confidence.astype(np.float64).round(4).clip(max=0.9999)
    return np.where(is_decided(diagnosis.answers), 1, by_model)


@dataclass(frozen=True)
class _NewTable:
    """The writer of a table that lnray has put together, as a CSV file or a workbook."""

    table: pd.DataFrame
    suffix: str = ".csv"

    def cells(self) -> pd.DataFrame:
        return self.table

    def content(self, added: pd.DataFrame) -> bytes:
        table = with_room(self.table).join(added)
        return workbook(table) if self.suffix == ".xlsx" else sheet_file(table)


def _file_for_other_data(display: DatasetDisplay) -> OwnFormat:
    """Return the writer for pictures and arrays, whose rows are named by their file or their index."""
    rows = display.rows
    row_count = len(rows.labels)
    path = Path(getattr(rows.dataset, "path", ""))
    if path.suffix.lower() in PARQUET_SUFFIXES and path.is_file():
        table = read_table(path)
        if len(table) == row_count:
            return ParquetFile(table, np.arange(row_count))
    names = pd.DataFrame({"index": range(row_count)}) if rows.originals is None else rows.originals
    return _NewTable(names.reset_index(drop=True).assign(label=_label_values(rows)))


def _label_values(rows: AllRows) -> np.ndarray:
    """Return each row's label [n] with the type that the added columns have, or None for a row without one."""
    return GivenLabels.from_class_numbers(rows.labels, rows.class_names).values_of(rows.labels)


def _source_file(rows: AllRows, dataset: DistrustedTable) -> tuple[OriginalFile, Sheet | None]:
    """Return the main file with the cells of the test rows, and the test file as it was read."""
    sheet, test_sheet = dataset.sheets(rows.samples)
    if rows.samples.votes is not None:  # their majority has become a column, which the file may not have
        columns = [name for name in dataset.expected_columns if name != dataset.label] + list(dataset.voters)
        file_columns = read_sheet(dataset.path, dataset, dict.fromkeys(columns, ""), labels=None).frame.columns
        sheet = replace(sheet, frame=sheet.frame.iloc[:, : len(file_columns)].set_axis(file_columns, axis=1))

    test_cells = pd.DataFrame()
    if dataset.test_path and test_sheet is not None:
        test_cells = _test_cells(dataset.test_path, test_sheet, sheet)
    all_columns = list(dict.fromkeys([*sheet.frame, *test_cells]))
    judged_rows = sheet.file_rows[: len(rows.labels) - rows.test_rows]
    return OriginalFile(dataset.path, sheet, judged_rows, test_cells.reindex(columns=all_columns)), test_sheet


def _test_cells(path: Path, test_sheet: Sheet, main_sheet: Sheet) -> pd.DataFrame:
    """Return the test rows as they were written, so that 00002 is not 2, and NA is no gap."""
    if not test_sheet.dialect:
        named_columns = dict.fromkeys(test_sheet.frame.columns.intersection(main_sheet.frame.columns), "")
        as_written = read_sheet(path, test_sheet.options, named_columns, labels=None)
        cells = as_written.frame.astype(object).set_axis(as_written.file_rows)
        return cells.reindex(test_sheet.file_rows).reset_index(drop=True)
    cells = cells_as_written(path, test_sheet)
    if not main_sheet.dialect:  # the main file has types, and the test file only text
        for name in cells.columns.intersection(main_sheet.frame.select_dtypes(["number", "bool"]).columns):
            cells[name] = test_sheet.frame[name]
    return cells


def _own_format(
    source: OriginalFile, dataset: DistrustedTable, test_sheet: Sheet | None, label: str | None
) -> OwnFormat | None:
    """Return the writer of the user's format, or None if that can't take the added columns or the test rows."""
    reader = formats.reader_for(source.path)
    if source.sheet.dialect:
        return DelimitedFile(source, label)
    if reader is formats.read_workbook:
        return WorkbookFile(source)
    if reader is formats.read_json:
        return JsonFile(source, label)
    if reader is not formats.read_parquet:
        return None

    file = ParquetFile(read_table(source.path), source.judged_rows)
    if not dataset.test_path or test_sheet is None:
        return file
    try:
        if formats.reader_for(dataset.test_path) is formats.read_parquet:
            return file.with_test_rows(read_table(dataset.test_path).take(test_sheet.file_rows))
        return file.with_test_rows(pa.Table.from_pandas(source.test_cells.dropna(axis=1, how="all")))
    except pa.ArrowException:  # a column has one type in the main file, and another in the test file
        return None


def _options_to_read_again(sheet: Sheet, dataset: DistrustedTable) -> SheetOptions:
    """Return the dataset's options for its corrected table. That has a header."""
    options = {name: getattr(dataset, name) for name in SheetOptions.model_fields}
    has_titles = sheet.dialect or sheet.worksheet
    return SheetOptions(
        **options | {"header": None, "sheet": sheet.worksheet, "skip_rows": dataset.skip_rows if has_titles else 0}
    )
