"""A sweep's datasets, each read at most once."""

from dataclasses import replace
from functools import lru_cache

from lnray.data.dataset import Dataset
from lnray.data.devices import encoding_on
from lnray.data.images.cached import CachedImages
from lnray.data.samples import Data, Samples
from lnray.errors import blaming
from lnray.trials import ids

KEPT_BYTES = 2**30
"""The memory that the arrays of one dataset's splits may take in the launcher."""


class PlannedDataset:
    """A dataset in a sweep. It is read only when that is needed, so that planning CIFAR downloads nothing.

    `options` is the dataset's own `spec()`. `device` is where its text is encoded, if the sweep decides that.
    """

    def __init__(self, dataset: Dataset, options: ids.Spec, device: str | None = None) -> None:
        self.dataset = dataset
        self.split = lru_cache(maxsize=1)(self._split)
        self._device = device
        self._samples: Samples | None = None

        description, facts = dataset.describe(), {}
        if description is None:
            samples, inputs = self.samples(), self.split(0).train.inputs
            description = replace(dataset.measure(samples), rows=len(inputs), width=inputs[0].size)
            facts = ids.facts_of_samples(dataset, samples, inputs)
        self.description = description
        self.spec = ids.dataset_spec(options, facts, dataset, description)

    @property
    def splits_to_keep(self) -> int:
        """How many seeds' splits fit in memory. Any other is made again when a pack needs it."""
        data = self.description
        numbers_in_a_row = data.width + 4 * data.classes  # its inputs, and its class scores
        return max(1, KEPT_BYTES // (8 * data.rows * numbers_in_a_row))

    @property
    def is_brought_by_user(self) -> bool:
        """Whether it comes from a user's file, object or code, so that the run should say what it made of it."""
        return not self.spec.keys().isdisjoint(["path", "data", "_source"])

    @property
    def has_images_on_disk(self) -> bool:
        """Whether its samples have been read, and are images that lie in their cache."""
        return self._samples is not None and isinstance(self._samples.inputs, CachedImages)

    def samples(self) -> Samples:
        """Return the dataset's samples, which are loaded on the first call."""
        if self._samples is None:
            with blaming(f"dataset: {self.dataset.name}"):
                self._samples = self.dataset.load()
        return self._samples

    def _split(self, seed: int) -> Data:
        samples = self.samples()
        with blaming(f"dataset: {self.dataset.name}"), encoding_on(self._device):
            return self.dataset.split(samples, seed)
