"""A user's own embeddings or class probabilities."""

from pathlib import Path
from typing import Literal

import numpy as np

from lnray.components import File
from lnray.datasets.arrays import read_arrays
from lnray.datasets.base import check_numbers
from lnray.datasets.data import Data
from lnray.errors import InputError, listing, within
from lnray.features.base import Embed, clean_labels
from lnray.features.direct import Raw
from lnray.features.scores import Scores, from_probabilities


class FromFile(Raw):
    """Embeddings or class probabilities from a file, with a row for each row of the dataset's file."""

    path: File
    """An .npy, CSV or Parquet file, or an .npz with one array, or with "train" and "test"."""
    test_path: File | None = None
    """The rows of the test samples, when the dataset has separate ones."""
    kind: Literal["embeddings", "probabilities"] = "embeddings"
    """Probabilities have a column for each class, in the order that lnray prints the classes."""

    def vectors(self, data: Data, embed: Embed) -> dict[str, np.ndarray]:
        with within(self.path.name):
            main, test = _read(self.path, data)
            _check_rows(main, len(data.source_labels), "the dataset")
        with within((self.test_path or self.path).name):
            test = _read(self.test_path, data)[0] if self.test_path else test
            if test is None and data.test_rows is not None:
                raise InputError(f"the dataset has {data.test_rows:,} separate test rows. Give theirs as test_path")
            if test is not None:
                _check_rows(test, data.test_rows or 0, "the dataset's separate test part")
                if test.shape[1] != main.shape[1]:
                    raise InputError(f"it has {test.shape[1]} columns, but the training rows have {main.shape[1]}")
        sources = {"train": main, "validation": main, "test": main if test is None else test}
        return {name: sources[name][split.index] for name, split in data.splits.items()}

    def scores(self, data: Data, embed: Embed) -> Scores:
        if self.kind == "embeddings":
            return super().scores(data, embed)
        probabilities = self.vectors(data, embed)
        with within(self.path.name):
            for array in probabilities.values():
                check_probabilities(array, data.classes)
        return from_probabilities(probabilities, clean_labels(data), data.classes)


def check_probabilities(array: np.ndarray, classes: int) -> None:
    if array.shape[1:] != (classes,):
        raise InputError(f"probabilities need a column for each of {classes} classes, not shape {array.shape}")
    if array.min() < 0 or np.abs(array.sum(axis=1, dtype=np.float64) - 1).max() > 0.02:
        raise InputError("probabilities must not be negative, and each row must sum to 1. Are these logits?")


def _check_rows(array: np.ndarray, rows: int, owner: str) -> None:
    if len(array) != rows:
        raise InputError(
            f"it has {len(array):,} rows, but {owner} has {rows:,}. Give one for each, in order, below any header"
        )


def _read(path: Path, data: Data) -> tuple[np.ndarray, np.ndarray | None]:
    arrays = read_arrays(path) if path.suffix.lower() in (".npy", ".npz") else {"": _from_sheet(path, data)}
    if len(arrays) != 1 and set(arrays) != {"train", "test"}:
        raise InputError(f'expected one array, or "train" and "test"; the file holds: {listing(arrays)}')
    for array in arrays.values():
        check_numbers(array, "its values")
        if array.ndim != 2:
            raise InputError(f"expected an array of rows and columns, not shape {array.shape}")
    return (arrays["train"], arrays["test"]) if len(arrays) == 2 else (next(iter(arrays.values())), None)


def _from_sheet(path: Path, data: Data) -> np.ndarray:
    from lnray.datasets.sheets import SheetOptions, read_sheet

    frame = read_sheet(path, SheetOptions(), {}).dropna(axis=1, how="all")
    if set(frame.columns) == set(data.class_names):
        frame = frame[list(data.class_names)]
    if odd := [name for name in frame if frame[name].dtype.kind not in "iuf" or name in ("Unnamed: 0", "index", "id")]:
        raise InputError(f"it must hold a header and features only, as numbers with decimal points; not {listing(odd)}")
    return frame.to_numpy(np.float64)
