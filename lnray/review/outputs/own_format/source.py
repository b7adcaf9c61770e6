"""What the writers of all formats start from, and what they offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from lnray.data.files import Sheet
from lnray.data.sources.distrusted_table import DIAGNOSIS_COLUMNS, columns_from_a_diagnosis


@dataclass(frozen=True)
class OriginalFile:
    """A user's file, and the rows of any separate test file, which are written below its own."""

    path: Path
    sheet: Sheet
    """The file as it was read. Its columns are the file's, in their order."""
    judged_rows: np.ndarray
    """The positions, as in `Sheet.file_rows`, of the rows that get a label. Any others get empty cells."""
    test_cells: pd.DataFrame
    """The test rows as they were written, under the columns of the file and then under any of their own."""

    @property
    def test_columns(self) -> list[str]:
        """Return the columns that only the test rows have."""
        return [name for name in self.test_cells if name not in self.sheet.frame]

    def names_as_written(self, header: Sequence[object]) -> dict[str, str]:
        """Return how the header's cells spell each column's name, which the reader may have tidied."""
        cell_of_name = dict(zip(self.sheet.frame, header, strict=False))
        return {name: cell for name, cell in cell_of_name.items() if isinstance(cell, str) and cell.strip()}


class OwnFormat(Protocol):
    """The writer of one user's file with columns added."""

    @property
    def suffix(self) -> str: ...

    def content(self, added: pd.DataFrame) -> bytes:
        """Return the file. `added` has a row for each judged row, and then for each test row."""

    def cells(self) -> pd.DataFrame:
        """Return the user's own cells in those rows, under the names that their columns have in the file."""


def make_room(names: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return the user's columns to drop for the added ones, and those to rename.

    A table that has all the added columns was corrected before, and they are replaced. Otherwise a column of the user's
    that has one of their names becomes data.NAME.
    """
    if added_earlier := columns_from_a_diagnosis(names):
        return added_earlier, {}
    return [], {name: f"data.{name}" for name in names if name in DIAGNOSIS_COLUMNS}


def with_room(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table in which no column has the name of an added one."""
    dropped_names, new_names = make_room(list(table))
    return table.drop(columns=dropped_names).rename(columns=new_names)


def with_inferred_types(table: pd.DataFrame) -> pd.DataFrame:
    """Give columns of objects the types that pandas finds, except where a float would round a long whole number."""
    typed = table.infer_objects()
    for position, (_, column) in enumerate(typed.items()):
        if column.dtype.kind == "f" and (column.abs() >= 2**53).any():
            typed.isetitem(position, table.iloc[:, position])
    return typed
