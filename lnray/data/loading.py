"""Load a dataset by its name, for use outside a sweep."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lnray.data import DATASETS
from lnray.data.images.cached import CachedImages
from lnray.data.samples import MAX_IMAGE_BYTES, Data, Samples
from lnray.errors import blaming, within

Entry = str | Mapping[str, Any]
"""A component as a sweep file gives it: a name, or a mapping of "name" and options."""


def load_dataset(dataset: Entry, *, trial_seed: int = 0, **options: Any) -> Data:
    """Return the splits that a trial gets, with clean labels and before any scaling.

    Parameters
    ----------
    dataset : str or dict
        The dataset as a sweep file gives it: a name such as "digits", or a dict of "name" and options.
    trial_seed : int, default=0
        The seed of the trial, which decides its split.
    **options
        The dataset's options, such as `path` or `test_size`. `lnray list` shows them, and `Dataset` describes those
        that all datasets share.

    Returns
    -------
    Data
        It has the splits `train`, `test` and `validation`, each with `inputs` and `labels`, and the `class_names`.
        A split of images that takes over 8 GiB stays on disk, and ``inputs[rows]`` reads some of its rows.

    Examples
    --------
    >>> import lnray
    >>> data = lnray.load_dataset("gaussian", classes=4, validation_size=0.1)
    >>> data.train.inputs.shape, data.validation.inputs.shape
    ((360, 2), (40, 2))
    >>> data.class_names
    ('0', '1', '2', '3')
    """
    entry = dataset if isinstance(dataset, Mapping) else {"name": dataset}
    _, data = load_and_split({**entry, **options}, trial_seed)
    return data.with_inputs({name: _as_array_if_it_fits(split.inputs) for name, split in data.splits.items()})


def _as_array_if_it_fits(inputs: Any) -> Any:
    """Read images from their cache, since a caller may pass them to a library that takes only real arrays."""
    return np.asarray(inputs) if isinstance(inputs, CachedImages) and inputs.nbytes <= MAX_IMAGE_BYTES else inputs


def load_and_split(dataset: Entry, trial_seed: int) -> tuple[Samples, Data]:
    """Return all of a dataset's samples, and the splits that the trial with this seed gets."""
    with within("dataset"):
        component = DATASETS.resolve(dataset)
    with blaming(f"dataset: {component.name}"):
        samples = component.load()
        return samples, component.split(samples, trial_seed)
