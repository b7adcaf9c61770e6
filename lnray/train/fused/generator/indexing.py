"""Reading and writing at positions that other tensors hold, sorting, and joining."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lnray.train.fused.generator.elementwise import each, holds
from lnray.train.fused.generator.graph import Graph
from lnray.train.fused.generator.nodes import Index, Memory, Node, Shape, changed
from lnray.train.fused.generator.views import broadcast, reshaped
from lnray.train.fused.language.values import FLOAT, INT, Value, where
from lnray.train.fused.tracing.tape import Untraceable, View

_LARGEST_INT = 2**31 - 1


class Places(NamedTuple):
    """For each index of `shape`, `place` gives one of another tensor. It reads the `nodes`, and takes no Lanes."""

    shape: Shape
    place: Callable[[Index], Index]
    nodes: Sequence[Node] = ()
    lane: int | None = None


class Update(NamedTuple):
    """Values to be written at some places of a tensor, or added there."""

    places: Places
    values: Node
    adds: bool = False


def _checked(graph: Graph, positions: Node, length: int) -> Node:
    """Positions that lie within an axis. Any that don't are a fault, which ends the use of the kernel."""
    if positions.limit and positions.limit <= length:
        return positions
    if positions.rearrange and positions.repeats and positions.repeats * positions.inputs[0].size == positions.size:
        return positions.rearrange(_checked(graph, positions.inputs[0], length))  # each once, however often it is shown

    def check() -> None:
        for index in graph.loops(positions.shape, graph.lane_of(positions), positions.cost):
            at = graph.at(positions, index)
            graph.faults.value += graph.within(index, positions.shape, where((at >= 0) & (at < length), 0, 1), 0)

    graph.effect([positions], check)
    safe = graph.stored(each(graph, lambda at: where((at >= 0) & (at < length), at, 0), positions))
    safe.limit = length
    return safe


def _position(graph: Graph, positions: Node, index: Index) -> Value:
    return graph.at(positions, index).first().whole()


def _along(graph: Graph, length: int, axis: int, positions: Node) -> Places:
    """As in gather and scatter."""
    positions = _checked(graph, positions, length)

    def place(index: Index) -> Index:
        return changed(index, axis, _position(graph, positions, index))

    return Places(positions.shape, place, [positions], positions.lane)


def _indexed(graph: Graph, shape: Shape, indices: Sequence[Node | None]) -> Places:
    """As in x[:, rows, columns]."""
    given = {axis: node for axis, node in enumerate(indices) if node}
    for axis, node in given.items():
        wrapped = node if node.limit else each(graph, lambda at, size: where(at < 0, at + size, at), node, shape[axis])
        given[axis] = _checked(graph, wrapped, shape[axis])
    common: Shape = np.broadcast_shapes(*(node.shape for node in given.values()))
    given = {axis: broadcast(graph, node, common) for axis, node in given.items()}
    start = min(given) if max(given) - min(given) < len(given) else 0
    others = [size for axis, size in enumerate(shape) if axis not in given]

    def place(index: Index) -> Index:
        own, rest = index[start : start + len(common)], iter((*index[:start], *index[start + len(common) :]))
        return tuple(_position(graph, given[axis], own) if axis in given else next(rest) for axis in range(len(shape)))

    lane = next((start + node.lane for node in given.values() if node.lane is not None), None)
    return Places((*others[:start], *common, *others[start:]), place, list(given.values()), lane)


def _taken(graph: Graph, source: Node, places: Places) -> Node:
    def fill(memory: Memory) -> None:
        for index in graph.loops(places.shape, memory.lane, 0 if source.memory else source.cost, by_lanes=False):
            memory[index] = graph.at(source, places.place(index))

    return graph.node(places.shape, [source, *places.nodes], fill=fill, lane=places.lane, limit=source.limit)


def updated(graph: Graph, base: Node, update: Update, *, in_place: bool = False) -> Node:
    places = update.places
    values = broadcast(graph, graph.stored(update.values), places.shape)

    def fill(memory: Memory) -> None:
        for index in graph.loops(places.shape, graph.lane_of(values), 0, by_lanes=False):
            place, value = places.place(index), graph.at(values, index)
            memory[place] = memory[place] + value if update.adds else value

    inputs = [base, values, *places.nodes]
    return graph.node(base.shape, inputs, fill=fill, lane=base.lane, updates=base, keeps_tables=not in_place)


def _gather(graph: Graph, out: View, source: Node, axis: int, positions: Node, sparse_grad: bool = False) -> Node:
    axis, lane = axis % len(source.shape), source.lane
    length = source.shape[axis]
    if lane is None or lane == axis or positions.shape[lane] == 1:
        return _taken(graph, source, _along(graph, length, axis, positions))
    positions = _checked(graph, positions, length)

    def fill(memory: Memory) -> None:
        """Each lane keeps what it wants as the axis goes by, which is faster than fetching lane by lane."""
        cost = 0 if source.memory else source.cost
        for index in graph.loops(positions.shape, lane, (cost + 1) * length):
            wanted, found = graph.at(positions, index), graph.program.variable(0)
            for (at,) in graph.loops((length,), None, cost):
                found.value = where(wanted.equals(at), graph.at(source, changed(index, axis, at)), found.value)
            memory[index] = found.value

    return graph.node(positions.shape, [source, positions], fill=fill, lane=lane)


