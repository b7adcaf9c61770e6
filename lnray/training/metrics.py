"""What is measured. Arrays have a leading member axis; NaN stands for a figure that does not apply."""

from collections.abc import Callable, Mapping

import numpy as np

from lnray.datasets.data import Data

Hits = Callable[[str, np.ndarray], np.ndarray]
"""For a split and labels [member, n] or [n]: how much of each prediction goes to that label, [member, n]."""


def share(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """[member]: the mean of `values` where `among` holds."""
    counts = among.sum(axis=1)
    return (values * among).sum(axis=1) / np.where(counts > 0, counts, np.nan)


def count_pairs(rows: np.ndarray, columns: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(rows * classes + columns, minlength=classes**2).reshape(classes, classes)


def on_test(hits: Hits, data: Data, noisy: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    right, counts = hits("test", data.test.labels), np.bincount(data.test.labels)
    recall = np.stack([np.bincount(data.test.labels, row) for row in right])[:, counts > 0] / counts[counts > 0]
    found = {
        "clean_accuracy": right.mean(axis=1),
        "balanced_accuracy": recall.mean(axis=1),
        "worst_class_recall": recall.min(axis=1),
    }
    return found | {"noisy_accuracy": share(hits("test", noisy["test"]), noisy["test"] >= 0)}


def on_training(hits: Hits, data: Data, noisy: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Of the flipped labels, `memorized` is the share predicted as given and `corrected` as they really are."""
    as_given, flipped = hits("train", noisy["train"]), noisy["train"] != data.train.labels
    found = {
        "train_accuracy": as_given.mean(axis=1),
        "memorized": share(as_given, flipped),
        "corrected": share(hits("train", data.train.labels), flipped),
    }
    if data.validation:
        found["validation_accuracy"] = hits("validation", noisy["validation"]).mean(axis=1)
    return found


def selection(kept: np.ndarray, is_clean: np.ndarray) -> dict[str, np.ndarray]:
    """Precision is the share of kept samples whose label is right; recall, the share of right labels kept."""
    return {"selection_precision": share(is_clean, kept), "selection_recall": share(kept, is_clean)}


def likelihood(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean probability [class, n] given to each sample's label. Labels of -1 are unknown."""
    return float(probabilities[labels, np.arange(len(labels))].mean()) if labels.min() >= 0 else np.nan


def auroc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The mean one-against-the-rest area under the ROC curve, from scores [class, n], by ranks. Ties count a half."""
    areas = []
    for k, ordered in enumerate(np.sort(scores, axis=1)):
        own = scores[k, labels == k]
        if 0 < len(own) < len(labels):
            below = (ordered.searchsorted(own, "left") + ordered.searchsorted(own, "right")).sum() / 2
            areas.append((below - len(own) ** 2 / 2) / (len(own) * (len(labels) - len(own))))
    return float(np.mean(areas)) if areas else np.nan
