"""The protocol of a dataset.

A subclass defines `read`. `load` calls it once, checks the samples, numbers the classes and finds copies (checking.py).
`split` then chooses the rows of each split for a trial's seed (splits/choosing.py), and encodes their inputs.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, NonNegativeInt, PositiveFloat

from lnray.components import Component, added_option
from lnray.components.randomness import stream
from lnray.data.checking import checked_inputs, cut_to_first_rows, take_rows, with_checked_test_rows, with_class_numbers
from lnray.data.encoder import Encoder
from lnray.data.samples import Data, Description, Samples, Split, is_images
from lnray.data.splits.choosing import (
    SPLIT_OPTIONS,
    check_all_classes_train,
    choose_rows,
    groups_for_folds,
    with_copies,
    without_parted_copies,
)
from lnray.data.splits.copies import joined
from lnray.data.splits.long_tail import tail_shares
from lnray.data.splits.stratified import sample_count
from lnray.errors import InputError, listing, within


def _check_share_or_count(size: float) -> float:
    if size == 1 or (size > 1 and not size.is_integer()):
        raise ValueError(f"must be a share below 1 or a whole number of samples above 1, not {size:g}")
    return size


Size = Annotated[PositiveFloat, AfterValidator(_check_share_or_count)]


class Dataset(Component):
    """A source of labelled samples. A subclass defines `read`, and inherits the options that split them.

    Every split keeps the classes' proportions, and keeps groups and copies on one side. A subclass declares options of
    its own as annotated fields.

    Parameters
    ----------
    train_size : int or float, optional
        How many of the training samples to use: a number, or a share below 1. By default all are used.
    test_size : int or float, optional
        How many samples to set aside for testing, by default 0.25 of them. If the source has test samples of its own,
        how many of those to use, by default all.
    validation_size : int or float, optional
        How many of the training samples to set aside for validation. By default there is no validation split.
    validation_labels : {"noisy", "clean"}, default="noisy"
        The labels that validation accuracy is measured on.
    imbalance : float, optional
        Thin out the training split to a long tail, whose largest class is this many times the smallest.
    split_seed : int, default=0
        Decides the splits, together with each trial's seed.
    resplit : bool, default=True
        Whether each seed draws its own split. Otherwise all seeds share one.
    first_rows : int, optional
        Use only this many rows of the source, from the top. Separate test samples are not cut.
    merge_spellings : bool, optional
        Whether labels such as "Oak" and "oak" are one class. By default they are if one of them is rare.

    Examples
    --------
    >>> import lnray
    >>> class Moons(lnray.Dataset):
    ...     def read(self):
    ...         from sklearn.datasets import make_moons
    ...         return lnray.Samples(*make_moons(400, noise=0.2, random_state=0))
    >>> moons = Moons(test_size=80)
    >>> data = moons.split(moons.load(), seed=0)
    >>> data.train.inputs.shape, data.test.inputs.shape
    ((320, 2), (80, 2))
    """

    train_size: Size | None = None
    """How many of the training samples to use: a number, or a share below 1. By default all are used."""
    test_size: Size | None = None
    """How many samples to set aside for testing: a number, or a share below 1 (by default 0.25). If the source has
    test samples of its own, how many of those to use."""
    validation_size: Size | None = None
    """How many of the training samples to set aside for validation: a number, or a share below 1."""
    validation_labels: Literal["noisy", "clean"] = "noisy"
    """The labels that validation accuracy is measured on: noisy, as a practitioner's would be, or clean."""
    imbalance: float | None = added_option(None, ge=1)
    """Thin out the training split to a long tail, whose largest class is this many times the smallest. That happens
    after `train_size` and before any noise. Validation and test samples keep their proportions."""
    split_seed: NonNegativeInt = 0
    """Decides the splits and the subsets, together with each trial's seed."""
    resplit: bool = True
    """Each seed draws its own split, so that intervals include the luck of the split. With false, all share one."""
    first_rows: int | None = added_option(None, ge=2)
    """Use only this many rows of the source, from the top, as if it ended there. Separate test samples are not cut."""
    merge_spellings: bool | None = added_option(None)
    """Whether labels such as "Oak" and "oak" are one class. By default they are, but if the rarer spellings have over
    a fifth of the class's rows, you must choose."""

    keeps_copies: ClassVar[bool] = False
    """Whether copies are left where they fall, so that a published benchmark is split as everyone splits it."""
    in_title: ClassVar[tuple[str, ...]] = ()
    """The options that `title` already shows."""

    # What a subclass defines, or may define

    @abstractmethod
    def read(self) -> Samples:
        """Read the samples from their source.

        The arrays are hashed into each trial's id, so every call must give the same ones.

        Returns
        -------
        Samples
            The inputs and their labels, and perhaps test samples, groups and class names.

        Examples
        --------
        >>> import numpy as np
        >>> import lnray
        >>> class Line(lnray.Dataset):
        ...     def read(self):
        ...         x = np.linspace(-1, 1, 100)
        ...         return lnray.Samples(x[:, None], np.where(x < 0, "left", "right"))
        >>> Line().read().inputs.shape
        (100, 1)
        """

    @property
    def title(self) -> str:
        """The name that results and reports show for this dataset."""
        return self.name

    def describe(self) -> Description | None:
        """Say what is known without reading, so that a sweep can be planned at once.

        Returns
        -------
        Description or None
            The kind and size of the data. With None, which is the default, planning reads the samples.
        """
        return None

    def encode(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        """Make a last change to each split's inputs. By default there is none.

        Parameters
        ----------
        inputs : dict of str to ndarray
            The inputs of "train", "test" and perhaps "validation". Learn from those of "train" alone.

        Returns
        -------
        dict of str to ndarray
            The new inputs, under the same keys.
        """
        return inputs

    def originals(self, samples: Samples) -> pd.DataFrame | None:
        """Return what lets a person recognise each row, such as a table's cells or the name of an image file.

        Parameters
        ----------
        samples : Samples
            What `load` returned.

        Returns
        -------
        DataFrame or None
            A row for each sample, with separate test rows last. None, the default, means that there is no such thing.
        """
        return None

    # Loading

    def load(self) -> Samples:
        """Read and check the samples, so that they are ready for `split`.

        Returns
        -------
        Samples
            Their `labels` are positions in their `class_names`, and their `copies` are filled in.
        """
        samples = self.load_any()
        class_names = samples.class_names or ()
        class_sizes = np.bincount(samples.labels, minlength=len(class_names))
        rare = [f'"{name}"' for name, size in zip(class_names, class_sizes, strict=True) if size < 2]
        if rare:
            raise InputError(f"a class has only one sample, or none: {listing(rare)}. Remove or merge such classes")
        return samples if self.keeps_copies else with_copies(samples)

    def load_any(self, samples: Samples | None = None) -> Samples:
        """Check samples that will not be split. Unlike `load`, this allows a class of any size, and finds no copies.

        Parameters
        ----------
        samples : Samples, optional
            What `read` returned. By default it is called.

        Returns
        -------
        Samples
            Their `labels` are positions in their `class_names`.
        """
        if samples is None:
            samples = self.read()
        if not isinstance(samples, Samples):
            raise InputError(f"read() must return lnray.Samples, not {type(samples).__name__}")
        if self.first_rows:
            samples = cut_to_first_rows(samples, self.first_rows)
        has_fixed_classes = samples.class_names is not None
        samples = with_class_numbers(samples, self.merge_spellings)
        inputs = checked_inputs(samples.inputs, samples.labels, len(samples.class_names or ()))
        samples = replace(samples, inputs=inputs)
        if samples.test_inputs is None:
            return samples
        with within("test samples"):
            return with_checked_test_rows(samples, has_fixed_classes)

    def measure(self, samples: Samples) -> Description:
        """Work out what planning needs to know, where `describe` did not say it.

        Parameters
        ----------
        samples : Samples
            What `load` returned.

        Returns
        -------
        Description
            The kind and size of the data.
        """
        classes = len(samples.class_names or ())
        return Description(
            kind="images" if is_images(samples.inputs) else "vectors",
            classes=classes,
            rows=self._training_rows(len(samples.labels), classes),
            width=int(np.prod(samples.inputs.shape[1:])),
            has_test_rows=samples.test_inputs is not None,
        )

    def _training_rows(self, rows: int, classes: int) -> int:
        """Return about how many of the source's rows `train_size` and `imbalance` leave."""
        count = sample_count(self.train_size or rows, rows)
        return round(count * tail_shares(self.imbalance or 1, classes).mean())

    # Splitting

    def splits_by_seed(self, description: Description) -> bool:
        """Tell whether each seed gets other rows.

        Parameters
        ----------
        description : Description
            What `describe` or `measure` returned.

        Returns
        -------
        bool
            False if `resplit` is off, or if the data has its own test rows and is used whole.
        """
        takes_subset = bool(self.train_size or self.test_size or self.validation_size or self.imbalance)
        return self.resplit and (takes_subset or not description.has_test_rows)

    def split(self, samples: Samples, seed: int = 0) -> Data:
        """Split the samples for one trial.

        Parameters
        ----------
        samples : Samples
            What `load` returned.
        seed : int, default=0
            The trial's seed.

        Returns
        -------
        Data
            The splits, whose inputs are encoded but not scaled.
        """
        has_test_rows = samples.test_inputs is not None
        copies = None if samples.copies is None else samples.copies[: len(samples.labels)]
        user_groups = None if samples.groups is None else np.asarray(samples.groups)
        groups = joined(user_groups, copies)

        def random_for(option: str) -> np.random.Generator:
            trial_seed = [seed] if self.resplit else []
            return stream(self.split_seed, "split", option, *trial_seed)

        options = {option: getattr(self, option) for option in SPLIT_OPTIONS}
        rows = choose_rows(samples, groups, options, random_for)
        if copies is not None:  # copies in different groups may have been parted
            held_out = ["validation"] if has_test_rows else ["validation", "test"]
            rows |= without_parted_copies(rows, copies, held_out)
        check_all_classes_train(samples, rows["train"])

        raw_inputs, labels = {}, {}
        for name, split_rows in rows.items():
            is_separate = name == "test" and has_test_rows
            raw_inputs[name] = take_rows(samples.test_inputs if is_separate else samples.inputs, split_rows)
            labels[name] = (samples.test_labels if is_separate else samples.labels)[split_rows]
        inputs, encoder = self.encoded(samples, raw_inputs)
        splits = {name: Split(inputs[name], labels[name], rows[name]) for name in rows}
        return Data(
            train=replace(splits["train"], groups=groups_for_folds(rows["train"], groups, copies)),
            test=splits["test"],
            validation=splits.get("validation"),
            class_names=samples.class_names or (),
            source_labels=samples.labels,
            test_rows=len(samples.test_labels) if has_test_rows else None,
            row_names=samples.row_names,
            encoder=encoder,
        )

    def encoded(self, samples: Samples, inputs: dict[str, Any]) -> tuple[dict[str, np.ndarray], Encoder | None]:
        """Turn each split's inputs into an array, by the reader's encoder and then by `encode`.

        Parameters
        ----------
        samples : Samples
            What `load` returned.
        inputs : dict
            Rows of the samples' inputs, by the name of their split. The encoder learns from those of "train" alone.

        Returns
        -------
        arrays : dict of str to ndarray
            The encoded inputs.
        encoder : Encoder or None
            What does the same to new samples. There is none if a subclass has its own `encode`, since code cannot be
            saved with a model.
        """
        total_rows = sum(len(split_inputs) for split_inputs in inputs.values())
        encoder = (samples.encoder or Encoder()).fitted(inputs["train"], total_rows)
        arrays = self.encode({name: encoder.encode(split_inputs) for name, split_inputs in inputs.items()})
        overrides_encode = type(self).encode is not Dataset.encode
        return arrays, None if overrides_encode else encoder
