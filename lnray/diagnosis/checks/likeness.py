"""In which ways two rows are alike, so that the answer for one says something about the other.

Two questions may share a word, have the same given label, or have been labelled by the same rule. Each such way is a
kernel. Which of them matter in a dataset is left to the answers (`regression.py`).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from lnray.diagnosis.models.consensus import Votes
from lnray.diagnosis.models.scaling import scaled


@dataclass(frozen=True)
class Likeness:
    """What is known of each row beside its given label. Nothing is computed until there is an answer to learn from."""

    inputs: np.ndarray
    """[n, d]: the vectors that the labels were judged by."""
    predicted: np.ndarray
    """[n, c]: the models' prediction of each row's label."""
    votes: Votes | None = None

    def kernels(self, rows: np.ndarray, others: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each kernel [rows, others], for these labels [n] of all rows. Each has a diagonal of about 1."""
        same_label = (labels[rows, None] == labels[others]).astype(np.float32)
        yield same_label
        for kernel in self._kernels_without_labels(rows, others):
            yield kernel
            yield kernel * same_label

    def _kernels_without_labels(self, rows: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
        """Yield a linear and a Gaussian kernel of the inputs, and linear ones of the predictions and the votes."""
        points, other_points = self._points[rows], self._points[others]
        products = points @ other_points.T
        yield products
        squared_distances = np.square(points).sum(axis=1)[:, None] + np.square(other_points).sum(axis=1) - 2 * products
        yield np.exp(-np.minimum(squared_distances, 20))  # smaller numbers underflow later, which is very slow
        yield self._opinions[rows] @ self._opinions[others].T
        if self._ballots is not None:
            yield (self._ballots[rows] @ self._ballots[others].T).toarray()

    @cached_property
    def _points(self) -> np.ndarray:
        """Return the inputs [n, ...] on a scale where distances mean something."""
        _, points = scaled(self.inputs, np.random.default_rng(0))
        return _standardised(points)

    @cached_property
    def _opinions(self) -> np.ndarray:
        """Return the logits [n, c] of the predictions."""
        logits = np.log(self.predicted + 0.02 / self.predicted.shape[1])
        return _standardised(logits - logits.mean(axis=1, keepdims=True))

    @cached_property
    def _ballots(self) -> csr_array | None:
        """Mark the rows that have each vote, in a column for each annotator and label. Each row has length 1."""
        votes = self.votes
        if votes is None:
            return None
        row_count, class_count = self.predicted.shape
        columns = votes.annotator * class_count + votes.label
        marks = (np.bincount(votes.row)[votes.row] ** -0.5).astype(np.float32)
        return csr_array((marks, (votes.row, columns)), shape=(row_count, columns.max() + 1))


def _standardised(points: np.ndarray) -> np.ndarray:
    """Centre the points [n, ...], and give them a mean squared length of 1 unless they are all equal."""
    centred = (points - points.mean(axis=0, dtype=np.float64)).astype(np.float32)
    radius = np.sqrt(np.square(centred).sum(axis=1).mean())
    return centred / max(radius, np.float32(1e-6))
