"""lnray's training as a scikit-learn classifier."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from lnray.data.conversion import as_array, as_labels
from lnray.data.files import SheetOptions
from lnray.data.samples import MAX_CLASSES, Description, check_size
from lnray.data.splits.copies import find_copies, for_folds
from lnray.data.tables import kinds
from lnray.data.tables.default_text import with_text_encoder
from lnray.data.tables.encoding import TableEncoder
from lnray.data.tables.layout import Cells, TableLayout
from lnray.data.tables.text import COUNTS, TEXT_SIZE
from lnray.errors import InputError, within
from lnray.train import standalone
from lnray.train.checked_labels import by_position, confirm
from lnray.train.fit import Fit
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.models.defaults import suited_model
from lnray.train.models.estimator import Estimator
from lnray.train.options import Train, merge_layers
from lnray.train.protocols.method import Method
from lnray.train.protocols.model import Model


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that is trained by a method for noisy labels.

    Parameters
    ----------
    method : str, dict, function or Method, default "relabel"
        How it learns, as in a sweep file: ``"gce"`` or ``{"name": "gce", "q": 0.5}``. It may also be a loss function,
        or a class or an instance of `Method`.
    model : str, dict, Model or scikit-learn classifier, optional
        What it trains, as in a sweep file, or as an object. By default, a model that suits the data.
    train : dict, optional
        Training options, as in a sweep file: ``{"epochs": 50}``.
    seed : int, default 0
        The seed of the weights, the batches and the folds.
    text_encoder : str, optional
        What turns a DataFrame's text into numbers, as for a table in a sweep file. By default it is ``"pretrained"``:
        word counts, and a network that is downloaded once. If that can't be loaded or would take too long, a warning
        says so, and the word counts of ``"tfidf"`` do alone.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes of the training labels, in order.

    Examples
    --------
    >>> import lnray
    >>> data = lnray.load_dataset("gaussian", classes=3)
    >>> noisy = lnray.add_noise(data.train.labels, "uniform", 0.3)
    >>> model = lnray.Classifier().fit(data.train.inputs, noisy)
    >>> model.score(data.test.inputs, data.test.labels) > 0.9
    True
    """

    classes_: np.ndarray
    _table: TableEncoder | None
    _shape: tuple[int, ...]
    _fitted: standalone.Fitted

    def __init__(
        self,
        method: Any = "relabel",
        model: Any = None,
        train: Mapping[str, Any] | None = None,
        seed: int = 0,
        text_encoder: str | None = None,
    ) -> None:
        self.method = method
        self.model = model
        self.train = train
        self.seed = seed
        self.text_encoder = text_encoder

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, checked: Any = None) -> Self:
        """Train the model on labels of which some may be wrong.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            A row for each sample. A DataFrame may hold categories, text, dates and gaps. Images are uint8 arrays of
            shape (n_samples, height, width, 3).
        y : array-like of shape (n_samples,)
            The given labels, of any type.
        checked : dict, Series or array-like, optional
            The labels that a person has confirmed, which take the place of those in `y`. A dict holds them by
            position, and a Series by the data's index. An array has an entry for each row, with None where it is not
            checked; use that form in a cross-validation.

        Returns
        -------
        Classifier
            This classifier, fitted.

        Examples
        --------
        A person has found that the second label is wrong.

        >>> import lnray
        >>> X = [[0.0], [0.1], [0.2], [1.0], [1.1], [1.2]]
        >>> y = ["ash", "elm", "ash", "elm", "elm", "elm"]
        >>> lnray.Classifier("ce").fit(X, y, checked={1: "ash"}).predict([[0.1]]).tolist()
        ['ash']
        """
        if isinstance(self.seed, bool) or not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed: expected a whole number from 0, not {self.seed!r}")
        if not isinstance(self.train, Mapping | None):
            raise InputError(f"train: expected a dict of options, not {self.train!r:.80}")
        if not isinstance(self.text_encoder, str | None):
            raise InputError(f"text_encoder: expected a name, not {self.text_encoder!r:.80}")
        cells = _cells(X, self.text_encoder) if isinstance(X, pd.DataFrame) else None
        table = None if cells is None else TableEncoder.fit(cells, len(cells))
        inputs = self._inputs(X, table, reset=True)
        classes, labels = _classes_and_labels(y)
        check_consistent_length(inputs, labels)
        with within("checked"):
            labels_before = confirm(labels, classes, by_position(checked, X, y, len(labels)))
        check_size(len(inputs), inputs[0].size, classes=len(classes), images=inputs.dtype == np.uint8)

        data = Description.of(inputs, len(classes))
        method, method_train = self._method()
        model, suited_train = self._model(data)
        with within("train"):
            options = Train.parse(merge_layers(model.recipe, suited_train, self.train or {}, method_train))
        copies = for_folds(find_copies(inputs if cells is None else cells, labels=labels))
        seed = int(self.seed)
        self._fitted = standalone.fit(method, model, options, inputs, labels, len(classes), seed, labels_before, copies)
        self._table, self._shape, self.classes_ = table, inputs.shape[1:], classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability for each sample.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            Samples in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`. A method with two networks gives their mean.

        Examples
        --------
        >>> import lnray
        >>> model = lnray.Classifier("ce").fit([[0.0], [0.1], [1.0], [1.1]], ["ash", "ash", "elm", "elm"])
        >>> model.predict_proba([[0.0]]).round(1).tolist()
        [[1.0, 0.0]]
        """
        fit = self._predict(X)
        return fit.probabilities("test").astype(fit.logits["test"].dtype)

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest class of each sample.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            Samples in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.

        Examples
        --------
        >>> import lnray
        >>> model = lnray.Classifier("ce").fit([[0.0], [0.1], [1.0], [1.1]], ["ash", "ash", "elm", "elm"])
        >>> model.predict([[0.05], [1.05]]).tolist()
        ['ash', 'elm']
        """
        fit = self._predict(X)
        by_rule = fit.by_models_rule("test")
        chosen = fit.probabilities("test").argmax(axis=1) if by_rule is None else by_rule
        return self.classes_[chosen]

    def _predict(self, X: Any) -> Fit:
        """Check new samples against those of training, and return the fitted model's output for them."""
        check_is_fitted(self, "classes_")
        inputs = self._inputs(X, self._table, reset=False)
        if inputs.shape[1:] != self._shape:
            raise InputError(f"expected samples of shape {self._shape}, as in training, not {inputs.shape[1:]}")
        return self._fitted(inputs)

    def _inputs(self, X: Any, table: TableEncoder | None, *, reset: bool) -> np.ndarray:
        """Check the samples as scikit-learn does, and return them as an array. `reset` remembers their columns."""
        if table is None:
            return as_array(validate_data(self, X, reset=reset, accept_sparse="csr", allow_nd=True), "X")
        validate_data(self, X, reset=reset, skip_check_array=True)
        return table.encode(table.layout.cells_of(X))

    def _method(self) -> tuple[Method, Mapping[str, Any]]:
        """Return the method, and the training options that it overrides."""
        entry = dict(self.method) if isinstance(self.method, Mapping) else self.method
        train = entry.pop("train", None) if isinstance(entry, dict) else None
        with within("method"):
            return METHODS.accept(entry), train or {}

    def _model(self, data: Description) -> tuple[Model, Mapping[str, Any]]:
        """Return the model, and the training options that suit the data if that has decided the model."""
        if isinstance(self.model, BaseEstimator):
            return Estimator.around(self.model), {}
        with within("model"):
            model: Any = None if self.model is None else MODELS.accept(self.model)
        return suited_model(model, data) or (model, {})


def _cells(frame: pd.DataFrame, text_encoder: str | None) -> Cells:
    """Read categories, text, dates and gaps as those of a sweep's table are read."""
    if frame.empty:
        raise InputError(f"X must have rows and columns, not shape {frame.shape}")
    named = frame.rename(columns=lambda name: str(name).strip())
    try:
        columns = tuple(kinds.guess(values, SheetOptions()) for _, values in named.items())
    except InputError as error:
        finding = re.split(r"\. (List|Remove|Set|Write) ", str(error))[0]  # without the advice for a sweep file
        raise InputError(f"{finding}. Encode it in a Pipeline, give it the dtype category, or drop it") from None
    layout = TableLayout(columns=columns, options={}, text_encoder=COUNTS, text_size=TEXT_SIZE)
    cells, warning = with_text_encoder(layout.cells_of(frame), text_encoder)
    if warning:
        warnings.warn(warning, stacklevel=3)
    return cells


def _classes_and_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes in order, and each label's position among them."""
    if y is None:
        raise InputError("Classifier requires y to be passed, but the target y is None")
    is_flat_list = isinstance(y, list) and np.ndim(y) == 1  # NumPy would turn its mixed types into text
    values = pd.Series(as_labels(y) if is_flat_list else column_or_1d(y, warn=True))
    if values.isna().any():
        raise InputError(f"y is NaN or missing in {values.isna().sum():,} rows, first at {values.isna().argmax():,}")
    values = values.infer_objects()
    if values.dtype.kind == "f":
        check_classification_targets(values)
    classes = np.asarray(values.unique())
    with suppress(TypeError):  # labels of several types stay in the order in which they come
        classes = np.sort(classes)
    if not 2 <= len(classes) <= MAX_CLASSES:
        noun = "class" if len(classes) == 1 else "classes"
        raise InputError(f"y has {len(classes):,} {noun}; it needs 2 to {MAX_CLASSES:,}")
    return classes, pd.Index(classes).get_indexer(values).astype(np.int64)
