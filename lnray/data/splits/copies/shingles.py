"""Find the texts that share most of their shingles, which are their runs of five letters.

That needs no spaces between words. MinHash (Broder 1997) proposes a few partners for each text, so the time grows with
the number of letters, and not with the number of pairs.
"""

from __future__ import annotations  # so that scipy.sparse loads only when it is used

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from lnray.data.splits.copies.sets import linked, set_sizes

LETTERS = 5
FEWEST_SHARED = 15
SHARE_OF_SHORTER, SHARE_OF_LONGER = 0.7, 0.5
"""Two texts overlap if they have these shares of their shingles in common."""
HASHES = 32
BATCH_LETTERS = 200_000


def shingles_of(texts: np.ndarray) -> scipy.sparse.csr_array:
    """Return a matrix [text, hash of a shingle], which is True where the text has the shingle."""
    lengths = np.array([len(text) for text in texts])
    hashes = []
    for batch in _batches(lengths):
        letters = np.frombuffer("".join(texts[batch]).encode("utf-32-le", "surrogatepass"), "<u4")
        mixed = np.zeros(len(letters), np.uint32)
        for offset in range(LETTERS):
            mixed = (mixed + np.roll(letters, -offset)) * np.uint32(0x9E3779B1)
            mixed ^= mixed >> 15
        letters_left = np.repeat(np.cumsum(lengths[batch]), lengths[batch]) - np.arange(len(letters))
        hashes.append((mixed[letters_left >= LETTERS] >> 2).astype(np.int32))
    columns = np.concatenate(hashes)
    starts = np.append(0, np.cumsum((lengths - LETTERS + 1).clip(0)))
    starts = starts.astype(np.int32 if len(columns) < 2**31 else np.int64)  # or SciPy would widen the columns too
    shingles = scipy.sparse.csr_array((np.ones(len(columns), bool), columns, starts), shape=(len(texts), 2**30))
    shingles.sum_duplicates()
    return shingles


def rare_shingles(shingles: scipy.sparse.csr_array, most_texts: int) -> scipy.sparse.csr_array:
    """Return the matrix without the shingles that more than `most_texts` texts have."""
    rare = shingles.copy()
    rare.data = set_sizes(pd.factorize(shingles.indices)[0]) <= most_texts
    rare.eliminate_zeros()
    return rare


def overlapping_sets(shingles: scipy.sparse.csr_array, confirm: Callable[[int, int], bool] | None = None) -> np.ndarray:
    """Return the sets [n] of texts that overlap. `confirm` may turn down a pair of them, given their positions."""
    sets = np.arange(shingles.shape[0])
    long_texts = np.flatnonzero(np.diff(shingles.indptr) >= FEWEST_SHARED)
    if len(long_texts) < 2:
        return sets
    signatures = _min_hashes(shingles[long_texts])
    for turn in range(HASHES):
        pairs = long_texts[_neighbours(signatures, turn)]
        pairs = pairs[sets[pairs[:, 0]] != sets[pairs[:, 1]]]
        pairs = pairs[_overlap(shingles, pairs)]
        if confirm:
            pairs = pairs[np.array([confirm(*pair) for pair in pairs.tolist()], bool)]
        sets = linked(len(sets), *sets[pairs.T])[sets]
    return sets


def _batches(lengths: np.ndarray) -> list[np.ndarray]:
    """Cut the positions of `lengths` into stretches that fit the processor's cache."""
    batch_numbers = np.cumsum(lengths) // BATCH_LETTERS
    return np.split(np.arange(len(lengths)), np.flatnonzero(np.diff(batch_numbers)) + 1)


def _min_hashes(shingles: scipy.sparse.csr_array) -> np.ndarray:
    """Return signatures [text, hash]. Two texts agree in about the share of all their shingles that both have."""
    multipliers = np.random.default_rng(0).integers(2**32, size=HASHES, dtype=np.uint32) | 1
    signatures = np.empty((shingles.shape[0], HASHES), np.uint16)
    for batch in _batches(np.diff(shingles.indptr)):
        starts = shingles.indptr[batch]
        hashes = shingles.indices[starts[0] : shingles.indptr[batch[-1] + 1]].astype(np.uint32)
        for column, multiplier in enumerate(multipliers):
            signatures[batch, column] = np.minimum.reduceat(hashes * multiplier, starts - starts[0])
    return signatures


def _neighbours(signatures: np.ndarray, turn: int) -> np.ndarray:
    """Sort the texts by four of their hashes, and return the pairs [m, 2] of neighbours that agree in a quarter."""
    keys = np.zeros(len(signatures), np.uint64)
    for step in range(4):
        keys = (keys << 16) | signatures[:, (turn + step) % HASHES]
    order = np.argsort(keys, kind="stable")
    in_order = signatures[order]
    agreements = np.count_nonzero(in_order[:-1] == in_order[1:], axis=1)
    return np.column_stack([order[:-1], order[1:]])[agreements >= HASHES / 4]


def _overlap(shingles: scipy.sparse.csr_array, pairs: np.ndarray) -> np.ndarray:
    """Tell for each pair of texts whether they have enough shingles in common."""
    shorter, longer = np.sort(np.diff(shingles.indptr)[pairs], axis=1).T
    shared = np.zeros(len(pairs), np.int64)
    for batch in _batches(longer):
        first, second = pairs[batch].T
        shared[batch] = np.diff(shingles[first].multiply(shingles[second]).indptr)
    return shared >= np.maximum(SHARE_OF_SHORTER * shorter, SHARE_OF_LONGER * longer).clip(FEWEST_SHARED)
