"""Know a row again after the data has been shuffled, added to, renamed or relabelled.

A person answers "oak" for row 7, and then sorts the table. Row 7 is now another row, and the answer must follow its
own. So each state of the data is recorded as a *version*, with a hash of what each row holds.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lnray.data.images.image_list import Source
from lnray.data.images.parquet_rows import with_bytes
from lnray.data.labels import class_name, tidy
from lnray.data.samples import chunks
from lnray.data.tables.layout import Cells
from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.models.unlabelled import UNLABELLED
from lnray.review.display import DatasetDisplay, id_columns

GONE = -1
"""The number of a row or a class that a newer version doesn't have."""
_MATCHING_KEYS = (["content", "name", "label"], ["content", "name"], ["content", "label"], ["content"])
"""Rows of two versions are paired by each of these in turn, the surest first."""
_NEARLY_ALL = 0.9
"""Two classes have swapped names only if this share of a class's rows have the other name."""
_FEWEST_FORETELLING = 3
"""It takes so many answers to show that a class's labels were wrong as a whole."""


@dataclass(frozen=True)
class DataVersion:
    """One state of the data. The names of its fields are those of its stored arrays."""

    content: np.ndarray
    """[n]: a hash of each row's input cells, or of its picture's bytes."""
    name: np.ndarray
    """[n]: a hash of each row's ids, or of its file's name."""
    labels: np.ndarray
    """[n]: class numbers, or UNLABELLED."""
    classes: np.ndarray
    """[c]: the names of the classes."""
    columns: np.ndarray
    """The columns of a table that its content was taken from."""

    @cached_property
    def id(self) -> str:
        """Return a short hash of the rows and their labels."""
        parts = (self.content, self.name, self.labels, self.classes)
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:12]

    def rows_in(self, new: "DataVersion", *, copies_are_one: bool) -> np.ndarray:
        """Return each row's position in a new version, or GONE.

        Rows with one content are told apart by name, and then by label. Copies of a picture are one thing, and may be
        renamed (`copies_are_one`). Equal rows of a table may be different things, and so never swap names.
        """
        size = len(self.content)
        if np.array_equal(self.content, new.content[:size]) and np.array_equal(self.name, new.name[:size]):
            return np.arange(size)  # rows were at most added at the end

        old_rows = self._table_of_keys(copies_are_one)
        new_rows = new._table_of_keys(copies_are_one)
        positions = np.full(size, GONE)
        for keys in _MATCHING_KEYS:
            unpaired_old = old_rows[positions == GONE]
            unpaired_new = new_rows[~new_rows.row.isin(positions)]
            if "name" not in keys:
                unpaired_old = unpaired_old[unpaired_old.may_be_renamed]
                unpaired_new = unpaired_new[unpaired_new.may_be_renamed]
            pairs = _paired_in_order(unpaired_old, unpaired_new, keys)
            positions[pairs.row_old] = pairs.row_new
            if (positions != GONE).all():
                break
        return positions

    def classes_in(self, new: "DataVersion", positions: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Return each class's number in a new version, or GONE.

        `positions` [n] are those of the rows in that version, and `answers` [n] those given for this one. A class goes
        by its name, unless that is gone or has passed to another class. Then it goes where most of its rows went.
        """
        by_name = pd.Index(new.classes).get_indexer(self.classes)
        new_labels = np.where(positions == GONE, UNLABELLED, new.labels[positions])
        is_paired = (self.labels != UNLABELLED) & (new_labels != UNLABELLED)
        moves = np.zeros((len(self.classes), len(new.classes)), np.int32)
        np.add.at(moves, (self.labels[is_paired], new_labels[is_paired]), 1)
        by_rows = moves.argmax(axis=1)
        share = moves.max(axis=1) / moves.sum(axis=1).clip(min=1)

        has_moved = (share > 0.5) & (by_rows != by_name)
        is_name_taken = np.isin(by_name, by_rows[has_moved])
        has_new_name = ~np.isin(new.classes[by_rows], self.classes)
        # Labels may also change places because they were the wrong way round. The answers then said so beforehand.
        was_mended = (has_moved & self._do_answers_foretell(by_name, by_rows, answers)).any()
        is_swapped = (share >= _NEARLY_ALL) & ~was_mended
        is_renamed = has_moved & ((by_name == GONE) | (is_name_taken & (has_new_name | is_swapped)))
        return np.where(is_renamed, by_rows, by_name)

    def _do_answers_foretell(self, by_name: np.ndarray, by_rows: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Tell for each class [c] whether the answers for its rows mostly name the label that they have now."""
        is_checked = (self.labels != UNLABELLED) & (answers >= 0)
        labels = self.labels[is_checked]
        names_new_label = by_name[answers[is_checked]] == by_rows[labels]
        foretelling = np.bincount(labels, names_new_label, minlength=len(self.classes))
        checked = np.bincount(labels, minlength=len(self.classes))
        return (foretelling >= _FEWEST_FORETELLING) & (foretelling > 0.5 * checked)

    def _table_of_keys(self, copies_are_one: bool) -> pd.DataFrame:
        """Return, for each row, all that it can be paired by."""
        names_and_gap = np.append(self.classes, "")  # UNLABELLED takes the last
        table = pd.DataFrame({"content": self.content, "name": self.name, "label": names_and_gap[self.labels]})
        table["row"] = np.arange(len(table))
        table["may_be_renamed"] = True if copies_are_one else ~table.content.duplicated(keep=False)
        return table


def _paired_in_order(old_rows: pd.DataFrame, new_rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Pair the rows that agree in these keys. Among several, the first is paired with the first, and so on."""
    old_rows = old_rows.assign(turn=old_rows.groupby(keys).cumcount())
    new_rows = new_rows.assign(turn=new_rows.groupby(keys).cumcount())
    return old_rows.merge(new_rows, on=[*keys, "turn"], suffixes=("_old", "_new"))


def version_of(display: DatasetDisplay, given_labels: GivenLabels, earlier_columns: Sequence[str]) -> DataVersion:
    """Return the version of the data as it is now.

    A table's rows are known by the same columns as earlier, while it has them all, and else by its input columns.
    """
    rows = display.rows
    columns = list(earlier_columns)
    if isinstance(rows.samples.inputs, Cells) and rows.originals is not None:
        table = rows.originals
        if not columns or not set(columns) <= set(table):
            columns = [column.name for column in rows.samples.inputs.layout.columns]
        content = hash_cells(table[columns])
        names = hash_cells(table[id_columns(table)])
    elif display.pictures and display.pictures.files:
        content = _hash_files(display.pictures.files)
        names = hash_cells(pd.DataFrame({"file": display.file_names}))
    else:
        content = _hash_arrays(rows.inputs)
        names = np.zeros(len(rows.labels), np.uint64)
    labels = given_labels.labels.astype(np.int64)
    return DataVersion(content, names, labels, np.array(given_labels.class_names), np.array(columns, str))


def hash_cells(table: pd.DataFrame) -> np.ndarray:
    """Return a hash [n] of each row. Saving the table again, in this format or another, doesn't change it."""
    hashes = np.zeros(len(table), np.uint64)
    for _, column in table.items():
        hashes = pd.util.hash_array(hashes + _hash_column(column))
    return hashes


def _hash_column(column: pd.Series) -> np.ndarray:
    """Return a hash of each cell. Text that spells a number has the hash of that number."""
    if column.dtype.kind in "biuf":
        return _hash_numbers(column.to_numpy(np.float64, na_value=np.nan))
    codes, distinct_texts = pd.factorize(column.astype(object).map(_as_text, na_action="ignore"))
    texts = np.array([*distinct_texts, "nan"], object)  # a gap has the code −1, and takes the last
    numbers = pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy(np.float64)
    is_number_or_gap = ~np.isnan(numbers) | (texts == "nan")
    hashes = np.where(is_number_or_gap, _hash_numbers(numbers), pd.util.hash_array(texts))
    return hashes[codes]


def _as_text(cell: object) -> str:
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    return tidy(class_name(cell))


def _hash_numbers(numbers: np.ndarray) -> np.ndarray:
    """Return a hash of each number. Fractions count to single precision, since spreadsheets drop their last digits."""
    with np.errstate(over="ignore", invalid="ignore"):
        is_whole = numbers % 1 == 0
        rounded = np.where(is_whole, numbers, numbers.astype(np.float32))
    # The hash reads bits, of which zero and NaN each have several patterns.
    rounded[rounded == 0] = 0.0
    rounded[np.isnan(rounded)] = np.nan
    return pd.util.hash_array(rounded)


def _hash_arrays(inputs: np.ndarray) -> np.ndarray:
    """Return a hash [n] of each row's numbers, in single precision."""
    contents: list[bytes] = []
    for part in chunks(inputs):
        contents += [row.tobytes() for row in inputs[part].astype(np.float32)]
    return _hash_files(contents)


def _hash_files(files: Sequence[Source]) -> np.ndarray:
    """Return a hash [n] of each file, which is given by its path or by its content."""
    digests = []
    for file in with_bytes(files):
        content = file if isinstance(file, bytes) else file.read_bytes()
        digests.append(hashlib.sha256(content).digest()[:8])
    return np.frombuffer(b"".join(digests), "<u8")
