"""Computed features, kept by each sample's content, so subsets and new splits reuse them."""

import hashlib
import uuid
import zipfile
from collections.abc import Callable, Container, Iterable, Iterator

import numpy as np

from lnray.components.identity import digest
from lnray.datasets.base import check_numbers
from lnray.datasets.data import data_folder
from lnray.errors import InputError
from lnray.features.base import FeatureSource


class FeatureCache:
    """One source's vectors of inputs of one type and shape, of which `inputs` are an example."""

    def __init__(self, source: FeatureSource, inputs: np.ndarray) -> None:
        self.source = source
        self.folder = data_folder() / "features" / digest(source.vectors_spec(), inputs.dtype.str, inputs.shape[1:])
        self.batch_size = int(np.clip(2**21 // inputs[0].size, 1, 512))

    @staticmethod
    def keys_of(inputs: np.ndarray) -> np.ndarray:
        return np.array([hashlib.sha256(row.tobytes()).hexdigest()[:32] for row in inputs], "S32")

    def missing_batches(self, keys: np.ndarray, known: Container[bytes]) -> list[np.ndarray]:
        """Row numbers, with one row for each key that is not known."""
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        missing = np.array([row for row in firsts if keys[row] not in known], np.int64)
        return [missing[start : start + self.batch_size] for start in range(0, len(missing), self.batch_size)]

    def add(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{uuid.uuid4().hex}.part"
        with draft.open("wb") as file:
            np.savez(file, keys=keys, vectors=vectors)
        draft.rename(draft.with_suffix(".npz"))

    def entries(self, wanted: set[bytes]) -> Iterator[tuple[bytes, np.ndarray]]:
        """The keys and vectors of the files that hold a wanted key."""
        for path in sorted(self.folder.glob("*.npz")):
            try:
                with path.open("rb") as file, np.load(file) as saved:
                    keys = saved["keys"].tolist()
                    if not wanted.isdisjoint(keys):
                        yield from zip(keys, saved["vectors"], strict=True)
            except (zipfile.BadZipFile, ValueError, EOFError, KeyError):
                path.unlink(missing_ok=True)  # damaged: its samples are computed again


def checked_vectors(source: FeatureSource, inputs: np.ndarray) -> np.ndarray:
    vectors = np.asarray(source.embed(inputs))
    if vectors.ndim != 2 or len(vectors) != len(inputs):
        raise InputError(f"{source.name} gave shape {vectors.shape} for {len(inputs)} samples; expected [n, d]")
    check_numbers(vectors, f"the vectors of {source.name}")
    return vectors


def embed_cached(
    source: FeatureSource, inputs: np.ndarray, watch: Callable[[list[np.ndarray]], Iterable[np.ndarray]] = iter
) -> np.ndarray:
    """The source's vectors of all inputs. Those that the cache lacks are computed here, and saved batch by batch.

    The batches pass through `watch`, which may show progress.
    """
    cache = FeatureCache(source, inputs)
    keys = cache.keys_of(inputs)
    found = dict(cache.entries(set(keys.tolist())))
    for rows in watch(cache.missing_batches(keys, found)):
        vectors = checked_vectors(source, inputs[rows])
        cache.add(keys[rows], vectors)
        found.update(zip(keys[rows].tolist(), vectors, strict=True))
    return np.stack([found[key] for key in keys.tolist()])


def embed_roughly(source: FeatureSource, inputs: np.ndarray) -> np.ndarray:
    """For timing alone: the source's vectors if all are cached, and else random ones of the same width."""
    cache = FeatureCache(source, inputs)
    keys = cache.keys_of(inputs).tolist()
    found = dict(cache.entries(set(keys)))
    if found.keys() >= set(keys):
        return np.stack([found[key] for key in keys])
    example = checked_vectors(source, inputs[:2])
    return np.random.default_rng(0).random((len(inputs), example.shape[1]), np.float32)
