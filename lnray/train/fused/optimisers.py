"""One update of some weights, as torch.optim makes it. The weights, gradients and moments are arrays of vectors."""

from typing import Any, NamedTuple

import numpy as np

from lnray.train.fused.language import maths
from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import Array


class Rates(NamedTuple):
    """What an optimiser is told at each step. The defaults move nothing, and leave the gradient as the first moment."""

    rate: Any = 0
    """For Adam, over 1 − β₁ᵗ."""
    decay: Any = 0
    momentum: Any = 0
    freshness: Any = 1
    """1 − β₁"""
    square_freshness: Any = 1
    """1 − β₂"""
    correction: Any = 1
    """1/√(1 − β₂ᵗ)"""
    epsilon: Any = 1
    norm: Any = np.inf
    """The most that the gradient may have."""

    @classmethod
    def of(cls, group: dict[str, Any], taken: np.ndarray) -> "Rates":
        """From one of torch's parameter groups, at the steps `taken` [epoch, step], which count from 1."""
        if "betas" not in group:
            return cls(group["lr"], group["weight_decay"], group["momentum"])
        first, second = group["betas"]
        rate, correction = group["lr"] / (1 - first**taken), (1 - second**taken) ** -0.5
        return cls(rate, group["weight_decay"], 0, 1 - first, 1 - second, correction, group["eps"])

    def table(self, shape: tuple[int, ...]) -> np.ndarray:
        """[epoch, step, rate]"""
        table = np.empty((*shape, RATES), np.float32)
        with np.errstate(over="ignore"):
            for position, values in enumerate(self):
                table[..., position] = values
        return table


RATES = len(Rates._fields)


def kind_of(group: dict[str, Any]) -> str:
    return "adam" if "betas" in group else "nesterov" if group["nesterov"] else "sgd"


def clip(program: Program, gradient: Array, rates: Array) -> None:
    squares = program.variable(0)
    for position in program.range(gradient.shape[0]):
        squares.value += gradient[position] * gradient[position]
    norm = maths.total(squares.value).call("sqrt")
    factor = maths.at_most(rates[Rates._fields.index("norm")] / (norm + 1e-6), 1)
    for position in program.range(gradient.shape[0]):
        gradient[position] *= factor


def update(program: Program, kind: str, weights: Array, gradient: Array, moments: Array, rates: Array) -> None:
    own, means, squares = Rates(*(rates[position] for position in range(RATES))), moments[0], moments[1]
    for position in program.range(gradient.shape[0]):
        slope = gradient[position] + own.decay * weights[position]
        if kind == "adam":
            mean = means[position] + own.freshness * (slope - means[position])
            square = squares[position] + own.square_freshness * (slope * slope - squares[position])
            squares[position] = square
            change = mean / (square.call("sqrt") * own.correction + own.epsilon)
        else:
            mean = own.momentum * means[position] + slope
            change = slope + own.momentum * mean if kind == "nesterov" else mean
        means[position] = mean
        weights[position] -= own.rate * change
