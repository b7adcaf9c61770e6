"""Take a results table apart: into groups, into rows, into one noise level, or into a matrix of seeds by levels."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lnray_analysis.results.schema import Row

T = TypeVar("T")


def groups(frame: pd.DataFrame, by: str | list[str]) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Iterate over groups in their order of appearance.

    A null key is a group too: real labels have no ε, and uniform noise has no spread.
    """
    return iter(frame.groupby(by, sort=False, dropna=False))


def records(frame: pd.DataFrame) -> list[Row]:
    """Return each row as a dictionary. This reads whole columns, and so is several times as fast as `to_dict`."""
    names = list(frame)
    columns = [_values(column) for _, column in frame.items()]
    return [dict(zip(names, values, strict=False)) for values in zip(*columns, strict=True)]


def _values(column: pd.Series) -> list[Any]:
    """Return a column as plain values. None stands for `pd.NA`, which cannot be compared."""
    values = column.to_numpy(object).tolist()
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return values
    return [None if value is pd.NA else value for value in values]


def grouped_rows(rows: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    """Collect the rows that have the same key, in their order of appearance."""
    rows_by_key = defaultdict(list)
    for row in rows:
        rows_by_key[key(row)].append(row)
    return dict(rows_by_key)


def is_among(ids: pd.Series, others: pd.Series | pd.Index) -> pd.Series:
    """Mark the `ids` that are among the `others`. `isin` is slow where the `others` are many texts."""
    return pd.Series(pd.Index(others).unique().get_indexer(pd.Index(ids)) >= 0, ids.index)


def first_row(frame: pd.DataFrame, columns: list[str]) -> Row:
    """Return the first value of each of these columns."""
    return {name: frame[name].iloc[0] for name in columns}


def near_epsilon(trials: pd.DataFrame, epsilon: float) -> pd.DataFrame:
    """Return the trials at the one level nearest to `epsilon`, and all trials on real labels.

    Unless `epsilon` is 0, any level with noise counts as nearer than the level without.
    """
    levels = np.unique(trials["epsilon"].dropna())
    if epsilon > 0 and levels.any():
        levels = levels[levels > 0]
    is_real = trials["epsilon"].isna()
    if len(levels) == 0:
        return trials[is_real]
    nearest = levels[np.abs(levels - epsilon).round(9).argmin()]
    return trials[(trials["epsilon"] == nearest) | is_real]


def seed_matrix(epsilon: np.ndarray, seed: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn one curve's trials [trial] into its sorted levels of ε [level] and a matrix of values [seed, level].

    Trials without an ε or a value are left out, and the matrix has NaN where a seed lacks a level.
    """
    is_usable = np.isfinite(epsilon) & np.isfinite(values)
    levels, columns = np.unique(epsilon[is_usable], return_inverse=True)
    seeds, rows = np.unique(seed[is_usable], return_inverse=True)
    matrix = np.full((len(seeds), len(levels)), np.nan)
    matrix[rows, columns] = values[is_usable]
    return levels, matrix
