"""The built-in methods as compiled code. Their definitions in `methods/` are the reference, and tests compare them.

There is no autograd here, so each loss comes with its slope in the logits. p is the probability of the given label.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from lnray.train.fused.language import maths
from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import FLOAT, INDEX, INT, Array, Number, Value, where
from lnray.train.fused.layers import gather
from lnray.train.fused.softmax import Prediction, Softmax

Slope = Callable[[Any], Value]
"""For a class, the derivative of the loss by that class's logit."""

_A = -math.log(1e-4)
_LARGEST_INT = 2**31 - 1


@dataclass(frozen=True)
class Batch:
    """One step of one task. rows [block] and labels [block, 1] are vectors of integers, and inputs is [block, width].

    The batch has `size` samples, from position `start` of the epoch's order. Lanes past them repeat the last one.
    """

    task: Value
    epoch: Value
    step: Value
    start: Value
    size: Value
    rows: Array
    labels: Array
    inputs: Array


class Loss:
    """One is made for each program. Settings and arguments that it asks the program for are passed by the learner."""

    networks: ClassVar[int] = 1

    def __init__(self, program: Program, blocks: int, classes: int) -> None:
        self.program, self.blocks, self.classes = program, blocks, classes

    def before(self, batch: Batch) -> None:
        """Runs before the forward pass, and may change the batch's inputs."""

    def select(self, batch: Batch, softmax: Softmax, network: Any, weights: Array) -> None:
        """May set to 0 the weights [block] of samples that the network is not to learn from."""

    def of(self, batch: Batch, block: Any, prediction: Prediction) -> tuple[Value, Slope]:
        """The losses of one block of samples."""
        raise NotImplementedError

    def after(self, batch: Batch) -> None:
        """Runs when the step is done."""


def _at_label(labels: Value, k: Any, number: Number) -> Value:
    return where(labels.equals(k), number, 0.0)


class CrossEntropy(Loss):
    """Also the base of every loss that depends on p alone."""

    def of_log_p(self, log_p: Value) -> tuple[Value, Value]:
        """The loss, and how fast it falls as log p rises."""
        return -log_p, self.program.vector(1)

    def of(self, batch: Batch, block: Any, prediction: Prediction) -> tuple[Value, Slope]:
        labels = batch.labels[block, 0]
        loss, pull = self.of_log_p(prediction.log_p(labels))
        return loss, lambda k: pull * prediction.probability(k) - _at_label(labels, k, pull)


class Symmetric(CrossEntropy):
    def of_log_p(self, log_p: Value) -> tuple[Value, Value]:
        alpha, beta, p = self.program.setting("alpha"), self.program.setting("beta"), maths.exp(log_p)
        return beta * _A * (1 - p) - alpha * log_p, beta * _A * p + alpha


class Generalised(CrossEntropy):
    def of_log_p(self, log_p: Value) -> tuple[Value, Value]:
        q = self.program.setting("q")
        return maths.expm1(q * log_p) / -q, maths.exp(q * log_p)


class NormalisedPlusReverse(Loss):
    def of(self, batch: Batch, block: Any, prediction: Prediction) -> tuple[Value, Slope]:
        alpha, beta = self.program.setting("alpha"), self.program.setting("beta")
        labels = batch.labels[block, 0]
        log_p = prediction.log_p(labels)
        p, total = maths.exp(log_p), prediction.sum(prediction.log_probability)
        normalised = log_p / total
        # The derivatives by every log probability, by the label's on top of that, and their sum.
        by_each = -alpha * normalised / total
        by_label = alpha / total - beta * _A * p
        by_all = by_each * self.classes + by_label
        loss = alpha * normalised + beta * _A * (1 - p)
        return loss, lambda k: by_each + _at_label(labels, k, by_label) - by_all * prediction.probability(k)


class Forward(Loss):
    """log_transition is [task, given label, true class]."""

    def before(self, batch: Batch) -> None:
        table = self.program.argument("log_transition", FLOAT, ("tasks", self.classes, self.classes))
        self.joint = self.program.buffer(self.blocks, self.classes)
        gather(self.program, table[batch.task], batch.labels.part(0, (self.blocks,)), self.joint)

    def of(self, batch: Batch, block: Any, prediction: Prediction) -> tuple[Value, Slope]:
        joint, largest = self.joint[block], self.program.variable(-math.inf)
        for k in self.program.range(self.classes):
            joint[k] += prediction.log_probability(k)
            largest.value = maths.at_least(largest.value, joint[k])
        for k in self.program.range(self.classes):
            joint[k] = maths.exp(joint[k] - largest.value)
        total = prediction.sum(lambda k: joint[k])
        inverse = 1 / total
        return -(maths.log(total) + largest.value), lambda k: prediction.probability(k) - joint[k] * inverse


