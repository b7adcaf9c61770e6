"""Standardise inputs: a table's columns one by one, and a block of embeddings as one.

A height in metres and a weight in grams have nothing in common, so each gets a deviation of 1. The columns of an
embedding share a unit, and the small ones are small because they matter less. Scaled one by one, they would drown the
large ones in noise.
"""

from collections.abc import Iterator

import numpy as np

from lnray.data.samples import chunks

NARROWEST_BLOCK = 16
LARGEST_STEP = 16
"""A column whose deviation is this many times its neighbour's, or that part of it, is in another unit."""
EVEN_RANGE = 10
"""In a network's embedding, the ninth decile of the columns' deviations is at most this many times the first."""
FALLING_RANGE = 1_000
"""The same for principal components, which are known by their order: the largest comes first."""


def moments(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation of each column of [n, width]. A constant column gets a deviation of 1."""
    parts = chunks(vectors)
    mean = np.sum([vectors[part].sum(0, dtype=np.float64) for part in parts], axis=0) / len(vectors)
    deviation = np.sqrt(np.sum([np.square(vectors[part] - mean).sum(0) for part in parts], axis=0) / len(vectors))
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0)


def embedding_blocks(vectors: np.ndarray, deviation: np.ndarray) -> Iterator[np.ndarray]:
    """The columns of each block in [n, width]: many neighbours that hold fractions, and that vary about equally."""
    if vectors.dtype.kind != "f" or vectors.shape[1] < NARROWEST_BLOCK:
        return
    varies = vectors.min(axis=0) < vectors.max(axis=0)
    has_fractions = np.any([(vectors[part] != vectors[part].round()).any(axis=0) for part in chunks(vectors)], axis=0)
    columns = np.flatnonzero(varies & has_fractions)
    steps = np.abs(np.diff(np.log(deviation[columns])))
    for run in np.split(columns, np.flatnonzero(steps > np.log(LARGEST_STEP)) + 1):
        if len(run) >= NARROWEST_BLOCK and _share_a_unit(deviation[run]):
            yield run


def _share_a_unit(deviation: np.ndarray) -> bool:
    low, high = np.quantile(deviation, [0.1, 0.9])
    ranks = deviation.argsort().argsort()
    is_falling = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] < -0.9
    return bool(high / low <= (FALLING_RANGE if is_falling else EVEN_RANGE))


def has_embeddings(inputs: np.ndarray) -> bool:
    vectors = inputs.reshape(len(inputs), -1)
    return vectors.dtype.kind == "f" and bool(list(embedding_blocks(vectors, moments(vectors)[1])))


def fit_scaling(inputs: np.ndarray) -> np.ndarray:
    """[2, width]: what to subtract from each column of the flattened `inputs`, and what to divide it by."""
    vectors = inputs.reshape(len(inputs), -1)
    mean, deviation = moments(vectors)
    divisor = deviation.copy()
    for block in embedding_blocks(vectors, deviation):
        divisor[block] = np.sqrt(np.square(deviation[block]).mean())
    return np.stack([mean, divisor])


def scale(inputs: np.ndarray, mean: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    flat = inputs.reshape(len(inputs), -1)
    scaled = np.empty(flat.shape, np.float32)
    for part in chunks(flat):
        scaled[part] = (flat[part] - mean) / divisor
    return scaled


def standardise(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Flatten each split to float32 [n, width], scaled as fits the training split."""
    scaling = fit_scaling(inputs["train"])
    return {name: scale(array, *scaling) for name, array in inputs.items()}
