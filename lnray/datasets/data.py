"""The arrays that a dataset gives."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from lnray.errors import InputError

if TYPE_CHECKING:
    from lnray.datasets.encoder import Encoder

Kind = Literal["gaussian", "vectors", "images"]

MAX_CLASSES = 1_000
MAX_VALUES = 500_000_000
MAX_IMAGE_BYTES = 8 * 2**30
MAX_ROWS_BY_CLASSES = 50_000_000


def data_folder() -> Path:
    """Where downloads and computed features are kept."""
    return Path(os.environ.get("LNRAY_DATA") or "data").expanduser().absolute()


def is_images(inputs: Any) -> bool:
    return isinstance(inputs, np.ndarray) and inputs.dtype == np.uint8 and inputs.ndim == 4 and inputs.shape[3] == 3


def check_size(rows: int, width: int, *, classes: int = 0, images: bool = False) -> None:
    limit = MAX_IMAGE_BYTES if images else MAX_VALUES
    if rows * width > limit:
        raise InputError(f"{rows:,} rows of {width:,} values are past the limit of {limit:,} values")
    if rows * max(classes, 2) > MAX_ROWS_BY_CLASSES:
        raise InputError(f"{rows:,} rows × {max(classes, 2):,} classes is past the limit of {MAX_ROWS_BY_CLASSES:,}")


def check_numbers(array: np.ndarray, what: str) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be numbers, not {array.dtype}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(f"{what} hold NaN or infinity, first in row {row} (counting from 0)")


@dataclass(frozen=True)
class Samples:
    """What `Dataset.read` returns. Inputs are numbers [n, ...] or uint8 images [n, height, width, 3].

    Labels are numbers or text. Without test samples, a stratified share is set aside. Samples of one group stay on
    one side of a split. `class_names` fixes the classes' order; labels are then those names, or positions among them.
    `row_names` tell the main file's rows apart: a table's saved index, or the names of image files.
    """

    inputs: Any
    labels: Any
    test_inputs: Any = None
    test_labels: Any = None
    groups: Any = None
    class_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    corrections: frozenset[str] = frozenset()
    row_names: Any = None
    encoder: "Encoder | None" = None
    """How the reader turned its files into these inputs, where new inputs need the same."""


@dataclass(frozen=True)
class Split:
    """`labels` are positions in `Data.class_names`; `index` is each sample's row in the file that it came from."""

    inputs: np.ndarray
    labels: np.ndarray
    index: np.ndarray


@dataclass(frozen=True)
class Data:
    """One split dataset. `means` are the true class means of Gaussian data.

    `source_labels` are the clean labels of every row of the main file, used or not, and `test_rows` is the length of
    the separate test file, if there is one. Files that hold something for each row are checked against them.
    `encoder` turns new raw samples into inputs like those of the splits.
    """

    train: Split
    test: Split
    validation: Split | None
    class_names: tuple[str, ...]
    source_labels: np.ndarray
    test_rows: int | None = None
    means: np.ndarray | None = None
    row_names: np.ndarray | None = None
    encoder: "Encoder | None" = None

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def kind(self) -> Kind:
        return "gaussian" if self.means is not None else "images" if is_images(self.train.inputs) else "vectors"

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "test": self.test} | ({"validation": self.validation} if self.validation else {})

    def with_inputs(self, inputs: dict[str, np.ndarray]) -> Self:
        splits: dict[str, Any] = {name: replace(split, inputs=inputs[name]) for name, split in self.splits.items()}
        return replace(self, **splits)

    def standardised(self) -> Self:
        """The inputs as `standardise` gives them, with an encoder that scales new samples in the same way."""
        mean, deviation = moments(self.train.inputs.reshape(len(self.train.inputs), -1))
        inputs = {name: scale(split.inputs, mean, deviation) for name, split in self.splits.items()}
        return replace(self.with_inputs(inputs), encoder=self.encoder and self.encoder.scaled(mean, deviation))


@dataclass(frozen=True)
class Description:
    """What planning needs to know of a dataset. `rows` and `width` only size packs, and may be estimates."""

    kind: Kind
    classes: int
    rows: int
    width: int


def chunks(array: np.ndarray, values: int = 4_000_000) -> list[slice]:
    """Row ranges small enough to be copied in double precision."""
    step = max(1, values // max(1, array[:1].size))
    return [slice(start, start + step) for start in range(0, len(array), step)]


def moments(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation of each column of [n, width]. A constant column gets a deviation of 1."""
    parts = chunks(vectors)
    mean = np.sum([vectors[part].sum(0, dtype=np.float64) for part in parts], axis=0) / len(vectors)
    deviation = np.sqrt(np.sum([np.square(vectors[part] - mean).sum(0) for part in parts], axis=0) / len(vectors))
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0)


def scale(inputs: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    flat = inputs.reshape(len(inputs), -1)
    scaled = np.empty(flat.shape, np.float32)
    for part in chunks(flat):
        scaled[part] = (flat[part] - mean) / deviation
    return scaled


def standardise(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Flatten each split to float32 [n, width], scaled by the training split's mean and deviation."""
    mean, deviation = moments(inputs["train"].reshape(len(inputs["train"]), -1))
    return {name: scale(array, mean, deviation) for name, array in inputs.items()}
