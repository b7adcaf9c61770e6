"""A tensor as a formula of its index, and tensors in memory.

All numbers are vectors of floats: a truth value is 0 or 1, and a single number fills every lane. One axis of an index
may be `Lanes`, and then each lane has a position of its own. That axis is usually the samples'.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import Array, Value

Shape = tuple[int, ...]


class Lanes(NamedTuple):
    """The positions from block × lanes on. Those past the axis's end give any number at all."""

    block: Any


Index = tuple[Any, ...]
"""For each axis an int, an integer of the program, or Lanes."""


def changed(index: Index, axis: int, position: Any) -> Index:
    return (*index[:axis], position, *index[axis + 1 :])


def lanes_axis(index: Index) -> int | None:
    return next((axis for axis, position in enumerate(index) if isinstance(position, Lanes)), None)


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class Memory:
    """Along the axis `lane`, a block's numbers are neighbours, and its stride is from one block to the next."""

    program: Program
    floats: Array
    strides: Shape
    lane: int | None

    @classmethod
    def dense(cls, program: Program, floats: Array, shape: Shape) -> "Memory":
        """Row by row, as in NumPy. There must be room for a vector after the end."""
        lane = next((axis for axis in reversed(range(len(shape))) if shape[axis] > 1), None)
        strides = dense_strides(shape)
        return cls(program, floats, strides if lane is None else changed(strides, lane, program.lanes), lane)

    def _place(self, index: Index) -> Array:
        offset, lanes = 0, self.program.lanes
        for axis, (position, stride) in enumerate(zip(index, self.strides, strict=True)):
            if isinstance(position, Lanes):
                offset = position.block * stride + offset
            elif axis == self.lane and stride:
                offset = (position if stride == lanes else position // lanes * stride + position % lanes) + offset
            else:
                offset = position * stride + offset
        return self.floats.part(offset, (lanes,))

    def __getitem__(self, index: Index) -> Value:
        if self.lane is not None and isinstance(index[self.lane], Lanes):
            return self._place(index).vectors(self.program.lanes)[0]
        return self.program.vector(self._place(index)[0])

    def __setitem__(self, index: Index, value: Value) -> None:
        if lanes_axis(index) is None:
            self._place(index)[0] = value.first()
        else:
            self._place(index).vectors(self.program.lanes)[0] = value


@dataclass(eq=False)
class Node:
    """It has a `formula`, or code that will `fill` its memory, or `memory` from the start."""

    shape: Shape
    inputs: Sequence["Node"] = ()
    formula: Callable[[Index], Value] | None = None
    fill: Callable[[Memory], None] | None = None
    memory: Memory | None = None
    cost: int = 0
    """About how many instructions the formula takes."""
    lane: int | None = None
    """The axis that is best taken as lanes, if that is known."""
    rough: Collection[int] = ()
    """The axes on which the formula cannot take Lanes."""
    repeats: int | None = None
    """Of a view: how often it shows each number of its input."""
    rearrange: "Callable[[Node], Node] | None" = None
    """Of a view: makes the same view of another input."""
    limit: int | None = None
    """If known, its values are whole numbers from 0 to below this."""
    updates: "Node | None" = None
    """`fill` finds that node's values in the memory. They need no copying if nothing reads them later."""
    keeps_tables: bool = True
    """If not, that may be so even where the memory outlasts the step."""
    exponential: "Node | None" = None
    """Its exp, where that comes cheaply."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)
