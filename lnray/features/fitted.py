"""The protocol of a feature source whose scores come from fitting a model to the clean labels."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lnray.datasets.data import Data
from lnray.errors import InputError
from lnray.features.base import Embed, FeatureSource, clean_labels
from lnray.features.scores import Scores, from_probabilities

if TYPE_CHECKING:
    from lnray.learners.base import Learner, Workspace


class FittedSource(FeatureSource):
    """A sweep fits it once for each split of a dataset, in a job of its own, and keeps the output with the results."""

    @property
    def has_centres(self) -> bool:
        return False

    @abstractmethod
    def make_learner(self) -> "Learner":
        """Its `model` says what form the inputs take."""

    @abstractmethod
    def log_probabilities(self, data: Data, workspace: "Workspace") -> dict[str, np.ndarray]:
        """[n, c] for each split, from data in the form that the model takes."""

    def scores_from(self, log_probabilities: Mapping[str, np.ndarray], data: Data) -> Scores:
        probabilities = {name: np.exp(values) for name, values in log_probabilities.items()}
        floored = from_probabilities(probabilities, clean_labels(data), data.classes)
        # A floor would tie the least likely classes, and those are what `bad_label` ranks.
        exact = {
            name: replace(floored[name], log_posterior=values, distance=-values)
            for name, values in log_probabilities.items()
        }
        return self.calibrated(exact)

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        raise InputError("it has seen the clean labels, so it can aim the noise but cannot be a model's input")

    def vectors(self, data: Data, embed: Embed) -> dict[str, np.ndarray]:
        return {name: self.embed(split.inputs) for name, split in data.splits.items()}
