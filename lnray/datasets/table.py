"""A user's table: which columns are inputs, and how they become numbers."""

import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from lnray.components import File, OneOrMore
from lnray.datasets.base import Dataset, check_size
from lnray.datasets.data import Samples
from lnray.datasets.labels import class_name, tidy
from lnray.datasets.sheets import SheetOptions, read_sheet
from lnray.errors import InputError, listing, within

MAX_CATEGORIES = 100

# Digits with signs, separators, a currency or a short unit: a number or a date that the reader did not take as one.
_NUMERIC_TEXT = re.compile(r"(\W*|[A-Z]{3}\s)\d[\d\W]*([eET][\d\W]+)?[^\W\d]{0,3}\W*")


class Table(Dataset, SheetOptions):
    """A CSV, Parquet or Excel file with one row for each sample."""

    path: File
    label: str = "label"
    """The column of classes."""
    test_path: File | None = None
    """A separate file of test samples, with the same columns."""
    ignore: Annotated[tuple[str, ...], OneOrMore] = ()
    """Columns that are not inputs, such as ids."""
    categorical: Annotated[tuple[str, ...], OneOrMore] = ()
    """Columns to treat as categories although they look like numbers."""
    group: str | None = None
    """A column, such as a patient, whose rows stay on one side of each split."""

    in_title = ("path",)

    @property
    def title(self) -> str:
        return self.path.stem

    def read(self) -> Samples:
        with within(self.path.name):
            inputs, labels, groups = self._read(self.path)
            inputs = inputs.dropna(axis=1, how="all")
            if inputs.columns.empty:
                raise InputError("no column is left to learn from")
        test_inputs = test_labels = None
        if self.test_path:
            with within(self.test_path.name):
                test_inputs, test_labels, test_groups = self._read(self.test_path, inputs)
                if groups is not None and test_groups is not None and (both := set(groups) & set(test_groups)):
                    raise InputError(f'"{self.group}" has values that are also in training: {listing(sorted(both), 5)}')
        for frame in (inputs, test_inputs):
            if frame is not None:
                frame.attrs["encoded_later"] = True
        codes = None if groups is None else pd.factorize(groups)[0]
        return Samples(inputs, labels, test_inputs, test_labels, codes, notes=_notes(inputs))

    def _read(self, path: Path, like: pd.DataFrame | None = None) -> tuple[pd.DataFrame, Any, Any]:
        """Inputs as float or text columns, labels and groups. A test file takes its columns' kinds from `like`."""
        text = list(self.categorical) if like is None else _text_columns(like)
        named = {self.label: "label"} | dict.fromkeys(text, "categorical" if like is None else "test_path")
        if like is None:
            named |= dict.fromkeys(self.ignore, "ignore") | ({self.group: "group"} if self.group else {})
        frame = read_sheet(path, self, named)
        if like is not None and (absent := [name for name in like if name not in frame]):
            raise InputError(f"it lacks the training file's columns {listing(absent)}")
        groups = None
        if self.group in frame:
            if frame[self.group].isna().any():
                raise InputError(f'the group column "{self.group}" has missing values')
            groups = _as_text(frame[self.group])
        unused = {self.label, self.group, *self.ignore}
        names = [name for name in frame if name not in unused] if like is None else list(like)
        inputs = pd.DataFrame({name: _column(frame[name], name in text) for name in names}, copy=False)
        if like is not None and (changed := [name for name in _text_columns(inputs) if name not in text]):
            raise InputError(f"{listing(changed)} holds text here, but numbers in the training file")
        return inputs, frame[self.label], groups

    def encode(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        """Missing numbers become the training median; text is one-hot, with "missing" as a category of its own."""
        from sklearn.impute import SimpleImputer
        from sklearn.preprocessing import OneHotEncoder

        train = inputs["train"]
        text = _text_columns(train)
        numbers = [name for name in train if name not in text]
        encoded = {name: frame[numbers].to_numpy(np.float64, copy=True) for name, frame in inputs.items()}
        gaps = np.any([np.isnan(array).any(axis=0) for array in encoded.values()], axis=0)
        for column in np.flatnonzero(gaps):  # one at a time, since the imputer makes several copies of its input
            imputer = SimpleImputer(strategy="median", keep_empty_features=True).fit(encoded["train"][:, [column]])
            for array in encoded.values():
                array[:, [column]] = imputer.transform(array[:, [column]])
        if not text:
            return encoded
        width = len(numbers) + int(train[text].nunique(dropna=False).clip(upper=MAX_CATEGORIES).sum())
        check_size(sum(map(len, inputs.values())), width)
        one_hot = OneHotEncoder(
            max_categories=MAX_CATEGORIES, handle_unknown="infrequent_if_exist", sparse_output=False, dtype=np.uint8
        ).fit(train[text].fillna(""))
        return {name: np.hstack([encoded[name], one_hot.transform(inputs[name][text].fillna(""))]) for name in inputs}


def _text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype != np.float64]


