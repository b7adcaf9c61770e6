"""Arrays as they come in Python: DataFrames, sparse matrices, tensors and lists."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from lnray.data.samples import check_numbers, check_size
from lnray.errors import InputError, listing


def as_array(values: Any, what: str) -> np.ndarray:
    if hasattr(values, "detach"):  # a torch tensor, known without importing torch
        check_size(1, values.numel(), images=values.element_size() == 1)
        tensor = values.detach().cpu().to_dense()
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    if not isinstance(values, np.ndarray) and scipy.sparse.issparse(values):
        check_size(values.shape[0], int(np.prod(values.shape[1:])))
        return values.toarray()
    if np.ma.is_masked(values):
        raise InputError(f"{what} have masked values. Fill them in")
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(row, what) for row in values]
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must have rows of one length") from None


def as_numbers(values: Any, what: str) -> np.ndarray:
    """An array of finite numbers that may be written to. True and False count as 1 and 0."""
    if isinstance(values, pd.DataFrame):
        check_size(*values.shape)
        values = values.infer_objects()
        if words := [name for name, dtype in values.dtypes.items() if dtype.kind not in "biuf"]:
            raise InputError(f"{what} must be numbers, but these columns are not: {listing(words)}")
        is_uniform = len(set(values.dtypes)) == 1 and isinstance(values.dtypes.iloc[0], np.dtype)
        values = values.to_numpy() if is_uniform else values.to_numpy(np.float64, na_value=np.nan)
    array = as_array(values, what)
    if array.dtype == object:
        array = _from_objects(array, what)
    check_numbers(array, what)
    return array if array.flags.writeable else array.copy(order="K")


def _from_objects(array: np.ndarray, what: str) -> np.ndarray:
    """Numbers of mixed types, or a column with a list in each cell."""
    unpacked = as_array(array.tolist(), what)
    return np.where(pd.isna(unpacked), np.nan, unpacked) if unpacked.dtype.kind in "biuf" else array


def as_labels(labels: Any) -> np.ndarray:
    """One label for each sample. One-hot rows give their column's position, or its name in a DataFrame."""
    if isinstance(labels, pd.Series | pd.Categorical | pd.Index) and labels.dtype.kind == "O":
        array = np.asarray(labels, object)
    elif isinstance(labels, list | tuple) and any(isinstance(label, str) for label in labels):
        array = np.array(labels, object)  # NumPy would turn a NaN among them into a class
    else:
        array = as_array(labels, "labels")
    if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]) == 1:
        array = as_array(array.tolist(), "labels")
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8")
    if array.shape[1:] == (1,):
        return array[:, 0]
    if array.ndim == 1:
        return array
    expected = f"labels must be one value for each sample, or one-hot rows, not an array of shape {array.shape}"
    if array.ndim != 2 or pd.isna(array).any():
        raise InputError(expected)
    is_one = array == 1
    if len(odd := np.flatnonzero((is_one.sum(axis=1) != 1) | ~(is_one | (array == 0)).all(axis=1))):
        raise InputError(f"{expected}. Row {odd[0]:,} (counting from 0) is not a single 1 among zeros")
    positions = is_one.argmax(axis=1)
    return np.asarray(labels.columns, object)[positions] if isinstance(labels, pd.DataFrame) else positions
