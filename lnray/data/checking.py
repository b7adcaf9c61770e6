"""The steps that check what a dataset has read, and number its classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from lnray.data.conversion import as_labels, as_numbers
from lnray.data.images.cached import CachedImages
from lnray.data.labels import class_name, encode, match_classes, recode, spellings
from lnray.data.samples import Samples, check_size, is_images
from lnray.data.tables.layout import Cells
from lnray.errors import InputError, listing


def cut_to_first_rows(samples: Samples, count: int) -> Samples:
    """Return the samples as if the main file ended after `count` rows."""
    labels = as_labels(samples.labels)
    if count > len(labels):
        raise InputError(f"first_rows: {count:,} are asked for, but there are only {len(labels):,}")
    inputs = checked_inputs(samples.inputs, labels, classes=2)
    return replace(
        samples,
        inputs=take_rows(inputs, np.arange(count)),
        labels=labels[:count],
        groups=None if samples.groups is None else np.asarray(samples.groups)[:count],
        row_names=None if samples.row_names is None else np.asarray(samples.row_names)[:count],
        votes=None if samples.votes is None else samples.votes[samples.votes.row < count],
    )


def with_class_numbers(samples: Samples, merge_spellings: bool | None) -> Samples:
    """Return the samples with class names, positions among those as labels, and a note of any merged spellings."""
    if samples.class_names is not None:
        class_names = tuple(samples.class_names)
        return replace(samples, labels=match_classes(samples.labels, class_names), class_names=class_names)
    labels, class_names = encode(samples.labels, merge_spellings)
    class_of_spelling = spellings(samples.labels, merge_spellings)
    merged = []
    for spelling, name in class_of_spelling.items():
        if class_name(spelling) != class_name(name):
            merged.append(f'"{spelling}" as {name}')
    notes = list(samples.notes)
    if merged:
        notes.append(f"labels read {listing(merged, 6)}")
    return replace(samples, labels=labels, class_names=class_names, notes=tuple(notes))


def with_checked_test_rows(samples: Samples, has_fixed_classes: bool) -> Samples:
    """Return the samples with class numbers as test labels, and refuse test inputs that are unlike the others."""
    class_names = samples.class_names or ()
    if has_fixed_classes:
        labels = match_classes(samples.test_labels, class_names)
    else:
        labels = recode(samples.test_labels, class_names)
    inputs = checked_inputs(samples.test_inputs, labels, len(class_names))
    if inputs.shape[1:] != samples.inputs.shape[1:] or is_images(inputs) != is_images(samples.inputs):
        raise InputError(f"their shape or type is not the training samples', {samples.inputs.shape[1:]}")
    return replace(samples, test_inputs=inputs, test_labels=labels)


def checked_inputs(inputs: Any, labels: np.ndarray, classes: int) -> Any:
    """Return the inputs as finite numbers, with a row for each label. A table's cells are left to its encoder."""
    if not isinstance(inputs, Cells | CachedImages):
        inputs = as_numbers(inputs, "inputs")
    shape = inputs.shape
    if len(shape) < 2 or len(inputs) != len(labels) or 0 in shape:
        raise InputError(f"expected inputs with a row for each of {len(labels):,} labels, not shape {shape}")
    values_in_memory = 0 if isinstance(inputs, CachedImages) else int(np.prod(shape[1:]))
    check_size(len(inputs), values_in_memory, classes=classes, images=is_images(inputs))
    return inputs


def take_rows(inputs: Any, rows: np.ndarray) -> Any:
    """Return the inputs of these rows, which are in order. If that is all of them, nothing is copied."""
    return inputs if len(rows) == len(inputs) else inputs.take(rows, axis=0)
