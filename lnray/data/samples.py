"""What a dataset gives, before and after it is split, and the limits on its size."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from lnray.errors import InputError

Kind = Literal["gaussian", "vectors", "images"]

MAX_CLASSES = 1_000
MAX_VALUES = 500_000_000
MAX_IMAGE_BYTES = 8 * 2**30
"""The most that images may take as one array. Those that are read from their cache have no limit."""
SMALL_IMAGE_BYTES = 2**28
"""Images that take no more than this, as CIFAR's do, are simply held in memory."""
MAX_ROWS_BY_CLASSES = 50_000_000


@dataclass(frozen=True)
class Samples:
    """The inputs and labels that `Dataset.read` returns, before they are split.

    Parameters
    ----------
    inputs : array-like of shape (n_samples, ...)
        Numbers, or uint8 images of shape (n_samples, height, width, 3). A DataFrame, a sparse matrix or a tensor will
        do too.
    labels : array-like of shape (n_samples,)
        Numbers or text, or one-hot rows.
    test_inputs, test_labels : array-like, optional
        The source's own test samples. Without them, a stratified share is set aside.
    groups : array-like of shape (n_samples,), optional
        Samples of one group, such as a patient, stay on one side of each split.
    class_names : tuple of str, optional
        Fixes the order of the classes. The labels are then these names, or positions among them.
    notes : tuple of str, default=()
        Lines that tell the user what was read, before any training.
    row_names : array-like of shape (n_samples,), optional
        What tells the rows apart, such as a table's saved index or the names of image files. Files of labels and
        features can be matched to them.
    encoder : Encoder, optional
        How the reader turned its files into these inputs, where new samples need the same.
    votes : DataFrame, optional
        Each vote of a labelling tool's export: the sample's `row`, the `annotator` and the `label`.
    copies : ndarray, optional
        A number that copies share, for the samples and then any test samples. `Dataset.load` fills it in.

    Examples
    --------
    >>> import lnray
    >>> heights = [[21.0], [18.5], [9.0], [11.5]]
    >>> samples = lnray.Samples(heights, ["oak", "oak", "ash", "ash"], groups=["north", "south", "north", "south"])
    >>> samples.labels
    ['oak', 'oak', 'ash', 'ash']
    """

    inputs: Any
    labels: Any
    test_inputs: Any = None
    test_labels: Any = None
    groups: Any = None
    class_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    row_names: Any = None
    encoder: Any = None
    votes: Any = None
    copies: np.ndarray | None = None


@dataclass(frozen=True)
class Split:
    """The samples for training, for testing or for validation.

    Attributes
    ----------
    inputs : ndarray of shape (n_samples, ...)
        Numbers, or uint8 images of shape (n_samples, height, width, 3). A large set of image files stays on disk, and
        an object stands in for its array: ``inputs[rows]`` then reads just those rows.
    labels : ndarray of shape (n_samples,)
        The clean labels, as positions in `Data.class_names`.
    index : ndarray of shape (n_samples,)
        Each sample's row in the file that it came from, counting from 0.
    groups : ndarray of shape (n_samples,) or None
        In a training split, a number from 0 that the rows of a group share, and so do copies.

    Examples
    --------
    >>> import lnray
    >>> train = lnray.load_dataset("gaussian", classes=2, train_per_class=3).train
    >>> train.inputs.shape
    (6, 2)
    >>> train.labels
    array([0, 0, 0, 1, 1, 1])
    """

    inputs: np.ndarray
    labels: np.ndarray
    index: np.ndarray
    groups: np.ndarray | None = None


