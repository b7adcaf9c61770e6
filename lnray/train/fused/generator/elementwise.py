"""Operations on each number by itself, and those that make a tensor from nothing. The names are torch's."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lnray.train.fused.generator.graph import CHEAP, Graph
from lnray.train.fused.generator.nodes import Index, Node, Shape
from lnray.train.fused.generator.views import broadcast
from lnray.train.fused.language import maths
from lnray.train.fused.language.values import Value, where
from lnray.train.fused.tracing.tape import View

PRODUCT, SLOW = CHEAP + 1, 20


def each(graph: Graph, function: Callable[..., Value], *arguments: Any, cost: int = 1, **keywords: Any) -> Node:
    """The function of the nodes' numbers, broadcast as in NumPy. Other arguments are passed as they are."""
    given = dict(enumerate(arguments)) | keywords
    shape: Shape = np.broadcast_shapes(*(value.shape for value in given.values() if isinstance(value, Node)))
    nodes = {key: broadcast(graph, value, shape) for key, value in given.items() if isinstance(value, Node)}

    def formula(index: Index) -> Value:
        values = given | {key: graph.at(node, index) for key, node in nodes.items()}
        return function(*(values[key] for key in range(len(arguments))), **{key: values[key] for key in keywords})

    lanes = [node.lane for node in nodes.values() if node.lane is not None]
    return graph.node(shape, list(nodes.values()), formula, cost=cost, lane=next(iter(lanes), None))


def holds(truth: Value) -> Value:
    return ~truth.equals(0)


def _truth(condition: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *values: where(condition(*values), 1, 0)


def maximum(x: Value, y: Value) -> Value:
    """NaN wins, as in torch."""
    return where(y.equals(y), maths.at_least(x, y), y)


def minimum(x: Value, y: Value) -> Value:
    return where(y.equals(y), maths.at_most(x, y), y)


def _clamp(x: Value, min: Any = None, max: Any = None) -> Value:
    x = x if min is None else maths.at_least(x, min)
    return x if max is None else maths.at_most(x, max)


def _divide(x: Value, y: Value, rounding_mode: str | None = None) -> Value:
    return (x / y).call(rounding_mode) if rounding_mode else x / y


def _sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, 0))


def _tanh(x: Value) -> Value:
    fallen = maths.expm1(-2 * abs(x))
    return _sign(x) * -fallen / (fallen + 2)


def _lerp(start: Value, end: Value, weight: Value) -> Value:
    return where(weight < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight))


def _add(x: Value, y: Value, alpha: Value | None = None) -> Value:
    return x + (y if alpha is None else alpha * y)


_PLAIN: dict[str, Callable[..., Value]] = {
    "add": _add,
    "sub": lambda x, y, alpha=None: _add(x, -y, alpha),
    "rsub": lambda x, y, alpha=None: _add(y, -x, alpha),
    "neg": operator.neg,
    "abs": abs,
    "relu": maths.relu,
    "sign": _sign,
    "sgn": _sign,
    "maximum": maximum,
    "minimum": minimum,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, max: _clamp(x, max=max),
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "hardtanh_backward": lambda slope, x, low, high: where((x <= low) | (x >= high), 0, slope),
    "threshold_backward": lambda slope, x, threshold: where(x <= threshold, 0, slope),
    "where": lambda truth, then, otherwise: where(holds(truth), then, otherwise),
    "masked_fill": lambda x, truth, value: where(holds(truth), value, x),
    **{name: partial(Value.call, intrinsic=name) for name in ("floor", "ceil", "trunc")},
    "round": lambda x: x.call("rint"),
}
_TRUTHS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "eq": Value.equals,
    "ne": lambda x, y: ~x.equals(y),
    "isnan": lambda x: ~x.equals(x),
    "isinf": lambda x: abs(x).equals(math.inf),
    "logical_not": lambda x: x.equals(0),
    "logical_and": lambda x, y: holds(x) & holds(y),
    "logical_or": lambda x, y: holds(x) | holds(y),
    "logical_xor": lambda x, y: holds(x) ^ holds(y),
}
_PRODUCTS: dict[str, Callable[..., Value]] = {
    "mul": operator.mul,
    "div": _divide,
    "floor_divide": partial(_divide, rounding_mode="floor"),
    "remainder": lambda x, y: x - y * _divide(x, y, "floor"),
    "reciprocal": lambda x: 1 / x,
    "sqrt": lambda x: x.call("sqrt"),
    "rsqrt": lambda x: 1 / x.call("sqrt"),
    "lerp": _lerp,
    "sigmoid_backward": lambda slope, y: slope * (1 - y) * y,
    "tanh_backward": lambda slope, y: slope * (1 - y * y),
}
_SLOW: dict[str, Callable[..., Value]] = {
    "exp2": lambda x: maths.exp(x * math.log(2)),
    "expm1": maths.expm1,
    "log": maths.log,
    "log2": lambda x: maths.log(x) * math.log2(math.e),
    "log10": lambda x: maths.log(x) * math.log10(math.e),
    "log1p": maths.log1p,
    "xlogy": lambda x, y: where(x.equals(0) & y.equals(y), 0, x * maths.log(y)),
    "sigmoid": lambda x: 1 / (1 + maths.exp(-x)),
    "tanh": _tanh,
    "sinh": lambda x: (maths.expm1(x) - maths.expm1(-x)) / 2,
    "cosh": lambda x: (maths.exp(x) + maths.exp(-x)) / 2,
}


