"""Operations along an axis: sums, extremes and the softmax."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lnray.train.fused.generator.elementwise import PRODUCT, SLOW, each, holds, maximum, minimum
from lnray.train.fused.generator.graph import Graph
from lnray.train.fused.generator.nodes import Memory, Node
from lnray.train.fused.language import maths
from lnray.train.fused.language.values import Value, where
from lnray.train.fused.tracing.tape import View

Axes = Sequence[int] | int | None


def reduced(graph: Graph, x: Node, axes: Axes, combine: Any = operator.add, start: float = 0) -> Node:
    """The axes stay, with a length of 1. No axes mean all."""
    listed = [axes] if isinstance(axes, int) else axes or range(len(x.shape))
    gone = {axis % len(x.shape) for axis in listed} if x.shape else set()
    outer = tuple(1 if axis in gone else size for axis, size in enumerate(x.shape))
    inner = tuple(size if axis in gone else 1 for axis, size in enumerate(x.shape))
    if outer == x.shape:
        return x
    lane = graph.lane_of(x)
    kept_lane = None if lane in gone else lane

    def fill(memory: Memory) -> None:
        cost = 0 if x.memory else x.cost
        for kept in graph.loops(outer, kept_lane, (cost + 1) * math.prod(inner)):
            total = graph.program.variable(start)
            for moving in graph.loops(inner, lane if lane in gone else None, cost):
                index = tuple(moving[axis] if axis in gone else kept[axis] for axis in range(len(outer)))
                total.value = combine(total.value, graph.within(moving, inner, graph.at(x, index), start))
            memory[kept] = maths.total(total.value, combine) if lane in gone else total.value

    return graph.node(outer, [x], fill=fill, lane=kept_lane)


def _reduction(combine: Any, start: float) -> Callable[..., Node]:
    return lambda graph, out, x, axes=None, keepdim=False: reduced(graph, x, axes, combine, start)


def _mean(graph: Graph, out: View, x: Node, axes: Axes = None, keepdim: bool = False) -> Node:
    total = reduced(graph, x, axes)
    return each(graph, operator.truediv, total, x.size // total.size, cost=PRODUCT)


def _extreme(sign: int, graph: Graph, out: View, x: Node, axis: int | None = None, keepdim: bool = False) -> Any:
    """The largest or the smallest, and the first position that has it."""
    best = reduced(graph, x, axis, maximum if sign > 0 else minimum, -sign * math.inf)
    if axis is None:
        return best
    length = x.shape[axis]
    positions = graph.node(x.shape, (), lambda index: graph.position(index[axis]))
    candidates = each(graph, lambda own, best, at: where(own.equals(best), at, length - 1), x, best, positions)
    first = reduced(graph, candidates, axis, maths.at_most, length - 1)
    first.limit = length
    return best, first


def _peak(graph: Graph, x: Node, axes: Axes) -> Node:
    return reduced(graph, x, axes, maths.at_least, -math.inf)  # a NaN shows in x less its peak


def _softmax_parts(graph: Graph, x: Node, axis: int) -> tuple[Node, Node]:
    """The log probabilities and the probabilities."""
    shifted = each(graph, operator.sub, x, _peak(graph, x, axis))
    powers = each(graph, maths.small_exp, shifted, cost=SLOW)
    total = reduced(graph, powers, axis)
    logs = each(graph, operator.sub, shifted, each(graph, maths.log, total, cost=SLOW))
    logs.exponential = each(
        graph, operator.mul, powers, each(graph, lambda x: 1 / x, total, cost=PRODUCT), cost=PRODUCT
    )
    return logs, logs.exponential


def _logsumexp(graph: Graph, out: View, x: Node, axes: Axes, keepdim: bool = False) -> Node:
    peak = each(graph, lambda peak: where(abs(peak) < math.inf, peak, 0), _peak(graph, x, axes))
    total = reduced(graph, each(graph, lambda x, peak: maths.exp(x - peak), x, peak, cost=SLOW), axes)
    return each(graph, lambda total, peak: maths.log(total) + peak, total, peak, cost=SLOW)


def _softmax_backward(graph: Graph, out: View, slopes: Node, shares: Node, axis: int, dtype: Any) -> Node:
    mean = reduced(graph, each(graph, operator.mul, slopes, shares, cost=PRODUCT), axis)
    return each(graph, lambda slope, share, mean: share * (slope - mean), slopes, shares, mean, cost=PRODUCT)


def _log_softmax_backward(graph: Graph, out: View, slopes: Node, logs: Node, axis: int, dtype: Any) -> Node:
    shares = logs.exponential or each(graph, maths.exp, logs, cost=SLOW)
    total = reduced(graph, slopes, axis)
    return each(graph, lambda slope, share, total: slope - share * total, slopes, shares, total, cost=PRODUCT)


def _any(found: Value, truth: Value) -> Value:
    return where(holds(truth), 1, found)


def _all(found: Value, truth: Value) -> Value:
    return where(holds(truth), found, 0)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "sum": _reduction(operator.add, 0),
    "amax": _reduction(maximum, -math.inf),
    "amin": _reduction(minimum, math.inf),
    "any": _reduction(_any, 0),
    "all": _reduction(_all, 1),
    "mean": _mean,
    "max": partial(_extreme, 1),
    "min": partial(_extreme, -1),
    "argmax": lambda *arguments: _extreme(1, *arguments)[1],
    "argmin": lambda *arguments: _extreme(-1, *arguments)[1],
    "logsumexp": _logsumexp,
    "_log_softmax": lambda graph, out, x, axis, widens: _softmax_parts(graph, x, axis)[0],
    "_softmax": lambda graph, out, x, axis, widens: _softmax_parts(graph, x, axis)[1],
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
}
