"""A CSV or TSV file with cells added to its lines. Its separator, quotes, line ends and encoding stay."""

import codecs
import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lnray.data.files import Sheet
from lnray.data.files.text_files import files_in, format_suffix, open_text
from lnray.data.files.writing import as_json_text
from lnray.data.sources.distrusted_table import DIAGNOSIS_COLUMNS
from lnray.review.outputs.own_format.source import OriginalFile, make_room
from lnray.review.outputs.own_format.typed_columns import typed_column
from lnray_output.text import escaped, unescaped

_MISLEADS_A_GUESS = re.compile(r"""[",;|\t\r\n]|^[' ]""")
"""What a reader that guesses the separator and the quote could cut or drop, unless it stands in quotes."""


class _Record(NamedTuple):
    """One row of the file, which may span several lines."""

    fields: list[str]
    """Its cells as they were written, with their quotes and spaces."""
    values: list[str]
    """What those cells hold."""
    end: str
    is_empty_line: bool
    """Whether pandas passes over it, as it does where there are only spaces and tabs, and no separator."""


class _Line(NamedTuple):
    """One row of the new file, but for its label."""

    start: str
    unlabelled_cells: str
    """The added cells, if the row gets no label."""
    end: str


class DelimitedFile:
    """The writer of a text file. Only a cell that a spreadsheet would run as a formula changes: it gets a ' first."""

    def __init__(self, source: OriginalFile, label: str | None) -> None:
        sheet = source.sheet
        self._source = source
        self._label = label
        suffix = format_suffix(files_in(source.path)[0])
        self.suffix = suffix if re.fullmatch(r"\.\w+", suffix) else ".csv"
        self._sheet = sheet
        self._separator = sheet.dialect["delimiter"]
        self._names = [*sheet.frame, *source.test_columns]
        self._dropped_names, new_names = make_room(self._names)
        records = list(_records(source.path, sheet))
        line_end = records[0].end or "\n"

        titles = records[: sheet.data_start]
        header = [] if sheet.options.header is False else self._safe_fields(titles.pop())[: sheet.frame.shape[1]]
        lacks_heading_for_row_names = 0 < len(header) < sheet.frame.shape[1]  # as R writes a table
        if lacks_heading_for_row_names:
            header.insert(0, '""')
        header += [self._field(name) for name in self._names[len(header) :]]
        for name, new_name in new_names.items():
            header[self._names.index(name)] = new_name
        self._lines = [_Line(self._separator.join(self._safe_fields(title)), "", title.end) for title in titles]
        self._lines.append(_Line(self._start_of_line(header), self._separator.join(DIAGNOSIS_COLUMNS), line_end))

        lines_of_rows = []
        for record in records[sheet.data_start :]:
            if record.is_empty_line:
                self._lines.append(_Line("".join(record.fields), "", record.end))
            else:
                lines_of_rows.append(len(self._lines))
                start = self._start_of_line(self._safe_fields(record)[: sheet.frame.shape[1]])
                self._lines.append(_Line(start, self._unlabelled_cells(record), record.end or line_end))
        self._judged_lines = [lines_of_rows[row] for row in source.judged_rows]
        for cells in source.test_cells.itertuples(index=False):
            self._judged_lines.append(len(self._lines))
            self._lines.append(_Line(self._start_of_line([self._field(cell) for cell in cells]), "", line_end))

    def cells(self) -> pd.DataFrame:
        """Return the judged rows as text, and as numbers in the columns where that loses nothing."""
        sheet = self._sheet
        width = sheet.frame.shape[1]
        records = list(_records(self._source.path, sheet))
        lines = [record.values[:width] for record in records[sheet.data_start :] if not record.is_empty_line]
        texts = pd.DataFrame([lines[row] for row in self._source.judged_rows], dtype=object)
        texts = texts.reindex(columns=range(width)).set_axis(sheet.frame.columns, axis=1)
        test_texts = self._source.test_cells.astype(object).map(_as_text, na_action="ignore")
        texts = pd.concat([texts.astype(object), test_texts.astype(object)], ignore_index=True)

        columns = {name: typed_column(texts[name], sheet.options, is_label=name == self._label) for name in texts}
        header = [] if sheet.options.header is False else records[sheet.data_start - 1].values
        if len(header) < width:  # it has no cell above the row names, as R writes a table
            header = ["", *header]
        return pd.DataFrame(columns).rename(columns=self._source.names_as_written(header))

    def content(self, added: pd.DataFrame) -> bytes:
        """Return the file. Excel takes one for UTF-8 only after a byte-order mark."""
        columns = []
        for _, column in added.items():
            codes, values = pd.factorize(column)
            fields = [*map(self._field, values), ""]  # a gap's code is −1, the last
            columns.append([fields[code] for code in codes.tolist()])
        added_cells = [line.unlabelled_cells for line in self._lines]
        for number, fields_of_line in zip(self._judged_lines, zip(*columns, strict=True), strict=True):
            added_cells[number] = self._separator.join(fields_of_line)
        text = "".join(line.start + cells + line.end for line, cells in zip(self._lines, added_cells, strict=True))
        encoding = "utf-8" if text.isascii() and _encoding_of(self._sheet) == "utf-8-sig" else _encoding_of(self._sheet)
        return text.encode(encoding, "backslashreplace")

    def _safe_fields(self, record: _Record) -> list[str]:
        """Return a record's cells as they were written, but for a formula that has no apostrophe yet."""
        return [
            field if escaped(value) is value or value.startswith("'") else self._field(value)
            for field, value in zip(record.fields, record.values, strict=True)
        ]

    def _field(self, cell: Any) -> str:
        """Return a value as a cell of this file."""
        if pd.api.types.is_scalar(cell) and pd.isna(cell):
            return ""
        quote = self._sheet.dialect["quotechar"]
        if isinstance(cell, float):
            text = str(cell).replace(".", self._sheet.options.decimal or ".")
            needs_quotes = self._separator in text
        else:
            text = escaped(str(cell))
            needs_quotes = self._separator in text or quote in text or bool(_MISLEADS_A_GUESS.search(text))
        if needs_quotes and self._sheet.dialect["quoting"] != csv.QUOTE_NONE:
            return quote + text.replace(quote, 2 * quote) + quote
        return text

    def _start_of_line(self, fields: list[str]) -> str:
        """Return a row's cells up to the added ones. A short row is filled up."""
        fields = fields + [""] * (len(self._names) - len(fields))
        if self._dropped_names:
            fields = [field for name, field in zip(self._names, fields, strict=True) if name not in self._dropped_names]
        return self._separator.join(fields) + self._separator

    def _unlabelled_cells(self, record: _Record) -> str:
        """Return the added cells of a row without a label. A header that is repeated stays one."""
        if record.values[:2] == self._names[:2]:
            return self._separator.join(DIAGNOSIS_COLUMNS)
        return self._separator * (len(DIAGNOSIS_COLUMNS) - 1)


