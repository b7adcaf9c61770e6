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
"""The same limit for principal components, which are known by their order: the largest comes first."""


def standardise(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Flatten each split to float32 [n, width], and scale it as fits the training split."""
    mean, divisor = fit_scaling(inputs["train"])
    return {split: scale(array, mean, divisor) for split, array in inputs.items()}


def fit_scaling(inputs: np.ndarray) -> np.ndarray:
    """Return [2, width]: what to subtract from each column of the flattened inputs, and what to divide it by."""
    vectors = inputs.reshape(len(inputs), -1)
    mean, deviation = moments(vectors)
    divisor = deviation.copy()
    for block in _embedding_blocks(vectors, deviation):
        divisor[block] = np.sqrt(np.square(deviation[block]).mean())
    return np.stack([mean, divisor])


def scale(inputs: np.ndarray, mean: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Return the inputs as float32 [n, width], less the mean and divided by the divisor."""
    vectors = inputs.reshape(len(inputs), -1)
    scaled = np.empty(vectors.shape, np.float32)
    for rows in chunks(vectors):
        scaled[rows] = (vectors[rows] - mean) / divisor
    return scaled


def moments(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation of each column of [n, width]. A constant column gets a deviation of 1."""
    row_chunks = chunks(vectors)
    sums = [vectors[rows].sum(0, dtype=np.float64) for rows in row_chunks]
    mean = np.sum(sums, axis=0) / len(vectors)
    squares = [np.square(vectors[rows] - mean).sum(0) for rows in row_chunks]
    deviation = np.sqrt(np.sum(squares, axis=0) / len(vectors))
    varies = deviation > 1e-12 * np.abs(mean)
    return mean, np.where(varies, deviation, 1.0)


def has_embeddings(inputs: np.ndarray) -> bool:
    """Tell whether any block of columns would be scaled as one."""
    if inputs.dtype.kind != "f":
        return False
    vectors = inputs.reshape(len(inputs), -1)
    _, deviation = moments(vectors)
    return bool(list(_embedding_blocks(vectors, deviation)))


def share_a_unit(deviation: np.ndarray) -> bool:
    """Tell whether all columns have one unit, as pixels do: they are many, and a good number share the variance.

    This judges whole rows, for measuring distances between them. Training looks for blocks among other columns, which
    takes the stricter rule of `_vary_like_an_embedding`.
    """
    if len(deviation) < 32 or not deviation.any():
        return False
    variance = np.square(deviation / deviation.max())
    effective_columns = variance.sum() ** 2 / np.square(variance).sum()
    return bool(effective_columns >= 8)


def _embedding_blocks(vectors: np.ndarray, deviation: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the columns of each block in [n, width]: many neighbours that hold fractions and vary about equally."""
    if vectors.dtype.kind != "f" or vectors.shape[1] < NARROWEST_BLOCK:
        return
    varies = vectors.min(axis=0) < vectors.max(axis=0)
    has_fractions = np.zeros(vectors.shape[1], bool)
    for rows in chunks(vectors):
        has_fractions |= (vectors[rows] != vectors[rows].round()).any(axis=0)
    columns = np.flatnonzero(varies & has_fractions)
    log_steps = np.abs(np.diff(np.log(deviation[columns])))
    new_unit_starts = np.flatnonzero(log_steps > np.log(LARGEST_STEP)) + 1
    for block in np.split(columns, new_unit_starts):
        if len(block) >= NARROWEST_BLOCK and _vary_like_an_embedding(deviation[block]):
            yield block


def _vary_like_an_embedding(deviation: np.ndarray) -> bool:
    """Tell whether the deviations are about even, or fall from column to column as principal components do."""
    low, high = np.quantile(deviation, [0.1, 0.9])
    ranks = deviation.argsort().argsort()
    is_falling = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] < -0.9
    widest_range = FALLING_RANGE if is_falling else EVEN_RANGE
    return bool(high / low <= widest_range)
