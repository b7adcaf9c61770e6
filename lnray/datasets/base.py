"""The protocol of a dataset, and the splitting that all of them share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, NonNegativeInt, PositiveFloat

from lnray.components import Component
from lnray.components.identity import stream
from lnray.datasets.data import (
    MAX_IMAGE_BYTES,
    MAX_ROWS_BY_CLASSES,
    MAX_VALUES,
    Data,
    Description,
    Samples,
    Split,
    is_images,
)
from lnray.datasets.splitting import count, divide
from lnray.errors import InputError, listing, within

TEST_SHARE = 0.25


def _share_or_count(size: float) -> float:
    if size == 1 or (size > 1 and not size.is_integer()):
        raise ValueError(f"must be a share below 1 or a whole number of samples above 1, not {size:g}")
    return size


Size = Annotated[PositiveFloat, AfterValidator(_share_or_count)]


def check_size(rows: int, width: int, *, classes: int = 2, images: bool = False) -> None:
    limit = MAX_IMAGE_BYTES if images else MAX_VALUES
    if rows * width > limit:
        raise InputError(f"{rows:,} rows of {width:,} values are past the limit of {limit:,} values")
    if rows * classes > MAX_ROWS_BY_CLASSES:
        raise InputError(f"{rows:,} rows × {classes:,} classes is past the limit of {MAX_ROWS_BY_CLASSES:,}")


class Dataset(Component):
    """Labelled samples. A subclass defines `read`, and inherits the options that split them."""

    train_size: Size | None = None
    """A stratified subset of the training samples: a number, or a share below 1."""
    test_size: Size | None = None
    """A subset of the test samples; where the source has none, how many to set aside (default 0.25)."""
    validation_size: Size | None = None
    """How many of the training samples to set aside for validation."""
    validation_labels: Literal["noisy", "clean"] = "noisy"
    """The labels that validation accuracy is measured on."""
    split_seed: NonNegativeInt = 0
    """Decides the split and the subsets."""
    resplit: bool = False
    """Draw them again for each seed of a curve."""

    in_title: ClassVar[tuple[str, ...]] = ()
    """The options that `title` already shows."""

    @abstractmethod
    def read(self) -> Samples: ...

    @property
    def title(self) -> str:
        return self.name

    def describe(self) -> Description | None:
        """What is known without reading. None makes planning read the samples."""
        return None

    def corrections(self, samples: Samples) -> dict[str, Any]:
        """What to add to `spec()` once the samples are read: nothing, unless the first release read them otherwise."""
        return {"_corrections": sorted(samples.corrections)} if samples.corrections else {}

    def encode(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        """Turn each split's inputs into an array, learning from `inputs["train"]` alone."""
        return inputs

    def load(self) -> Samples:
        """Read and check the samples. The labels come back as class numbers."""
        from lnray.datasets import labels

        samples = self.read()
        if not isinstance(samples, Samples):
            raise InputError(f"read() must return lnray.Samples, not {type(samples).__name__}")
        if samples.class_names is None:
            codes, names = labels.encode(samples.labels)
        else:
            names = tuple(samples.class_names)
            codes = labels.match_classes(samples.labels, names)
        counts = np.bincount(codes, minlength=len(names))
        if rare := [f'"{name}"' for name, size in zip(names, counts, strict=True) if size < 2]:
            raise InputError(f"a class has only one sample, or none: {listing(rare)}. Remove or merge such classes")
        loaded = replace(samples, inputs=_checked(samples.inputs, codes, len(names)), labels=codes, class_names=names)
        if samples.test_inputs is None:
            return loaded
        with within("test samples"):
            known = labels.recode if samples.class_names is None else labels.match_classes
            codes = known(samples.test_labels, names)
            inputs = _checked(samples.test_inputs, codes, len(names))
            if inputs.shape[1:] != loaded.inputs.shape[1:] or is_images(inputs) != is_images(loaded.inputs):
                raise InputError(f"their shape or type is not the training samples', {loaded.inputs.shape[1:]}")
        return replace(loaded, test_inputs=inputs, test_labels=codes)

    def measure(self, samples: Samples) -> Description:
        rows = len(samples.labels)
        return Description(
            kind="images" if is_images(samples.inputs) else "vectors",
            classes=len(samples.class_names or ()),
            rows=count(self.train_size or rows, rows),
            width=int(np.prod(samples.inputs.shape[1:])),
        )

    def split(self, samples: Samples, seed: int = 0) -> Data:
        """Split loaded samples. `seed` is the trial's, and matters only under `resplit`."""
        labels, names = samples.labels, samples.class_names or ()
        groups = None if samples.groups is None else np.asarray(samples.groups)
        separate = samples.test_inputs is not None

        def cut(option: str, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray | None) -> Any:
            random = stream(self.split_seed, "split", option, *([seed] if self.resplit else []))
            with within(option):
                return divide(rows, getattr(self, option) or TEST_SHARE, labels, random, groups)

        rows = {"train": np.arange(len(labels))}
        if not separate:
            rows["test"], rows["train"] = cut("test_size", rows["train"], labels, groups)
        else:
            rows["test"] = np.arange(len(samples.test_labels))
            if self.test_size:
                rows["test"], _ = cut("test_size", rows["test"], samples.test_labels, None)
        if self.train_size:
            rows["train"], _ = cut("train_size", rows["train"], labels, None)
        if self.validation_size:
            rows["validation"], rows["train"] = cut("validation_size", rows["train"], labels, groups)
        if lost := [f'"{names[k]}"' for k in np.setdiff1d(np.arange(len(names)), labels[rows["train"]])]:
            raise InputError(f"the split leaves no training sample of {listing(lost)}. Change the sizes or split_seed")
        sources = dict.fromkeys(rows, (samples.inputs, labels))
        if separate:
            sources["test"] = (samples.test_inputs, samples.test_labels)
        inputs = self.encode({name: _take(sources[name][0], index) for name, index in rows.items()})
        splits = {name: Split(inputs[name], sources[name][1][index], index) for name, index in rows.items()}
        test_rows = len(samples.test_labels) if separate else None
        return Data(splits["train"], splits["test"], splits.get("validation"), names, labels, test_rows)


def _take(inputs: Any, rows: np.ndarray) -> Any:
    return inputs if len(rows) == len(inputs) else inputs.take(rows, axis=0)


def _checked(inputs: Any, labels: np.ndarray, classes: int) -> Any:
    """Arrays must be finite numbers. A table's columns are left to its own encoder."""
    inputs = inputs if hasattr(inputs, "attrs") and inputs.attrs.get("encoded_later") else np.asarray(inputs)
    if inputs.ndim < 2 or len(inputs) != len(labels) or 0 in inputs.shape:
        raise InputError(f"expected inputs with a row for each of {len(labels):,} labels, not shape {inputs.shape}")
    check_size(len(inputs), int(np.prod(inputs.shape[1:])), classes=classes, images=is_images(inputs))
    if isinstance(inputs, np.ndarray):
        check_numbers(inputs, "inputs")
    return inputs


def check_numbers(array: np.ndarray, what: str) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be numbers, not {array.dtype}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(f"{what} hold NaN or infinity, first in row {row} (counting from 0)")
