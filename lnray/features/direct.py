"""Feature sources with nothing to compute: the inputs themselves."""

import numpy as np

from lnray.data.samples import Data
from lnray.data.scaling import standardise
from lnray.features.base import Embed, FeatureSource, clean_labels
from lnray.features.scores import Scores, from_means


class Raw(FeatureSource):
    """The inputs, standardised on the training split."""

    cached = False

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        return inputs.reshape(len(inputs), -1)

    def vectors(self, data: Data, embed: Embed) -> dict[str, np.ndarray]:
        return standardise({name: self.embed(split.inputs) for name, split in data.splits.items()})


class Posterior(Raw):
    """The exact class posterior of Gaussian data."""

    accepts = ("gaussian",)

    @property
    def has_centres(self) -> bool:
        return False

    def vectors(self, data: Data, embed: Embed) -> dict[str, np.ndarray]:
        """The probability of each class."""
        return {name: np.exp(split.log_posterior) for name, split in self._exact(data).items()}

    def scores(self, data: Data, embed: Embed) -> Scores:
        return self.calibrated(self._exact(data))

    def _exact(self, data: Data) -> Scores:
        assert data.means is not None
        return from_means({name: split.inputs for name, split in data.splits.items()}, clean_labels(data), data.means)
