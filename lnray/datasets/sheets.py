"""Read a CSV file, a Parquet file or a workbook into a DataFrame. The one place that does."""

import csv
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
import pyarrow.parquet as pq
from pydantic import Field, NonNegativeInt

from lnray.components import OneOrMore, Options
from lnray.datasets.base import check_size
from lnray.errors import InputError, listing, reading, unknown

MAX_FILE_BYTES = 2 * 2**30
_HEADER_HINT = "If a title stands above the header, set skip_rows; if the columns are run together, set separator"


class SheetOptions(Options):
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """Of a CSV file. By default Python's csv module picks a comma, semicolon, tab or bar from the header."""
    decimal: Literal[".", ","] = "."
    thousands: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    encoding: str = "utf-8-sig"
    """Such as cp1252 or utf-16."""
    skip_rows: NonNegativeInt = 0
    """Rows above the header, blank ones included."""
    sheet: str | None = None
    """Needed when a workbook has several."""
    missing: Annotated[tuple[str, ...], OneOrMore] = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL")
    """What marks a missing value, besides an empty cell."""


def read_sheet(path: Path, options: SheetOptions, text: Mapping[str, str]) -> pd.DataFrame:
    """Rows are numbered from 0, without blank ones.

    `text` maps columns to the options that name them. They must exist, and stay as written.
    """
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"the file is past the limit of {MAX_FILE_BYTES // 2**30} GiB")
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        frame = _parquet(path, text)
    elif suffix in (".xlsx", ".xlsm"):
        frame = _workbook(path, options, text)
    elif suffix in (".xls", ".ods", ".numbers", ".gz", ".zip"):
        raise InputError(f"{suffix} files are not read. Save it as .xlsx, .csv or .parquet")
    else:
        frame = _delimited(path, options, text)
    if (blank := frame.isna().all(axis=1)).any():
        frame = frame[~blank]
    if frame.empty:
        raise InputError("the file holds no rows of data")
    return frame.reset_index(drop=True)


def _names(header: Collection[Any], required: Mapping[str, str], hint: str = "") -> list[str]:
    names = [str(name).strip() or f"Unnamed: {position}" for position, name in enumerate(header)]
    for name, option in required.items():
        if name not in names:
            raise InputError(f"{option}: {unknown(name, names, 'column')} {hint}".strip())
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"more than one column is named {listing(twice)}. Give each its own name")
    return names


def _parsing(options: SheetOptions, text: Mapping[str, str]) -> dict[str, Any]:
    return {
        "dtype": dict.fromkeys(text, str),
        "decimal": options.decimal,
        "thousands": options.thousands,
        "na_values": ["", *options.missing],
        "keep_default_na": False,
    }


def _parquet(path: Path, text: Mapping[str, str]) -> pd.DataFrame:
    with reading("Parquet"):
        metadata = pq.read_metadata(path)
        check_size(metadata.num_rows, metadata.num_columns)
        frame = pd.read_parquet(path)
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    return frame.set_axis(_names(frame.columns, text), axis=1)


def _workbook(path: Path, options: SheetOptions, text: Mapping[str, str]) -> pd.DataFrame:
    with reading("an Excel workbook"), pd.ExcelFile(path, engine="openpyxl") as book:
        if options.sheet is None and len(book.sheet_names) > 1:
            raise InputError(f"the workbook has several sheets ({listing(book.sheet_names)}). Choose one with sheet")
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise InputError(f"sheet: {unknown(options.sheet, book.sheet_names)}")
        sheet = options.sheet or 0
        top = pd.read_excel(
            book, sheet, header=None, skiprows=options.skip_rows, nrows=1, dtype=str, keep_default_na=False
        )
        names = _names(top.iloc[0] if len(top) else [], text, "If the header is not in the first row, set skip_rows")
        frame = pd.read_excel(
            book, sheet, header=None, skiprows=options.skip_rows + 1, names=names, **_parsing(options, text)
        )
    if not isinstance(frame.index, pd.RangeIndex):
        raise InputError("some rows have cells to the right of the header. Give those columns a name")
    return frame


def _delimited(path: Path, options: SheetOptions, text: Mapping[str, str]) -> pd.DataFrame:
    with reading("CSV (its options are separator, skip_rows and encoding)"):
        try:
            with path.open(encoding=options.encoding, newline="") as file:
                lines = (line for number, line in enumerate(file) if number >= options.skip_rows and line.strip())
                first = next(lines, "")
            if not first:
                raise InputError("the file holds no rows of data")
            if "\0" in first:
                raise UnicodeError("it holds NUL bytes")
            layout = {
                "sep": options.separator or _separator(first),
                "encoding": options.encoding,
                "skiprows": options.skip_rows,
                "skipinitialspace": True,
            }
            top = pd.read_csv(path, header=None, nrows=1, dtype=str, keep_default_na=False, **layout)
            names = _names(top.iloc[0], text, _HEADER_HINT)
            with warnings.catch_warnings():
                # pandas only warns when it drops the cells of rows that are longer than the header.
                warnings.simplefilter("error", pd.errors.ParserWarning)
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                return pd.read_csv(path, header=0, names=names, index_col=False, **layout, **_parsing(options, text))
        except UnicodeError as error:
            raise InputError(
                f"the file is not {options.encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, or set "
                "encoding: cp1252 for Excel's CSV on Windows, utf-16 for its Unicode text"
            ) from None


def _separator(header: str) -> str:
    try:
        return csv.Sniffer().sniff(header, ",;\t|").delimiter
    except csv.Error:  # a single column
        return ","
