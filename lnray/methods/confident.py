"""Confident learning (Northcutt et al. 2021): find the wrong labels, drop them, train again."""

import warnings
from typing import ClassVar

import numpy as np
from pydantic import Field

from lnray.errors import InputError
from lnray.methods.losses import CrossEntropy


class ConfidentLearning(CrossEntropy):
    """Drop what lies off the diagonal of the confident joint: the paper's "CleanLab"."""

    folds: int = Field(5, ge=2, le=20)
    """Of the cross-validation, which all five variants share."""

    filter_by: ClassVar[str] = "confident_learning"

    def assign_folds(self, noisy_labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """[n]: each sample's fold. Each class is dealt out in turn, so classes smaller than `folds` are fine."""
        if len(noisy_labels) < self.folds:
            raise InputError(f"{len(noisy_labels)} training samples cannot fill {self.folds} folds")
        order = np.lexsort((random.random(len(noisy_labels)), noisy_labels))
        return order.argsort() % self.folds

    def keep(self, noisy_labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """[n]: True for the samples that cleanlab does not flag, given out-of-sample probabilities [n, c]."""
        from cleanlab.filter import find_label_issues

        if len(np.unique(noisy_labels)) < 2:
            raise InputError("the noise left one class only, so confident learning has nothing to compare")
        with warnings.catch_warnings(action="ignore"):  # about small classes, which it then leaves unpruned
            flagged = find_label_issues(noisy_labels, probabilities, filter_by=self.filter_by, n_jobs=1)
        if (~flagged).sum() < 2:
            raise InputError(f"pruning left {(~flagged).sum()} of {len(flagged):,} samples, too few to train on")
        return ~flagged

    @staticmethod
    def class_weights(noisy_labels: np.ndarray, kept: np.ndarray, classes: int) -> np.ndarray:
        """[c]: the count before pruning over the count after."""
        after = np.bincount(noisy_labels[kept], minlength=classes)
        return np.bincount(noisy_labels, minlength=classes) / np.maximum(after, 1)


class Argmax(ConfidentLearning):
    """Drop the samples whose predicted class is not their label."""

    filter_by = "predicted_neq_given"


class PruneByClass(ConfidentLearning):
    """Drop the least likely samples of each class."""

    filter_by = "prune_by_class"


class PruneByNoiseRate(ConfidentLearning):
    """Drop the likeliest errors for each pair of classes."""

    filter_by = "prune_by_noise_rate"


class Both(ConfidentLearning):
    """Drop the samples that both kinds of pruning flag."""

    filter_by = "both"
