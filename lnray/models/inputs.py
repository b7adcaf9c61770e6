"""A dataset's inputs in the form that a model takes."""

import numpy as np

from lnray.datasets.data import Data, standardise
from lnray.errors import blaming
from lnray.features.base import Embed
from lnray.models.base import Model


def model_inputs(model: Model | None, data: Data, embed: Embed) -> dict[str, np.ndarray]:
    """By split: uint8 pixels for an image network, and standardised vectors for any other model."""
    inputs = {name: split.inputs for name, split in data.splits.items()}
    features = model.input_features() if model else None
    if model and features:
        with blaming(f"model: {model.name}: {features.name}"):
            inputs = features.vectors(data, embed)
    if model and not model.scales_inputs:
        return {name: array.reshape(len(array), -1) for name, array in inputs.items()}
    if features or data.kind != "images" or (model and model.flattens_inputs):
        return standardise(inputs)
    return inputs
