"""Choose the rows of each split, so that groups and copies stay on one side."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from lnray.data.samples import Samples
from lnray.data.splits.copies import find_copies
from lnray.data.splits.long_tail import long_tail
from lnray.data.splits.stratified import divide, divide_copies
from lnray.errors import InputError, listing, within

TEST_SHARE = 0.25
SPLIT_OPTIONS = ("test_size", "train_size", "validation_size", "imbalance")
"""The options of a dataset that choose rows."""


def copies_among(samples: Samples) -> np.ndarray | None:
    """Return a number that copies share, for the main rows and then any test rows of loaded samples.

    Return None if there are no copies.
    """
    if samples.test_inputs is None:
        return find_copies(samples.inputs, labels=samples.labels)
    return find_copies(samples.inputs, samples.test_inputs, labels=np.append(samples.labels, samples.test_labels))


def with_copies(samples: Samples) -> Samples:
    """Return the samples with their `copies` filled in, and with a note of how many there are."""
    copies = copies_among(samples)
    if copies is None or copies.max() < len(samples.class_names or ()):  # a value for each class is a category
        return samples
    samples = replace(samples, copies=copies)
    main_copies = copies[: len(samples.labels)]
    spare_rows = len(main_copies) - len(np.unique(main_copies))
    repeats = _test_rows_repeat(samples)

    remarks = []
    if spare_rows:
        remarks.append(
            f"{spare_rows:,} rows are copies or near-copies of others, and stay on the same side of each split"
        )
    if repeats.any():
        if repeats.all():
            raise InputError("every test row repeats a training row. Give other test rows, or none to set some aside")
        remarks.append(f"{repeats.sum():,} of the {len(repeats):,} test rows repeat training rows, and are left out")
    if not remarks:
        return samples
    return replace(samples, notes=(*samples.notes, "; ".join(remarks)))


def _test_rows_repeat(samples: Samples) -> np.ndarray:
    """Tell for each separate test row whether it is a copy of a main row."""
    if samples.copies is None:
        return np.zeros(len(samples.test_labels), bool)
    main_copies, test_copies = np.split(samples.copies, [len(samples.labels)])
    return np.isin(test_copies, main_copies)


def choose_rows(
    samples: Samples,
    groups: np.ndarray | None,
    options: Mapping[str, float | None],
    random_for: Callable[[str], np.random.Generator],
) -> dict[str, np.ndarray]:
    """Return the rows of each split. Those of a separate test split are counted within it.

    `options` has the values of the `SPLIT_OPTIONS`, and `random_for` gives the random numbers for each of them.
    """

    def take(
        option: str, available: np.ndarray, labels: np.ndarray, keep_whole: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return as many of the available rows as the option asks for, and the rest."""
        size = options[option] or TEST_SHARE
        random = random_for(option)
        with within(option):
            if keep_whole is not None and samples.groups is None:
                return divide_copies(available, size, labels, random, keep_whole)
            return divide(available, size, labels, random, keep_whole)

    train = np.arange(len(samples.labels))
    if samples.test_inputs is None:
        test, train = take("test_size", train, samples.labels, groups)
    else:
        test = np.flatnonzero(~_test_rows_repeat(samples))
        if options["test_size"]:
            test, _ = take("test_size", test, samples.test_labels)
    if options["train_size"]:
        train, _ = take("train_size", train, samples.labels)
    held_out = {"test": test}
    if options["validation_size"]:
        held_out["validation"], train = take("validation_size", train, samples.labels, groups)
    if imbalance := options["imbalance"]:
        with within("imbalance"):
            train = long_tail(train, imbalance, samples.labels, random_for("imbalance"))
    return {"train": train} | held_out


def without_parted_copies(
    rows: dict[str, np.ndarray], copies: np.ndarray, held_out: list[str]
) -> dict[str, np.ndarray]:
    """Return the rows of the held-out splits without those that repeat a training row, or a row of an earlier split."""
    remaining = {}
    seen_copies = copies[rows["train"]]
    for name in held_out:
        if name not in rows:
            continue
        is_repeat = np.isin(copies[rows[name]], seen_copies)
        if is_repeat.all():
            raise InputError(f"every {name} row is a copy of a training row, in another group")
        remaining[name] = rows[name][~is_repeat]
        seen_copies = np.append(seen_copies, copies[remaining[name]])
    return remaining


def check_all_classes_train(samples: Samples, train_rows: np.ndarray) -> None:
    """Refuse a split that leaves a class without a training sample."""
    class_names = samples.class_names or ()
    class_sizes = np.bincount(samples.labels[train_rows], minlength=len(class_names))
    lost = [f'"{name}"' for name, size in zip(class_names, class_sizes, strict=True) if size == 0]
    if lost:
        raise InputError(f"the split leaves no training sample of {listing(lost)}. Change the sizes or split_seed")


def groups_for_folds(rows: np.ndarray, groups: np.ndarray | None, copies: np.ndarray | None) -> np.ndarray | None:
    """Number the groups of the training rows. If these are all in one, only their copies can be held out together.

    Return None if neither the groups nor the copies divide the rows.
    """
    for sets in (groups, copies):
        if sets is not None and (sets[rows] != sets[rows[0]]).any():
            return pd.factorize(sets[rows])[0]
    return None
