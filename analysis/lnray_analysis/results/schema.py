"""What the analysis knows about the columns of a results table, and about its metrics."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from lnray_analysis.results.specifications import parse_json
from lnray_output.text import printable

# One row of a DataFrame, as `to_dict("records")` gives it.
Row = dict[Hashable, Any]

# The columns that say where in the sweep's grid a curve lies.
GRID = ["dataset", "classes", "features", "noise", "spread", "method", "model", "variant"]
# The components of a trial. Each has a column with its name, and a part of the specification with its options.
COMPONENTS = ["dataset", "features", "noise", "method", "model"]
# The names that readers see. Together they tell all curves apart.
LABELS = ["dataset_label", "noise_label", "method_label"]
# A cell is one curve at one ε. It has a trial for each seed.
CELL = ["curve_id", "epsilon"]
SETTING = ["dataset_label", "noise_label"]
# Methods are compared within one contest: a dataset, a shape of noise, and a model with its training.
CONTEST = [*SETTING, "recipe_label"]
# Each seed may have a split of its own, so a curve's or a cell's value of these is the mean of its trials'.
SPLIT_FACTS = ["chance_accuracy", "imbalance", "test_size"]

# These columns say that a method had help which others may lack.
HELP = ["told_noise", "outside_knowledge"]

BASELINE = "ce"
ORACLE = "bayes"

DETECTION = ("detection_ap", "detection_auroc")
MEASUREMENTS = (
    *("clean_accuracy", "balanced_accuracy", "worst_class_recall", "noisy_accuracy", "validation_accuracy"),
    *("train_accuracy", "train_loss", "memorized", "corrected", "noisy_likelihood", "auroc"),
    *("selection_precision", "selection_recall", *DETECTION),
)
LOWER_IS_BETTER = {"train_loss", "memorized", "seconds"}
PLAIN_ACCURACIES = ("clean_accuracy", "noisy_accuracy", "validation_accuracy", "train_accuracy")
# The largest class over the smallest, from which plain accuracy can hide the loss of a class.
IMBALANCED = 2.0

_OTHER_SHARES = ("auroc", "memorized", "corrected", "noisy_likelihood", *DETECTION)
_METRIC_NAMES = {
    "auroc": "AUROC of the test set's classes",
    "selection_precision": "precision of the training rows kept",
    "selection_recall": "recall of the right training labels",
    "detection_ap": "detection AP",
    "detection_auroc": "detection AUROC",
    "train_accuracy": "training accuracy (noisy labels)",
    "memorized": "flipped labels memorised",
    "corrected": "flipped labels corrected",
    "minority_recall": "recall of the rarest class",
}


def recorded_metrics(results: pd.DataFrame) -> pd.DataFrame:
    """Return the numbers that methods recorded in `extra`, as columns beside the rows of `results`."""
    rows = [parse_json(cell) for cell in results["extra"].tolist()] if "extra" in results else []
    return pd.DataFrame(rows, index=results.index).select_dtypes("number")


def metric_name(metric: str) -> str:
    """Return the words for a metric's column, such as "clean accuracy"."""
    return _METRIC_NAMES.get(metric, printable(metric).replace("_", " "))


def is_share(metric: str) -> bool:
    """Tell whether a metric runs from 0 to 1, so that a table can give it in percent."""
    return metric.endswith(("accuracy", "recall", "precision")) or metric in _OTHER_SHARES


def direction(metric: str) -> int:
    """Return 1 if more of the metric is better, and −1 if less is."""
    return -1 if metric in LOWER_IS_BETTER else 1