class EarlyLearning(Loss):
    """targets [task, sample, class] is the running mean of the predictions."""

    def before(self, batch: Batch) -> None:
        self.all_targets = self.program.argument("targets", FLOAT, ("tasks", "samples", self.classes))[batch.task]
        self.targets = self.program.buffer(self.blocks, self.classes)
        gather(self.program, self.all_targets, batch.rows, self.targets)

    def of(self, batch: Batch, block: Any, prediction: Prediction) -> tuple[Value, Slope]:
        beta, lam = self.program.setting("beta"), self.program.setting("lam")
        labels, targets = batch.labels[block, 0], self.targets[block]
        low, high = 1e-4, 1 - 1e-4

        def clamped(k: Any) -> Value:
            return maths.at_most(maths.at_least(prediction.probability(k), low), high)

        def unclamped_agreement(k: Any) -> Value:
            probability = prediction.probability(k)
            return where((probability > low) & (probability < high), targets[k] * probability, 0)

        for k in self.program.range(self.classes):
            targets[k] += (1 - beta) * (clamped(k) - targets[k])
        disagreement = 1 - prediction.sum(lambda k: targets[k] * clamped(k))
        pull = lam / disagreement
        push = 1 + pull * prediction.sum(unclamped_agreement)
        loss = lam * maths.log(disagreement) - prediction.log_p(labels)
        one = self.program.vector(1)
        return (
            loss,
            lambda k: push * prediction.probability(k) - pull * unclamped_agreement(k) - _at_label(labels, k, one),
        )

    def after(self, batch: Batch) -> None:
        for position in self.program.range(batch.size):
            block, lane = position // self.program.lanes, position % self.program.lanes
            stored = self.all_targets[batch.rows.numbers()[block, lane]]
            for k in self.program.range(self.classes):
                stored[k] = self.targets.numbers()[block, k, lane]


class MixUp(Loss):
    """shares [epoch, step] are the batches' λ, and partners [epoch, sample] the partners' positions in their batch."""

    def before(self, batch: Batch) -> None:
        program, width = self.program, batch.inputs.shape[1]
        self.share = program.argument("shares", FLOAT, ("epochs", "steps"))[batch.epoch, batch.step]
        partners = program.argument("partners", INT, ("epochs", "samples"))[batch.epoch]
        self.other_labels = program.buffer(self.blocks, 1, kind=program.integers)
        others = program.buffer(self.blocks, width)
        for position in program.range(batch.size):
            partner = partners[batch.start + position]
            block, lane = position // program.lanes, position % program.lanes
            from_block, from_lane = partner // program.lanes, partner % program.lanes
            self.other_labels.numbers()[block, 0, lane] = batch.labels.numbers()[from_block, 0, from_lane]
            for column in program.range(width):
                others.numbers()[block, column, lane] = batch.inputs.numbers()[from_block, column, from_lane]
        for block in program.range(self.blocks):
            for column in program.range(width):
                other = others[block, column]
                batch.inputs[block, column] = other + self.share * (batch.inputs[block, column] - other)

    def of(self, batch: Batch, block: Any, prediction: Prediction) -> tuple[Value, Slope]:
        own, other, share = batch.labels[block, 0], self.other_labels[block, 0], self.share
        loss = -(share * prediction.log_p(own) + (1 - share) * prediction.log_p(other))
        return loss, lambda k: prediction.probability(k) - _at_label(own, k, share) - _at_label(other, k, 1 - share)


class CoTeaching(CrossEntropy):
    """kept [task, epoch, 2] is how many samples of a batch are kept: of a full one, and of the last one.

    selected [task, network, sample] is set to 1 for those, and to 0 for the others.
    """

    networks = 2

    def select(self, batch: Batch, softmax: Softmax, network: Any, weights: Array) -> None:
        program = self.program
        is_last = (batch.start + batch.size).equals(program.size("samples"))
        counts = program.argument("kept", INT, ("tasks", "epochs", 2))[batch.task, batch.epoch]
        kept = where(is_last, counts[1], counts[0])
        # Floats of one sign are in the same order as their bits.
        keys = program.buffer(self.blocks, kind=program.integers)
        for block in program.range(self.blocks):
            bits = softmax.of(1 - network, block).log_p(batch.labels[block, 0]).view(INT) & _LARGEST_INT
            keys[block] = where(program.positions(block) < batch.size, bits, _LARGEST_INT)
        cut = self._smallest(keys, kept, bits=31)
        # Samples that tie with the cut are taken in the order of the batch.
        for block in program.range(self.blocks):
            behind = where(keys[block].equals(cut), program.positions(block), _LARGEST_INT)
            keys[block] = where(keys[block] < cut, -1, behind)
        last = self._smallest(keys, kept, bits=(self.blocks * program.lanes).bit_length())
        for block in program.range(self.blocks):
            weights[block] = where(keys[block] <= last, weights[block], 0)
        selected = program.argument("selected", INT, ("tasks", 2, "samples"))[batch.task, network]
        for position in program.range(batch.size):
            block, lane = position // program.lanes, position % program.lanes
            is_kept = keys.numbers()[block, lane] <= last
            selected[batch.rows.numbers()[block, lane]] = is_kept.count()

    def _smallest(self, keys: Array, rank: Value, bits: int) -> Value:
        """The key in position `rank` (from 1) if they were sorted, found bit by bit. Sorting would take longer."""
        found, bit = self.program.variable(0, INDEX), self.program.variable(1 << (bits - 1), INDEX)
        for _ in self.program.range(bits):
            guess, below = found.value | bit.value, self.program.variable(0, INDEX)
            for block in self.program.range(self.blocks):
                below.value += (keys[block] < guess).count()
            found.value = where(below.value < rank, guess, found.value)
            bit.value >>= 1
        return found.value
