"""The two compiled programs: one trains networks for some epochs, and one predicts with them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from lnray.train.fused import layers, optimisers
from lnray.train.fused.language import maths
from lnray.train.fused.language.compiler import Processor
from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import FLOAT, INT, Array, Value, where
from lnray.train.fused.losses import Batch, Loss
from lnray.train.fused.softmax import Softmax

PREDICTION_BATCH = 64


@dataclass(frozen=True)
class Network:
    """`widths` counts the inputs, each hidden layer's units, and the classes."""

    widths: tuple[int, ...]
    activation: str

    @property
    def padded_weights(self) -> int:
        """The number of weights, rounded up to whole vectors on any processor."""
        return math.ceil(layers.weight_count(self.widths) / 16) * 16


@dataclass(frozen=True)
class Step:
    """All that is fixed in the code of a training step. Numbers such as the learning rate are not."""

    network: Network
    batch_size: int
    loss: type[Loss]
    optimizer: str
    nesterov: bool
    clipped: bool
    weighted: bool


class _Training:
    """Writes the program of `training_kernel`."""

    def __init__(self, step: Step, processor: Processor) -> None:
        self.step, self.program = step, Program(processor)
        program, networks, count = self.program, step.loss.networks, step.network.padded_weights
        width, *above = step.network.widths
        self.blocks, self.classes = math.ceil(step.batch_size / program.lanes), above[-1]
        self.loss = step.loss(program, self.blocks, self.classes)

        self.weights = program.argument("weights", FLOAT, ("tasks", networks, count))
        self.moments = program.argument("moments", FLOAT, ("tasks", networks, 2, count))
        self.inputs = program.buffer(self.blocks, width)
        self.units = [program.buffer(networks, self.blocks, units) for units in above]
        self.softmax = Softmax(program, self.units[-1])
        self.sample_weights = program.buffer(networks, self.blocks, 1)
        self.gradient = program.buffer(count // program.lanes)
        self.totals = program.buffer(networks)

    def write(self) -> Program:
        program, networks = self.program, self.loss.networks
        chosen = program.argument("chosen", INT, ("chosen tasks",))
        losses = program.argument("losses", FLOAT, ("tasks", networks, "epochs"))
        for position in program.range(program.size("chosen tasks")):
            task = chosen[position]
            for part in program.range(self.gradient.shape[0]):
                self.gradient[part] = 0  # clipping may have left the last task's NaN in the padding
            for epoch in program.range(program.size("epochs")):
                for step in program.range(program.size("steps")):
                    self._take_step(self._batch(task, epoch, step))
                for network in range(networks):
                    losses[task, network, epoch] = maths.total(self.totals[network]) / program.size("samples")
                    self.totals[network] = 0
        return program

    def _batch(self, task: Value, epoch: Value, step: Value) -> Batch:
        program, start = self.program, step * self.step.batch_size
        size = maths.at_most(program.size("samples") - start, self.step.batch_size)
        order = program.argument("orders", INT, ("epochs", "samples"))[epoch]
        rows = program.buffer(self.blocks, kind=program.integers)
        _list_rows(program, rows, lambda position: order[start + position], size)
        inputs = program.argument("inputs", FLOAT, ("samples", self.inputs.shape[1]))
        layers.gather(program, inputs, rows, self.inputs)
        labels = program.buffer(self.blocks, 1, kind=program.integers)
        layers.gather(program, program.argument("labels", INT, ("tasks", "samples", 1))[task], rows, labels)
        return Batch(task, epoch, step, start, size, rows, labels, self.inputs)

    def _take_step(self, batch: Batch) -> None:
        program, activation = self.program, self.step.network.activation
        self.loss.before(batch)
        for network in program.range(self.loss.networks):
            layers.forward(program, activation, self.weights[batch.task, network], self._units_of(network))
            self.softmax.compute(network)
        for network in program.range(self.loss.networks):
            self._weigh_samples(batch, network)
        for network in program.range(self.loss.networks):
            self._differentiate_loss(batch, network)
            weights = self.weights[batch.task, network]
            layers.backward(program, activation, weights, self._units_of(network), self.gradient.numbers())
            self._update(batch, network)
        self.loss.after(batch)

    def _units_of(self, network: Any) -> list[Array]:
        return [self.inputs, *(units[network] for units in self.units)]

    def _weigh_samples(self, batch: Batch, network: Any) -> None:
        """A sample weighs as much as its class, or nothing if it is padding or the method passes it over."""
        program, weights = self.program, self.sample_weights[network]
        if self.step.weighted:
            by_class = program.argument("class_weights", FLOAT, ("tasks", self.classes, 1))
            layers.gather(program, by_class[batch.task], batch.labels.part(0, (self.blocks,)), weights)
        for block in program.range(self.blocks):
            weight = weights[block, 0] if self.step.weighted else program.vector(1)
            weights[block, 0] = where(program.positions(block) < batch.size, weight, 0)
        self.loss.select(batch, self.softmax, network, weights.part(0, (self.blocks,)))

    def _differentiate_loss(self, batch: Batch, network: Any) -> None:
        """Replace the logits by the slopes of the batch's weighted mean loss."""
        program, weights, logits = self.program, self.sample_weights[network], self.units[-1][network]
        total_weight = program.variable(0)
        for block in program.range(self.blocks):
            total_weight.value += weights[block, 0]
        scale = 1 / maths.at_least(maths.total(total_weight.value), 1e-12)
        mean = program.variable(0)
        for block in program.range(self.blocks):
            share = weights[block, 0] * scale
            losses, slope = self.loss.of(batch, block, self.softmax.of(network, block))
            mean.value += losses * share
            for k in program.range(self.classes):
                logits[block, k] = slope(k) * share
        self.totals[network] += mean.value * batch.size

    def _update(self, batch: Batch, network: Any) -> None:
        program = self.program
        weights = self.weights[batch.task, network].vectors(program.lanes)
        moments = self.moments[batch.task, network].vectors(program.lanes)
        rates = program.argument("rates", FLOAT, ("epochs", "steps", 3))[batch.epoch, batch.step]
        if self.step.clipped:
            optimisers.clip(program, self.gradient)
        if self.step.optimizer == "adam":
            optimisers.adam(program, weights, self.gradient, moments, rates)
        else:
            optimisers.sgd(program, weights, self.gradient, moments, rates, nesterov=self.step.nesterov)


def _list_rows(program: Program, rows: Array, row_at: Callable[[Value], Value], size: Value) -> None:
    """Fill rows [block] with a batch of `size`. The lanes left over repeat its last sample."""
    flat = rows.numbers().part(0, (rows.shape[0] * program.lanes,))
    for position in program.range(flat.shape[0]):
        flat[position] = row_at(maths.at_most(position, size - 1))


@lru_cache(maxsize=64)
def training_kernel(step: Step, processor: Processor) -> Callable[..., None]:
    """Trains the networks of some tasks that share their batches. It takes, besides what the loss asks for:

    chosen [any]                          which tasks to train
    inputs [sample, width]
    labels [task, sample, 1]
    class_weights [task, class, 1]        if the step is weighted
    orders [epoch, sample]                the samples of each epoch, in order
    rates [epoch, step, 3]                as the optimiser describes them
    weights [task, network, weight]       updated
    moments [task, network, 2, weight]    the optimiser's state, updated
    losses [task, network, epoch]         receives each epoch's mean loss
    """
    return _Training(step, processor).write().compile()


@lru_cache(maxsize=64)
def prediction_kernel(network: Network, processor: Processor, *, with_logits: bool) -> Callable[..., None]:
    """Applies networks to a whole split. "Padded" is its length, rounded up to a multiple of PREDICTION_BATCH.

    inputs [sample, width]
    weights [network, weight]
    classes [network, padded]          receives the predicted classes; of equal logits, the first wins
    peaks [network, lanes]             the largest logit of each sample is added to it, or NaN if any logit is NaN
    logits [network, class, padded]    receives the logits, if asked for
    """
    program = Program(processor)
    blocks, count = PREDICTION_BATCH // program.lanes, network.widths[-1]
    inputs = program.argument("inputs", FLOAT, ("samples", network.widths[0]))
    weights = program.argument("weights", FLOAT, ("networks", network.padded_weights))
    classes = program.argument("classes", INT, ("networks", "padded")).vectors(program.lanes)
    peaks = program.argument("peaks", FLOAT, ("networks", program.lanes)).vectors(program.lanes)
    rows = program.buffer(blocks, kind=program.integers)
    units = [program.buffer(blocks, width) for width in network.widths]
    for batch in program.range(program.size("padded") // PREDICTION_BATCH):
        start = batch * PREDICTION_BATCH
        _list_rows(program, rows, start.__add__, program.size("samples") - start)
        layers.gather(program, inputs, rows, units[0])
        for member in program.range(program.size("networks")):
            layers.forward(program, network.activation, weights[member], units)
            for block in program.range(blocks):
                best, peak = _largest(program, units[-1][block])
                classes[member, batch * blocks + block] = best
                peaks[member, 0] += peak
                if with_logits:
                    logits = program.argument("logits", FLOAT, ("networks", count, "padded")).vectors(program.lanes)
                    for k in program.range(count):
                        logits[member, k, batch * blocks + block] = units[-1][block, k]
    return program.compile()


def _largest(program: Program, logits: Array) -> tuple[Value, Value]:
    """The class with the largest of logits [class], and that logit."""
    best, peak = program.variable(0, program.integers), program.variable(-math.inf)
    for k in program.range(logits.shape[0]):
        logit = logits[k]
        best.value = where(logit > peak.value, k, best.value)
        peak.value = where(logit.equals(logit), maths.at_least(peak.value, logit), logit)
    return best.value, peak.value
