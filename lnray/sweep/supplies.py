"""The arrays that trials need, made once on the driver: datasets, model inputs, class scores and bound noise models."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from lnray.components.identity import array_digest, digest
from lnray.datasets.base import Dataset
from lnray.datasets.data import Data, Description, Samples, standardise
from lnray.errors import blaming, listing
from lnray.features.base import Embed, FeatureSource, clean_labels
from lnray.features.cache import embed_cached
from lnray.features.scores import ClassScores, Scores, from_means
from lnray.models.mlp import Mlp, Probe
from lnray.noise.base import Noise
from lnray.training.trials import Curve, Materials, Prepared, Trial

Key = tuple[Any, ...]


def class_scores(data: Data, features: FeatureSource | None, embed: Embed = embed_cached) -> Scores:
    if features is None:
        return {name: ClassScores(labels, data.classes) for name, labels in clean_labels(data).items()}
    with blaming(f"features: {features.name}"):
        return features.scores(data, embed)


class Source:
    """One dataset of a sweep, read at most once."""

    def __init__(self, dataset: Dataset, spec: dict[str, Any]) -> None:
        self.dataset = dataset
        self._samples: Samples | None = None
        self.description: Description = dataset.describe() or dataset.measure(self.samples())
        self.spec = spec
        if "_source" in spec:  # a user's code can read anything, so its data is known by content
            samples = self.samples()
            parts = (samples.inputs, samples.labels, samples.test_inputs, samples.test_labels, samples.groups)
            arrays = [np.asarray(part) for part in parts if part is not None]
            self.spec = spec | {"_content": array_digest(*(a.astype(str) if a.dtype == object else a for a in arrays))}

    def samples(self) -> Samples:
        if self._samples is None:
            with blaming(f"dataset: {self.dataset.name}"):
                self._samples = self.dataset.load()
        return self._samples

    def summary(self, data: Data) -> list[str]:
        """What was understood of a user's files."""
        samples = self.samples()
        sizes = ", ".join(f"{len(split.labels):,} {name}" for name, split in data.splits.items())
        counts = [
            f"{name} ({size:,})" for name, size in zip(data.class_names, np.bincount(samples.labels), strict=True)
        ]
        shape = " × ".join(map(str, data.train.inputs.shape[1:]))
        lines = [f"{len(samples.labels):,} rows; {sizes}; inputs of {shape} values"]
        lines += [f"{data.classes} classes: {listing(counts)}", *samples.notes]
        if len(absent := np.setdiff1d(np.arange(data.classes), data.test.labels)):
            lines.append(f"Warning: the test split has no {listing(data.class_names[k] for k in absent)}")
        return [f"{self.dataset.title}: {line}" for line in lines]


