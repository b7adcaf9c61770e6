"""Which rows must be held out together, so that no model is asked about a label that it has seen."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lnray.data.samples import chunks
from lnray.errors import InputError

FOLDS = 10


def identical_rows(inputs: np.ndarray) -> np.ndarray:
    """[n]: a number that rows of `inputs` [n, d] share when they are equal."""
    multipliers = np.random.default_rng(0).integers(2**64, size=inputs.shape[1], dtype=np.uint64)
    hashes = []
    for part in chunks(inputs):
        bits = np.add(inputs[part], 0.0, dtype=np.float64, order="C").view(np.uint64)  # adding 0 turns -0 into 0
        hashes.append((bits ^ (bits >> 32)) @ multipliers)
    return np.unique(np.concatenate(hashes), return_inverse=True)[1]


def blocks(inputs: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """[n]: each row's block, from 0. The rows of a group share a block, and so do copies of a row."""
    rows = len(inputs)
    copies = identical_rows(inputs)
    if copies.max() < min(100, rows / 10):
        copies = np.arange(rows)  # so few distinct rows are coarse inputs, such as three yes/no answers, not copies
    if groups is None:
        return copies
    groups = np.unique(groups, return_inverse=True)[1]
    if groups.max() == 0:
        raise InputError("all rows are in one group, so none can be judged by the others. Leave the groups out")
    links = coo_array((np.ones(rows), (groups, rows + copies)), shape=(2 * rows, 2 * rows))
    joined = np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)[1]
    chained = np.bincount(joined).max() > rows / 2  # common rows can tie most groups together
    return groups if chained else joined


def deal(block: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[n]: each row's fold. Blocks are dealt out class by class, so that the folds have like classes."""
    first_rows = np.unique(block, return_index=True)[1]
    order = np.lexsort((random.random(len(first_rows)), labels[first_rows]))
    return (np.argsort(order) % FOLDS)[block]
