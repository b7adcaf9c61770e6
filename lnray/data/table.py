"""A user's table, with one row for each sample."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from lnray.components import OneOrMore, added_option
from lnray.data.base import Dataset
from lnray.data.conversion import as_labels
from lnray.data.samples import Samples
from lnray.data.sheets import Sheet, SheetOptions, SheetPath, cells, read_sheet
from lnray.data.sheets.label_columns import read_labels
from lnray.data.tables import dates, kinds
from lnray.data.tables.layout import Column, Layout, as_words
from lnray.data.tables.notes import describe_columns
from lnray.data.tables.text import encoder_identity
from lnray.errors import InputError, listing, within

Names = Annotated[tuple[str, ...], OneOrMore]


@dataclass(frozen=True)
class _Part:
    """The training file, or the test file."""

    sheet: Sheet
    labels: np.ndarray
    groups: np.ndarray | None


class Table(Dataset, SheetOptions):
    """A CSV, Parquet, Excel, JSON Lines or ARFF file with one row for each sample."""

    path: SheetPath
    label: str | tuple[str, ...] = "label"
    """The column of classes, or a list of one-hot columns."""
    test_path: SheetPath | None = None
    """A separate file of test samples, with the same columns."""
    ignore: Names = ()
    """Columns that are not inputs, such as ids."""
    categorical: Names = ()
    """Columns to treat as categories although they look like numbers."""
    group: str | None = None
    """A column, such as a patient, whose rows stay on one side of each split."""
    text: Names = added_option(())
    """Columns of free text."""
    text_encoder: str = added_option("tfidf")
    """tfidf, or the name of a sentence-transformers model."""
    text_size: int = added_option(256, ge=1, le=2_000)
    """How many numbers tfidf gives for each column of text."""
    dates: Names = added_option(())
    """Columns of dates, with or without a time."""
    date_format: str | None = added_option(None)
    """Such as "%d/%m/%Y". Needed when the dates can be read in two ways."""
    revision: int = 2

    in_title = ("path",)

    @model_validator(mode="after")
    def _one_use_for_each_column(self) -> Self:
        taken = {*self._label_columns, self.group, *self.ignore, *self.categorical}
        for name in (*self.text, *self.dates):
            if name in taken:
                raise ValueError(f'column "{name}" is listed under text or dates, and has another use too')
            taken.add(name)
        if not self._label_columns:
            raise ValueError("label: the list is empty")
        return self

    def spec(self) -> dict[str, Any]:
        spec = super().spec()
        return spec | {"text_encoder": encoder_identity(self.text_encoder)} if "text_encoder" in spec else spec

    @property
    def title(self) -> str:
        is_packed = self.path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip")
        return Path(self.path.stem).stem if is_packed else self.path.stem

    @property
    def _label_columns(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label

    @property
    def _named(self) -> dict[str, str]:
        """Each column that an option names, with that option."""
        options = {"categorical": self.categorical, "text": self.text, "dates": self.dates, "ignore": self.ignore}
        options |= {"group": (self.group,) if self.group else (), "label": self._label_columns}
        return {name: option for option, names in options.items() for name in names}

    def read(self) -> Samples:
        with within(self.path.name):
            main = self._read(self.path, self._named)
            dropped = self._dropped(main.sheet)
            layout = self._layout(main.sheet.frame, dropped)
            inputs = layout.cells(main.sheet.frame)
        samples = Samples(inputs, main.labels)
        if self.test_path:
            with within(self.test_path.name):
                test = self._read_test(self.test_path, main, layout)
                samples = replace(samples, test_inputs=layout.cells(test.sheet.frame), test_labels=test.labels)
        row_names = main.sheet.row_names
        return replace(
            samples,
            groups=None if main.groups is None else pd.factorize(main.groups)[0],
            row_names=None if row_names is None else row_names.to_numpy(copy=True),
            notes=(*describe_columns(inputs, dropped), *self._marks_as_classes(main.labels)),
        )

    def originals(self, samples: Samples) -> pd.DataFrame:
        frames = [self._read(self.path, self._named).sheet.frame[: len(samples.labels)]]
        if self.test_path:
            named = {name: option for name, option in self._named.items() if option not in ("ignore", "group")}
            frames.append(self._read(self.test_path, named, samples.class_names).sheet.frame)
        return pd.concat(frames, ignore_index=True)

    def _read(self, path: Path, named: dict[str, str], classes: Any = None) -> _Part:
        sheet = read_sheet(path, self, named, labels=self._label_columns)
        if cells.is_data_row(sheet.frame, self):
            raise InputError(
                f"the header looks like a row of data: {listing(sheet.frame.columns, 5)}. If it is one, set "
                "header: false, and give columns by position, from 0. If not, set header: true"
            )
        labels = [read_labels(sheet, name, self, classes) for name in self._label_columns]
        # A row of nothing but missing marks is a blank row.
        if labels[0].ndim == 1 and (unlabelled := pd.isna(labels[0])).any():
            others = sheet.frame.drop(columns=list(self._label_columns))
            kept = ~(unlabelled & others.isna().to_numpy().all(axis=1))
            sheet = replace(sheet, frame=sheet.frame[kept].reset_index(drop=True))
            labels = [column[kept] for column in labels]
        return _Part(sheet, self._joined(labels), self._groups(sheet.frame))

    def _joined(self, labels: list[np.ndarray]) -> np.ndarray:
        if len(labels) == 1:
            return as_labels(labels[0])
        truths = {"True": 1, "TRUE": 1, "true": 1, "False": 0, "FALSE": 0, "false": 0}
        columns = [cells.mapped(pd.Series(column), lambda cell: truths.get(cell, cell)) for column in labels]
        one_hot = [cells.as_numbers(column, self) for column in columns]
        return as_labels(pd.DataFrame(dict(zip(self._label_columns, one_hot, strict=True))))

    def _groups(self, frame: pd.DataFrame) -> np.ndarray | None:
        if self.group not in frame:
            return None
        groups = as_words(frame[self.group])
        if (groups == "").any():
            raise InputError(f'the group column "{self.group}" has missing values')
        return groups

    def _read_test(self, path: Path, main: _Part, layout: Layout) -> _Part:
        named = dict.fromkeys(self._label_columns, "label") | layout.written("test_path")
        test = self._read(path, named, classes=pd.unique(main.labels))
        if main.groups is not None and test.groups is not None and (both := set(main.groups) & set(test.groups)):
            raise InputError(f'"{self.group}" has values that are also in training: {listing(sorted(both), 5)}')
        return test

    def _dropped(self, sheet: Sheet) -> dict[str, str]:
        """The columns that are neither labels nor inputs, each with the reason."""
        named = self._named
        dropped = {name: "saved index" for name in sheet.index_columns if name not in named}
        dropped |= {name: option for name, option in named.items() if option in ("ignore", "group")}
        for name, is_empty in sheet.frame.isna().all().items():
            if is_empty:
                dropped.setdefault(name, "empty")
        return dropped

    def _layout(self, frame: pd.DataFrame, dropped: dict[str, str]) -> Layout:
        named = self._named
        columns = []
        for name, values in frame.items():
            if name in dropped or named.get(name) == "label":
                continue
            if name not in named:
                columns.append(kinds.guess(values, self))
            elif named[name] == "dates":
                date_format = self.date_format or dates.find_format(values)
                width = dates.width(dates.parse(values, date_format))
                columns.append(Column(name=name, kind="date", width=width, date_format=date_format))
            else:
                columns.append(Column(name=name, kind="text" if named[name] == "text" else "categorical", width=0))
        if not columns:
            raise InputError("no column is left to learn from")
        options = {name: getattr(self, name) for name in SheetOptions.model_fields}
        return Layout(columns=tuple(columns), options=options, text_encoder=self.text_encoder, text_size=self.text_size)

    def _marks_as_classes(self, labels: np.ndarray) -> list[str]:
        marks = [label for label in pd.unique(labels) if isinstance(label, str) and label in self.missing]
        return [f'Warning: "{mark}" is read as a class. If it marks a missing label, remove its rows' for mark in marks]
