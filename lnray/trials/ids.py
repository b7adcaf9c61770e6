"""What a trial's id covers. An id is a hash of everything that can change the trial's numbers, and of nothing else.

It is the hash of a curve's *specification*, of ε and of the seed. For example:

    {"dataset":  {"name": "table", "path": "5438bc70…", "label": "cultivar", "resplit": true, …},
     "features": null,
     "noise":    {"name": "uniform", "revision": 1, …},
     "spread":   null,
     "method":   {"name": ":focal", "gamma": 2.0, "_source": "91d0c3aa…", "_reads": "4f53cda1…"},
     "model":    {"name": "mlp", "hidden": [128], …},
     "train":    {"epochs": 500, "lr": 0.001, …}}

Each component gives its own part with `spec()`: its name, its `revision`, and all its options with their defaults. A
file counts by its content. Titles, paths, resources and the versions of libraries are left out. A key that starts with
an underscore is no option, but a fact that lnray has found out. `FACTS` lists them.

Work that trials share has ids too. They are made from parts of the same specification, at the end of this file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lnray.components.hashing import array_digest, digest
from lnray.data.dataset import Dataset
from lnray.data.labels import class_name
from lnray.data.samples import Description, Samples, is_images
from lnray.data.scaling import has_embeddings
from lnray.data.tables.layout import Cells
from lnray.features.base import FeatureSource
from lnray.noise.base import Noise
from lnray.train.held_out_predictions import FOLDS, OnHeldOutPredictions
from lnray.train.methods.noise_estimate import DIAGNOSIS_REVISION, EstimateNoise
from lnray.train.options import Train
from lnray.train.protocols.method import Method, Prerequisite
from lnray.train.protocols.model import Model

Spec = dict[str, Any]

FACTS = {
    "_source": "its code",
    "_reads": "the files and variables that it reads",
    "_content": "the samples that it gives",
    "_split": "the rows that stay together in a split",
    "_left_out": "the columns that are left out for restating the label",
    "_reading": "the way in which its file is read",
    "_scaling": "the scaling of its embeddings",
    "_inputs": "the features from which it estimates the noise",
    "_folds": "the cross-validation from which it estimates the noise",
    "_diagnosis": "the diagnosis by which it estimates the noise",
    "_views": "the augmentations that its method names",
    "_search": "the tuning that it belongs to",
}
"""The keys of a specification that are no options, each with what it stands for."""


def facts_of_samples(dataset: Dataset, samples: Samples, training_inputs: np.ndarray) -> Spec:
    """Return what a dataset's id must hold that shows only once the data has been read."""
    facts: Spec = {}
    if dataset.users_code:  # such code can read anything, so its data is known by content
        facts["_content"] = _content_digest(samples)
    if samples.copies is not None:  # splits and folds follow the copies that were found
        facts["_split"] = array_digest(samples.copies.astype("<i8"))
    elif samples.groups is not None:  # the groups themselves are a part of the data
        facts["_split"] = "groups"
    if samples.encoder is not None and samples.encoder.left_out:
        facts["_left_out"] = samples.encoder.left_out
    if rules := _special_readings(samples):
        facts["_reading"] = rules
    if has_embeddings(training_inputs):
        facts["_scaling"] = "blocks"
    return facts


def _special_readings(samples: Samples) -> list[str]:
    """Return the rules of reading that bear on few files. To correct one, rename it here, and other ids stay."""
    class_names = samples.class_names or ()
    texts = list(class_names)
    if isinstance(samples.inputs, Cells):
        for words in samples.inputs.words.values():
            texts += list(words[:100])
    applies = {
        "export": samples.votes is not None,
        "apostrophes are text": any(text.startswith("'") for text in texts),
        "equal numbers are classes": len({class_name(name) for name in class_names}) < len(class_names),
    }
    return [rule for rule in applies if applies[rule]]


def _content_digest(samples: Samples) -> str:
    """Hash the inputs, labels and groups of a dataset's samples, with its separate test rows."""
    parts = (samples.inputs, samples.labels, samples.test_inputs, samples.test_labels, samples.groups)
    arrays = [part if is_images(part) else np.asarray(part) for part in parts if part is not None]
    return array_digest(*(array.astype(str) if array.dtype == object else array for array in arrays))


def dataset_spec(options: Spec, facts: Spec, dataset: Dataset, description: Description) -> Spec:
    """Return a dataset's part. Data with just one possible split has one id, whatever its `resplit` says."""
    return options | facts | {"resplit": dataset.splits_by_seed(description)}


def features_spec(features: FeatureSource, options: Spec, noise: Noise) -> Spec:
    """Return a feature source's part. Its calibration counts only for a noise model that reads probabilities."""
    return options if noise.uses_confidence else features.vectors_spec()


