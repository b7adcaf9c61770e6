"""Another arrangement of a node's numbers: transposed, sliced, expanded or reshaped. Strides describe them all."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lnray.train.fused.generator.graph import Graph
from lnray.train.fused.generator.nodes import Index, Node, Shape, dense_strides


class Arrangement(NamedTuple):
    """`place` takes an index of the view to one of the base. `same` maps the axes that the two have in common."""

    shape: Shape
    place: Callable[[Index], Index]
    same: dict[int, int]
    rough: set[int]


def arrangement(base: Shape, base_strides: Shape, shape: Shape, strides: Shape, offset: int = 0) -> Arrangement:
    """The strides are those of torch's tensors, of which the base fills its storage."""

    def split(flat: int) -> Index:
        return tuple(flat // stride % size if size > 1 else 0 for size, stride in zip(base, base_strides, strict=True))

    start = split(offset)
    steps = {axis: split(strides[axis]) for axis, size in enumerate(shape) if size > 1 and strides[axis]}
    terms = [{axis: step[own] for axis, step in steps.items() if step[own]} for own in range(len(base))]
    ends = [start[own] + sum(step * (shape[axis] - 1) for axis, step in terms[own].items()) for own in range(len(base))]
    if any(end >= size for end, size in zip(ends, base, strict=True)):  # it runs on from one row into the next
        return Arrangement(
            shape, lambda index: split(sum((index[axis] * strides[axis] for axis in steps), offset)), {}, set(steps)
        )
    same = {
        axis: own
        for axis, step in steps.items()
        if sum(step) == 1 and len(terms[own := step.index(1)]) == 1 and not start[own]
    }
    whole = {own: axis for axis, own in same.items()}

    def place(index: Index) -> Index:
        return tuple(
            index[whole[own]] if own in whole else sum((index[axis] * step for axis, step in moves.items()), start[own])
            for own, moves in enumerate(terms)
        )

    return Arrangement(shape, place, same, steps.keys() - same.keys())


def viewed(graph: Graph, base: Node, view: Arrangement) -> Node:
    if view.shape == base.shape and all(
        view.same.get(axis) == axis for axis, size in enumerate(base.shape) if size > 1
    ):
        return base
    moving = math.prod(view.shape[axis] for axis in (*view.same, *view.rough))
    node = graph.node(view.shape, [base], lambda index: graph.at(base, view.place(index)), rough=view.rough)
    node.lane = next((axis for axis, own in view.same.items() if own == base.lane), None)
    node.repeats, node.limit = node.size // moving, base.limit
    node.rearrange = lambda other: viewed(graph, other, view)
    node.exponential = base.exponential and node.rearrange(base.exponential)
    return node


def strided(graph: Graph, base: Node, shape: Shape, strides: Sequence[int]) -> Node:
    return viewed(graph, base, arrangement(base.shape, dense_strides(base.shape), shape, tuple(strides)))


def reshaped(graph: Graph, base: Node, shape: Shape) -> Node:
    return strided(graph, base, shape, dense_strides(shape))


def broadcast(graph: Graph, base: Node, shape: Shape) -> Node:
    strides = [stride * (size > 1) for size, stride in zip(base.shape, dense_strides(base.shape), strict=True)]
    return strided(graph, base, shape, ([0] * len(shape) + strides)[len(strides) :])
