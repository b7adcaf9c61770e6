"""All the models that judge one dataset, and the folds that keep each row's label from them."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from lnray.data.splits.stratified import deal_folds
from lnray.diagnosis.models import opinions
from lnray.diagnosis.models.folds import FOLDS, fold_groups
from lnray.diagnosis.models.forest import forest_opinion, suits_a_forest
from lnray.diagnosis.models.scaling import scaled

Progress = Callable[[str], None]
"""A function that tells the user of a step, such as "Cross-validating"."""


def no_progress(step: str) -> None:
    """Tell the user nothing."""


class Ensemble:
    """The cross-validated models of one dataset. Building it fits them to the given labels.

    An *opinion* is one model's score for every class and row. Opinions and targets are [c, n], with the rows sorted by
    fold, so that a fold is a slice. `in_data_order` turns such an array back.
    """

    fold_groups: np.ndarray
    """[n], in the order of the data: a number that rows share if they are held out together."""
    order: np.ndarray
    """[n]: the data's rows, sorted by fold."""
    labels: np.ndarray
    """[n]: the given labels, sorted by fold."""
    one_hot: np.ndarray
    """[c, n]: the given labels as targets."""
    prior: np.ndarray
    """[c, n]: the opinion that knows only how common each class is."""
    centres: opinions.Centres | None
    """The model of nearness to each class's centre. It is None if there are only probabilities, and no inputs."""

    def __init__(
        self,
        labels: np.ndarray,
        inputs: np.ndarray | None,
        class_count: int,
        seed: int,
        probabilities: np.ndarray | None,
        groups: np.ndarray | None,
        progress: Progress,
    ) -> None:
        random = np.random.default_rng(seed)
        if inputs is None:
            self.fold_groups = np.arange(len(labels))
        else:
            columns, points = scaled(inputs, random)
            self.fold_groups = fold_groups(inputs, groups, points, labels)
        fold_of_row = deal_folds(labels, self.fold_groups, FOLDS, random)
        fold_ends = np.cumsum(np.bincount(fold_of_row))
        self._folds = [slice(start, end) for start, end in pairwise([0, *fold_ends])]
        self.order = np.argsort(fold_of_row, kind="stable")

        self.labels = labels[self.order]
        self.one_hot = (self.labels == np.arange(class_count)[:, None]).astype(np.float32)
        class_shares = self.one_hot.mean(axis=1)
        self.prior = np.broadcast_to(safe_log(class_shares[:, None]), self.one_hot.shape)

        self._fixed_opinions: list[np.ndarray] = []  # formed once, and never from corrected labels
        self._regressions: list[opinions.Ridge] = []
        self.centres = None
        if probabilities is not None:
            self._fixed_opinions.append(np.ascontiguousarray(probabilities[self.order].T, np.float32))
        if inputs is None:
            return

        progress("Cross-validating")
        columns = columns[self.order]
        points = points[self.order]
        self._regressions.append(opinions.linear(columns, self._folds, self.one_hot))
        self._regressions.append(opinions.kernel(points, self._folds, self.one_hot, random))
        self.centres = opinions.Centres(points, self._folds)
        if suits_a_forest(inputs, class_count):
            progress("Growing a forest")
            regressions = [regression.first_scores for regression in self._regressions]
            votes = forest_opinion(inputs[self.order], self.one_hot, self.fold_groups[self.order], regressions, random)
            self._fixed_opinions.append(votes)

    @property
    def first_opinions(self) -> list[np.ndarray]:
        """Return the opinions that were learned from the given labels. Each is a rough probability."""
        return [*self._fixed_opinions, *(regression.first_scores for regression in self._regressions)]

    def learn_from(self, targets: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Learn from soft targets. Return all opinions, and the one among them that is the nearness to each class."""
        if self.centres is None:
            nearness = safe_log(self._fixed_opinions[0])  # the user's probabilities stand in for it
            return [self.prior, *self._fixed_opinions, nearness], nearness
        predictions = [regression(targets) for regression in self._regressions]
        nearness = self.centres(targets)
        discriminant = opinions.discriminant(np.add(*predictions), self._folds, targets)
        return [self.prior, *self._fixed_opinions, *predictions, nearness, discriminant], nearness

    def in_data_order(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores [c, n] that are sorted by fold into scores [n, c] in the order of the data."""
        return scores.T[np.argsort(self.order)]


def safe_log(scores: np.ndarray) -> np.ndarray:
    """Return the logarithm of rough probabilities [c, n], which least squares can make zero or negative."""
    class_count = len(scores)
    shifted = np.maximum(scores, 0)
    shifted += 0.1 / class_count
    return np.log(shifted, out=shifted)
