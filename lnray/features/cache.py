"""Computed features, kept by each sample's content, so subsets and new splits reuse them."""

import hashlib
import uuid
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lnray.components.identity import digest
from lnray.datasets.base import check_numbers
from lnray.datasets.data import data_folder
from lnray.errors import InputError
from lnray.features.base import FeatureSource

Compute = Callable[[FeatureSource, np.ndarray, list[np.ndarray]], Iterator[tuple[int, np.ndarray]]]
"""Given inputs and batches of row numbers, yields each batch's position and vectors, in any order."""


def compute_here(
    source: FeatureSource, inputs: np.ndarray, batches: list[np.ndarray]
) -> Iterator[tuple[int, np.ndarray]]:
    for position, rows in enumerate(batches):
        yield position, source.embed(inputs[rows])


def embed_cached(source: FeatureSource, inputs: np.ndarray, compute: Compute = compute_here) -> np.ndarray:
    """The source's vectors of all inputs. Each batch is saved as it arrives, so an interruption loses little."""
    folder = data_folder() / "features" / digest(source.vectors_spec(), inputs.dtype.str, inputs.shape[1:])
    folder.mkdir(parents=True, exist_ok=True)
    keys = np.array([hashlib.sha256(row.tobytes()).hexdigest()[:32] for row in inputs], "S32")
    found = _look_up(folder, set(keys.tolist()))
    first = np.sort(np.unique(keys, return_index=True)[1])
    missing = np.array([row for row in first if keys[row] not in found], np.int64)
    size = int(np.clip(2**21 // inputs[0].size, 1, 512))
    batches = [missing[start : start + size] for start in range(0, len(missing), size)]
    for position, vectors in compute(source, inputs, batches) if batches else ():
        vectors, rows = np.asarray(vectors), batches[position]
        if vectors.ndim != 2 or len(vectors) != len(rows):
            raise InputError(f"{source.name} gave shape {vectors.shape} for {len(rows)} samples; expected [n, d]")
        check_numbers(vectors, f"the vectors of {source.name}")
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
