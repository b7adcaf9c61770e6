"""The predictions of a user's models, which `--predictions` names, and how good those models truly are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lnray.data.files.header import respelt
from lnray.diagnosis.accuracy import Accuracy, predicted_classes
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError, unknown, within


@dataclass(frozen=True)
class ModelComparison:
    """What the checks say of some models."""

    accuracies: dict[str, Accuracy]
    """By each model's column. With too few checks, all but `on_given_labels` is NaN."""
    differences: dict[tuple[str, str], Accuracy]
    """The first model's accuracy less that of each other one. With too few checks there are none."""


def read_predictions(cells: pd.DataFrame, columns: tuple[str, ...], diagnosis: Diagnosis) -> pd.DataFrame:
    """Return these columns of the user's cells. Refuse one that doesn't name a class for each labelled row."""
    predictions = named_columns(cells, columns)
    for name in columns:
        if name not in predictions:
            raise InputError(
                f"--predictions: {unknown(name, cells, 'column')} For predictions that lie elsewhere, call "
                "lnray.load_diagnosis(DIR).accuracy_of(predictions)"
            )
        with within(f'--predictions: column "{name}"'):
            _as_classes(predictions[name], diagnosis)
    return predictions


def named_columns(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return those of the named columns that a user's table has, however its header spells them."""
    cells = cells.set_axis(respelt([str(name).strip() for name in cells], names), axis=1)
    return cells[[name for name in dict.fromkeys(names) if name in cells]].reset_index(drop=True)


def compare_models(diagnosis: Diagnosis, predictions: pd.DataFrame) -> ModelComparison:
    """Estimate the true accuracy of the model in each column, and compare the first with the others."""
    names = list(predictions)
    if not diagnosis.has_verdict:
        return ModelComparison({name: _on_given_labels(predictions[name], diagnosis) for name in names}, {})
    accuracies = {name: diagnosis.accuracy_of(predictions[name]) for name in names}
    differences = {}
    for name in names[1:]:
        differences[names[0], name] = diagnosis.accuracy_difference(predictions[names[0]], predictions[name])
    return ModelComparison(accuracies, differences)


def _on_given_labels(predictions: pd.Series, diagnosis: Diagnosis) -> Accuracy:
    agrees = _as_classes(predictions, diagnosis) == diagnosis.labels
    return Accuracy(np.nan, np.nan, np.nan, float(agrees[diagnosis.is_labelled].mean()))


def _as_classes(predictions: pd.Series, diagnosis: Diagnosis) -> np.ndarray:
    return predicted_classes(predictions, diagnosis.class_names, diagnosis.is_labelled, None)
