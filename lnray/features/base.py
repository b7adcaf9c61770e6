"""The protocol of a feature source."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from lnray.components import Component
from lnray.data.samples import Data, Kind
from lnray.features.calibration import calibrate
from lnray.features.scores import Scores, from_centres

Embed = Callable[["FeatureSource", np.ndarray], np.ndarray]
"""Applies a source's `embed` to many inputs: in batches, through the cache, perhaps on a cluster."""


def clean_labels(data: Data) -> dict[str, np.ndarray]:
    return {name: split.labels for name, split in data.splits.items()}


class FeatureSource(Component):
    """Gives each sample a vector. A subclass defines `embed`."""

    calibrate: bool | None = Field(None, exclude=True)
    """Divide the log posterior by the temperature that fits best. Default: if the posterior is made from centres."""

    accepts: ClassVar[tuple[Kind, ...]] = ("gaussian", "vectors", "images")
    wants_gpu: ClassVar[bool] = False
    cached: ClassVar[bool] = True
    """Whether the vectors come from `embed`. Other sources are cheap, and are worked out before Ray starts."""

    @property
    def has_centres(self) -> bool:
        """Whether the posterior is made from class centres, and so is far too sure of itself until it is calibrated."""
        return True

    @property
    def is_calibrated(self) -> bool:
        return self.has_centres if self.calibrate is None else self.calibrate

    def spec(self) -> dict[str, Any]:
        return super().spec() | ({"calibrate": True} if self.is_calibrated else {})

    @abstractmethod
    def embed(self, inputs: np.ndarray) -> np.ndarray:
        """Inputs [n, ...] to vectors [n, d]. A sample's vector must not depend on the others in the batch."""

    def vectors(self, data: Data, embed: Embed) -> dict[str, np.ndarray]:
        return {name: embed(self, split.inputs) for name, split in data.splits.items()}

    def scores(self, data: Data, embed: Embed) -> Scores:
        return self.calibrated(from_centres(self.vectors(data, embed), clean_labels(data), data.classes))

    def calibrated(self, scores: Scores) -> Scores:
        """The last step of `scores`, also in a subclass that defines its own."""
        return calibrate(scores) if self.is_calibrated else scores

    def vectors_spec(self) -> dict[str, Any]:
        """Everything that can change `vectors`, which are all that a probe and the cache know of a source."""
        return {key: value for key, value in self.spec().items() if key != "calibrate"}
