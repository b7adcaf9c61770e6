"""What a table's encoders learn from the training split: medians, categories and words."""

from typing import Self

import numpy as np
import pandas as pd

from lnray.data.samples import check_size
from lnray.data.storable import Storable, StorableArray
from lnray.data.tables.layout import Cells, TableLayout
from lnray.data.tables.text import TextEncoder, fit_text
from lnray.errors import within

MAX_CATEGORIES = 100


class OneHot(Storable):
    """An encoder that gives each category a column."""

    categories: list[str]
    has_rest: bool
    """Whether rare and new categories share a last column. Otherwise a new one gets only zeros."""

    @classmethod
    def fit(cls, words: pd.Categorical) -> Self:
        """Learn the categories that occur, or the commonest of them if they are too many."""
        counts = pd.Series(np.bincount(words.codes, minlength=len(words.categories)), words.categories)
        counts = counts[counts > 0].sort_index()
        if len(counts) < MAX_CATEGORIES:
            return cls(categories=list(counts.index), has_rest=False)
        commonest = counts.sort_values(kind="stable").tail(MAX_CATEGORIES - 1)
        return cls(categories=sorted(commonest.index), has_rest=True)

    @property
    def width(self) -> int:
        return len(self.categories) + 1 if self.has_rest else len(self.categories)

    def encode(self, words: pd.Categorical) -> np.ndarray:
        """Return truths [rows, width]."""
        column_of_category = pd.Index(self.categories).get_indexer(words.categories)
        column_of_category[column_of_category < 0] = len(self.categories)
        column_of_row = column_of_category[words.codes]
        # It is built column by column, as the array that it goes into is laid out.
        return (np.arange(self.width)[:, None] == column_of_row).T


class TableEncoder(Storable):
    """An encoder of all of a table's inputs. Numbers come first, and then categories and text in their order."""

    layout: TableLayout
    medians: StorableArray
    """What fills a gap in each column of numbers."""
    words: dict[str, OneHot | TextEncoder]
    """The encoder of each column of categories or text."""

    @classmethod
    def fit(cls, train: Cells, total_rows: int) -> Self:
        """Learn from the training cells. Refuse them if `total_rows` encoded rows would take too much memory."""
        layout = train.layout
        encoders: dict[str, OneHot | TextEncoder] = {}
        for name in layout.names("categorical"):
            encoders[name] = OneHot.fit(train.words[name])

        # Learning from text is slow, so the size is checked before it as well.
        text_columns = layout.names("text")
        width_without_text = train.numbers.shape[1] + sum(encoder.width for encoder in encoders.values())
        check_size(total_rows, width_without_text + layout.text_size * len(text_columns))
        for name in text_columns:
            with within(f'column "{name}"'):
                texts = np.asarray(train.words[name])
                encoders[name] = fit_text(
                    texts, layout.text_encoder, layout.text_size, quickly=layout.learns_text_quickly
                )

        medians = np.array([_median(column) for column in train.numbers.T])
        in_column_order = {name: encoders[name] for name in train.words}
        table_encoder = cls(layout=layout, medians=medians, words=in_column_order)
        check_size(total_rows, table_encoder.width)
        return table_encoder

    @property
    def width(self) -> int:
        return len(self.medians) + sum(encoder.width for encoder in self.words.values())

    def encode(self, cells: Cells) -> np.ndarray:
        """Return inputs [rows, width] that have no gaps."""
        check_size(len(cells), self.width)
        if not self.words and not _has_gaps(cells.numbers):
            return cells.numbers
        text_columns = self.layout.names("text")
        if text_columns and len(self.layout.columns) == 1:
            return self.words[text_columns[0]].encode(cells.words[text_columns[0]])
        # Numbers and categories come column by column, but text, which is wider, row by row.
        inputs = np.empty((len(cells), self.width), order="C" if text_columns else "F")
        start = len(self.medians)
        inputs[:, :start] = cells.numbers
        np.copyto(inputs[:, :start], self.medians, where=np.isnan(cells.numbers))
        for name, encoder in self.words.items():
            inputs[:, start : start + encoder.width] = encoder.encode(cells.words[name])
            start += encoder.width
        return inputs


def _has_gaps(numbers: np.ndarray) -> bool:
    return bool(np.isnan(numbers.sum()))  # a sum needs no array of truths


def _median(column: np.ndarray) -> float:
    """Return the median, or 0 for a column without a value. If no gap waits for it, a sample of the rows will do."""
    if _has_gaps(column):
        values = column[~np.isnan(column)]
    else:
        step = len(column) // 50_000 + 1
        values = column[::step]
    return float(np.median(values)) if len(values) else 0.0
