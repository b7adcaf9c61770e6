"""The nodes of a step, and the loops that compute them.

A formula is written into the loop that uses it. A node gets a loop and memory of its own only if it has no formula, or
if its numbers would be computed again and again.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lnray.train.fused.generator.nodes import Index, Lanes, Memory, Node, Shape, changed, dense_strides, lanes_axis
from lnray.train.fused.language import maths
from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import Array, Value, where

CHEAP = 3
"""A formula up to this cost may be written twice. A product costs more: fused with a sum, it rounds differently."""
_MOST_UNROLLED = 240


class Graph:
    def __init__(self, program: Program, samples: int) -> None:
        self.program, self.samples = program, samples
        self.faults = program.variable(0)
        """Above 0 in some lane if an index was out of range."""
        self._nodes: list[Node] = []
        self._effects: list[Node] = []
        self._computed: dict[Any, tuple[Value, Index]] = {}
        self._spare: dict[int, list[Array]] = defaultdict(list)
        self._owned: dict[Memory, int] = {}

    def node(self, shape: Shape, *arguments: Any, **fields: Any) -> Node:
        self._nodes.append(Node(shape, *arguments, **fields))
        return self._nodes[-1]

    def constant(self, value: Any, shape: Shape = ()) -> Node:
        return self.node(shape, (), lambda index: self.program.vector(value))

    def effect(self, inputs: Sequence[Node], code: Callable[[], None]) -> None:
        """Code that runs at this point of the step. Nodes that no effect needs are left out."""
        self._effects.append(self.node((), inputs, fill=lambda memory: code()))

    def stored(self, node: Node, lane: int | None = None, padded: Any = None) -> Node:
        """A copy in memory, with `padded` in the lanes past the end."""
        lane = node.lane if lane is None else lane
        return self.node(node.shape, [node], fill=lambda memory: self.copy(node, memory, padded), lane=lane)

    def lane_of(self, node: Node) -> int | None:
        if node.lane is not None:
            return node.lane
        axes = [axis for axis, size in enumerate(node.shape) if size > 1]
        return max(axes, key=lambda axis: (node.shape[axis] == self.samples, axis), default=None)

    def at(self, node: Node, index: Index) -> Value:
        """A node's numbers at an index."""
        index = tuple(position if size > 1 else 0 for position, size in zip(index, node.shape, strict=True))
        key = node, self.program.builder.block, *(each if type(each) is int else (id(each),) for each in index)
        if key not in self._computed:
            self._computed[key] = self._compute(node, index), index
        return self._computed[key][0]

    def _compute(self, node: Node, index: Index) -> Value:
        axis, memory = lanes_axis(index), node.memory
        if axis is not None and (axis != memory.lane and memory.strides[axis] if memory else axis in node.rough):
            found = self.program.buffer(1)
            for lane in self.program.range(self.program.lanes):
                position = maths.at_most(index[axis].block * self.program.lanes + lane, node.shape[axis] - 1)
                found.numbers()[0, lane] = self.at(node, changed(index, axis, position)).first()
            return found[0]
        return memory[index] if memory else node.formula(index)  # type: ignore[misc]

    def position(self, position: Any) -> Value:
        """One axis of an index as a number."""
        is_lanes = isinstance(position, Lanes)
        return self.program.vector(self.program.positions(position.block) if is_lanes else position)

    def within(self, index: Index, shape: Shape, value: Value, otherwise: Any) -> Value:
        """The value, with another in the lanes that lie past their axis's end."""
        axis = lanes_axis(index)
        if axis is None or shape[axis] % self.program.lanes == 0:
            return value
        return where(self.program.positions(index[axis].block) < shape[axis], value, otherwise)

    def loops(self, shape: Shape, lane: int | None, cost: int, *, by_lanes: bool = True) -> Iterator[Index]:
        """Every index of a shape. The axis `lane` is the outermost, and short inner loops are written out."""
        axes = sorted(range(len(shape)), key=lambda axis: axis != lane)

        def nest(depth: int, index: Index) -> Iterator[Index]:
            if depth == len(axes):
                yield index
                return
            axis = axes[depth]
            positions: Iterator[Any]
            if axis == lane and by_lanes:
                positions = map(Lanes, self.program.range(math.ceil(shape[axis] / self.program.lanes)))
            elif math.prod(shape[inner] for inner in axes[depth:]) * (cost + 8) <= _MOST_UNROLLED:
                positions = iter(range(shape[axis]))
            else:
                positions = self.program.range(shape[axis])
            for position in positions:
                yield from nest(depth + 1, changed(index, axis, position))

        return nest(0, (0,) * len(shape))

    def copy(self, node: Node, memory: Memory, padded: Any = None) -> None:
        for index in self.loops(node.shape, memory.lane, 0 if node.memory else node.cost):
            value = self.at(node, index)
            if padded is not None or memory not in self._owned:
                value = self.within(index, node.shape, value, memory[index] if padded is None else padded)
            memory[index] = value

    def allocate(self, shape: Shape, lane: int | None) -> Memory:
        """For [network, unit, sample] it is [network, block, unit] of vectors, as `layers` has it."""
        lanes = self.program.lanes
        if lane is None:
            return self._take(1, (0,) * len(shape), None)
        order = [*range(min(lane, 1)), lane, *(axis for axis in range(1, len(shape)) if axis != lane)]
        sizes = tuple(math.ceil(shape[axis] / lanes) if axis == lane else shape[axis] for axis in order)
        strides = dict(zip(order, dense_strides(sizes), strict=True))
        return self._take(math.prod(sizes), tuple(strides[axis] * lanes for axis in range(len(shape))), lane)

    def _take(self, vectors: int, strides: Shape, lane: int | None) -> Memory:
        floats = self._spare[vectors].pop() if self._spare[vectors] else self.program.buffer(vectors).numbers()
        memory = Memory(self.program, floats, strides, lane)
        self._owned[memory] = vectors
        return memory

    def write(self) -> None:
        """Write the loops of all that the effects need."""
        reads = self._plan()
        last_reader = {source: node for node, sources in reads.items() for source in sources}
        for node, sources in reads.items():
            if not node.memory:
                self._fill(node, may_overwrite=sources[node.updates] == 1 and last_reader[node.updates] is node)  # type: ignore[index]
            for source in sources:
                if last_reader[source] is node and source.memory in self._owned and source.memory is not node.memory:
                    self._spare[self._owned[source.memory]].append(source.memory.floats)

    def _fill(self, node: Node, may_overwrite: bool) -> None:
        base = node.updates
        if base and base.memory and may_overwrite and (base.memory in self._owned or not node.keeps_tables):
            memory = base.memory
        else:
            memory = self.allocate(node.shape, self.lane_of(node))
            if base or not node.fill:
                self.copy(base or node, memory)
        if node.fill:
            node.fill(memory)
        node.memory = memory

    def _plan(self) -> dict[Node, Counter[Node]]:
        """The nodes that will be in memory, in order. Each has those that its loop reads."""
        uses: Counter[Node] = Counter(self._effects)
        is_repeated: set[Node] = set()
        for node in reversed(self._nodes):
            for source in node.inputs if uses[node] else ():
                uses[source] += uses[node] if node.repeats else 1
                if node.repeats and (node.repeats > 1 or node in is_repeated):
                    is_repeated.add(source)
        reads: dict[Node, Counter[Node]] = {}
        inlined: dict[Node, Counter[Node]] = {}
        for node in filter(uses.get, self._nodes):
            node.cost += sum(source.cost for source in node.inputs if source in inlined)
            sources = sum((inlined.get(source, Counter([source])) for source in node.inputs), Counter())
            is_wasteful = node.cost > 0 if node in is_repeated else node.cost > CHEAP and uses[node] > 1
            is_inlined = node.formula and (node.repeats or not is_wasteful)
            (inlined if is_inlined else reads)[node] = sources
        return reads
