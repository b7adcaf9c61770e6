"""What a column's cells hold: missing marks, numbers, lists of numbers, or categories."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lnray.data.samples import check_size
from lnray.data.sheets.options import SheetOptions
from lnray.errors import InputError

_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)
_LIST = re.compile(r"\[[\d\s.,eE+\-naNul]*\d[\d\s.,eE+\-naNul]*\]")


def mapped(column: pd.Series, change: Callable[[Any], Any]) -> pd.Series:
    """Apply `change` once to each distinct value. Missing cells stay missing."""
    codes, values = pd.factorize(column)
    changed = np.full(len(values) + 1, np.nan, object)
    changed[:-1] = [change(value) for value in values.tolist()]
    return pd.Series(changed[codes], column.index, object, column.name)


def number(cell: Any, options: SheetOptions) -> float:
    """The number that a cell holds, or NaN."""
    if not isinstance(cell, str):
        try:
            return float(cell)
        except (TypeError, ValueError):
            return np.nan
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if options.thousands == " ":
        text = "".join(text.split())  # spreadsheets write no-break spaces
    elif options.thousands:
        text = text.replace(options.thousands, "")
    if options.decimal == ",":
        text = text.replace(".", "?").replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else np.nan


class Marks:
    """The marks of a missing value. -999 also stands for -999.0."""

    def __init__(self, options: SheetOptions) -> None:
        self._options = options
        self._texts = {"", *(mark.strip() for mark in options.missing)}
        self.numbers = [value for mark in options.missing if not np.isnan(value := number(mark, options))]

    def __contains__(self, cell: Any) -> bool:
        if isinstance(cell, str) and cell.strip() in self._texts:
            return True
        return bool(self.numbers) and not isinstance(cell, bool) and number(cell, self._options) in self.numbers

    def among(self, column: pd.Series) -> np.ndarray:
        """Which of a column's cells are marks."""
        if column.dtype.kind in "iuf":
            stored = np.array(self.numbers, np.float32 if column.dtype == np.float32 else np.float64)
            return column.isin(stored).to_numpy(bool)
        if column.dtype.kind != "O" or holds_records(column):
            return np.zeros(len(column), bool)
        return column.isin([cell for cell in column.dropna().unique() if cell in self]).to_numpy(bool)


def holds_records(column: pd.Series) -> bool:
    """Whether any cell is a list or a mapping, and not one value."""
    if column.dtype != object or pd.api.types.infer_dtype(column) not in ("mixed", "mixed-integer"):
        return False
    return not all(map(pd.api.types.is_scalar, column))


def holds_lists(column: pd.Series) -> bool:
    """Whether the cells are lists, or text such as "[0.1, 0.2]"."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    head = column.dropna()[:100]
    lists = sum(
        bool(_LIST.fullmatch(cell.strip())) if isinstance(cell, str) else isinstance(cell, list | tuple | np.ndarray)
        for cell in head
    )
    return 2 * lists > len(head)


def as_lists(column: pd.Series) -> np.ndarray:
    """Lists of numbers as [rows, length]. A missing cell gives a row of NaN."""
    table = np.empty((0, 0))
    for row, cell in zip(np.flatnonzero(column.notna()), column.dropna(), strict=True):
        try:
            if isinstance(cell, str):
                cell = cell.strip().removeprefix("[").removesuffix("]").replace("null", "nan").replace(",", " ").split()
            values = np.array(cell, np.float64)
            if not table.size:
                check_size(len(column), values.size)
                table = np.full((len(column), values.size), np.nan)
            if values.shape != table.shape[1:] or not values.size or np.isinf(values).any():
                raise ValueError
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(
                f'column "{column.name}" holds lists, but that in data row {row + 1:,} is not a whole list of numbers '
                "as long as the others. Mend it, or list the column under ignore"
            ) from None
        table[row] = values
    return table


def as_numbers(column: pd.Series, options: SheetOptions) -> pd.Series:
    """The column as float64, with NaN for a cell that is no number. A column of percentages gives shares."""
    if column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) in _NUMBER_KINDS:
        return pd.to_numeric(column).astype(np.float64)
    if column.dtype.kind != "O":
        return pd.Series(np.nan, column.index, name=column.name)
    if all(isinstance(cell, str) and cell.rstrip().endswith("%") for cell in column.dropna().unique()):
        return mapped(column, lambda cell: number(cell.rstrip()[:-1], options) / 100).astype(np.float64)
    return mapped(column, lambda cell: number(cell, options)).astype(np.float64)


def is_numbers(column: pd.Series, numbers: pd.Series) -> bool:
    """Whether `as_numbers` found a number in every cell that is not missing."""
    return numbers.count() == column.count()


def first_odd_cell(column: pd.Series, parsed: pd.Series) -> str:
    """The first cell that is neither missing nor parsed, and its place, for a message."""
    row = int((parsed.isna() & column.notna()).to_numpy().argmax())
    return f'"{column.iloc[row]!s:.60}" in data row {row + 1:,}'


def is_data_row(frame: pd.DataFrame, options: SheetOptions) -> bool:
    """Whether the header would pass for one of the rows: a number above each column of numbers, and so on."""
    names = list(frame.columns)
    if options.header is not None or names == [str(position) for position in range(len(names))]:
        return False
    marks = Marks(options)
    named = [name for name in names if not name.startswith("Unnamed: ") and name not in marks]
    return bool(named) and all(_is_like(name, frame[name], options) for name in named)


def _is_like(name: str, column: pd.Series, options: SheetOptions) -> bool:
    if holds_records(column):
        return False
    values = column.dropna()[:10_000]
    if is_numbers(values, as_numbers(values, options)):
        return not np.isnan(number(name.removesuffix("%"), options))
    texts = set(values.astype(str).str.strip())
    is_free_text = 2 * len(texts) > len(values)
    return name in texts or (is_free_text and (len(name.split()) > 3 or bool(re.search(r"\d\d", name))))
