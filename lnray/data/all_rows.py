"""All of a dataset's rows at once, for work that needs no split, such as a diagnosis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lnray.data.conversion import as_labels
from lnray.data.dataset import Dataset
from lnray.data.encoder import Encoder
from lnray.data.images.cached import concatenated
from lnray.data.labels import is_missing
from lnray.data.samples import Samples
from lnray.data.splits.choosing import copies_among
from lnray.data.splits.time_blocks import time_blocks
from lnray.data.tables.default_text import describe_text_encoders, with_text_encoder
from lnray.data.tables.layout import Cells
from lnray.data.tables.text import COUNTS
from lnray.errors import InputError


@dataclass(frozen=True)
class AllRows:
    """The main file's rows in its order, and then any separate test rows."""

    inputs: np.ndarray
    """They are encoded, but not scaled. Images are uint8 [n, height, width, 3]."""
    labels: np.ndarray
    """Positions in `class_names`, or -1 for a row without a label."""
    class_names: tuple[str, ...]
    groups: np.ndarray | None
    """A number for each group, or else for each block of neighbours in time. A separate test row has its own."""
    test_rows: int
    """How many of the rows, at the end, are separate test rows."""
    dataset: Dataset
    samples: Samples
    encoder: Encoder | None
    """What turns new samples into such inputs, unless the dataset has an `encode` of its own."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader has to tell the user."""
        return self.samples.notes

    @cached_property
    def copies(self) -> np.ndarray | None:
        """A number that copies and near-copies share, if there are any. Otherwise it is None."""
        return copies_among(self.samples)

    @cached_property
    def originals(self) -> pd.DataFrame | None:
        """What shows a row to a person: a table's cells as they were read, or the "file" of each image."""
        return self.dataset.originals(self.samples)


def all_rows(dataset: Dataset, *, pretrained_text: bool = True) -> AllRows:
    """Read and encode a dataset without splitting it. A label may be missing, and a class may have one sample.

    The options that split are not used, and encoders learn from all the main rows. With `pretrained_text`, a table
    that names no `text_encoder` gets a pretrained one beside the word counts.
    """
    samples = _with_text_encoder(_load_with_gaps(dataset), dataset, pretrained_text)
    samples = _with_time_blocks(samples)
    raw_inputs = {"train": samples.inputs}
    labels = samples.labels
    if samples.test_inputs is not None:
        raw_inputs["test"] = samples.test_inputs
        labels = np.concatenate([labels, samples.test_labels])
    test_rows = len(labels) - len(samples.labels)

    encoded_inputs, encoder = dataset.encoded(samples, raw_inputs)
    arrays = list(encoded_inputs.values())
    inputs = concatenated(arrays) if test_rows else arrays[0]
    groups = _numbered_groups(samples, test_rows)
    return AllRows(inputs, labels, samples.class_names or (), groups, test_rows, dataset, samples, encoder)


def _with_text_encoder(samples: Samples, dataset: Dataset, pretrained_text: bool) -> Samples:
    """Return a table's samples with their encoder of text settled, and with a note of it."""
    if not isinstance(samples.inputs, Cells):
        return samples
    named_encoder = None if pretrained_text else COUNTS
    if "text_encoder" in dataset.model_fields_set:
        named_encoder = samples.inputs.layout.text_encoder
    cells, warning = with_text_encoder(samples.inputs, named_encoder)
    note = f"Warning: {warning}" if warning else describe_text_encoders(cells)
    return replace(samples, inputs=cells, notes=(*samples.notes, note) if note else samples.notes)


def _with_time_blocks(samples: Samples) -> Samples:
    """Return the samples with blocks of neighbours in time as their groups, if they need those and have no others."""
    is_table = isinstance(samples.inputs, Cells)
    if samples.groups is not None or not (is_table or samples.inputs.ndim == 2):
        return samples
    in_time = time_blocks(samples.inputs, samples.labels)
    if in_time is None:
        return samples
    note = (
        f"neighbours in time share their labels, so the rows are held out in {in_time.blocks.max() + 1} blocks, by "
        f"{in_time.ordered_by}"
    )
    if is_table:
        note += ". To hold them out otherwise, name a column under group"
    return replace(samples, groups=in_time.blocks, notes=(*samples.notes, note))


def _load_with_gaps(dataset: Dataset) -> Samples:
    """Load the samples, with -1 for each missing label."""
    samples = dataset.read()
    if not isinstance(samples, Samples):
        return dataset.load_any(samples)  # which refuses it
    labels = as_labels(samples.labels)
    is_gap = is_missing(labels)
    if not is_gap.any():
        return dataset.load_any(samples)
    if is_gap.all():
        raise InputError("no row has a label")
    # Loading refuses a missing label, so the first real one stands in for them meanwhile.
    stand_in = labels[~is_gap][0]
    samples = dataset.load_any(replace(samples, labels=np.where(is_gap, stand_in, labels)))
    samples.labels[is_gap[: len(samples.labels)]] = -1  # first_rows may have cut some off
    return samples


def _numbered_groups(samples: Samples, test_rows: int) -> np.ndarray | None:
    """Number the groups of the main rows, and give each test row a new number.

    Return None if the samples have no groups.
    """
    if samples.groups is None:
        return None
    _, main_groups = np.unique(np.asarray(samples.groups), return_inverse=True)
    test_groups = main_groups.max() + 1 + np.arange(test_rows)
    return np.concatenate([main_groups, test_groups])
