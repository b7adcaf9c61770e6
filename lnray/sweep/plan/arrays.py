"""Make the arrays that trials need, in the launcher: model inputs, class scores and bound noise models."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from lnray.components.base import reads_of
from lnray.components.hashing import digest
from lnray.components.usercode.reads import observed
from lnray.data.dataset import Dataset
from lnray.data.samples import Data
from lnray.data.summary import summary
from lnray.errors import InfrastructureError, blaming
from lnray.features.base import Embed, FeatureSource, clean_labels
from lnray.features.scores import ClassScores, Scores, from_means
from lnray.noise.base import Noise
from lnray.noise.saturation import saturation_warning
from lnray.sweep.plan.datasets import PlannedDataset
from lnray.train.inputs import inputs_and_scaling
from lnray.trials import ids
from lnray.trials.arrays import ArrayKey, TrainingData
from lnray.trials.jobs.source_fit import read_log_probabilities
from lnray.trials.trained_features import Trained
from lnray.trials.trial import Curve, Trial

Handle = TypeVar("Handle")
ReadOutput = Callable[[str], bytes | None]
"""Returns the stored output of the job with this id, or None if there is no whole one."""


def needed_arrays(trials: Iterable[Trial]) -> dict[ArrayKey, Trial]:
    """Return each array that the trials need, with one trial that needs it. Those of one split are neighbours."""
    distinct_trials = {(trial.curve, trial.split_seed): trial for trial in trials}.values()
    needed = {key: trial for trial in distinct_trials for key in trial.array_keys}
    return {key: needed[key] for key in sorted(needed, key=lambda key: (key.dataset, key.split_seed))}


def feature_source(key: ArrayKey, curve: Curve) -> FeatureSource | None:
    """Return the features that one of a curve's arrays is made from, if any.

    Return None for an array that needs none.
    """
    if key.kind == "scores":
        return curve.features
    if key.kind == "data" and curve.model:
        return curve.model.input_features()
    return None


class ArrayMaker:
    """Makes each array when it is first asked for. By then, the jobs that compute its features have run.

    `say` gets the warnings that show only once features exist. `device` is where text is encoded, if the sweep decides.
    """

    def __init__(
        self, embed: Embed, read_output: ReadOutput, say: Callable[[str], None] | None, device: str | None
    ) -> None:
        self._embed = embed
        self._read_output = read_output
        self._say = say
        self._device = device
        self._datasets: dict[str, PlannedDataset] = {}
        """By the hash of their options, and also by their key."""
        self._noises: dict[Any, Any] = {}
        self._arrays_of_split: dict[str, Callable[[int], dict[Any, Any]]] = {}
        """For each dataset, a function from a split's seed to its arrays. It forgets the least recently used."""
        self._checked_arrays: set[ArrayKey] = set()
        self._summaries: dict[str, list[str]] = {}
        """What was read from each dataset that a user has brought."""
        self._checked_for_saturation: set[str] = set()

    def add_dataset(self, dataset: Dataset, options: ids.Spec) -> PlannedDataset:
        """Return the one `PlannedDataset` for these options, however many blocks of the grid name it."""
        if digest(options) not in self._datasets:
            planned = PlannedDataset(dataset, options, self._device)
            key = digest(planned.spec)
            self._datasets[digest(options)] = self._datasets[key] = planned
            self._arrays_of_split[key] = lru_cache(planned.splits_to_keep)(lambda split_seed: {})
        return self._datasets[digest(options)]

    @property
    def has_images_on_disk(self) -> bool:
        """Whether any dataset's images are read from the cache of decoded images."""
        return any(planned.has_images_on_disk for planned in self._datasets.values())

    def data(self, dataset_key: str, split_seed: int) -> Data:
        """Return the splits that a seed makes of a planned dataset."""
        return self._datasets[dataset_key].split(split_seed)

    def get(self, key: ArrayKey, curve: Curve) -> Any:
        """Return one of a curve's arrays."""
        cache = self._cache_for(key)
        if key not in cache:
            cache[key] = self._make(key, curve)
        return cache[key]

    def noise(self, trial: Trial) -> Noise:
        """Return a trial's noise model, bound to its data."""
        return self.get(trial.array_keys.noise, trial.curve)

    def handed_over(self, key: ArrayKey, curve: Curve, store: Callable[[Any], Handle]) -> Handle:
        """Give an array to an executor's `store`, and keep the handle that it returns in the array's place."""
        cache = self._cache_for(key)
        if (key, "handle") not in cache:
            cache[key, "handle"] = store(self.get(key, curve))
            if key.kind != "noise":
                del cache[key]
        return cache[key, "handle"]

    def check(self, trials: Iterable[Trial]) -> list[str]:
        """Make all arrays that need no job, so that bad input shows now. Return what was read from users' data."""
        needed = needed_arrays(trials)
        for key, trial in needed.items():
            if key not in self._checked_arrays:
                self._check_array(key, trial.curve)
        datasets = dict.fromkeys(key.dataset for key in needed)
        return [line for dataset in datasets for line in self._summaries.get(dataset, [])]

    def _check_array(self, key: ArrayKey, curve: Curve) -> None:
        """Make an array's split, and the array itself if it needs no job. A split of text takes seconds."""
        planned = self._datasets[key.dataset]
        data = planned.split(key.split_seed)
        features = feature_source(key, curve)
        if features is None or not features.cached:
            self.get(key, curve)
        if planned.is_brought_by_user and key.dataset not in self._summaries:
            self._summaries[key.dataset] = summary(planned.dataset, planned.samples(), data)
        self._checked_arrays.add(key)

    def _cache_for(self, key: ArrayKey) -> dict[Any, Any]:
        """Return the cache for this array. Bound noise models are small, and planning asks for them often."""
        return self._noises if key.kind == "noise" else self._arrays_of_split[key.dataset](key.split_seed)

    def _make(self, key: ArrayKey, curve: Curve) -> Any:
        """Make the array of this key's kind: the training data, the noise bound to the data, or the class scores."""
        data = self.data(key.dataset, key.split_seed)
        if key.kind == "data":
            return _training_data(curve, data, self._embed)
        if key.kind == "noise":
            with blaming(f"noise: {curve.noise.name}"), observed(reads_of(curve.noise)):
                return curve.noise.bind(data)
        scores = _scores(curve, data, self._stored_log_probabilities(key, curve), self._embed)
        if curve.noise.uses_confidence:
            self._warn_of_saturation(curve, scores["train"])
        return scores

    def _stored_log_probabilities(self, key: ArrayKey, curve: Curve) -> dict[str, np.ndarray]:
        """Return what a job has stored for the curve's feature source, if that is a trained model.

        For any other source the result is empty.
        """
        if not isinstance(curve.features, Trained):
            return {}
        output = self._read_output(ids.source_fit_id(curve.features, key.dataset, key.split_seed))
        if output is None:
            raise InfrastructureError(f"the stored {curve.features.name} features are damaged. Run `lnray resume`")
        return read_log_probabilities(output)

    def _warn_of_saturation(self, curve: Curve, train_scores: ClassScores) -> None:
        """Warn if the posterior is too sure of itself to aim noise, once for each dataset and feature source."""
        pair = digest(curve.keys.dataset, curve.spec["features"])
        if self._say is None or pair in self._checked_for_saturation:
            return
        self._checked_for_saturation.add(pair)
        if warning := saturation_warning(curve.noise, curve.features, train_scores):
            self._say(f"{curve.dataset.title}: Warning: {warning}")