def cells_as_written(path: Path, sheet: Sheet) -> pd.DataFrame:
    """Return the rows of a text file's sheet as text, with None for an empty cell."""
    records = [record for record in list(_records(path, sheet))[sheet.data_start :] if not record.is_empty_line]
    rows = []
    for row in sheet.file_rows:
        rows.append(
            {name: unescaped(text) or None for name, text in zip(sheet.frame, records[row].values, strict=False)}
        )
    return pd.DataFrame(rows, columns=sheet.frame.columns, dtype=object)


def _as_text(cell: Any) -> str:
    return str(as_json_text(cell))


def _encoding_of(sheet: Sheet) -> str:
    """Return a file's encoding. UTF-8 may always have a byte-order mark."""
    name = codecs.lookup(sheet.options.encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def _records(path: Path, sheet: Sheet) -> Iterator[_Record]:
    """Read all rows of a file, also those above the data."""
    with open_text(files_in(path)[0], _encoding_of(sheet)) as file:
        lines = file.readlines()
    separator = sheet.dialect["delimiter"]
    reader = csv.reader(lines, **sheet.dialect)
    first_line = 0
    for values in reader:
        whole = "".join(lines[first_line : reader.line_num])
        first_line = reader.line_num
        text = whole.removesuffix("\n").removesuffix("\r")
        fields = text.split(separator) if values else []
        if fields != values:
            fields = _rejoined(fields, values, separator)
            # The reader drops the spaces that a cell begins with.
            values = [
                field if field.lstrip(" ") == value else value for field, value in zip(fields, values, strict=True)
            ]
        is_empty_line = not text.strip(" \t".replace(separator, ""))
        yield _Record(fields, values, whole[len(text) :], is_empty_line)


def _rejoined(pieces: list[str], values: list[str], separator: str) -> list[str]:
    """Return the cells of a line that was cut at every separator, also at those inside quotes."""
    remaining = iter(pieces)
    fields = []
    for value in values:
        field = next(remaining)
        while separator == " " and value and not field:  # several spaces may part two cells
            field = next(remaining)
        for _ in range(value.count(separator)):
            field += separator + next(remaining)
        fields.append(field)
    return fields
