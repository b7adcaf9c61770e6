"""Read a table in any format, so that its cells mean the same in each."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lnray.data.sheets import cells, formats
from lnray.data.sheets.columns import Columns
from lnray.data.sheets.delimited import OPENERS, read_delimited
from lnray.data.sheets.options import PARQUET_SUFFIXES, SheetOptions, check_bytes
from lnray.errors import InputError
from lnray_analysis.render.text import unescaped

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".7z", ".rar", ".tar", ".tgz", ".zst", ".feather", ".pkl", ".pickle")


@dataclass(frozen=True)
class Sheet:
    """A table's cells. Rows are numbered from 0, without blank ones."""

    frame: pd.DataFrame
    index_columns: tuple[str, ...]
    """The columns of `frame` that are a saved index: row numbers or row names, which pandas and R add."""
    has_nulls: bool
    """Whether the format can store a missing value as such, and so has no need of marks."""
    had_blank_rows: bool

    @property
    def row_names(self) -> pd.Series | None:
        """The saved index, if there is one of a single level."""
        return self.frame[self.index_columns[0]] if len(self.index_columns) == 1 else None


def read_sheet(
    path: Path,
    options: SheetOptions | None = None,
    named: Mapping[str, str] | None = None,
    labels: Collection[str] | None = (),
    separators: str = ",;\t|",
) -> Sheet:
    """Read a CSV, Parquet, Excel, JSON Lines or ARFF file. Its name says which, and any other name means CSV.

    `named` maps columns to the options that name them: they must exist, and their text is not turned into numbers.
    `labels` are columns of classes, or None for all: only an empty cell is missing there, as NA may be a class.
    """
    columns = Columns(options or SheetOptions(), named or {}, labels)
    check_bytes(path.stat().st_size)
    packed = path.suffix.lower() in OPENERS
    suffix = (path.with_suffix("") if packed else path).suffix.lower()
    stored_index: list[str] = []
    has_nulls, had_blank_lines = True, False
    if path.is_dir() or suffix in PARQUET_SUFFIXES:
        frame, stored_index = formats.read_parquet(path, columns)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        frame = formats.read_json_lines(path, columns)
    elif suffix == ".arff":
        frame = formats.read_arff(path, columns)
    elif suffix in (".xlsx", ".xlsm"):
        frame, has_nulls = formats.read_workbook(path, columns), False
    elif suffix in _UNREAD:
        raise InputError(f"{suffix} files are not read. Save it as .xlsx, .csv or .parquet")
    else:
        frame, had_blank_lines = read_delimited(path, columns, separators)
        has_nulls = False
    frame = _tidied(frame, columns, escaped=not has_nulls)
    blank = frame.drop(columns=stored_index).isna().to_numpy().all(axis=1)
    if blank.all():
        raise InputError("the file holds no rows of data")
    had_blank_rows = had_blank_lines or bool(blank[: np.flatnonzero(~blank)[-1]].any())
    if blank.any():
        frame = frame[~blank].reset_index(drop=True)
    found = _row_numbers(frame) if columns.options.header is False else _index_columns(frame)
    index_columns = tuple(dict.fromkeys([*stored_index, *found]))
    return Sheet(frame, index_columns, has_nulls, had_blank_rows)


def _tidied(frame: pd.DataFrame, columns: Columns, escaped: bool) -> pd.DataFrame:
    """The table with missing marks as missing values."""
    marks = cells.Marks(columns.options)
    changed: dict[str, Any] = {}
    for name, dtype in frame.dtypes.items():
        if columns.is_label(name):
            if escaped and not (plain := cells.mapped(frame[name], unescaped)).equals(frame[name].astype(object)):
                changed[name] = plain
        elif (dtype.kind == "O" or marks.numbers) and (found := marks.among(frame[name])).any():
            changed[name] = frame[name].mask(found)
    if changed:
        frame = pd.DataFrame({name: changed.get(name, column) for name, column in frame.items()}, copy=False)
    return frame


def _row_numbers(frame: pd.DataFrame) -> list[str]:
    """Without a header, a saved index is a first column that counts the rows."""
    first = frame.iloc[:, 0]
    counts = first.dtype.kind in "iuf" and len(frame) > 2 and first.iloc[0] in (0, 1) and (np.diff(first) == 1).all()
    return [frame.columns[0]] if counts and frame.shape[1] > 2 else []


def _index_columns(frame: pd.DataFrame) -> list[str]:
    """Columns that pandas or R wrote for the index, known by their names. Fractions are never an index."""
    found: list[str] = []
    for position, name in enumerate(frame.columns):
        unnamed = _INDEX_NAME.fullmatch(name) or (name == f"Unnamed: {position}" and len(found) == position)
        if not unnamed and name.lower() not in ("index", "level_0", "rownames", "row.names"):
            continue
        column = frame[name]
        if column.isna().any() or cells.holds_lists(column):
            continue
        numbers = pd.to_numeric(column, errors="coerce")
        whole = bool((numbers % 1 == 0).all())
        if numbers.notna().all() and not whole:
            continue
        if column.is_unique or (unnamed and whole):
            found.append(name)
    return found
