"""Vectors that are slow to compute, kept in the data folder by each sample's content."""

import uuid
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lnray.components.identity import digest
from lnray.datasets.data import data_folder

Batches = Callable[[list[np.ndarray]], Iterator[tuple[int, np.ndarray]]]
"""Given batches of row numbers, yields each batch's position and vectors, in any order."""


def cached_vectors(maker: Sequence[Any], hashes: Sequence[str], compute: Batches, batch_size: int) -> np.ndarray:
    """A vector for each sample's hash. `maker` is all else that decides the vectors.

    Each batch is saved as it arrives, so an interruption loses little.
    """
    folder = data_folder() / "features" / digest(*maker)
    folder.mkdir(parents=True, exist_ok=True)
    keys = np.array([text[:32] for text in hashes], "S32")
    found = _look_up(folder, set(keys.tolist()))
    first = np.sort(np.unique(keys, return_index=True)[1])
    missing = np.array([row for row in first if keys[row] not in found], np.int64)
    batches = [missing[start : start + batch_size] for start in range(0, len(missing), batch_size)]
    for position, vectors in compute(batches) if batches else ():
        rows = batches[position]
        draft = folder / f"{uuid.uuid4().hex}.part"
        with draft.open("wb") as file:
            np.savez(file, keys=keys[rows], vectors=vectors)
        draft.rename(draft.with_suffix(".npz"))
        found.update(zip(keys[rows].tolist(), vectors, strict=True))
    return np.stack([found[key] for key in keys.tolist()])


def _look_up(folder: Path, wanted: set[bytes]) -> dict[bytes, np.ndarray]:
    found: dict[bytes, np.ndarray] = {}
    for path in sorted(folder.glob("*.npz")):
        try:
            with path.open("rb") as file, np.load(file) as saved:
                if not wanted.isdisjoint(keys := saved["keys"].tolist()):
                    found.update(zip(keys, saved["vectors"], strict=True))
        except (zipfile.BadZipFile, ValueError, EOFError, KeyError):
            path.unlink(missing_ok=True)  # damaged: its samples are computed again
    return found
