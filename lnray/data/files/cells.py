"""Tell what a column's cells hold: missing marks, numbers, lists of numbers, or categories.

The kind of a column's dtype is "O" for text, categories and other objects, and one of "biuf" for truths and numbers.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lnray.data.files.header import SheetRequest
from lnray.data.files.numbers import PLAIN, NumberStyle
from lnray.data.files.options import SheetOptions
from lnray.data.samples import check_size
from lnray.errors import InputError
from lnray_output.text import unescaped

_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_TRUTHS = {"true": 1.0, "false": 0.0}
_LIST_OF_NUMBERS = re.compile(r"\[[\d\s.,eE+\-naNul]*\d[\d\s.,eE+\-naNul]*\]")  # with the letters of nan and null


def mapped(column: pd.Series, change: Callable[[Any], Any]) -> pd.Series:
    """Apply `change` once to each distinct value. Missing cells stay missing."""
    codes, values = pd.factorize(column)
    changed = np.full(len(values) + 1, np.nan, object)  # a gap's code is -1, which picks the last
    changed[:-1] = [change(value) for value in values.tolist()]
    return pd.Series(changed[codes], column.index, object, column.name)


# Missing values and blank rows


class MissingMarks:
    """The cells that stand for a missing value, such as NA. The mark -999 also covers -999.0."""

    def __init__(self, options: SheetOptions) -> None:
        self._style = NumberStyle.of(options)
        self._texts = {"", *(mark.strip() for mark in options.missing)}
        values = [self._style.read(mark) for mark in options.missing]
        self.numbers = [value for value in values if not np.isnan(value)]

    def __contains__(self, cell: Any) -> bool:
        """Tell whether a cell marks a missing value, by its text or by the number that it stands for."""
        if isinstance(cell, str) and cell.strip() in self._texts:
            return True
        if not self.numbers or isinstance(cell, bool):
            return False
        return self._style.read(cell) in self.numbers

    def among(self, column: pd.Series) -> np.ndarray:
        """Tell for each of a column's cells whether it is a mark."""
        if column.dtype.kind in "iuf":
            precision = np.float32 if column.dtype == np.float32 else np.float64
            return column.isin(np.array(self.numbers, precision)).to_numpy(bool)
        if column.dtype.kind != "O" or holds_records(column):
            return np.zeros(len(column), bool)
        marks = [cell for cell in column.dropna().unique().tolist() if cell in self]
        return column.isin(marks).to_numpy(bool)


def tidied(frame: pd.DataFrame, request: SheetRequest, is_escaped: bool) -> pd.DataFrame:
    """Return the frame with numbers as numbers, and missing marks as gaps.

    If the format `is_escaped`, the apostrophe that keeps '=1+1 from being a formula is taken off too.
    """
    marks = MissingMarks(request.options)
    columns: dict[str, pd.Series] = {}
    for name, column in frame.items():
        is_objects = column.dtype.kind == "O"
        if is_escaped and is_objects:
            column = _unescaped_column(column)
        if is_objects or marks.numbers:
            if not request.is_label(name):
                column = _with_gaps(column, marks)
            if not request.is_text(name):
                column = column.infer_objects()
        columns[name] = column
    return pd.DataFrame(columns, copy=False)


def _unescaped_column(column: pd.Series) -> pd.Series:
    """Undo the escapes that keep a spreadsheet from taking a column's cells for formulas."""
    has_escapes = any(unescaped(cell) != cell for cell in column.dropna().unique().tolist())
    return mapped(column, unescaped) if has_escapes else column


def _with_gaps(column: pd.Series, marks: MissingMarks) -> pd.Series:
    """Return the column with a gap in each cell that marks a missing value."""
    is_mark = marks.among(column)
    return column.mask(is_mark) if is_mark.any() else column


def blank_rows(frame: pd.DataFrame, options: SheetOptions) -> np.ndarray:
    """Tell for each row whether it holds nothing, or the header again, as where two files were joined."""
    has_numbers_as_names = any(name.isdecimal() for name in frame.columns[:9])
    may_repeat_header = options.header is None and frame.shape[1] > 1 and not has_numbers_as_names
    is_blank = np.ones(len(frame), bool)
    is_header = np.full(len(frame), may_repeat_header)
    for name, column in frame.items():
        is_blank &= column.isna().to_numpy()
        if not str(name).startswith("Unnamed: "):
            if column.dtype.kind == "O":
                is_header &= column.isin([name]).to_numpy(bool)
            else:
                is_header[:] = False
        if not is_blank.any() and not is_header.any():
            break
    return is_blank | is_header


# Lists and records


def holds_records(column: pd.Series) -> bool:
    """Tell whether any cell is a list or a mapping, and not one value."""
    if column.dtype != object or pd.api.types.infer_dtype(column) not in ("mixed", "mixed-integer"):
        return False
    return not all(map(pd.api.types.is_scalar, column))


def holds_lists(column: pd.Series) -> bool:
    """Tell whether most of the first cells are lists, or text such as "[0.1, 0.2]"."""
    if column.dtype.kind != "O":
        return False
    first_cells = column.dropna()[:100]
    return sum(_is_list(cell) for cell in first_cells) > len(first_cells) / 2


