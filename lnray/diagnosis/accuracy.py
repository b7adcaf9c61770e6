"""A model's predictions, and its accuracy on the true labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lnray.diagnosis.checks.answers import NO_CLASS, answer_numbers, is_blank
from lnray.errors import InputError, unknown


@dataclass(frozen=True)
class Accuracy:
    """A model's accuracy on the true labels as the checks estimate it, or the difference between two models'.

    Attributes
    ----------
    estimate : float
        The share of the predictions that are right, from 0 to 1. A difference is from −1 to 1.
    low, high : float
        The ends of its 95% interval, which takes the answers to be right.
    on_given_labels : float
        The same figure if the given labels were all right.

    Examples
    --------
    >>> import lnray
    >>> from sklearn.datasets import make_blobs
    >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
    >>> labels = true.copy()
    >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
    >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
    >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
    >>> accuracy = diagnosis.accuracy_of(true)
    >>> accuracy.on_given_labels, accuracy.low > 0.8
    (0.8, True)
    """

    estimate: float
    low: float
    high: float
    on_given_labels: float


def predicted_classes(
    predictions: Any, class_names: Sequence[str], is_needed: np.ndarray, labels_index: pd.Index | None
) -> np.ndarray:
    """Return a prediction for each row as a class number [n], or NO_CLASS. Those that are needed [n] must be valid."""
    values = np.asarray(predictions, object)
    if values.shape != is_needed.shape:
        raise InputError(f"predictions must name one class for each of {len(is_needed):,} rows, not be {values.shape}")
    if isinstance(predictions, pd.Series) and labels_index is not None and not predictions.index.equals(labels_index):
        raise InputError("the predictions have another index than the labels. Give them as an array, in the same order")

    codes, distinct_values = pd.factorize(values, use_na_sentinel=False)
    numbers = answer_numbers(distinct_values, class_names)[codes]
    bad_rows = np.flatnonzero(is_needed & (numbers < 0) & (numbers != NO_CLASS))
    if len(bad_rows):
        row = bad_rows[0]
        if is_blank(values[row]):
            raise InputError(f"the prediction for index {row} is missing. Each row with a label needs one")
        raise InputError(f"the prediction for index {row}: {unknown(values[row], class_names, 'class')}")
    return numbers
