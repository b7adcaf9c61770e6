"""A dataset's inputs in the form that a model takes."""

import numpy as np

from lnray.datasets.data import Data
from lnray.datasets.scaling import fit_scaling, scale
from lnray.errors import blaming
from lnray.features.base import Embed, FeatureSource
from lnray.features.cache import embed_cached
from lnray.features.direct import Raw
from lnray.models.base import Model


def model_inputs(model: Model | None, data: Data, embed: Embed) -> dict[str, np.ndarray]:
    """By split: uint8 pixels for an image network, and vectors for any other model."""
    return inputs_and_scaling(model, data, embed)[0]


def inputs_and_scaling(
    model: Model | None, data: Data, embed: Embed
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """`model_inputs`, and the means and divisors [2, width] with which `new_inputs` standardises, if it does."""
    inputs = {name: split.inputs for name, split in data.splits.items()}
    features = model.input_features() if model else None
    if data.kind == "images" and not features and not (model and model.flattens_inputs):
        return inputs, None
    if model and features and type(features) is not Raw:
        with blaming(f"model: {model.name}: {features.name}"):
            inputs = features.vectors(data, embed)
    if model and not model.scales_inputs and type(features) is not Raw:
        return {name: _flat(array) for name, array in inputs.items()}, None
    scaling = fit_scaling(inputs["train"])
    return {name: scale(array, *scaling) for name, array in inputs.items()}, scaling


def embeds_new_samples(features: FeatureSource) -> bool:
    return type(features) is Raw or type(features).vectors is FeatureSource.vectors


def new_inputs(model: Model, encoded: np.ndarray, scaling: np.ndarray | None) -> np.ndarray:
    """New samples, as the dataset's encoder gives them, in the form of the model's training inputs."""
    features = model.input_features()
    if features and type(features) is not Raw:
        with blaming(f"model: {model.name}: {features.name}"):
            encoded = embed_cached(features, encoded)
    if scaling is not None:
        return scale(encoded, *scaling)
    return _flat(encoded) if model.flattens_inputs else encoded


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)