def method_spec(
    options: Spec,
    prerequisites: Mapping[str, Prerequisite],
    prerequisite_models: Mapping[str, Model],
    named_views: Sequence[str],
) -> Spec:
    """Return a method's part, with what its prerequisites see in place of the inputs, and any views that it names."""
    spec = dict(options)
    if prerequisite_models:
        spec["_inputs"] = {name: model.spec()["features"] for name, model in prerequisite_models.items()}
    if any(isinstance(prerequisite, OnHeldOutPredictions) for prerequisite in prerequisites.values()):
        spec["_folds"] = FOLDS
    if any(_is_diagnosis(prerequisite) for prerequisite in prerequisites.values()):
        spec["_diagnosis"] = DIAGNOSIS_REVISION
    if named_views:
        spec["_views"] = list(named_views)
    return spec


def _is_diagnosis(prerequisite: Prerequisite) -> bool:
    """Tell whether a prerequisite diagnoses the labels, by the inputs or by held-out predictions."""
    work = prerequisite.work if isinstance(prerequisite, OnHeldOutPredictions) else prerequisite
    return isinstance(work, EstimateNoise)


def train_spec(train: Train, model: Model) -> Spec:
    """Return the training options' part, which leaves out those that the model ignores."""
    return {name: value for name, value in train.spec().items() if model.heeds(name)}


def curve_id(spec: Spec) -> str:
    return digest(spec)


def trial_id(curve_id: str, epsilon: float | None, seed: int) -> str:
    return digest(curve_id, epsilon, seed)


def tuning_id(first_curve_id: str, distributions: Spec) -> str:
    """Return the `curve_id` that results give to all draws of a tuned method. Its first draw is the defaults."""
    return digest(first_curve_id, distributions)


def spec_within_tuning(spec: Spec, tuning_id: str) -> Spec:
    """Set a draw apart from an equal curve of another tuning, or of none. A trial's row belongs to just one."""
    return spec | {"_search": tuning_id}


@dataclass(frozen=True)
class SharingKeys:
    """Hashes that say what two curves can share. They have equal keys if they can share that thing."""

    dataset: str
    """The samples and their splits."""
    inputs: str
    """A dataset's inputs, in the form that the model takes."""
    scores: str
    """A dataset's class scores, which aim the noise."""
    noise: str
    """The noise model, once it is bound to a dataset."""
    recipe: str
    """One computation, which trains their trials together."""
    pack: str
    """A pack. Their recipes differ at most in values such as `q` or the learning rate."""


def sharing_keys(spec: Spec, noise: Noise, method: Method, model: Model | None) -> SharingKeys:
    """Return the keys that say what curves can share: data, inputs, scores, a bound noise, a recipe and a pack.

    A pack's key leaves out the method's numbers and the training options that are floats, which may differ within it.
    """
    method_shape = {name: value for name, value in spec["method"].items() if type(value) not in (int, float)}
    train_shape = {name: value for name, value in (spec["train"] or {}).items() if type(value) is not float}
    return SharingKeys(
        dataset=digest(spec["dataset"]),
        inputs=inputs_key(model),
        scores=digest(spec["features"], noise.uses_vectors, noise.uses_confidence),
        noise=digest(spec["noise"]),
        recipe=digest(spec["dataset"], spec["method"], spec["model"], spec["train"]),
        pack=digest(spec["dataset"], spec["model"], method_shape, method.networks, train_shape),
    )


def inputs_key(model: Model | None) -> str:
    """Return a hash that is equal for models which take a dataset's inputs in the same form."""
    if model is None:
        return digest(None, False)
    features = model.input_features()
    form = [features.vectors_spec() if features else None, bool(model.flattens_inputs)]
    return digest(*form) if model.scales_inputs else digest(*form, "unscaled")


@dataclass(frozen=True)
class PrerequisiteKeys:
    """Hashes that say what two curves can share of one prerequisite, such as a cross-validation."""

    recipe: str
    """A pack of such jobs."""
    output: str
    """Its output at each ε and seed. With those, this gives the id under which the output is stored."""


def prerequisite_keys(spec: Spec, method: Method, prerequisite: Prerequisite, inputs: str) -> PrerequisiteKeys:
    """Return a prerequisite's keys. `inputs` is the `inputs_key` of the model whose inputs it takes."""
    if prerequisite.uses_model:
        training, ignored_parts = [spec["model"], spec["train"]], ["method"]
    else:
        training, ignored_parts = [inputs], ["method", "model", "train"]
    recipe = digest(prerequisite.spec(method), spec["dataset"], *training)
    return PrerequisiteKeys(recipe, output=digest(recipe, spec | dict.fromkeys(ignored_parts)))


def source_fit_id(source: FeatureSource, dataset_key: str, split_seed: int) -> str:
    """Return the id of the job that fits a feature source's model to one split's clean labels."""
    return digest("source fit", source.vectors_spec(), dataset_key, split_seed)


def encoder_id(dataset_key: str, split_seed: int) -> str:
    """Return the id of the encoder that all saved models of one split share."""
    return digest(dataset_key, split_seed)
