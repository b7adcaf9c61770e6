"""Which rows must be held out together, so that no model is asked about a label that it has seen."""

import numpy as np

from lnray.data.copies import find_copies, joined
from lnray.errors import InputError

FOLDS = 10


def blocks(inputs: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """[n]: each row's block, from 0. The rows of a group share a block, and so do copies of a row."""
    if groups is not None and len(np.unique(groups)) == 1:
        raise InputError("all rows are in one group, so none can be judged by the others. Leave the groups out")
    copies = find_copies(inputs)
    together = joined(groups, copies if copies is not None and copies.max() >= FOLDS else None)
    return np.arange(len(inputs)) if together is None else together


def deal(block: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[n]: each row's fold. Blocks are dealt out class by class, so that the folds have like classes."""
    first_rows = np.unique(block, return_index=True)[1]
    order = np.lexsort((random.random(len(first_rows)), labels[first_rows]))
    return (np.argsort(order) % FOLDS)[block]
