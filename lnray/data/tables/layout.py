"""What each input column of a table is. The training file decides; a test file and new samples follow it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from lnray.data.conversion import as_array
from lnray.data.files import SheetOptions, cells, read_sheet
from lnray.data.files.header import respelt
from lnray.data.labels import class_name, tidy
from lnray.data.storable import Storable
from lnray.data.tables import dates
from lnray.data.tables.amounts import Unit
from lnray.errors import InputError, listing

ColumnKind = Literal["numeric", "list", "date", "categorical", "text"]
NUMBER_HINT = "Set missing for a mark of missing values, or decimal and thousands for the marks in a number"


class InputColumn(Storable):
    """A column that a model learns from, and what it holds."""

    name: str
    kind: ColumnKind = "numeric"
    width: int = 1
    """How many numbers it gives. Categories and text give none until an encoder has learnt from them."""
    date_format: str | None = None
    unit: Unit | None = Field(default=None, exclude_if=lambda unit: unit is None)
    """What its numbers are written with, if they are amounts."""


class TableLayout(Storable):
    """A table's input columns, and all else that it takes to read more rows as the training rows were read."""

    columns: tuple[InputColumn, ...]
    options: dict[str, Any]
    """The `SheetOptions` that the training file was read with."""
    text_encoder: str
    text_size: int
    learns_text_quickly: bool = Field(default=False, exclude=True)
    """Whether an encoder of text learns from a sample, and in single precision. In a sweep it does not."""
    opinions: tuple[str, ...] = Field(default=(), exclude=True)
    """The columns that are no inputs because they show the given label. Whoever checks a row should not see them."""

    def names(self, *kinds: ColumnKind) -> list[str]:
        """Return the names of the columns of these kinds, or without any, of all columns."""
        return [column.name for column in self.columns if not kinds or column.kind in kinds]

    def columns_to_keep_as_text(self, option: str) -> dict[str, str]:
        """Return the columns that `read_sheet` must not turn into numbers, each with the option that errors name."""
        return dict.fromkeys(self.names("categorical", "text", "date"), option)

    def cells_from_file(self, path: Path) -> "Cells":
        """Read the input columns of new samples from a file."""
        sheet = read_sheet(path, SheetOptions.parse(self.options), self.columns_to_keep_as_text("the model"))
        return self.cells(sheet.frame, sheet.options)

    def cells_of(self, raw: Any) -> "Cells":
        """Return the input columns of a DataFrame, of records, or of an array that has just those columns in order."""
        frame = self._as_frame(raw)
        if not frame.columns.is_unique or not len(frame):
            raise InputError("expected a table with at least one row, and a name of its own for each column")
        frame = self._respelt(frame)
        options = SheetOptions.parse(self.options)
        marks = cells.MissingMarks(options)
        columns = {}
        for name in self.names():
            if name in frame:
                column = frame[name].reset_index(drop=True)
                is_mark = marks.among(column)
                columns[name] = column.mask(is_mark) if is_mark.any() else column
        return self.cells(pd.DataFrame(columns), options)

    def cells(self, frame: pd.DataFrame, options: SheetOptions) -> "Cells":
        """Return the input columns of a frame in which missing marks have already become gaps."""
        frame = self._respelt(frame)
        absent = [name for name in self.names() if name not in frame]
        if absent:
            raise InputError(f"it lacks the training file's columns {listing(absent)}")
        numbers = np.empty((len(frame), sum(column.width for column in self.columns)), order="F")
        words = {}
        start = 0
        for column in self.columns:
            values = frame[column.name]
            if column.width:
                numbers[:, start : start + column.width] = _as_numbers(values, column, options)
                start += column.width
            else:
                words[column.name] = as_words(values)
        return Cells(numbers, words, self)

    def _as_frame(self, raw: Any) -> pd.DataFrame:
        """Return records, a mapping or an array as a DataFrame.

        An array must have the layout's columns, in their order.
        """
        is_records = isinstance(raw, list) and bool(raw) and isinstance(raw[0], dict)
        if is_records or isinstance(raw, pd.DataFrame | dict):
            return pd.DataFrame(raw).rename(columns=lambda name: str(name).strip())
        array = np.array(raw, object) if isinstance(raw, list) else as_array(raw, "inputs")
        if array.ndim == 1 and len(self.columns) == 1:
            array = array[:, None]
        if array.shape[1:] != (len(self.columns),):
            raise InputError(f"expected a table with the columns {listing(self.names())}, not shape {array.shape}")
        return pd.DataFrame(array, columns=self.names())

    def _respelt(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with its columns' names spelt as in the training file."""
        names = respelt(list(frame), self.names())
        return frame if names == list(frame) else frame.set_axis(names, axis=1)


@dataclass(frozen=True)
class Cells:
    """A table's inputs before any encoder has learnt from them. They can be measured and cut as an array can."""

    numbers: np.ndarray
    """The columns of numbers, lists and dates side by side, [rows, width], with NaN for gaps."""
    words: dict[str, pd.Categorical]
    """Each column of categories or text, with "" for gaps."""
    layout: TableLayout

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.numbers.shape[1] + len(self.words)

    def take(self, rows: np.ndarray, axis: int = 0) -> Self:
        """Return these rows. `axis` is only there to match `ndarray.take`."""
        numbers = self.numbers.T.take(rows, axis=1).T  # so each column stays in one piece of memory
        words = {name: values[rows] for name, values in self.words.items()}
        return replace(self, numbers=numbers, words=words)

    def columns_with_values(self) -> Iterator[tuple[InputColumn, Any]]:
        """Yield each input column with its words, or with an array of the first of the numbers that it gives."""
        start = 0
        for column in self.layout.columns:
            if column.width:
                yield column, self.numbers[:, start]
            else:
                yield column, self.words[column.name]
            start += column.width

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        word_columns = [np.asarray(values) for values in self.words.values()]
        return np.column_stack([self.numbers, *word_columns])


def as_words(column: pd.Series) -> pd.Categorical:
    """Return a column as text, with one spelling for cells that look the same, and "" for a gap."""
    if cells.holds_records(column):
        raise InputError(f'column "{column.name}" holds lists or records. List it under ignore')
    value_of_row, values = pd.factorize(column)
    spellings = [class_name(tidy(value if type(value) is str else class_name(value))) for value in values.tolist()]
    if (value_of_row < 0).any():
        spellings.append("")  # a gap's code is -1, which picks the last
    word_of_value, words = pd.factorize(np.array(spellings, object))
    return pd.Categorical.from_codes(word_of_value[value_of_row], pd.Index(words, dtype=object))


def _as_numbers(values: pd.Series, column: InputColumn, options: SheetOptions) -> np.ndarray:
    """Return [rows, column.width] for a column of dates, lists or numbers."""
    if column.kind == "date":
        return dates.features(dates.parse(values, column.date_format))[:, : column.width]
    if column.kind == "list":
        return _lists_as_numbers(values, column)
    if cells.holds_records(values):
        raise InputError(f'column "{column.name}" holds lists or records here, but numbers in the training file')
    numbers = column.unit.read(values) if column.unit else cells.as_numbers(values, options)
    was_converted = numbers is not values
    if was_converted and not cells.is_numbers(values, numbers):
        raise InputError(
            f'column "{column.name}" is one of numbers, but has {cells.first_odd_cell(values, numbers)}. {NUMBER_HINT}'
        )
    array = numbers.to_numpy()
    if np.isinf(array).any():
        raise InputError(f'column "{column.name}" holds infinity, first in data row {np.isinf(array).argmax() + 1}')
    return array[:, None]


def _lists_as_numbers(values: pd.Series, column: InputColumn) -> np.ndarray:
    """Return a column of lists as numbers [n, width]. A wholly empty column gives NaN, and another width is refused."""
    if not values.count():
        return np.full((len(values), column.width), np.nan)
    lists = cells.as_lists(values)
    if lists.shape[1] != column.width:
        raise InputError(f'column "{column.name}" has lists of {lists.shape[1]} numbers, not {column.width}')
    return lists
