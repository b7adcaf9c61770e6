"""The dataset `table`: a user's file with one row for each sample."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from lnray.components import OneOrMore, added_option
from lnray.data.conversion import as_labels
from lnray.data.dataset import Dataset
from lnray.data.files import Sheet, SheetOptions, SheetPath, cells
from lnray.data.files.options import LabelledSheetOptions
from lnray.data.files.text_files import DECOMPRESSORS
from lnray.data.samples import Samples
from lnray.data.splits.leaking_columns import follows_classes, other_labels, restating_columns
from lnray.data.tables import kinds
from lnray.data.tables.label_columns import read_labels, refuse_several_labels
from lnray.data.tables.layout import Cells, InputColumn, TableLayout, as_words
from lnray.data.tables.summary import describe_columns
from lnray.data.tables.text import TEXT_SIZE, encoder_identity
from lnray.data.votes.labelled_sheet import LabelledSheet, read_labelled_sheet
from lnray.errors import InputError, listing, within

ColumnNames = Annotated[tuple[str, ...], OneOrMore]


@dataclass(frozen=True)
class TableFile:
    """What was read from a table's main file, or from its test file."""

    sheet: Sheet
    labels: Any
    groups: pd.Categorical | None
    votes: pd.DataFrame | None
    notes: tuple[str, ...]


