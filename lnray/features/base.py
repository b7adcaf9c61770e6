"""The protocol of a feature source."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from lnray.components import Component
from lnray.datasets.data import Data, Kind
from lnray.features.scores import Scores, from_centres

Embed = Callable[["FeatureSource", np.ndarray], np.ndarray]
"""Applies a source's `embed` to many inputs: in batches, through the cache, perhaps on a cluster."""


def clean_labels(data: Data) -> dict[str, np.ndarray]:
    return {name: split.labels for name, split in data.splits.items()}


class FeatureSource(Component):
    """Gives each sample a vector. A subclass defines `embed`."""

    accepts: ClassVar[tuple[Kind, ...]] = ("gaussian", "vectors", "images")
    wants_gpu: ClassVar[bool] = False
    cached: ClassVar[bool] = True
    """Whether the vectors come from `embed`. Other sources are cheap, and are worked out before Ray starts."""

    @abstractmethod
    def embed(self, inputs: np.ndarray) -> np.ndarray:
        """Inputs [n, ...] to vectors [n, d]. A sample's vector must not depend on the others in the batch."""

    def vectors(self, data: Data, embed: Embed) -> dict[str, np.ndarray]:
        return {name: embed(self, split.inputs) for name, split in data.splits.items()}

    def scores(self, data: Data, embed: Embed) -> Scores:
        return from_centres(self.vectors(data, embed), clean_labels(data), data.classes)
