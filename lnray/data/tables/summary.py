"""Tell the user what became of a table's columns. These lines end the summary of a dataset."""

from typing import get_args

import numpy as np
import pandas as pd

from lnray.data.split_names import role_of
from lnray.data.tables.encoding import MAX_CATEGORIES
from lnray.data.tables.kinds import JUDGED_ROWS, is_id_name
from lnray.data.tables.layout import Cells, ColumnKind
from lnray.errors import listing
from lnray_output.text import counted

_MOST_WARNINGS = 5


def describe_columns(cells: Cells, unused_columns: dict[str, str]) -> list[str]:
    """Return one line on the columns that are used and unused, and then any warnings. Each unused one has a reason."""
    remarks = []
    for kind in get_args(ColumnKind):
        names = cells.layout.names(kind)
        if names:
            remarks.append(f"{counted(len(names), f'{kind} column')}: {listing(names, 6)}")
    gaps = _gaps(cells)
    if gaps:
        remarks.append(f"gaps in {listing(gaps, 6)}")
    if unused_columns:
        reasons = [f"{name} ({reason})" for name, reason in unused_columns.items()]
        remarks.append(f"not used: {listing(reasons, 6)}")
    return ["; ".join(remarks), *_warnings(cells)]


def _gaps(cells: Cells) -> list[str]:
    """Return the name of each column that has gaps, with their number."""
    gaps = []
    for column, values in cells.columns_with_values():
        is_gap = np.isnan(values) if column.width else values == ""
        count = np.count_nonzero(is_gap)
        if count:
            gaps.append(f"{column.name} ({count:,})")
    return gaps


def _warnings(cells: Cells) -> list[str]:
    """Return a warning for each column that may not be the input that it seems.

    Past a few, the rest are only counted.
    """
    warnings = []
    for column, values in cells.columns_with_values():
        if column.kind not in ("numeric", "categorical"):
            continue
        doubt = _doubt_about(column.name, values)
        if doubt:
            warnings.append(f'Warning: column "{column.name}" {doubt}')
    if len(warnings) <= _MOST_WARNINGS:
        return warnings
    return [*warnings[:_MOST_WARNINGS], f"Warning: {len(warnings) - _MOST_WARNINGS:,} more columns are like these"]


def _doubt_about(name: str, values: np.ndarray | pd.Categorical) -> str | None:
    """Return why a column of numbers or categories may not be the input that it seems, or None."""
    if _looks_like_id(values) or is_id_name(name):
        return "looks like an id. If it is one, list it under ignore"
    if not isinstance(values, pd.Categorical):
        return None
    categories = values.categories
    if len(categories) > MAX_CATEGORIES:
        return f"has over {MAX_CATEGORIES} categories; the rarest are merged"
    if {"train", "test"} <= {role_of(word) for word in categories if " " not in word}:
        return "seems to mark training and test rows, which are pooled. Save them apart, and set test_path"
    if len({word.casefold() for word in categories}) < len(categories):
        return "has categories that differ only by case, and are kept apart"
    return None


def _looks_like_id(values: np.ndarray | pd.Categorical) -> bool:
    """Tell whether the first cells are words or whole numbers that all differ."""
    first_cells = np.asarray(values[:JUDGED_ROWS])
    if first_cells.dtype == object:
        filled = first_cells[first_cells != ""]
    else:
        filled = first_cells[~np.isnan(first_cells)]
        if (filled != filled.round()).any():
            return False
    return len(filled) >= 20 and len(pd.unique(filled)) == len(filled)
