"""Rows that have no label yet."""

import numpy as np

from lnray.diagnosis.models import forest
from lnray.diagnosis.models.scaling import scaled

UNLABELLED = -1
"""The class number of a row without a label."""


def beliefs_of_all_rows(beliefs: np.ndarray, is_labelled: np.ndarray, inputs: np.ndarray, seed: int) -> np.ndarray:
    """Return beliefs [n, c] for all rows. Models learn those of the unlabelled rows from the labelled rows' beliefs."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    _, points = scaled(inputs, np.random.default_rng(seed))
    models = [LogisticRegression(C=10, max_iter=300)]
    if forest.suits_a_forest(inputs, beliefs.shape[1]):
        models.append(RandomForestClassifier(forest.TREES, min_samples_leaf=3, random_state=seed))

    # A little of each class's overall share, so that no class is ruled out.
    guesses = np.tile(0.01 * beliefs.mean(axis=0), (np.sum(~is_labelled), 1))
    best_classes = beliefs.argmax(axis=1)
    if len(np.unique(best_classes)) > 1:
        for model in models:
            model.fit(points[is_labelled], best_classes, sample_weight=beliefs.max(axis=1))
            guesses[:, model.classes_] += model.predict_proba(points[~is_labelled])
    return interleaved(is_labelled, beliefs, guesses / guesses.sum(axis=1, keepdims=True))


def interleaved(is_labelled: np.ndarray, of_labelled: np.ndarray, of_unlabelled: np.ndarray) -> np.ndarray:
    """Put the values of the labelled rows and those of the others into one array, in the order of the data."""
    values = np.empty((len(is_labelled), *of_labelled.shape[1:]), of_labelled.dtype)
    values[is_labelled] = of_labelled
    values[~is_labelled] = of_unlabelled
    return values
