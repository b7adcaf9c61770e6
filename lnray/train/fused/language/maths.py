"""Elementary functions of vectors. They are polynomials, since the C library takes one number at a time.

Each is good to about two parts in ten million, and gives NaN for NaN.
"""

import math
import operator
from collections.abc import Callable, Sequence

from lnray.train.fused.language.values import FLOAT, INT, Number, Value, where

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LOG2_E = math.log2(math.e)

_POWER_OF_TWO = (1.0, 0.693146978, 0.24022242, 0.0555073375, 0.00967151585, 0.0013264736)
"""2^x for x within ±1/2, fitted for the least relative error. The constant term makes exp(0) exactly 1."""


def at_least(x: Value, bound: Number) -> Value:
    return where(x < bound, bound, x)


def at_most(x: Value, bound: Number) -> Value:
    return where(x > bound, bound, x)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def _power_of_two(x: Value) -> Value:
    """For x up to 128, where it is infinite. Below −126.5 it is 0."""
    x = at_least(x, -_EXPONENT_BIAS)
    # A float this large has no room for a fraction, so adding it rounds x, and leaves the exponent in the last bits.
    rounder = 1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS
    shifted = x + rounder
    fraction = x - (shifted - rounder)
    whole_power = (shifted.view(INT) << _MANTISSA_BITS).view(FLOAT)
    return _polynomial(fraction, _POWER_OF_TWO) * whole_power


def small_exp(x: Value) -> Value:
    """For x up to 88."""
    return _power_of_two(x * _LOG2_E)


def exp(x: Value) -> Value:
    return _power_of_two(at_most(x * _LOG2_E, _EXPONENT_BIAS + 1))


def expm1(x: Value) -> Value:
    """exp(x) − 1, without losing the digits of a small x."""
    series = x * _polynomial(x, [1 / math.factorial(power) for power in range(1, 7)])
    return where(abs(x) < 0.25, series, exp(x) - 1)


def tanh(x: Value) -> Value:
    """As 2·sigmoid(2x) − 1, like the torch stack."""
    return 2 / (1 + _power_of_two(at_most(x * (-2 * _LOG2_E), 64))) - 1


def relu(x: Value) -> Value:
    return at_least(x, 0)


def positive_log(x: Value) -> Value:
    """For finite x above 0."""
    # x = mantissa · 2^exponent, with the mantissa between √½ and √2.
    root_half = 0x3F3504F3
    exponent = (x.view(INT) - root_half) >> _MANTISSA_BITS
    mantissa = (x.view(INT) - (exponent << _MANTISSA_BITS)).view(FLOAT)
    ratio = (mantissa - 1) / (mantissa + 1)
    return ratio * _polynomial(ratio * ratio, [2 / power for power in (1, 3, 5, 7)]) + exponent * math.log(2)


def is_positive(x: Value) -> Value:
    return (x > 0) & (x < math.inf)


def log(x: Value) -> Value:
    return where(is_positive(x), positive_log(x), where(x.equals(0), -math.inf, where(x < 0, math.nan, x)))


def log1p(x: Value) -> Value:
    """log(1 + x), without losing the digits of a small x."""
    series = x * _polynomial(-x, [1 / power for power in range(1, 7)])
    return where(abs(x) < 1 / 16, series, log(1 + x))


def power(x: Value, y: Value) -> Value:
    size = where(y.equals(0) | x.equals(1), 1, exp(y * log(abs(x))))
    half = y / 2
    signed = where(half.equals(half.call("floor")), size, where(y.equals(y.call("floor")), -size, math.nan))
    return where(x < 0, signed, size)


def _unzips(lanes: int) -> list[tuple[list[int], list[int]]]:
    """Ways to deal two vectors' lanes into even and odd: twice within groups of four, which is quick, then by group."""
    inside = [group + other + lane for group in range(0, lanes, 4) for other in (0, lanes) for lane in (0, 2)]
    across = [group + lane for group in range(0, 2 * lanes, 8) for lane in range(4)]
    steps = [(inside, 1)] * 2 + [(across, 4)] * (lanes.bit_length() - 3)
    return [(evens, [lane + step for lane in evens]) for evens, step in steps]


def transposed(square: Sequence[Value]) -> list[Value]:
    """Takes as many vectors as each has lanes. Lane j of vector i goes to lane i of vector j."""
    level = list(square)
    for halves in _unzips(len(square)):
        pairs = list(zip(level[::2], level[1::2], strict=True))
        level = [left.lanes(chosen, right) for chosen in halves for left, right in pairs]
    return level


def sums(vectors: Sequence[Value]) -> list[Value]:
    """The total of each vector's lanes, packed into vectors in order. Adding many at once shares the shuffles."""
    level = list(vectors)
    for evens, odds in _unzips(vectors[0].raw.type.count):
        level += level[-1:] * (len(level) % 2)
        pairs = zip(level[::2], level[1::2], strict=True)
        level = [left.lanes(evens, right) + left.lanes(odds, right) for left, right in pairs]
    return level


def total(vector: Value, combine: Callable[[Value, Value], Value] = operator.add) -> Value:
    """The sum of a vector's lanes, in every lane."""
    lanes = vector.raw.type.count
    for bit in range(lanes.bit_length() - 1):
        vector = combine(vector, vector.lanes([lane ^ (1 << bit) for lane in range(lanes)]))
    return vector
