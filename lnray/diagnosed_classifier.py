"""Train a `Classifier` on a folder's diagnosis, so that it takes new rows as the diagnosis's dataset had them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from lnray.classifier import Classifier
from lnray.data.encoder import Encoder
from lnray.diagnosis.for_training import targets_of
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError, unknown, within
from lnray.features.base import FeatureSource
from lnray.features.cache import embed_uncached
from lnray.features.direct import Raw
from lnray.review.folder import JudgedData
from lnray.train.fit import Fit
from lnray.train.methods.relabel import Relabel
from lnray.train.models import MODELS
from lnray.train.protocols.method import Fitter, Method, Prerequisite
from lnray.train.task import Task

_OPTIONS = ("method", "model", "train", "seed")


@dataclass(frozen=True)
class RowEncoder:
    """The way from a user's new rows to the inputs that a classifier was trained on."""

    encoder: Encoder | None
    """A dataset of the user's that has its own `encode` has none, and its model takes what that returns."""
    features: FeatureSource | None

    def __call__(self, rows: Any) -> Any:
        if isinstance(rows, pd.Series | tuple):
            rows = list(rows)
        if isinstance(rows, list) and self.encoder is not None and self.encoder.images is not None:
            rows = [row.get("bytes") if isinstance(row, dict) else row for row in rows]  # as Parquet files hold images
        inputs = rows if self.encoder is None else self.encoder(rows)
        return inputs if self.features is None else embed_uncached(self.features, inputs)


class _OnKnownBeliefs(Relabel):
    """The method relabel, with the beliefs [n, c] of a diagnosis that has been made already."""

    _beliefs: np.ndarray

    def prerequisites(self) -> Mapping[str, Prerequisite]:
        return {}

    def fit_tasks(self, learner: Fitter, tasks: Sequence[Task]) -> list[Fit]:
        return super().fit_tasks(learner, [replace(task, prerequisites={"beliefs": self._beliefs}) for task in tasks])


class DiagnosedClassifier(Classifier):
    """A `Classifier` that was trained on a diagnosis. Fitting it again makes it an ordinary one."""

    _row_encoder: RowEncoder | None = None
    _known_beliefs: np.ndarray | None = None

    def fit(self, X: Any, y: Any, checked: Any = None) -> Self:
        """Train anew, as `Classifier.fit` does."""
        self._row_encoder = None
        return super().fit(X, y, checked)

    def _predict(self, X: Any) -> Fit:
        return super()._predict(X if self._row_encoder is None else self._row_encoder(X))

    def _method(self) -> tuple[Method, Mapping[str, Any]]:
        method, train = super()._method()
        if type(method) is Relabel and self._known_beliefs is not None:
            method = _OnKnownBeliefs(temperature=method.temperature)
            method._beliefs = self._known_beliefs
        return method, train


def train_on_diagnosis(diagnosis: Diagnosis, judged: JudgedData, options: Mapping[str, Any]) -> DiagnosedClassifier:
    """Return a classifier with these options, trained on the main rows that have a class."""
    for name in options:
        if name not in _OPTIONS:
            raise InputError(f"train: {unknown(name, _OPTIONS, 'option')}")
    all_rows = judged.display.rows
    rows = np.flatnonzero(diagnosis.best[: len(all_rows.labels) - all_rows.test_rows] >= 0)
    labels = diagnosis.best[rows]
    classes = np.unique(labels)

    # The features that judged the labels are at hand. A model that the user names may want the images instead.
    features = None if _wants_images(options.get("model")) else judged.vectors.source
    inputs = all_rows.inputs if features is None else judged.vectors.inputs

    classifier = DiagnosedClassifier(**options)
    classifier._known_beliefs = targets_of(diagnosis, rows, classes)
    classifier.fit(inputs[rows], labels)
    classifier._known_beliefs = None
    classifier._row_encoder = RowEncoder(_resizing(all_rows.encoder), features)
    classifier.classes_ = diagnosis.given_labels.values_of(classes)
    return classifier


def _resizing(encoder: Encoder | None) -> Encoder | None:
    """Return an encoder that takes images of any size, also where those of the dataset were all one square."""
    if encoder is None or encoder.images is None or encoder.shape[0] != encoder.shape[1]:
        return encoder
    return encoder.model_copy(update={"images": encoder.images.model_copy(update={"size": encoder.shape[0]})})


def _wants_images(entry: Any) -> bool:
    """Tell whether the user has named an image network, or a model that has features of its own."""
    if entry is None or isinstance(entry, BaseEstimator):
        return False
    with within("model"):
        model: Any = MODELS.accept(entry)
    return "vectors" not in model.accepts or not isinstance(model.input_features(), Raw | None)
