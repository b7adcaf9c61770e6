"""One update of a network's weights, as torch.optim makes it. All arrays here are of vectors."""

from lnray.train.fused.language import maths
from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import Array


def clip(program: Program, gradient: Array) -> None:
    squares = program.variable(0)
    for position in program.range(gradient.shape[0]):
        squares.value += gradient[position] * gradient[position]
    norm = maths.total(squares.value).call("sqrt")
    factor = maths.at_most(program.setting("clip_norm") / (norm + 1e-6), 1)
    for position in program.range(gradient.shape[0]):
        gradient[position] *= factor


def adam(program: Program, weights: Array, gradient: Array, moments: Array, rates: Array) -> None:
    """rates holds this step's learning rate over 1 − β₁ᵗ, then 1 − β₁, then 1/√(1 − β₂ᵗ)."""
    decay, means, squares = program.setting("weight_decay"), moments[0], moments[1]
    rate, freshness, correction = rates[0], rates[1], rates[2]
    for position in program.range(weights.shape[0]):
        slope = gradient[position] + decay * weights[position]
        mean = means[position] + freshness * (slope - means[position])
        square = 0.999 * squares[position] + 0.001 * slope * slope
        means[position], squares[position] = mean, square
        weights[position] -= rate * mean / (square.call("sqrt") * correction + 1e-8)


def sgd(program: Program, weights: Array, gradient: Array, moments: Array, rates: Array, *, nesterov: bool) -> None:
    """rates starts with this step's learning rate."""
    decay, momentum = program.setting("weight_decay"), program.setting("momentum")
    rate, velocities = rates[0], moments[0]
    for position in program.range(weights.shape[0]):
        slope = gradient[position] + decay * weights[position]
        velocity = momentum * velocities[position] + slope
        velocities[position] = velocity
        weights[position] -= rate * (slope + momentum * velocity if nesterov else velocity)
