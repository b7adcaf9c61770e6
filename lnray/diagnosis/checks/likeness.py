"""In which ways two rows are alike, so that the answer for one says something about the other.

Two questions may share a word, have the same given label, or have been labelled by the same rule. Each such way is a
kernel. Which of them matter in a dataset is left to the answers (`regression.py`).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.models.scaling import scaled
from lnray.diagnosis.models.unlabelled import UNLABELLED

MAIN_AXES = 24
"""A few answers can be enough to learn a direction among so many principal axes, though not among hundreds."""


@dataclass(frozen=True)
class Likeness:
    """What is known of each row. Nothing is computed until there is an answer to learn from."""

    inputs: np.ndarray
    """[n, d]: the vectors that the labels were judged by."""
    predicted: np.ndarray
    """[n, c]: the models' prediction of each row's label."""
    given_labels: GivenLabels

    def kernels(self, rows: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each kernel [rows, others]. Their diagonals are about 1, and the first is 1 everywhere."""
        yield np.ones((len(rows), len(others)), np.float32)

        points, other_points = self._points[rows], self._points[others]
        exponents = points @ (2 * other_points).T
        exponents -= np.square(points).sum(axis=1)[:, None] + np.square(other_points).sum(axis=1)
        yield np.exp(np.maximum(exponents, -20))  # smaller numbers underflow later, which is very slow
        for weights in self._weightings:
            yield points[:, : len(weights)] @ (weights * other_points[:, : len(weights)]).T

        yield self._opinions[rows] @ self._opinions[others].T
        if self._ballots is not None:
            yield (self._ballots[rows] @ self._ballots[others].T).toarray()

    @cached_property
    def leanings(self) -> list[np.ndarray]:
        """Return two sets of scores [n, c] for how much more like each class a row looks than most rows do.

        They are the models' logits, and a regression of the given labels on the main axes, which is too stiff to learn
        a rule's every quirk. Unlike a prediction, they also point to a class that the labels seldom name.
        """
        main_points = self._points[:, :MAIN_AXES]
        slopes = self._sums_of_labels[:, :MAIN_AXES] / self._variances[:MAIN_AXES]
        return [self._opinions, _standardised(main_points @ slopes.T / len(main_points))]

    @cached_property
    def _points(self) -> np.ndarray:
        """Return the inputs [n, axes] along their principal axes, on a scale where distances mean something."""
        _, points = scaled(self.inputs, np.random.default_rng(0))
        points = _standardised(points)
        _, axes = np.linalg.eigh((points.T @ points).astype(np.float64))
        return points @ axes[:, ::-1].astype(np.float32)

    @cached_property
    def _variances(self) -> np.ndarray:
        """Return the variance along each axis, and a little more so that none is 0."""
        return np.square(self._points).mean(axis=0) + 1e-3 / self._points.shape[1]

    @cached_property
    def _sums_of_labels(self) -> np.ndarray:
        """Return the sum [c, axes] of the points that have each given label."""
        labels = self.given_labels.labels
        rows = np.flatnonzero(labels != UNLABELLED)
        marks = np.ones(len(rows), np.float32)
        return csr_array((marks, (labels[rows], rows)), shape=self.predicted.T.shape) @ self._points

    @cached_property
    def _weightings(self) -> list[np.ndarray]:
        """Return two weightings of the first axes: the main ones alone, and all by how much they tell of the labels.

        The given labels are noisy, but the axes that tell of them are the likeliest to tell of the true ones.
        """
        variances = self._variances
        relevance = np.linalg.norm(self._sums_of_labels, axis=0) / np.sqrt(variances)
        weightings = [np.ones_like(variances[:MAIN_AXES]), (relevance + 1e-6) / variances]
        return [weights / (weights @ variances[: len(weights)]) for weights in weightings]

    @cached_property
    def _opinions(self) -> np.ndarray:
        """Return the logits [n, c] of the predictions."""
        logits = np.log(self.predicted + 0.02 / self.predicted.shape[1])
        return _standardised(logits - logits.mean(axis=1, keepdims=True))

    @cached_property
    def _ballots(self) -> csr_array | None:
        """Mark the rows that have each vote, in a column for each annotator and label. Each row has length 1."""
        votes = self.given_labels.votes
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
