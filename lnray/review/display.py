"""A dataset as a person sees it on the pages and in the audit sheet: its title, and each row's cells and picture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lnray.data.all_rows import AllRows
from lnray.data.sources.distrusted_table import DIAGNOSIS_COLUMNS
from lnray.data.splits.leaking_columns import other_labels
from lnray.data.tables import kinds
from lnray.data.tables.layout import Cells
from lnray.review.pictures import Pictures

SHOWN_VALUES = 30
"""A row that is neither a table's nor a picture shows so many of its numbers."""


@dataclass(frozen=True)
class DatasetDisplay:
    """The rows of a dataset, ready to be shown. No row shows a label, which would sway the person who checks."""

    rows: AllRows
    judged_by: str
    """What the labels were judged by, such as "the pixels"."""

    @property
    def title(self) -> str:
        """Return the title that the user gave the dataset, or else its own."""
        return self.rows.dataset.given_title or self.rows.dataset.title

    @cached_property
    def pictures(self) -> Pictures | None:
        """Return the rows as pictures, or None if they can't be drawn."""
        return Pictures.of(self.rows)

    @property
    def file_names(self) -> np.ndarray | None:
        """Return each picture's file [n], if it has one. Its index alone would not lead a person to it."""
        originals = self.rows.originals
        if self.pictures and originals is not None and "file" in originals:
            return originals["file"].to_numpy()
        return None

    @property
    def label_names(self) -> np.ndarray:
        """Return the name [n] of each row's label in the dataset, or None for a row without one."""
        names_and_gap = np.array([*self.rows.class_names, None])  # the label −1 takes the last
        return names_and_gap[self.rows.labels]

    @cached_property
    def id_columns(self) -> list[str]:
        """Return the columns by which the user knows a row. They come first among its cells."""
        table = self._table_without_labels
        return [] if table is None else id_columns(table)

    def cells(self, indices: np.ndarray) -> pd.DataFrame:
        """Return what the dataset holds in these rows, without columns that are empty or that hold lists or records."""
        if self._table_without_labels is None:
            inputs = self.rows.inputs.reshape(len(self.rows.inputs), -1)
            width = 0 if self.pictures else SHOWN_VALUES
            return pd.DataFrame(inputs[indices, :width]).add_prefix("x")
        cells = self._table_without_labels.iloc[indices].dropna(axis=1, how="all")
        readable_columns = [name for name, column in cells.items() if _holds_single_values(column)]
        readable_columns.sort(key=lambda name: name not in self.id_columns)
        return cells[readable_columns].reset_index(drop=True)

    @cached_property
    def _table_without_labels(self) -> pd.DataFrame | None:
        """Return the user's table, if there is one, without any column that holds someone's opinion of the class."""
        table = self.rows.originals
        if table is None or self.pictures:
            return table
        label = getattr(self.rows.dataset, "label", ())
        hidden_columns = [label] if isinstance(label, str) else list(label)
        hidden_columns += getattr(self.rows.dataset, "voters", ())
        if set(DIAGNOSIS_COLUMNS) <= set(table):  # the table was corrected by an earlier diagnosis
            hidden_columns += DIAGNOSIS_COLUMNS
        if isinstance(self.rows.samples.inputs, Cells):
            hidden_columns += self.rows.samples.inputs.layout.opinions
        hidden_columns += other_labels(table, self.label_names)
        return table.drop(columns=hidden_columns, errors="ignore")


def id_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that only tell a table's rows apart, such as ids and the names of files."""
    return [name for name, column in table.items() if kinds.identifies(column, False)]


def _holds_single_values(column: pd.Series) -> bool:
    return column.dtype != object or all(pd.api.types.is_scalar(cell) for cell in column)
