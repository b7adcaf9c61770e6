"""A sweep's datasets, each read at most once."""

from typing import Any

import numpy as np

from lnray.components.identity import array_digest
from lnray.datasets.base import Dataset
from lnray.datasets.data import Description, Samples
from lnray.errors import blaming


class DataSource:
    """One dataset. `spec` is what its trials' ids hold of it, which may depend on what was read."""

    def __init__(self, dataset: Dataset, spec: dict[str, Any]) -> None:
        self.dataset = dataset
        self.spec = spec
        self._samples: Samples | None = None
        self.description: Description = dataset.describe() or dataset.measure(self.samples())
        if "_source" in spec:  # a user's code can read anything, so its data is known by content
            self.spec = self.spec | {"_content": _content_digest(self.samples())}
        if self._samples is not None:
            self.spec = self.spec | dataset.corrections(self._samples)

    @property
    def is_users(self) -> bool:
        return "path" in self.spec or "_source" in self.spec

    def samples(self) -> Samples:
        if self._samples is None:
            with blaming(f"dataset: {self.dataset.name}"):
                self._samples = self.dataset.load()
        return self._samples


def _content_digest(samples: Samples) -> str:
    parts = (samples.inputs, samples.labels, samples.test_inputs, samples.test_labels, samples.groups)
    arrays = [np.asarray(part) for part in parts if part is not None]
    return array_digest(*(array.astype(str) if array.dtype == object else array for array in arrays))
