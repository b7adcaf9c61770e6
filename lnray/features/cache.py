"""Compute a source's vectors, and keep them by each sample's content, so that subsets and new splits reuse them."""

import math

import numpy as np

from lnray.components.base import reads_of
from lnray.components.usercode.reads import UncoveredRead, observed
from lnray.data.images.cached import CachedImages
from lnray.data.samples import check_numbers, chunks
from lnray.data.vector_cache import VectorCache, Watch, content_keys
from lnray.errors import InputError
from lnray.features.base import FeatureSource

_BATCH_VALUES = 2**21
"""The inputs of one batch hold about this many numbers."""
_LARGEST_BATCH = 512
_IMAGES_A_FILE = 256
"""So many images from disk make one job, and one file of the cache. They are read and embedded batch by batch."""


class FeatureCache(VectorCache):
    """The cache of one source, for inputs that have the type and shape of `inputs`."""

    def __init__(self, source: FeatureSource, inputs: np.ndarray) -> None:
        maker = (source.vectors_spec(), inputs.dtype.str, inputs.shape[1:])
        batch_size = _batch_size(inputs)
        if isinstance(inputs, CachedImages):
            batch_size = max(batch_size, _IMAGES_A_FILE)
        super().__init__(maker, batch_size=batch_size)
        self.source = source

    @staticmethod
    def keys_of(inputs: np.ndarray) -> np.ndarray:
        """Return a hash of each sample's content."""
        if isinstance(inputs, CachedImages):
            return inputs.content_keys()
        return content_keys(row.tobytes() for row in inputs)


def _batch_size(inputs: np.ndarray) -> int:
    """Return how many of these samples a source is given at once."""
    return int(np.clip(_BATCH_VALUES // math.prod(inputs.shape[1:]), 1, _LARGEST_BATCH))


def vectors_of_rows(source: FeatureSource, inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Embed some rows of the inputs, batch by batch."""
    size = _batch_size(inputs)
    batches = [rows[start : start + size] for start in range(0, len(rows), size)]
    return np.concatenate([checked_vectors(source, inputs[batch]) for batch in batches])


def checked_vectors(source: FeatureSource, inputs: np.ndarray) -> np.ndarray:
    """Embed one batch, and refuse anything but a row of numbers for each sample."""
    vectors = np.asarray(source.embed(inputs))
    if vectors.ndim != 2 or len(vectors) != len(inputs):
        raise InputError(f"{source.name} gave shape {vectors.shape} for {len(inputs)} samples; expected [n, d]")
    check_numbers(vectors, f"the vectors of {source.name}")
    return vectors


def embed_cached(source: FeatureSource, inputs: np.ndarray, watch: Watch = iter) -> np.ndarray:
    """Return the source's vectors of all inputs, and compute here those that the cache lacks."""
    cache = FeatureCache(source, inputs)

    def compute(rows: np.ndarray) -> np.ndarray:
        with observed(reads_of(source)):
            return vectors_of_rows(source, inputs, rows)

    try:
        return cache.vectors(cache.keys_of(inputs), compute, watch)
    except UncoveredRead:  # the cache would not know when that file changes
        return embed_uncached(source, inputs)


def embed_uncached(source: FeatureSource, inputs: np.ndarray) -> np.ndarray:
    """Compute the source's vectors of all inputs in batches, without reading or writing the cache."""
    return np.concatenate([checked_vectors(source, inputs[rows]) for rows in chunks(inputs, _BATCH_VALUES)])


def embed_roughly(source: FeatureSource, inputs: np.ndarray) -> np.ndarray:
    """Return the source's vectors if all are cached, and else random ones of the same width. It is for timing alone."""
    cache = FeatureCache(source, inputs)
    keys = cache.keys_of(inputs).tolist()
    cached = dict(cache.entries(set(keys)))
    if all(key in cached for key in keys):
        return np.stack([cached[key] for key in keys])
    example = checked_vectors(source, inputs[:2])
    return np.random.default_rng(0).random((len(inputs), example.shape[1]), np.float32)