@dataclass(frozen=True)
class Data:
    """A dataset that is split for one trial, as `load_dataset` returns it.

    Attributes
    ----------
    train, test : Split
        The samples to train on, and those to test on.
    validation : Split or None
        The samples that `validation_size` set aside.
    class_names : tuple of str
        The classes, in the order that the labels count them.
    source_labels : ndarray
        The clean label of every row of the main file, used or not. Files that hold something for each row are checked
        against them.
    test_rows : int or None
        The length of the separate test file, if there is one.
    means : ndarray of shape (n_classes, n_dimensions) or None
        The true class means of Gaussian data.
    row_names : ndarray or None
        What tells the main file's rows apart: a table's saved index, or the names of image files.
    encoder : callable or None
        Turns new raw samples into inputs like those of the splits.

    Examples
    --------
    >>> import lnray
    >>> data = lnray.load_dataset("gaussian", classes=3)
    >>> data.classes, data.kind
    (3, 'gaussian')
    >>> {name: len(split.labels) for name, split in data.splits.items()}
    {'train': 300, 'test': 300}
    """

    train: Split
    test: Split
    validation: Split | None
    class_names: tuple[str, ...]
    source_labels: np.ndarray
    test_rows: int | None = None
    means: np.ndarray | None = None
    row_names: np.ndarray | None = None
    encoder: Any = None

    @property
    def classes(self) -> int:
        """The number of classes."""
        return len(self.class_names)

    @property
    def kind(self) -> Kind:
        """What the inputs are: "images", "vectors", or "gaussian" for vectors whose true class means are known."""
        if self.means is not None:
            return "gaussian"
        return "images" if is_images(self.train.inputs) else "vectors"

    @property
    def splits(self) -> dict[str, Split]:
        """The splits by name: "train", "test", and "validation" if there is one."""
        splits = {"train": self.train, "test": self.test}
        if self.validation:
            splits["validation"] = self.validation
        return splits

    def with_inputs(self, inputs: dict[str, np.ndarray]) -> Self:
        """Return a copy in which each split has other inputs.

        Parameters
        ----------
        inputs : dict of str to ndarray
            The new inputs, under each key of `splits`.

        Returns
        -------
        Data
            The same rows and labels, with those inputs.

        Examples
        --------
        >>> import lnray
        >>> data = lnray.load_dataset("gaussian")
        >>> first_column = {name: split.inputs[:, :1] for name, split in data.splits.items()}
        >>> data.with_inputs(first_column).train.inputs.shape
        (1000, 1)
        """
        splits: dict[str, Any] = {name: replace(split, inputs=inputs[name]) for name, split in self.splits.items()}
        return replace(self, **splits)


@dataclass(frozen=True)
class Description:
    """What planning needs to know of a dataset."""

    kind: Kind
    classes: int
    rows: int
    """How many rows there are for training."""
    width: int
    """How many numbers one sample's inputs have."""
    usual_model: str | None = None
    """The model that studies of this dataset train, if there is one."""
    has_test_rows: bool = False
    """Whether the source comes with test rows of its own."""

    @classmethod
    def of(cls, inputs: np.ndarray, classes: int) -> Self:
        """Describe training inputs that are at hand."""
        kind: Kind = "images" if is_images(inputs) else "vectors"
        return cls(kind, classes, rows=len(inputs), width=inputs[0].size)


def data_folder() -> Path:
    """Return the folder in which downloads, decoded images and computed features are kept."""
    return Path(os.environ.get("LNRAY_DATA") or "data").expanduser().absolute()


def is_images(inputs: Any) -> bool:
    """Tell whether the inputs are uint8 [n, height, width, 3]. Anything else counts as vectors."""
    has_bytes = isinstance(getattr(inputs, "dtype", None), np.dtypes.UInt8DType)  # an array, or `CachedImages`
    return has_bytes and inputs.ndim == 4 and inputs.shape[3] == 3


def check_size(rows: int, width: int, *, classes: int = 0, images: bool = False) -> None:
    """Refuse inputs [rows, width], or scores [rows, classes], that would take too much memory."""
    limit = MAX_IMAGE_BYTES if images else MAX_VALUES
    if rows * width > limit:
        raise InputError(f"{rows:,} rows of {width:,} values are past the limit of {limit:,} values")
    classes = max(classes, 2)
    if rows * classes > MAX_ROWS_BY_CLASSES:
        raise InputError(f"{rows:,} rows × {classes:,} classes is past the limit of {MAX_ROWS_BY_CLASSES:,}")


def check_numbers(array: np.ndarray, what: str) -> None:
    """Refuse an array that holds anything but finite numbers. `what` names it in the message."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be numbers, not {array.dtype}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(f"{what} hold NaN or infinity, first in row {row} (counting from 0)")


def chunks(array: np.ndarray, values: int = 4_000_000) -> list[slice]:
    """Cut the rows into ranges of about this many values, which are few enough to copy in double precision."""
    row_width = max(1, array[:1].size)
    step = max(1, values // row_width)
    return [slice(start, start + step) for start in range(0, len(array), step)]