def _scatter(adds: bool, graph: Graph, out: View, base: Node, axis: int, positions: Node, values: Node) -> Any:
    axis %= len(base.shape)
    if values.shape and values.shape != positions.shape:
        raise Untraceable("it scatters only some of its values", "Give the values the shape of the index")
    if positions.shape != changed(base.shape, axis, 1) or positions.size == 1:
        return Update(_along(graph, base.shape[axis], axis, positions), values, adds)

    def chosen(old: Value, wanted: Value, at: Value, value: Value) -> Value:
        return where(wanted.equals(at), old + value if adds else value, old)

    along = graph.node(base.shape, (), lambda index: graph.position(index[axis]))
    return each(graph, chosen, base, _checked(graph, positions, base.shape[axis]), along, values, cost=2)


def _index_put(graph: Graph, out: View, base: Node, indices: Any, values: Node, adds: bool = False) -> Update:
    return Update(_indexed(graph, base.shape, indices), values, adds)


def masked_put(graph: Graph, out: View, base: Node, indices: Any, value: Node, adds: bool = False) -> Node:
    """x[mask] = value"""
    *before, mask = indices
    if any(before) or value.size > 1:
        raise Untraceable("it writes to the rows that a mask selects", "Use torch.where")
    mask = reshaped(graph, mask, (*mask.shape, *[1] * (len(base.shape) - len(before) - len(mask.shape))))
    return each(graph, lambda old, truth, new: where(holds(truth), old + new if adds else new, old), base, mask, value)


def _on_axis(graph: Graph, x: Node, axis: int, positions: Node) -> Places:
    return _indexed(graph, x.shape, [None] * (axis % len(x.shape)) + [reshaped(graph, positions, (positions.size,))])


def _index_update(adds: bool, graph: Graph, out: View, base: Node, axis: int, positions: Node, values: Node) -> Update:
    return Update(_on_axis(graph, base, axis, positions), values, adds)


def _ranks(graph: Graph, x: Node, axis: int, descending: bool) -> Node:
    """How many numbers come before each. Of equal ones, the first comes first. Counting is faster than sorting."""
    program, length = graph.program, x.shape[axis]

    def key(number: Value) -> Value:
        """Integers in the order of the floats."""
        bits = ((-number if descending else number) + 0.0).view(INT)
        return (bits ^ ((bits >> 31) & _LARGEST_INT)).view(FLOAT)

    def fill(memory: Memory) -> None:
        for index in graph.loops(x.shape, axis, 1_000):
            own, at = graph.at(keys, index).view(INT), index[axis]
            count = program.variable(0, program.integers)
            for block in program.range(math.ceil(length / program.lanes)):
                bound = own + (program.vector(block, program.integers) < at.block).ones()
                for lane in range(program.lanes):
                    other = keys.memory[changed(index, axis, block * program.lanes + lane)].view(INT)  # type: ignore[index]
                    count.value += (other < bound).ones()
            for lane in range(program.lanes):
                is_tied = own.lanes([lane] * program.lanes).equals(own) & (program.positions(0) > lane)
                count.value += is_tied.ones()
            memory[index] = program.vector(count.value)

    last = program.vector(_LARGEST_INT, program.integers).view(FLOAT)
    keys = graph.stored(each(graph, key, x), axis, padded=last)
    return graph.node(x.shape, [keys], fill=fill, lane=axis, limit=length)


def _sort(graph: Graph, out: View, x: Node, dim: int = -1, descending: bool = False) -> tuple[Node, Node]:
    axis = dim % len(x.shape)
    if x.shape[axis] > 2**13:
        raise Untraceable("it sorts very many numbers at each step", "Sort them in begin_epoch")
    along = graph.node(x.shape, (), lambda index: graph.position(index[axis]), lane=x.lane)
    places = _along(graph, x.shape[axis], axis, _ranks(graph, x, axis, descending))
    order = updated(graph, along, Update(places, along))
    order.limit = x.shape[axis]
    return _gather(graph, out, x, axis, order), order


def _cat(graph: Graph, out: View, parts: Sequence[Node], axis: int = 0) -> Node:
    axis %= len(out.shape)
    lane = next((part.lane for part in parts if part.lane is not None), None)

    def fill(memory: Memory) -> None:
        start = 0
        for part in parts:
            for index in graph.loops(part.shape, memory.lane, part.cost, by_lanes=memory.lane != axis):
                memory[changed(index, axis, index[axis] + start)] = graph.at(part, index)
            start += part.shape[axis]

    return graph.node(out.shape, parts, fill=fill, lane=lane)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "gather": _gather,
    "index": lambda graph, out, x, indices: _taken(graph, x, _indexed(graph, x.shape, indices)),
    "index_select": lambda graph, out, x, axis, positions: _taken(graph, x, _on_axis(graph, x, axis, positions)),
    "scatter": partial(_scatter, False),
    "scatter_add": partial(_scatter, True),
    "index_put": _index_put,
    "_index_put_impl": lambda *arguments: _index_put(*arguments[:6]),
    "index_copy": partial(_index_update, False),
    "index_add": partial(_index_update, True),
    "sort": _sort,
    "cat": _cat,
}
