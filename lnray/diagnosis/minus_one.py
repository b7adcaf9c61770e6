"""Tell whether the label −1 is a class, or marks the rows that have no label."""

import numpy as np
import pandas as pd

from lnray.diagnosis.models.scaling import scaled

MINUS_ONE = 0
"""Its class number, since it sorts first."""
FOLDS = 5
MOST_ROWS = 5_000
"""Of the rows with −1, and of the others, at most so many are looked at."""
AS_DISTINCT = 0.4
"""A class lies at least this share as far from its nearest class as the others usually do."""


def is_a_class(labels: np.ndarray, inputs: np.ndarray, copies: np.ndarray | None) -> bool:
    """Tell whether the inputs [n, d] show a class in the rows whose class number [n] is MINUS_ONE.

    Those rows must differ from the rest. But rows that nobody has labelled often do, as when no rule fits them. So they
    must also be no mixture of the other classes, and stand apart from each of them, as a class does. That is
    not asked of −1, 0 and 1, which are so often three classes.
    """
    from sklearn.linear_model import Ridge
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import KFold, cross_val_predict

    class_count = labels.max() + 1
    rows = _sample(labels, copies)
    labels = labels[rows]
    is_marked = labels == MINUS_ONE
    if min(is_marked.sum(), np.sum(~is_marked)) < FOLDS:
        return False
    _, points = scaled(inputs[rows], np.random.default_rng(0))
    scores = cross_val_predict(Ridge(), _with_radius(points), np.eye(class_count)[labels], cv=KFold(FOLDS))
    reached_by_chance = 0.5 + max(0.1, 1 / np.sqrt(is_marked.sum()))
    if roc_auc_score(is_marked, scores[:, MINUS_ONE]) <= reached_by_chance:
        return False
    if class_count == 3:
        return True

    if _is_a_mixture(scores, labels):
        return False
    distances = _distances_between_classes(scores, labels)
    if len(distances) < 3:
        return True
    usual_distance = np.median(distances[1:, 1:].min(axis=1))
    return bool(distances[MINUS_ONE].min() >= AS_DISTINCT * usual_distance)


def _sample(labels: np.ndarray, copies: np.ndarray | None) -> np.ndarray:
    """Return labelled rows in a random order, with one of each label in a set of copies, so that none tells another."""
    rows = np.arange(len(labels))
    if copies is not None:
        _, rows = np.unique(np.column_stack([copies, labels]), axis=0, return_index=True)
    random = np.random.default_rng(0)
    marked = random.permutation(rows[labels[rows] == MINUS_ONE])[:MOST_ROWS]
    others = random.permutation(rows[labels[rows] > MINUS_ONE])[:MOST_ROWS]
    return random.permutation(np.concatenate([marked, others]))


def _with_radius(points: np.ndarray) -> np.ndarray:
    """Add each point's distance from the centre of all, by which a linear model can tell a class amid the others."""
    return np.column_stack([points, np.linalg.norm(points - points.mean(axis=0), axis=1)])


def _is_a_mixture(scores: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether the other classes' scores [n, c] vary among the rows with −1 as in all, not as in a class."""
    other_scores = scores[:, 1:] - scores[:, 1:].mean(axis=1, keepdims=True)
    is_marked = labels == MINUS_ONE
    among_marked = other_scores[is_marked].var(axis=0).sum()
    among_all = other_scores[~is_marked].var(axis=0).sum()
    class_means = pd.DataFrame(other_scores).groupby(labels).transform("mean").to_numpy()
    in_a_class = (other_scores - class_means)[~is_marked].var(axis=0).sum()
    can_be_told = among_all > 1.3 * in_a_class
    return bool(can_be_told and (in_a_class + among_all) / 2 < among_marked < 1.5 * among_all)


def _distances_between_classes(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return how many deviations apart each two classes are in the difference of their scores [n, c].

    Classes of under FOLDS rows are left out, and a class is infinitely far from itself.
    """
    classes = np.flatnonzero(np.bincount(labels) >= FOLDS)
    means, variances = np.empty((2, len(classes), len(classes)))
    for position, label in enumerate(classes):
        own_scores = scores[labels == label]
        leads = own_scores[:, [label]] - own_scores[:, classes]
        means[position], variances[position] = leads.mean(axis=0), leads.var(axis=0)
    distances = (means + means.T) / np.sqrt((variances + variances.T) / 2 + 1e-12)
    np.fill_diagonal(distances, np.inf)
    return distances
