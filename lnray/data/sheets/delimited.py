"""CSV files. pandas reads the values, after a pass that finds what it would let through: short rows, stray quotes."""

import bz2
import csv
import gzip
import lzma
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pandas as pd

from lnray.data.samples import check_size
from lnray.data.sheets.columns import TITLE_HINT, Columns
from lnray.data.sheets.options import SheetOptions, check_bytes
from lnray.errors import InputError, listing, reading

MAX_LINES = 25_000_000
MAX_LINE_CHARACTERS = 2**26
_HEADER_HINT = f"{TITLE_HINT}; if the columns are run together, set separator"
_QUOTE_HINT = "Close or remove the quote, or set quotes: false if this file's quotes are plain text"


def _open_zipped(path: Path, mode: str, **options: Any) -> Any:
    archive = zipfile.ZipFile(path)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"expected one file in the archive, not: {listing(names)}")
    check_bytes(archive.getinfo(names[0]).file_size)
    return zipfile.Path(archive, names[0]).open(mode.removesuffix("t"), **options)  # type: ignore[call-overload]


OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zipped}


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """A text file, unpacked if its name says so."""
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"the file is not {encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, or set "
            "encoding: cp1252 for Excel's CSV on Windows, utf-16 for its Unicode text"
        ) from None


def limited_lines(file: TextIO) -> Iterator[str]:
    """A file's lines, within the limits. A small compressed file can hold any amount."""
    _check_length(file)
    file.seek(0)
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"a line is past the limit of {MAX_LINE_CHARACTERS // 2**20} MiB")
        yield line


def _check_length(file: TextIO) -> None:
    """In large pieces, since going through millions of lines one by one takes a minute."""
    size = lines = 0
    while piece := file.read(2**22):
        size += len(piece)
        lines += piece.count("\n") or piece.count("\r")
        check_bytes(size)
        if lines > MAX_LINES:
            raise InputError(f"the file is past the limit of {MAX_LINES:,} lines")


class _Row(NamedTuple):
    """One row of cells. It has several `lines` where a quoted cell holds a line break."""

    number: int
    lines: list[str]
    width: int


class _Scanner:
    """Goes through a CSV file row by row."""

    def __init__(self, file: TextIO, options: SheetOptions, separators: str) -> None:
        self._lines = islice(enumerate(limited_lines(file), 1), options.skip_rows, None)
        self._options = options
        self._separators = separators
        self.separator = options.separator or ""
        self.quoting: Any = csv.QUOTE_NONE if options.quotes is False else csv.QUOTE_MINIMAL
        self.blank_lines: list[int] = []
        self._spanning: list[_Row] = []
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))

    def cells(self, lines: Any, *, strict: bool = False) -> list[str]:
        return next(
            csv.reader(lines, delimiter=self.separator, quoting=self.quoting, skipinitialspace=True, strict=strict)
        )

    def rows(self) -> Iterator[_Row]:
        for number, line in self._lines:
            if not line.strip(" \t\r\n" + (self.separator or self._separators)):
                self.blank_lines.append(number)
                continue
            if "\0" in line:
                raise UnicodeError(f"line {number:,} holds NUL bytes")
            self.separator = self.separator or self._sniff(line)
            if '"' in line or self.separator == " ":
                yield self._parsed(number, line)
            else:
                yield _Row(number, [line], line.count(self.separator) + 1)

    def _sniff(self, line: str) -> str:
        separators = self._separators
        if self._options.header is False and ("\t" in line or (";" in line and self._options.decimal == ",")):
            separators = "\t;"  # in a row of data, commas are then a part of the text or the numbers
        try:
            return csv.Sniffer().sniff(line[:2_000], separators).delimiter
        except csv.Error:  # a single column
            return ","

    def _parsed(self, number: int, line: str) -> _Row:
        lines = [line]

        def feed() -> Iterator[str]:
            yield line
            for _, more in self._lines:
                lines.append(more)
                yield more
            raise csv.Error

        try:
            row = _Row(number, lines, len(self.cells(feed())))
            if len(lines) > 1 and self._options.quotes is None:
                self.cells(lines, strict=True)
                self._spanning.append(row._replace(lines=lines if self._are_rows(lines, row.width) else []))
        except csv.Error:
            raise InputError(f"line {number:,} opens a quote that is not closed. {_QUOTE_HINT}") from None
        return row

    def _are_rows(self, lines: list[str], width: int) -> bool:
        return width > 1 and all(line.count(self.separator) == width - 1 for line in lines if line.strip())

    def check_quoted_lines(self) -> None:
        """Two stray quotes can make one valid cell of many rows. Real text has such lines only now and then."""
        swallowed = [row for row in self._spanning if row.lines]
        if 2 * len(swallowed) > len(self._spanning):
            row = swallowed[0]
            raise InputError(
                f"a quote in line {row.number:,} makes one cell of {len(row.lines):,} lines that look like rows. "
                f"{_QUOTE_HINT}. If they are one cell, set quotes: true"
            )


def _check_rows(scanner: _Scanner, top: _Row, has_header: bool) -> int:
    """Refuse a ragged row. Empty cells at the end of the header, or of every row, do no harm. Returns the last line."""
    header = scanner.cells(top.lines)
    named_width = max((position + 1 for position, name in enumerate(header) if name.strip()), default=0)
    model, last = top, top
    for count, row in enumerate(scanner.rows(), 1):
        fits = row.width == top.width or (has_header and named_width <= row.width < top.width)
        if has_header and row.width > top.width:
            fits = not "".join(scanner.cells(row.lines)[top.width :]).strip()
        if count == 1 and fits:
            model = row
        if not fits or row.width != model.width:
            raise InputError(
                f"line {row.number:,} has {row.width:,} cells, but line {model.number:,} has {model.width:,}. Give "
                f'every row the same cells, with quotes around any that holds "{scanner.separator}". {_HEADER_HINT}'
            )
        if count % 100 == 0:
            check_size(count, top.width)
        last = row
    scanner.check_quoted_lines()
    return last.number


def read_delimited(path: Path, columns: Columns, separators: str) -> tuple[pd.DataFrame, bool]:
    """The table, and whether blank lines stood among its rows."""
    options = columns.options
    has_header = options.header is not False
    with reading("CSV (its options are separator, skip_rows and encoding)"):
        with open_text(path, options.encoding) as file:
            scanner = _Scanner(file, options, separators)
            top = next(scanner.rows(), None)
            if top is None:
                return pd.DataFrame(), False
            names = columns.names(scanner.cells(top.lines), _HEADER_HINT)
            last_line = _check_rows(scanner, top, has_header)
        if has_header and last_line == top.number:
            return pd.DataFrame(), False
        blank = set(scanner.blank_lines)
        above = top.number - 1 + has_header * len(top.lines)
        while above + 1 in blank:
            above += 1
        with open_text(path, options.encoding) as file, warnings.catch_warnings():
            # The cells that pandas warns of dropping are empty, and a column's mixed types are sorted out later.
            warnings.simplefilter("ignore", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            for _ in range(above):
                file.readline()
            frame = pd.read_csv(
                file,
                sep=scanner.separator,
                quoting=scanner.quoting,
                skipinitialspace=True,
                index_col=False,
                low_memory=len(names) <= 500,  # its pieces shrink as a table widens, which takes quadratic time
                **columns.parsing(names),
            )
    return frame, any(top.number < number < last_line for number in blank)
