"""Noisy labels that were collected, such as CIFAR-10N's."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import PrivateAttr

from lnray.components import File
from lnray.datasets.arrays import read_arrays
from lnray.datasets.data import Data
from lnray.datasets.labels import match_classes
from lnray.datasets.sheets import SheetOptions, read_sheet
from lnray.errors import InputError, listing, reading, unknown, within
from lnray.features.scores import ClassScores
from lnray.noise.base import FlipRule, Noise, Setting


class RealLabels(Noise, SheetOptions):
    """Real noisy labels from a CSV, Parquet, Excel, NumPy or .pt file. There is no ε axis."""

    path: File
    """One label for each row of the dataset's training file, in order; or an "index" column of those rows."""
    column: str | None = None
    """The noisy labels. Needed when the file holds several columns and none is "noisy_label"."""
    clean_column: str | None = None
    """True labels, to check against the dataset's. Default: "clean_label", if the file has it."""
    balance: None = None

    uses_features = False
    synthetic = False
    _given: dict[str, np.ndarray] = PrivateAttr()

    @property
    def uses_epsilon(self) -> bool:
        return False

    def bind(self, data: Data) -> Self:
        with within(self.path.name):
            given = self._by_row(self._read(), data)
            splits = {name: split for name, split in data.splits.items() if name != "test"}
            for name, split in splits.items():
                if len(absent := split.index[given[split.index] < 0]):
                    raise InputError(f"it has no label for {len(absent):,} {name} rows: index {listing(absent, 5)}")
        bound = self.model_copy()
        bound._given = {name: given[split.index] for name, split in splits.items()}
        return bound

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        given = self._given[setting.split]
        return FlipRule(given[:, None] == np.arange(scores.classes), flip_probability=1.0 * (given != scores.labels))

    def _read(self) -> dict[str, Any]:
        suffix = self.path.suffix.lower()
        if suffix in (".npy", ".npz"):
            return read_arrays(self.path)
        if suffix in (".pt", ".pth"):
            return _read_torch(self.path)
        named = {name: option for option in ("column", "clean_column") if (name := getattr(self, option))}
        present = read_sheet(self.path, self, named).columns
        return dict(
            read_sheet(self.path, self, dict.fromkeys(present.drop("index", errors="ignore"), "column")).items()
        )

    def _by_row(self, columns: dict[str, Any], data: Data) -> np.ndarray:
        """The noisy label of each row of the dataset's file, or -1."""
        column = self.column or (next(iter(columns)) if len(columns) == 1 else "noisy_label")
        if self.column is None and column not in columns:
            raise InputError(f"say which column holds the noisy labels. The file has: {listing(columns)}")
        for name in filter(None, (column, self.clean_column)):
            if name not in columns:
                raise InputError(unknown(name, columns, "column"))
        noisy, rows = match_classes(columns[column], data.class_names), len(data.source_labels)
        index = np.asarray(columns["index"]) if "index" in columns else np.arange(len(noisy))
        if "index" not in columns and len(noisy) != rows:
            raise InputError(
                f"it has {len(noisy):,} labels, but the dataset's file has {rows:,} rows. Give one for each row, or "
                'add an "index" column of row numbers. For a subset, use the whole dataset with train_size'
            )
        if index.shape != noisy.shape or not (np.isin(index, np.arange(rows)).all() and pd.Index(index).is_unique):
            raise InputError(f'"index" must hold different row numbers of the dataset, from 0 to {rows - 1:,}')
        index = index.astype(np.int64)
        clean = data.source_labels[index]
        if (clean_column := self.clean_column or "clean_label") in columns:
            stated = match_classes(columns[clean_column], data.class_names)
            if wrong := int((stated != clean).sum()) if stated.shape == clean.shape else len(clean):
                raise InputError(
                    f'its "{clean_column}" disagrees with the dataset\'s labels in {wrong:,} of {len(clean):,} rows, '
                    "so the two are in a different order, or are different data"
                )
        elif _is_chance(noisy, clean, data.classes):
            raise InputError(
                f"only {(noisy == clean).mean():.0%} of its labels match the dataset's, no better than chance, "
                "so the two are probably in a different order. If they are not, prove it with a clean_column"
            )
        by_row = np.full(rows, -1)
        by_row[index] = noisy
        return by_row


def _is_chance(noisy: np.ndarray, clean: np.ndarray, classes: int) -> bool:
    """Whether the agreement is within three standard errors of that of shuffled labels, or below it."""
    chance = np.bincount(noisy, minlength=classes) @ np.bincount(clean, minlength=classes) / len(clean) ** 2
    return bool((noisy == clean).mean() < min(chance + 3 * np.sqrt(chance * (1 - chance) / len(clean)), 1))


def _read_torch(path: Path) -> dict[str, np.ndarray]:
    """Tensors and NumPy arrays only: torch's restricted unpickler refuses any other object, and so any code."""
    import torch

    rebuild = np.ndarray((0,)).__reduce__()[0]
    allowed: list[Any] = [np.ndarray, np.dtype, *(getattr(np.dtypes, name) for name in np.dtypes.__all__)]
    allowed += [(rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    with reading("a file of tensors or arrays (other objects are never loaded)"):
        with torch.serialization.safe_globals(allowed):
            try:
                loaded = torch.load(path, map_location="cpu", weights_only=True)
            except Exception as error:  # torch's own message advises loading it unsafely
                raise ValueError(type(error).__name__) from None
        return {
            str(key): np.asarray(value) for key, value in (loaded if isinstance(loaded, dict) else {"": loaded}).items()
        }
