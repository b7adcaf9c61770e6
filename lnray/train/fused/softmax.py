"""A network's predicted probabilities for a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lnray.train.fused.language import maths
from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import Array, Value, where


@dataclass(frozen=True)
class Prediction:
    """The softmax of one block of samples. shifted [class] are the logits less their largest."""

    program: Program
    shifted: Array
    exponentials: Array
    inverse_total: Value
    log_total: Value

    def probability(self, k: Any) -> Value:
        return self.exponentials[k] * self.inverse_total

    def log_probability(self, k: Any) -> Value:
        return self.shifted[k] - self.log_total

    def log_p(self, labels: Value) -> Value:
        """The log probability of each sample's label."""
        found = self.program.variable(0)
        for k in self.program.range(self.shifted.shape[0]):
            found.value = where(labels.equals(k), self.shifted[k], found.value)
        return found.value - self.log_total

    def sum(self, term: Callable[[Any], Value]) -> Value:
        """Σ term(k) over the classes."""
        total = self.program.variable(0)
        for k in self.program.range(self.shifted.shape[0]):
            total.value += term(k)
        return total.value


class Softmax:
    """Working space for the softmax of logits [network, block, class], which it shifts in place."""

    def __init__(self, program: Program, logits: Array) -> None:
        self.program, self.logits = program, logits
        self.exponentials = program.buffer(*logits.shape)
        self.inverse_totals = program.buffer(*logits.shape[:2])
        self.log_totals = program.buffer(*logits.shape[:2])

    def compute(self, network: Any) -> None:
        program, logits, exponentials = self.program, self.logits[network], self.exponentials[network]
        blocks, classes = logits.shape
        for tile in program.tiles(blocks, 8):
            peaks = [program.variable(logits[block, 0]) for block in tile]
            for k in program.range(classes):
                for block, peak in zip(tile, peaks, strict=True):
                    peak.value = maths.at_least(peak.value, logits[block, k])
            for k in program.range(classes):
                for block, peak in zip(tile, peaks, strict=True):
                    logits[block, k] -= peak.value
        program.map(maths.exp, logits, exponentials)
        for tile in program.tiles(blocks, 8):
            totals = [program.variable(0) for _ in tile]
            for k in program.range(classes):
                for block, total in zip(tile, totals, strict=True):
                    total.value += exponentials[block, k]
            for block, total in zip(tile, totals, strict=True):
                self.inverse_totals[network, block] = 1 / total.value
                self.log_totals[network, block] = total.value
        program.map(maths.log, self.log_totals[network], self.log_totals[network])

    def of(self, network: Any, block: Any) -> Prediction:
        at = network, block
        return Prediction(
            self.program, self.logits[at], self.exponentials[at], self.inverse_totals[at], self.log_totals[at]
        )
