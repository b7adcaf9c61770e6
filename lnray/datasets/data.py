"""The arrays that a dataset gives."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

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


@dataclass(frozen=True)
class Samples:
    """What `Dataset.read` returns. Inputs are numbers [n, ...] or uint8 images [n, height, width, 3].

    Labels are numbers or text. Without test samples, a stratified share is set aside. Samples of one group stay on
    one side of a split. `class_names` fixes the classes' order; labels are then those names, or positions among them.
    """

    inputs: Any
    labels: Any
    test_inputs: Any = None
    test_labels: Any = None
    groups: Any = None
    class_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    corrections: frozenset[str] = frozenset()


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
    """

    train: Split
    test: Split
    validation: Split | None
    class_names: tuple[str, ...]
    source_labels: np.ndarray
    test_rows: int | None = None
    means: np.ndarray | None = None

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


def standardise(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Flatten each split to float32 [n, width], scaled by the training split's mean and deviation."""
    flat = {name: array.reshape(len(array), -1) for name, array in inputs.items()}
    mean, deviation = moments(flat["train"])
    scaled = {name: np.empty(array.shape, np.float32) for name, array in flat.items()}
    for name, array in flat.items():
        for part in chunks(array):
            scaled[name][part] = (array[part] - mean) / deviation
    return scaled
