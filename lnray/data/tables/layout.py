"""What each input column of a table is. The training file decides; a test file and new samples follow it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from lnray.data.conversion import as_array
from lnray.data.labels import class_name, tidy
from lnray.data.saved import Saved
from lnray.data.sheets import SheetOptions, cells, read_sheet
from lnray.data.tables import dates
from lnray.errors import InputError, listing

ColumnKind = Literal["numeric", "list", "date", "categorical", "text"]
NUMBER_HINT = (
    'Set decimal: "," for decimal commas, thousands for a digit separator, or missing for a mark of missing values'
)


class Column(Saved):
    name: str
    kind: ColumnKind = "numeric"
    width: int = 1
    """How many numbers it gives. Categories and text give none until an encoder has learnt from them."""
    date_format: str | None = None


class Layout(Saved):
    columns: tuple[Column, ...]
    options: dict[str, Any]
    """The `SheetOptions` that the training file was read with."""
    text_encoder: str
    text_size: int

    def names(self, *kinds: ColumnKind) -> list[str]:
        return [column.name for column in self.columns if column.kind in kinds or not kinds]

    def written(self, option: str) -> dict[str, str]:
        """The columns that a reader must not turn into numbers."""
        return dict.fromkeys(self.names("categorical", "text", "date"), option)

    def cells_in(self, path: Path) -> "Cells":
        return self.cells(read_sheet(path, SheetOptions.parse(self.options), self.written("the model")).frame)

    def cells_of(self, raw: Any) -> "Cells":
        """Of a DataFrame, records, or an array whose columns are the input columns in order."""
        is_records = isinstance(raw, list) and bool(raw) and isinstance(raw[0], dict)
        if isinstance(raw, pd.DataFrame | dict) or is_records:
            frame = pd.DataFrame(raw).rename(columns=lambda name: str(name).strip())
        else:
            array = np.array(raw, object) if isinstance(raw, list) else as_array(raw, "inputs")
            array = array[:, None] if array.ndim == 1 and len(self.columns) == 1 else array
            if array.shape[1:] != (len(self.columns),):
                raise InputError(f"expected a table with the columns {listing(self.names())}, not shape {array.shape}")
            frame = pd.DataFrame(array, columns=self.names())
        if not frame.columns.is_unique or not len(frame):
            raise InputError("expected a table with at least one row, and a name of its own for each column")
        marks = cells.Marks(SheetOptions.parse(self.options))
        present = {name: frame[name].reset_index(drop=True) for name in self.names() if name in frame}
        return self.cells(pd.DataFrame({name: column.mask(marks.among(column)) for name, column in present.items()}))

    def cells(self, frame: pd.DataFrame) -> "Cells":
        """The input columns of a table that has no missing marks left."""
        if absent := [name for name in self.names() if name not in frame]:
            raise InputError(f"it lacks the training file's columns {listing(absent)}")
        options = SheetOptions.parse(self.options)
        numbers = np.empty((len(frame), sum(column.width for column in self.columns)), order="F")
        words, start = {}, 0
        for column in self.columns:
            values = frame[column.name]
            if column.width:
                numbers[:, start : start + column.width] = _numbers(values, column, options)
                start += column.width
            else:
                words[column.name] = as_words(values)
        return Cells(numbers, words, self)


@dataclass(frozen=True)
class Cells:
    """A table's inputs before any encoder has learnt: numbers with NaN for gaps, and words with "" for gaps."""

    numbers: np.ndarray
    words: dict[str, np.ndarray]
    layout: Layout

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.numbers.shape[1] + len(self.words)

    def take(self, rows: np.ndarray, axis: int = 0) -> Self:
        words = {name: values[rows] for name, values in self.words.items()}
        return replace(self, numbers=self.numbers.T.take(rows, axis=1).T, words=words)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.column_stack([self.numbers, *self.words.values()])


def as_words(column: pd.Series) -> np.ndarray:
    """Text in one spelling, with "" for a gap."""
    if cells.holds_records(column):
        raise InputError(f'column "{column.name}" holds lists or records. List it under ignore')
    return cells.mapped(column, lambda cell: class_name(tidy(class_name(cell)))).fillna("").to_numpy(object)


def _numbers(values: pd.Series, column: Column, options: SheetOptions) -> np.ndarray:
    """[rows, column.width]"""
    if column.kind == "date":
        return dates.features(dates.parse(values, column.date_format))[:, : column.width]
    if column.kind == "list":
        table = cells.as_lists(values) if values.count() else np.full((len(values), column.width), np.nan)
        if table.shape[1] != column.width:
            raise InputError(f'column "{column.name}" has lists of {table.shape[1]} numbers, not {column.width}')
        return table
    if cells.holds_records(values):
        raise InputError(f'column "{column.name}" holds lists or records here, but numbers in the training file')
    numbers = cells.as_numbers(values, options)
    if numbers is not values and not cells.is_numbers(values, numbers):
        raise InputError(
            f'column "{column.name}" holds numbers in the training file, but here has '
            f"{cells.first_odd_cell(values, numbers)}. {NUMBER_HINT}"
        )
    array = numbers.to_numpy()
    if np.isinf(array).any():
        raise InputError(f'column "{column.name}" holds infinity, first in data row {np.isinf(array).argmax() + 1}')
    return array[:, None]
