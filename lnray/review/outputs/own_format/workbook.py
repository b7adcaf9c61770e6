"""An Excel file with columns added to one worksheet. Its other worksheets, its formats and its formulas stay."""

import io
import re
import zipfile
from copy import copy
from datetime import date, time, timedelta
from typing import Any
from xml.sax.saxutils import escape

import pandas as pd
from openpyxl import Workbook, load_workbook
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel
from openpyxl.utils.exceptions import IllegalCharacterError

from lnray.data.files.writing import keep_as_text
from lnray.data.sources.distrusted_table import DIAGNOSIS_COLUMNS
from lnray.errors import InputError
from lnray.review.outputs.own_format.source import OriginalFile, make_room, with_inferred_types

_FORMULA_CELL = re.compile(
    r'<c r="(?P<place>[A-Z]+\d+)"(?P<style> s="\d+")?(?: t="\w+")?>'
    r"(?P<formula><f[^>]*/>|<f[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)</c>"
)
"""A formula as openpyxl writes it, without its result."""


class WorkbookFile:
    """The writer of an .xlsx or .xlsm file."""

    def __init__(self, source: OriginalFile) -> None:
        self.suffix = source.path.suffix.lower()
        self._source = source
        self._original = source.path.read_bytes()
        self._results = load_workbook(io.BytesIO(self._original), data_only=True)

    def cells(self) -> pd.DataFrame:
        """Return the values of the judged rows. A formula gives its result."""
        source = self._source
        sheet = source.sheet
        width = sheet.frame.shape[1]
        lines = list(self._results[sheet.worksheet].iter_rows(max_col=width, values_only=True))
        table = pd.DataFrame([lines[sheet.data_start + row] for row in source.judged_rows], dtype=object)
        table = table.replace("_x000D_", "\r", regex=True).set_axis(sheet.frame.columns, axis=1)
        table = pd.concat([table.astype(object), source.test_cells.astype(object)], ignore_index=True)
        if sheet.options.header is not False:
            table = table.rename(columns=source.names_as_written(lines[sheet.data_start - 1]))
        return with_inferred_types(table)

    def content(self, added: pd.DataFrame) -> bytes:
        """Return the file. It is loaded anew each time, since openpyxl can save a workbook's pictures only once."""
        book = load_workbook(io.BytesIO(self._original), keep_vba=self.suffix == ".xlsm", rich_text=True)
        _keep_all_digits(book)
        try:
            self._add_columns(book[self._source.sheet.worksheet], added)
        except (IllegalCharacterError, ValueError) as error:
            raise InputError(f"a workbook cannot hold the corrected table ({error!r:.200})") from None
        saved = io.BytesIO()
        book.save(saved)
        return self._with_results_of_formulas(saved, book)

    def _add_columns(self, worksheet: Any, added: pd.DataFrame) -> None:
        """Write the test rows below the worksheet's own, and the added columns to the right. Both count from 1."""
        source = self._source
        sheet = source.sheet
        names = [*sheet.frame, *source.test_columns]
        _, new_names = make_room(names)
        names = [new_names.get(name, name) for name in names]
        names += [name for name in DIAGNOSIS_COLUMNS if name not in names]  # those of an earlier diagnosis are reused
        if sheet.options.header is not False:
            width = sheet.frame.shape[1]
            for column, name in enumerate(names, start=1):
                if column > width or name in new_names.values():
                    _put(worksheet.cell(sheet.data_start, column), name, worksheet.cell(sheet.data_start, width))

        rows = (sheet.data_start + 1 + source.judged_rows).tolist()
        last_judged_row = rows[-1]
        first_test_row = worksheet.max_row + 1  # below any totals and notes
        for row, cells in enumerate(source.test_cells.itertuples(index=False), start=first_test_row):
            rows.append(row)
            for column, value in enumerate(cells, start=1):
                _put(worksheet.cell(row, column), value, worksheet.cell(last_judged_row, column))
        for name, values in added.items():
            column = names.index(name) + 1
            for row, value in zip(rows, values.tolist(), strict=True):
                _put(worksheet.cell(row, column), value)

        # A filter that left the new columns out would sort the rows apart from their labels.
        if worksheet.auto_filter.ref:
            first_cell = worksheet.auto_filter.ref.split(":")[0]
            worksheet.auto_filter.ref = f"{first_cell}:{get_column_letter(len(names))}{max(rows)}"

    def _with_results_of_formulas(self, saved: io.BytesIO, book: Workbook) -> bytes:
        """Put back what each formula gave. openpyxl drops that, and a program would then read an empty cell."""
        titles = {worksheet.path.removeprefix("/"): worksheet.title for worksheet in book.worksheets}
        content = io.BytesIO()
        with zipfile.ZipFile(saved) as archive, zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as new_archive:
            for name in archive.namelist():
                part = archive.read(name)
                if name in titles:
                    part = self._worksheet_with_results(part.decode(), titles[name]).encode()
                new_archive.writestr(name, part)
        return content.getvalue()

    def _worksheet_with_results(self, xml: str, title: str) -> str:
        def with_result(match: re.Match[str]) -> str:
            cell = self._results[title][match["place"]]
            value = cell.value
            if value is None:
                return match[0]
            if isinstance(value, date | time | timedelta):
                value = to_excel(value, self._results.epoch)
            kind = {"s": "str", "d": "n"}.get(cell.data_type, cell.data_type)
            text = escape(str(int(value) if isinstance(value, bool) else value))
            return f'<c r="{match["place"]}"{match["style"] or ""} t="{kind}">{match["formula"]}<v>{text}</v></c>'

        return _FORMULA_CELL.sub(with_result, xml)


def _keep_all_digits(book: Workbook) -> None:
    """Hand openpyxl each number as its digits. It would write 16 of them, and a number may have 17."""
    for worksheet in book.worksheets:
        for row in worksheet.iter_rows():
            for cell in row:
                if type(cell.value) in (int, float):
                    cell.value = repr(cell.value)
                    cell.data_type = "n"


def _put(cell: Any, value: Any, styled_like: Any = None) -> None:
    """Give a cell a value, of which text stays text, and the look of another cell."""
    if styled_like is not None:
        for part in ("font", "fill", "border", "alignment", "number_format"):
            setattr(cell, part, copy(getattr(styled_like, part)))
    if not pd.api.types.is_scalar(value):
        value = str(value)
    cell.value = None if pd.isna(value) else value
    if isinstance(cell.value, str):
        keep_as_text(cell)