def _training_data(curve: Curve, data: Data, embed: Embed) -> TrainingData:
    """Return the data as workers get it, with the inputs that the curve's model takes and facts for the results.

    Gaussian data also has its true test posterior, and data in two dimensions keeps its unscaled training points.
    """
    train_sizes, test_sizes = np.bincount(data.train.labels), np.bincount(data.test.labels)
    facts = {
        "train_size": len(data.train.labels),
        "test_size": len(data.test.labels),
        "imbalance": train_sizes.max() / train_sizes.min(),
        "chance_accuracy": test_sizes.max() / test_sizes.sum(),
    }
    posterior = None
    if data.means is not None:  # Gaussian data
        inputs = {name: split.inputs for name, split in data.splits.items()}
        posterior = np.exp(from_means(inputs, clean_labels(data), data.means)["test"].log_posterior)
        facts["bayes_accuracy"] = (posterior.argmax(axis=1) == data.test.labels).mean()
        facts["mean_posterior"] = np.square(posterior).sum(axis=1).mean()
    plane = data.train.inputs if data.train.inputs.shape[1:] == (2,) else None

    model_inputs, scaling = inputs_and_scaling(curve.model, data, embed)
    scaled = data.with_inputs(model_inputs)
    for_workers = Data(scaled.train, scaled.test, scaled.validation, data.class_names, source_labels=np.empty(0))
    return TrainingData(replace(for_workers, encoder=data.encoder), facts, posterior, plane, scaling)


def _scores(curve: Curve, data: Data, log_probabilities: dict[str, np.ndarray], embed: Embed) -> Scores:
    """Return each split's class scores. Their vectors, which can be large, stay only for noise that uses them."""
    if curve.features is None:
        return {name: ClassScores(labels, data.classes) for name, labels in clean_labels(data).items()}
    with blaming(f"features: {curve.features.name}"), observed(reads_of(curve.features)):
        if isinstance(curve.features, Trained):
            scores = curve.features.scores_from(log_probabilities, data)
        else:
            scores = curve.features.scores(data, embed)
    if curve.noise.uses_vectors:
        return scores
    return {name: replace(split_scores, vectors=None) for name, split_scores in scores.items()}
