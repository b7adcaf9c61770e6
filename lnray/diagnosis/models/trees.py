"""Extremely randomised trees (Geurts et al. 2006). A node tries a random threshold on each column, and keeps the best.

All nodes of one depth, in all trees, are split by the same few calls of NumPy. That takes a small part of the time of
scikit-learn's trees, which look at one column of one node at a time. In shapes, m counts the nodes of one depth, and k
the thresholds that each of them tries.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

FEWEST_CANDIDATES = 16
"""A node tries at least so many thresholds. With fewer columns, it tries several on each."""
SMALLEST_LEAF = 4
SMALLEST_SPLIT = 20
"""A node with fewer rows is a leaf."""
GREATEST_DEPTH = 16


@dataclass(frozen=True)
class Trees:
    """The nodes of several trees. The first nodes are the roots, and a leaf is its own left child."""

    column: np.ndarray
    threshold: np.ndarray
    """A row with a higher value goes to the right child, which comes just after the left. A leaf's is infinite."""
    left_child: np.ndarray
    class_shares: np.ndarray
    """[nodes, c]: what each node predicts."""

    def leaves(self, values: np.ndarray, rows: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """Send each of these rows of the values [n, d] down from its root, and return the leaves that they reach."""
        flat_values = values.ravel()
        row_starts = rows * values.shape[1]
        leaves = np.empty_like(roots)
        moving = np.arange(len(rows))
        nodes = roots
        while len(moving):
            for _ in range(4):  # a step costs less than a look at who has arrived
                goes_right = flat_values.take(row_starts + self.column.take(nodes)) > self.threshold.take(nodes)
                nodes = self.left_child.take(nodes) + goes_right
            leaves[moving] = nodes
            on_the_way = np.flatnonzero(self.left_child.take(nodes) != nodes)
            moving = moving.take(on_the_way)
            nodes = nodes.take(on_the_way)
            row_starts = row_starts.take(on_the_way)
        return leaves


class _Splits(NamedTuple):
    """The best split of each of m nodes."""

    column: np.ndarray
    threshold: np.ndarray
    is_useful: np.ndarray
    """[m]: whether the split tells labels apart, and leaves enough rows on both sides."""
    right_counts: np.ndarray
    """[c, m]: the rows of each class that go right."""
    goes_right: np.ndarray
    """For each row of the nodes."""


def candidate_count(width: int) -> int:
    """Return how many thresholds a node tries in a table with so many columns."""
    return width * math.ceil(FEWEST_CANDIDATES / width)


def grow(
    values: np.ndarray, labels: np.ndarray, class_count: int, samples: list[np.ndarray], random: np.random.Generator
) -> Trees:
    """Grow a tree on each sample of the rows of float32 values [n, d].

    Rows and nodes are counted in 16 bits. So a sample may have 30,000 rows, and all together ten times as many.
    """
    rows = np.concatenate(samples)  # always sorted by node
    counts = np.column_stack([np.bincount(labels[sample], minlength=class_count) for sample in samples])  # [c, m]
    levels = []
    node_count = 0
    for depth in range(GREATEST_DEPTH + 1):
        # Every node begins as a leaf.
        sizes = counts.sum(axis=0)
        shares = (counts / sizes).astype(np.float32)
        column = np.zeros(len(sizes), np.intp)
        threshold = np.full(len(sizes), np.inf, np.float32)
        left_child = node_count + np.arange(len(sizes))
        levels.append((column, threshold, left_child, shares.T))
        node_count += len(sizes)

        is_open = (sizes >= SMALLEST_SPLIT) & (counts.max(axis=0) < sizes)
        if depth == GREATEST_DEPTH or not is_open.any():
            break
        rows = rows[np.repeat(is_open, sizes)]
        splits = _best_splits(values, labels, rows, sizes[is_open], shares[:, is_open], random)
        parents = np.flatnonzero(is_open)[splits.is_useful]
        column[parents] = splits.column[splits.is_useful]
        threshold[parents] = splits.threshold[splits.is_useful]
        left_child[parents] = node_count + 2 * np.arange(len(parents))

        rows = _rows_of_children(rows, sizes[is_open], splits)
        right_counts = splits.right_counts[:, splits.is_useful]
        left_counts = counts[:, parents] - right_counts
        counts = np.stack([left_counts, right_counts], axis=2).reshape(class_count, 2 * len(parents))
    return Trees(*(np.concatenate(parts) for parts in zip(*levels, strict=True)))


def _best_splits(
    values: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    shares: np.ndarray,
    random: np.random.Generator,
) -> _Splits:
    """Find the split that lowers Gini's impurity most, for nodes with these sizes [m] and class shares [c, m]."""
    class_count, node_count = shares.shape
    width = values.shape[1]
    tries = candidate_count(width) // width
    nodes = np.arange(node_count)

    # Each threshold lies halfway between two random rows of its node, so a column's scale hardly matters.
    places = (random.random((2, node_count, tries)) * sizes[:, None]).astype(np.intp)
    pivots = rows.take(places + (np.cumsum(sizes) - sizes)[:, None])
    thresholds = values.take(pivots, axis=0).sum(axis=0).reshape(node_count, -1) / 2  # [m, k]
    row_values = values.take(np.repeat(rows, tries), axis=0).reshape(len(rows), -1)
    is_above = row_values > np.repeat(thresholds, sizes, axis=0)

    class_and_node = labels.take(rows) * node_count + np.repeat(nodes, sizes)  # one number for each pair
    ones = np.ones(len(rows), np.int16)
    membership = csc_array((ones, class_and_node, np.arange(len(rows) + 1)), (class_count * node_count, len(rows)))
    right_counts = (membership @ is_above.astype(np.int16)).reshape(class_count, node_count, -1)  # [c, m, k]

    surplus = right_counts.astype(np.float32)  # of each class on the right, over its share
    right_sizes = surplus.sum(axis=0)
    left_sizes = sizes.astype(np.float32)[:, None] - right_sizes
    surplus -= shares[:, :, None] * right_sizes
    gains = np.einsum("cmk,cmk->mk", surplus, surplus) / np.maximum(left_sizes * right_sizes, 1)
    gains *= np.minimum(left_sizes, right_sizes) >= SMALLEST_LEAF
    best = gains.argmax(axis=1)
    return _Splits(
        column=best % width,
        threshold=thresholds[nodes, best],
        is_useful=gains[nodes, best] > 0,
        right_counts=right_counts[:, nodes, best],
        goes_right=is_above.ravel().take(np.arange(0, is_above.size, is_above.shape[1]) + np.repeat(best, sizes)),
    )


def _rows_of_children(rows: np.ndarray, sizes: np.ndarray, splits: _Splits) -> np.ndarray:
    """Return the rows of the nodes whose splits are useful, sorted by the child that they go to."""
    node_count = len(sizes)
    left_children = 2 * np.where(splits.is_useful, np.arange(node_count), node_count)  # leaves come last
    children = np.repeat(left_children.astype(np.uint16), sizes) + splits.goes_right
    order = np.argsort(children, kind="stable")  # NumPy sorts 16 bits in linear time
    return rows.take(order[: sizes[splits.is_useful].sum()])