def _as_text(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)
    return pd.Series(np.array([*(tidy(class_name(value)) or None for value in values), None])[codes], dtype=object)


def _column(column: pd.Series, categorical: bool) -> pd.Series:
    """A column as float64 or as text. Numbers that were read as text are refused, never taken for categories."""
    name, kind = column.name, pd.api.types.infer_dtype(column)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty") and not categorical:
        column = pd.to_numeric(column).astype(np.float64)
        if np.isinf(column).any():
            raise InputError(f'column "{name}" holds infinity, first in data row {np.isinf(column).argmax() + 1}')
        return column
    if not all(map(pd.api.types.is_scalar, column.dropna()[:1])):
        raise InputError(f'column "{name}" holds lists or records. Give each value a column, or list it under ignore')
    text = _as_text(column)
    values = text.dropna().unique()[:10_000]
    if categorical or kind == "categorical" or 2 * sum(bool(_NUMERIC_TEXT.fullmatch(v)) for v in values) < len(values):
        return text
    numbers = pd.to_numeric(text, errors="coerce")
    odd = text[numbers.isna() & text.notna()]
    if odd.empty and not text.str.contains(".", regex=False).any():
        return numbers.astype(np.float64)
    example = odd if len(odd) else text[text.str.contains(".", regex=False, na=False)]
    raise InputError(
        f'column "{name}" looks like numbers or dates, but "{example.iloc[0]}" in data row {example.index[0] + 1} was '
        'not read as a number. Set decimal: "," for decimal commas, thousands for a digit separator, or missing for a '
        "mark of missing values; or list the column under categorical or ignore"
    )


def _notes(inputs: pd.DataFrame) -> tuple[str, ...]:
    text = _text_columns(inputs)
    numbers = [name for name in inputs if name not in text]
    gaps = [f"{name} ({size:,})" for name in inputs if (size := inputs[name].isna().sum())]
    kinds = {"numeric": numbers, "categorical": text, "incomplete": gaps}
    notes = [f"{len(names)} {kind} columns: {listing(names)}" for kind, names in kinds.items() if names]
    for name, column in inputs.items():
        head = column[:10_000].dropna()
        counter = len(head) >= 20 and head.is_unique and (name in text or (head % 1 == 0).all())
        if counter or re.search(r"(^|[\W_])(?i:id|uuid)$|[a-z](Id|ID)$|^Unnamed: 0$", name):
            notes.append(f'Warning: column "{name}" looks like an id. If it is one, list it under ignore')
        elif name in text and column.nunique() > MAX_CATEGORIES:
            notes.append(f'Warning: column "{name}" has over {MAX_CATEGORIES} categories; the rarest are merged')
        elif name in text and column.dropna().drop_duplicates().str.casefold().duplicated().any():
            notes.append(f'Warning: column "{name}" has categories that differ only by case, and are kept apart')
    return tuple(notes)
