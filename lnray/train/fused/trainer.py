"""The state of a fit, as NumPy arrays that the compiled loops work on."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from lnray.components.identity import stream
from lnray.train.fit import Weights
from lnray.train.fused import layers, methods
from lnray.train.fused.kernels import PREDICTION_BATCH, Network, Step, prediction_kernel, training_kernel
from lnray.train.fused.language.compiler import Processor
from lnray.train.fused.language.program import aligned_zeros
from lnray.train.fused.shuffles import Shuffles
from lnray.train.learners.driver import Predicted
from lnray.train.learners.steps import make_run
from lnray.train.method import Method
from lnray.train.options import Train
from lnray.train.task import Task

_SAMPLES_A_CALL = 2**17
"""Epochs are trained several at a time, up to this many samples. It keeps their orders in the processor's cache."""


class Trainer:
    """Trains a network for each task, or two if the method asks for them."""

    def __init__(
        self, tasks: Sequence[Task], network: Network, method: Method, options: Train, processor: Processor
    ) -> None:
        self.tasks, self.network, self.method, self.options, self.processor = tasks, network, method, options, processor
        self.run = make_run(tasks, method.networks, options, torch.device("cpu"), alone=False)
        samples, classes = self.run.samples, self.run.classes
        self.epoch = 0
        self.epochs_a_call = max(1, _SAMPLES_A_CALL // samples)

        weighted = any(task.class_weights is not None for task in tasks)
        step = Step(
            network=network,
            batch_size=self.run.batch_sizes[0],
            loss=methods.LOSSES[type(method)],
            optimizer=options.optimizer,
            nesterov=options.optimizer == "sgd" and options.nesterov,
            clipped=options.clip_norm is not None,
            weighted=weighted,
        )
        self.kernel = training_kernel(step, processor)

        numbers = {name: value for name, value in [*options, *method] if isinstance(value, float | int)}
        self.fixed: methods.Arrays = {name: np.array([value], np.float32) for name, value in numbers.items()}
        self.fixed["inputs"] = np.ascontiguousarray(tasks[0].inputs["train"], np.float32)
        self.fixed["labels"] = np.array([task.labels for task in tasks], np.int32)[:, :, None]
        if weighted:
            by_class = [np.ones(classes) if task.class_weights is None else task.class_weights for task in tasks]
            self.fixed["class_weights"] = np.array(by_class, np.float32)[:, :, None]
        _check_indices(self.fixed["labels"], classes, "labels")

        self.state = methods.starting_state(method, self.run)
        self.state["weights"] = self._initial_weights()
        self.state["moments"] = aligned_zeros(len(tasks), method.networks, 2, network.padded_weights)

        self.by_stream: dict[tuple[int, str], list[int]] = defaultdict(list)
        for position, task in enumerate(tasks):
            self.by_stream[task.seed, task.role].append(position)
            if task.subset is not None:
                _check_indices(task.subset, samples, "a subset")

    def _initial_weights(self) -> np.ndarray:
        bounds = layers.initial_bounds(self.network.widths)
        draw = cache(lambda seed, role, k: stream(seed, role, "weights", k).uniform(-bounds, bounds))
        weights = aligned_zeros(len(self.tasks), self.method.networks, self.network.padded_weights)
        for task, own in zip(self.tasks, weights, strict=True):
            for k in range(self.method.networks):
                own[k, : len(bounds)] = draw(task.seed, task.role, k)
        return weights

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "arrays": {name: torch.from_numpy(values) for name, values in self.state.items()}}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        if "arrays" not in saved:
            return False
        self.epoch = saved["epoch"]
        for name, values in self.state.items():
            values[...] = saved["arrays"][name].numpy()
        return True

    def selection(self) -> np.ndarray | None:
        return self.state["selected"] > 0 if "selected" in self.state else None

    def weights_of(self, position: int) -> Weights:
        return {"weights": self.state["weights"][position, :, : layers.weight_count(self.network.widths)].copy()}

    def train(self, epochs: range) -> np.ndarray:
        losses = np.zeros((len(self.tasks), self.method.networks, len(epochs)), np.float32)
        scheduled = methods.scheduled(self.method, self.run, epochs)
        kernel = partial(self.kernel, **self.fixed, **self.state, **scheduled, rates=self._rates(epochs), losses=losses)
        for seed, role in self.by_stream:
            drawn = methods.drawn(self.method, self.run, seed, role, epochs)
            for chosen, orders in self._orders(seed, role, epochs):
                kernel(chosen=np.array(chosen, np.int32), orders=orders, **drawn)
        self.epoch = epochs.stop
        return losses

    def _orders(self, seed: int, role: str, epochs: range) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yields the tasks of one stream that share their batches, and their orders [epoch, sample].

        As in the torch stack, a task with a subset shuffles it again and again until the epoch is full.
        """
        samples = self.run.samples
        subsets = {position: self.tasks[position].subset for position in self.by_stream[seed, role]}
        whole = [position for position, subset in subsets.items() if subset is None]
        most = samples if len(whole) == len(subsets) else 2 * samples
        shuffles = Shuffles((stream(seed, role, f"order {epoch}") for epoch in epochs), most)
        if whole:
            yield whole, shuffles.of([samples])
        for position, subset in subsets.items():
            if subset is not None:
                rounds = math.ceil(samples / len(subset))
                shuffled = shuffles.of([len(subset)] * rounds)[:, :samples]
                yield [position], subset.astype(np.int32).take(shuffled)

    def _rates(self, epochs: range) -> np.ndarray:
        """[epoch, step, 3], as the optimisers describe them."""
        schedule = np.array([self.options.schedule.at(epoch, self.run.epochs) for epoch in epochs])
        rate, beta1 = self.options.lr * schedule[:, :1], schedule[:, 1:]
        steps = len(self.run.batch_sizes)
        taken = 1 + np.arange(epochs.start * steps, epochs.stop * steps).reshape(-1, steps)
        if self.options.optimizer == "adam":
            rate = rate / (1 - beta1**taken)
        rates = np.broadcast_arrays(rate, 1 - beta1, (1 - 0.999**taken) ** -0.5)
        with np.errstate(over="ignore"):
            return np.stack(rates, axis=2).astype(np.float32)

    def predict(self, split: str, *, with_logits: bool) -> Predicted:
        inputs = self.tasks[0].inputs[split]
        members, samples = self.state["weights"].shape[:2], len(inputs)
        padded = math.ceil(samples / PREDICTION_BATCH) * PREDICTION_BATCH
        classes = np.empty((*members, padded), np.int32)
        peaks = np.zeros((*members, self.processor.lanes), np.float32)
        logits = np.empty((*members, self.run.classes, padded if with_logits else 0), np.float32)
        arrays = {"weights": self.state["weights"], "classes": classes, "peaks": peaks, "logits": logits}
        by_member = {name: values.reshape(self.run.members, *values.shape[2:]) for name, values in arrays.items()}
        kernel = prediction_kernel(self.network, self.processor, with_logits=with_logits)
        kernel(inputs=np.ascontiguousarray(inputs, np.float32), **by_member)
        finite = np.asarray(np.isfinite(peaks).all(axis=(1, 2)))
        return Predicted(classes[..., :samples], logits[..., :samples].mT, finite)


def _check_indices(indices: np.ndarray, count: int, what: str) -> None:
    """The compiled code would read whatever lies outside its arrays."""
    if not indices.size or indices.min() < 0 or indices.max() >= count:
        raise ValueError(f"{what} must be whole numbers from 0 to {count - 1}, and there must be some")