def _is_list(cell: Any) -> bool:
    """Tell whether a cell is a list, a tuple or an array, or the text of a list of numbers."""
    if isinstance(cell, str):
        return bool(_LIST_OF_NUMBERS.fullmatch(cell.strip()))
    return isinstance(cell, list | tuple | np.ndarray)


def as_lists(column: pd.Series) -> np.ndarray:
    """Return a column's lists of numbers as [rows, length]. A missing cell gives a row of NaN."""
    lists = np.empty((0, 0))
    for row, cell in zip(np.flatnonzero(column.notna()), column.dropna(), strict=True):
        numbers = _numbers_in_list(cell)
        if numbers is not None and not lists.size:  # the first list sets the length
            check_size(len(column), numbers.size)
            lists = np.full((len(column), numbers.size), np.nan)
        if numbers is None or numbers.shape != lists.shape[1:] or not numbers.size or np.isinf(numbers).any():
            raise InputError(
                f'column "{column.name}" holds lists, but that in data row {row + 1:,} is not a whole list of numbers '
                "as long as the others. Mend it, or list the column under ignore"
            )
        lists[row] = numbers
    return lists


def _numbers_in_list(cell: Any) -> np.ndarray | None:
    """Return the numbers of a list, or of text such as "[0.1, null]". Return None if it holds anything else."""
    if isinstance(cell, str):
        inside = cell.strip().removeprefix("[").removesuffix("]")
        cell = inside.replace("null", "nan").replace(",", " ").split()
    try:
        return np.array(cell, np.float64)
    except (TypeError, ValueError):
        return None


# Numbers


def as_numbers(column: pd.Series, options: SheetOptions) -> pd.Series:
    """Return the column as float64, with NaN for a cell that is no number. 12% gives 0.12, and TRUE gives 1."""
    if column.dtype == np.float64:
        return column
    if column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) in _NUMBER_TYPES:
        return pd.to_numeric(column).astype(np.float64)
    if column.dtype.kind != "O":
        return pd.Series(np.nan, column.index, name=column.name)
    codes, distinct_cells = pd.factorize(column)
    numbers = _read_numbers(distinct_cells.tolist(), NumberStyle.of(options))
    numbers = np.append(numbers, np.nan)  # a gap's code is -1, which picks the last
    return pd.Series(numbers[codes], column.index, name=column.name)


def _read_numbers(cells: list[Any], style: NumberStyle) -> np.ndarray:
    """Read a column's distinct cells in the sheet's style, or as plain numbers if only that reads them all."""
    divisor = 1
    if all(isinstance(cell, str) and cell.rstrip().endswith("%") for cell in cells):
        cells = [cell.rstrip().removesuffix("%") for cell in cells]
        divisor = 100
    elif all(str(cell).strip().lower() in _TRUTHS for cell in cells):
        cells = [_TRUTHS[str(cell).strip().lower()] for cell in cells]
    numbers = np.array([style.read(cell) for cell in cells])
    if np.isnan(numbers).any():
        plain_numbers = np.array([PLAIN.read(cell) for cell in cells])
        if not np.isnan(plain_numbers).any():
            numbers = plain_numbers
    return numbers / divisor


def is_numbers(column: pd.Series, numbers: pd.Series) -> bool:
    """Tell whether `as_numbers` found a number in every cell that is not missing."""
    return numbers.count() == column.count()


def first_odd_cell(column: pd.Series, parsed: pd.Series) -> str:
    """Return the first cell that is neither missing nor parsed, and its place, for a message."""
    is_odd = parsed.isna() & column.notna()
    row = int(is_odd.to_numpy().argmax())
    return f'"{column.iloc[row]!s:.60}" in data row {row + 1:,}'


# A header that is none


def is_data_row(frame: pd.DataFrame, options: SheetOptions) -> bool:
    """Tell whether the header would pass for one of the rows: a number above each column of numbers, and so on."""
    names = list(frame.columns)
    are_positions = names == [str(position) for position in range(len(names))]
    if options.header is not None or are_positions:
        return False
    marks = MissingMarks(options)
    real_names = [name for name in names if not name.startswith("Unnamed: ") and name not in marks]
    return bool(real_names) and all(_is_like_its_cells(name, frame[name], options) for name in real_names)


def _is_like_its_cells(name: str, column: pd.Series, options: SheetOptions) -> bool:
    """Tell whether a column's name could be one of its cells."""
    if holds_records(column):
        return False
    first_cells = column.dropna()[:10_000]
    if is_numbers(first_cells, as_numbers(first_cells, options)):
        return not np.isnan(NumberStyle.of(options).read(name.removesuffix("%")))
    distinct_texts = set(first_cells.astype(str).str.strip())
    if name in distinct_texts:
        return True
    is_free_text = len(distinct_texts) > len(first_cells) / 2
    is_unlike_a_name = len(name.split()) > 3 or bool(re.search(r"\d\d", name))
    return is_free_text and is_unlike_a_name