class Supplies:
    def __init__(self) -> None:
        self.embed: Embed = embed_cached
        self._sources: dict[str, Source] = {}
        self._made: dict[Key, Any] = {}
        self.data = lru_cache(maxsize=2)(self._data)
        self._ids = lru_cache(maxsize=None)(self._curve_ids)

    def source(self, dataset: Dataset, spec: dict[str, Any]) -> Source:
        if (key := digest(spec)) not in self._sources:
            self._sources[key] = source = Source(dataset, spec)
            self._sources[digest(source.spec)] = source
        return self._sources[key]

    def _data(self, dataset_id: str, seed: int) -> Data:
        source = self._sources[dataset_id]
        samples = source.samples()
        with blaming(f"dataset: {source.dataset.name}"):
            return source.dataset.split(samples, seed)

    @staticmethod
    def _curve_ids(curve: Curve) -> tuple[str, str, str]:
        model = curve.model
        view = model.features.spec() if isinstance(model, Probe) else isinstance(model, Mlp)
        return digest(view), digest(curve.spec["features"], curve.noise.uses_vectors), digest(curve.spec["noise"])

    def keys(self, trial: Trial) -> dict[str, Key]:
        """Equal keys mean equal arrays."""
        ids = zip(("prepared", "scores", "noise"), self._ids(trial.curve), strict=True)
        return {kind: (kind, trial.curve.dataset_id, trial.split_seed, id) for kind, id in ids}

    def needs(self, trials: Iterable[Trial]) -> dict[Key, Trial]:
        """Each thing that the trials need, with a trial that needs it. Those of one split are neighbours."""
        distinct = {(trial.curve, trial.split_seed): trial for trial in trials}.values()
        found = {key: trial for trial in distinct for key in self.keys(trial).values()}
        return dict(sorted(found.items(), key=lambda item: item[0][1:3]))

    def get(self, key: Key, trial: Trial, *, keep: bool = True) -> Any:
        if key not in self._made:
            make = {"prepared": self._prepared, "scores": self._scores, "noise": self._noise}[key[0]]
            self._made[key] = make(trial.curve, self.data(trial.curve.dataset_id, trial.split_seed))
        return self._made[key] if keep else self._made.pop(key)

    def noise(self, trial: Trial) -> Noise:
        return self.get(self.keys(trial)["noise"], trial)

    def materials(self, trials: Sequence[Trial]) -> Materials:
        """For running a pack in this process."""
        firsts = {trial.curve.id: trial for trial in trials}
        scores = {id: self.get(self.keys(trial)["scores"], trial) for id, trial in firsts.items()}
        prepared = self.get(self.keys(trials[0])["prepared"], trials[0])
        return Materials(prepared, scores, {id: self.noise(trial) for id, trial in firsts.items()})

    def check(self, trials: Iterable[Trial]) -> list[str]:
        """Make all that needs no cluster, so that bad input shows now. Returns what was understood of users' data."""
        summaries: dict[str, list[str]] = {}
        for key, trial in self.needs(trials).items():
            curve, source = trial.curve, self._sources[trial.curve.dataset_id]
            embedded = {"prepared": getattr(curve.model, "features", None), "scores": curve.features}.get(key[0])
            data = self.data(curve.dataset_id, trial.split_seed)
            if not getattr(embedded, "cached", False):
                self.get(key, trial, keep=not curve.dataset.resplit)
            if curve.dataset_id not in summaries and ("path" in source.spec or "_source" in source.spec):
                summaries[curve.dataset_id] = source.summary(data)
        return [line for lines in summaries.values() for line in lines]

    def _prepared(self, curve: Curve, data: Data) -> Prepared:
        inputs = {name: split.inputs for name, split in data.splits.items()}
        counts = np.bincount(data.train.labels)
        facts = {"train_size": len(data.train.labels), "test_size": len(data.test.labels)}
        facts["imbalance"], posterior = counts.max() / counts.min(), None
        if data.means is not None:
            posterior = np.exp(from_means(inputs, clean_labels(data), data.means)["test"].log_posterior)
            facts["bayes_accuracy"] = (posterior.argmax(axis=1) == data.test.labels).mean()
            facts["mean_posterior"] = np.square(posterior).sum(axis=1).mean()
        plane = data.train.inputs if data.train.inputs.shape[1:] == (2,) else None
        if isinstance(curve.model, Probe):
            with blaming(f"model: probe: {curve.model.features.name}"):
                inputs = curve.model.features.vectors(data, self.embed)
        if isinstance(curve.model, Mlp) or data.kind != "images":
            inputs = standardise(inputs)
        return Prepared(replace(data.with_inputs(inputs), source_labels=np.empty(0)), facts, posterior, plane)

    def _scores(self, curve: Curve, data: Data) -> Scores:
        scores = class_scores(data, curve.features, self.embed)
        return scores if curve.noise.uses_vectors else {name: replace(s, vectors=None) for name, s in scores.items()}

    def _noise(self, curve: Curve, data: Data) -> Noise:
        with blaming(f"noise: {curve.noise.name}"):
            return curve.noise.bind(data)