def _lowering(function: Callable[..., Value], cost: int) -> Callable[..., Node]:
    return lambda graph, out, *arguments, **keywords: each(graph, function, *arguments, cost=cost, **keywords)


def _exp(graph: Graph, out: View, x: Node) -> Node:
    return x.exponential or each(graph, maths.exp, x, cost=SLOW)


def _pow(graph: Graph, out: View, base: Node, exponent: Node) -> Node:
    """Squares are common, and the exponent is not known until the program runs."""
    program = graph.program

    def either(condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        found = program.variable(0)
        for in_all_lanes in program.either(condition.count().equals(program.lanes)):
            found.value = then() if in_all_lanes else otherwise()
        return found.value

    def power(x: Value, y: Value) -> Value:
        def general() -> Value:
            return either(maths.is_positive(x), lambda: maths.exp(y * maths.positive_log(x)), lambda: maths.power(x, y))

        found = either(y.equals(1) | y.equals(2), lambda: where(y.equals(2), x * x, x), general)
        return found.call("rint") if out.dtype.startswith("int") else found

    return each(graph, power, base, exponent, cost=10 * SLOW)


def converted(graph: Graph, out: View, x: Node, dtype: str) -> Node:
    """From a tensor of `dtype` to one of the shape and type of `out`."""
    if out.dtype == "bool" and dtype != "bool":
        x = each(graph, _truth(holds), x)
    elif out.dtype.startswith("int") and dtype.startswith("float"):
        x = each(graph, lambda x: where(abs(x) < 2.0**31, x.call("trunc"), -(2.0**31)), x)
    return broadcast(graph, x, out.shape)


def _arange(graph: Graph, out: View, *bounds: Node) -> Node:
    positions = graph.node(out.shape, (), lambda index: graph.position(index[0]), limit=out.shape[0])
    if len(bounds) == 1:
        return positions
    return each(graph, lambda at, start, end, step=1: start + at * step, positions, *bounds, cost=PRODUCT)


def _filled(graph: Graph, out: View, *arguments: Any) -> Node:
    return broadcast(graph, arguments[-1], out.shape)


def _constant(value: float) -> Callable[..., Node]:
    return lambda graph, out, *arguments: graph.constant(value, out.shape)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: _lowering(function, 1) for name, function in _PLAIN.items()},
    **{name: _lowering(_truth(function), 1) for name, function in _TRUTHS.items()},
    **{name: _lowering(function, PRODUCT) for name, function in _PRODUCTS.items()},
    **{name: _lowering(function, SLOW) for name, function in _SLOW.items()},
    **dict.fromkeys(["full", "full_like", "new_full", "fill", "scalar_tensor"], _filled),
    **dict.fromkeys(["ones", "ones_like", "new_ones"], _constant(1)),
    **dict.fromkeys(["zeros", "zeros_like", "new_zeros", "zero"], _constant(0)),
    **dict.fromkeys(["empty", "empty_like", "new_empty", "new_empty_strided"], _constant(0)),
    "exp": _exp,
    "pow": _pow,
    "arange": _arange,
}