class Table(Dataset, LabelledSheetOptions):
    """Your CSV, Parquet, Excel, JSON, ARFF or fastText file with a row for each sample, or a labelling tool's export.

    lnray tells numbers, categories, text and dates apart, and learns how to encode them from the training split alone.
    Ids, file names, a saved index and columns that restate the label are no inputs.
    """

    path: SheetPath
    """The file, or a folder of Parquet or JSON parts. Its suffix gives the format, and an unknown one means CSV."""
    label: str | tuple[str, ...] = "label"
    """The column of classes, or a list of one-hot columns. In a labelling tool's export, it names the question."""
    test_path: SheetPath | None = None
    """A separate file of test samples, with the same columns."""
    ignore: ColumnNames = ()
    """Columns that are not inputs, such as ids."""
    keep: ColumnNames = added_option(())
    """Columns that are inputs, although they look like ids or seem to follow from the label."""
    categorical: ColumnNames = ()
    """Columns to treat as categories, whatever they look like, such as codes that look like numbers."""
    group: str | None = None
    """A column, such as a patient, whose rows stay on one side of every split and fold. The splits' sizes are then
    approximate."""
    text: ColumnNames = added_option(())
    """Columns to treat as free text, whatever they look like."""
    text_encoder: str = added_option("tfidf")
    """What turns text into numbers: tfidf for its word counts, pretrained for those and a network that lnray downloads,
    or the name or folder of a sentence-transformers model, which needs the extra lnray[text]. A diagnosis takes
    pretrained by default."""
    text_size: int = added_option(TEXT_SIZE, ge=1, le=2_000)
    """How many numbers tfidf gives for each column of text, up to 2,000."""
    dates: ColumnNames = added_option(())
    """Columns to treat as dates, with or without a time."""
    date_format: str | None = added_option(None)
    """How dates are written, such as "%d/%m/%Y". Needed when they can be read with the day or the month first."""
    revision: int = 3
    """The version of this reader, which is part of each trial's id."""

    in_title = ("path",)

    @model_validator(mode="after")
    def _check_one_use_for_each_column(self) -> Self:
        """Refuse a text or date column that has another use too, and an empty list of label columns."""
        taken = {*self._label_columns, self.group, *self.ignore, *self.categorical}
        for name in (*self.text, *self.dates):
            if name in taken:
                raise ValueError(f'column "{name}" is listed under text or dates, and has another use too')
            taken.add(name)
        for name in self.keep:
            if name in (*self._label_columns, self.group, *self.ignore):
                raise ValueError(f'column "{name}" is listed under keep, but is ignored, the group or the label')
        if not self._label_columns:
            raise ValueError("label: the list is empty")
        return self

    def spec(self) -> dict[str, Any]:
        """Return what goes into a trial's id. A text encoder in a folder counts by its content."""
        spec = super().spec()
        if "text_encoder" in spec:
            spec["text_encoder"] = encoder_identity(self.text_encoder)
        return spec

    @property
    def title(self) -> str:
        is_packed = self.path.suffix.lower() in (*DECOMPRESSORS, ".zip")
        return Path(self.path.stem).stem if is_packed else self.path.stem

    @property
    def expected_columns(self) -> list[str]:
        """The columns that any option names."""
        return list(self._named_columns)

    @property
    def _label_columns(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label

    @property
    def _named_columns(self) -> dict[str, str]:
        """Each column that an option names, with that option. If several name it, the last of these counts."""
        columns_of_option = {
            "keep": self.keep,
            "categorical": self.categorical,
            "text": self.text,
            "dates": self.dates,
            "ignore": self.ignore,
            "group": (self.group,) if self.group else (),
            "label": self._label_columns,
        }
        return {name: option for option, names in columns_of_option.items() for name in names}

    @property
    def _name_in_errors(self) -> str:
        return self.path.name

    def read(self) -> Samples:
        with within(self._name_in_errors):
            main = self._read_main_file()
            inputs, notes_on_columns = self._inputs_of(main, self._unused_columns(main))
        layout = inputs.layout
        notes = [*main.notes, *notes_on_columns, *self._warn_of_marks(main.labels)]

        test_inputs, test_labels = None, None
        if self.test_path:
            with within(self.test_path.name):
                test = self._read_test_file(self.test_path, layout, pd.unique(main.labels))
                self._check_groups_differ(main, test)
                test_inputs = layout.cells(test.sheet.frame, test.sheet.options)
            test_labels = test.labels
            notes += [f"{self.test_path.name}: {note}" for note in test.notes]

        row_names = main.sheet.row_names
        return Samples(
            inputs,
            main.labels,
            test_inputs,
            test_labels,
            groups=None if main.groups is None else main.groups.codes.astype(np.int64),
            notes=tuple(notes),
            row_names=None if row_names is None else row_names.to_numpy(copy=True),
            votes=main.votes,
        )

    def originals(self, samples: Samples) -> pd.DataFrame:
        """Read all cells again, also those that are no inputs."""
        main, test = self.sheets(samples)
        frames = [main.frame[: len(samples.labels)]]
        if test is not None:
            frames.append(test.frame)
        return pd.concat(frames, ignore_index=True)

    def sheets(self, samples: Samples) -> tuple[Sheet, Sheet | None]:
        """Read the main file again, and the test file if there is one."""
        main = self._read_main_file()
        if not self.test_path:
            return main.sheet, None
        return main.sheet, self._read_test_file(self.test_path, samples.inputs.layout, samples.class_names).sheet

    # Reading a file

    def _read_main_file(self) -> TableFile:
        return self._read_file(self.path, self, self._named_columns, classes=None)

    def _read_test_file(self, path: Path, layout: TableLayout, classes: Any) -> TableFile:
        """Read the test file as the main file was read."""
        named_columns = dict.fromkeys(self._label_columns, "label") | layout.columns_to_keep_as_text("test_path")
        return self._read_file(path, SheetOptions.parse(layout.options), named_columns, classes)

    def _read_file(self, path: Path, options: SheetOptions, named_columns: dict[str, str], classes: Any) -> TableFile:
        """Read a file's sheet, labels and groups. If the `classes` are known, they tell whether NA is one."""
        columns_of_text = {name: option for name, option in named_columns.items() if option != "keep"}
        labelled = self._read_sheet(path, options, columns_of_text)
        sheet = labelled.sheet
        if labelled.votes is not None:  # an export's own columns are gone, so there is no need to ignore them
            named_columns = {name: option for name, option in named_columns.items() if option != "ignore"}
        sheet.require(named_columns)
        if cells.is_data_row(sheet.frame, sheet.options):
            raise InputError(
                f"the header looks like a row of data: {listing(sheet.frame.columns, 5)}. If it is one, set "
                "header: false, and give columns by position, from 0. If not, set header: true"
            )

        label_columns = [read_labels(sheet, name, classes) for name in self._label_columns]
        holds_one_hot_lists = label_columns[0].ndim > 1
        if not holds_one_hot_lists and label_columns[0].isna().any():
            # A row of nothing but missing marks is a blank row.
            other_cells = sheet.frame.drop(columns=list(self._label_columns))
            is_blank = label_columns[0].isna().to_numpy() & cells.blank_rows(other_cells, options)
            sheet = sheet.without_rows(is_blank)
            label_columns = [column[~is_blank].reset_index(drop=True) for column in label_columns]
        labels = self._one_label_for_each_row(label_columns, sheet.options)
        self._refuse_several_labels(labels, labelled.votes)
        notes = (*labelled.notes, "not used: the totals under the table") if sheet.had_totals else labelled.notes
        return TableFile(sheet, labels, self._groups_in(sheet.frame), labelled.votes, notes)

    def _refuse_several_labels(self, labels: Any, votes: pd.DataFrame | None) -> None:
        """Refuse a cell with several labels, also in a vote that did not win."""
        refuse_several_labels(labels if votes is None else votes.label, self)

    def _read_sheet(self, path: Path, options: SheetOptions, named_columns: dict[str, str]) -> LabelledSheet:
        """Read the cells of a file. A subclass may take them from elsewhere."""
        is_label_named = "label" in self.model_fields_set
        return read_labelled_sheet(
            path, options, named_columns, self._label_columns, self.merge_spellings, is_label_named=is_label_named
        )

    def _one_label_for_each_row(self, label_columns: list[Any], options: SheetOptions) -> Any:
        """Return the labels in one column of classes, in one column of one-hot lists, or in several one-hot columns."""
        if len(label_columns) == 1:
            (labels,) = label_columns
            return labels if labels.ndim == 1 else as_labels(labels)
        one_hot = {}
        for name, column in zip(self._label_columns, label_columns, strict=True):
            one_hot[name] = cells.as_numbers(pd.Series(column), options)
        return as_labels(pd.DataFrame(one_hot))

    def _groups_in(self, frame: pd.DataFrame) -> pd.Categorical | None:
        """Return each row's group, or None if the frame has no group column. A row without a group is refused."""
        if self.group not in frame:
            return None
        groups = as_words(frame[self.group])
        if (groups == "").any():
            raise InputError(f'the group column "{self.group}" has missing values')
        return groups

    def _check_groups_differ(self, main: TableFile, test: TableFile) -> None:
        """Refuse a test file that shares a group with the training file."""
        if main.groups is None or test.groups is None:
            return
        shared_groups = sorted(set(main.groups) & set(test.groups))
        if shared_groups:
            raise InputError(f'"{self.group}" has values that are also in training: {listing(shared_groups, 5)}')

    def _warn_of_marks(self, labels: Any) -> list[str]:
        """Return a warning for each class that is spelt like a missing mark."""
        marks = [label for label in pd.unique(labels) if isinstance(label, str) and label in self.missing]
        return [f'Warning: "{mark}" is read as a class. If it marks a missing label, remove its rows' for mark in marks]

    # Choosing the inputs

    def _unused_columns(self, main: TableFile) -> dict[str, str]:
        """Return the columns that are neither labels nor inputs, each with the reason."""
        named_columns = self._named_columns
        frame = main.sheet.frame
        reasons = {name: "saved index" for name in main.sheet.index_columns if name not in named_columns}
        for name, option in named_columns.items():
            if option in ("ignore", "group") and name in frame:
                reasons[name] = option

        is_by_class = follows_classes(main.labels)
        for name, column in frame.items():
            if name in reasons or named_columns.get(name) == "label":
                continue
            if _is_empty(column):
                reasons[name] = "empty"
            elif name not in named_columns:
                reason = kinds.identifies(column, is_by_class)
                if reason:
                    reasons[name] = reason

        remaining = frame.drop(columns=[*reasons, *named_columns], errors="ignore")
        reasons |= restating_columns(remaining, main.labels)
        if main.votes is not None:  # the items may have come with the labels that the annotators were to check
            imported = [name for name in remaining if name == f"given {self.label}"]
            reasons |= dict.fromkeys(imported + other_labels(remaining, main.labels), "another label")
        return reasons

    def _inputs_of(self, main: TableFile, unused_columns: dict[str, str]) -> tuple[Cells, list[str]]:
        """Return the cells of the main file's input columns, and what the user is to be told of them."""
        layout = self._find_layout(main.sheet, unused_columns)
        inputs = layout.cells(main.sheet.frame, main.sheet.options)
        return inputs, describe_columns(inputs, unused_columns)

    def _find_layout(self, sheet: Sheet, unused_columns: dict[str, str]) -> TableLayout:
        """Tell what each input column of the main file holds."""
        named_columns = self._named_columns
        columns = []
        for name, values in sheet.frame.items():
            option = named_columns.get(name)
            if name not in unused_columns and option != "label":
                columns.append(self._input_column(values, option, sheet.options))
        if not columns:
            raise InputError(_no_inputs_message(unused_columns))
        # Other files show their own marks, but only the training file can tell that 1.234 is over a thousand.
        options = sheet.options if sheet.options.thousands else self
        return TableLayout(
            columns=tuple(columns),
            options={name: getattr(options, name) for name in SheetOptions.model_fields},
            text_encoder=self.text_encoder,
            text_size=self.text_size,
        )

    def _input_column(self, values: pd.Series, option: str | None, options: SheetOptions) -> InputColumn:
        """Describe a column by the option that names it, or without one by its cells."""
        if option in (None, "keep"):
            return kinds.guess(values, options, self.date_format)
        if option == "dates":
            return kinds.date_column(values, self.date_format)
        return InputColumn(name=str(values.name), kind="text" if option == "text" else "categorical", width=0)


def _is_empty(column: pd.Series) -> bool:
    """Tell whether a column has only gaps. Its first cells mostly settle that."""
    return bool(column[:100].isna().all()) and not column.count()


def _no_inputs_message(unused_columns: dict[str, str]) -> str:
    """Say that no column is left to learn from, why each is not used, and how to keep one."""
    reasons = listing(f"{name} ({reason})" for name, reason in unused_columns.items())
    message = (
        f"no column is left to learn from. Not used: {reasons or 'none'}. To keep one, list it under "
        "categorical or text"
    )
    if {"names files", "id"} & set(unused_columns.values()):
        message += ". If one names images, put them under this table's folder, and give it to the dataset images"
    return message
