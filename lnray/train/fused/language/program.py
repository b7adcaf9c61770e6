"""A program for LLVM, written by running Python. This one doubles an array:

    program = Program(Processor.here())
    numbers = program.argument("numbers", FLOAT, ("count",))
    for position in program.range(program.size("count")):
        numbers[position] *= 2
    program.compile()(numbers=np.ones(5, np.float32))

The body of a loop over `program.range` runs once, and becomes a loop of the program. An ordinary Python loop writes its
body out again and again, which is how several sums come to be held in registers at once.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from lnray.train.fused.language.compiler import Processor, machine_code
from lnray.train.fused.language.values import FLOAT, INDEX, INT, Array, Number, Value, Variable, convert

_POINTER = ir.PointerType()
_CACHE_LINE = 64


def aligned_zeros(*shape: int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector straddles two."""
    count = math.prod(shape)
    spare = np.zeros(count + _CACHE_LINE // 4, np.float32)
    skipped = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[skipped : skipped + count].reshape(shape)


@dataclass(frozen=True)
class _Argument:
    dtype: type
    shape: tuple[int | str, ...]


class Program:
    def __init__(self, processor: Processor) -> None:
        self.processor, self.lanes = processor, processor.lanes
        self.floats, self.integers = ir.VectorType(FLOAT, self.lanes), ir.VectorType(INT, self.lanes)
        self._module = ir.Module()
        function = ir.Function(self._module, ir.FunctionType(ir.VoidType(), [_POINTER, _POINTER]), "run")
        function.attributes.add("nounwind")
        # The table has an entry for each argument's address and each named size. Buffers are cut from the scratch.
        self._table, self._scratch = function.args
        self._scratch.add_attribute("noalias")
        entry, body = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(body)
        self.builder = ir.IRBuilder(body)
        self._entries: list[str] = []
        self._arguments: dict[str, _Argument] = {}
        self._scratch_floats = 0

    def _entry(self, name: str, kind: ir.Type) -> ir.Value:
        if name not in self._entries:
            self._entries.append(name)
        with self.builder.goto_entry_block():
            address = self.builder.gep(self._table, [INDEX(self._entries.index(name))], source_etype=INDEX)
            return self.builder.load(address, typ=kind)

    def argument(self, name: str, kind: ir.Type, shape: tuple[int | str, ...]) -> Array:
        """An array that the caller passes by this name. An axis with a name in place of a length may have any."""
        self._arguments[name] = _Argument(np.float32 if kind == FLOAT else np.int32, shape)
        lengths = tuple(self.size(axis) if isinstance(axis, str) else axis for axis in shape)
        return Array(self.builder, self._entry(name, _POINTER), kind, lengths)

    def size(self, axis: str) -> Value:
        """The length of a named axis of the arguments."""
        return Value(self.builder, self._entry(axis, INDEX))

    def setting(self, name: str) -> Value:
        """A number that the caller passes, so that changing it needs no new program."""
        return self.argument(name, FLOAT, (1,))[0]

    def buffer(self, *shape: int, kind: ir.Type | None = None) -> Array:
        """Working space: an array of vectors, of floats unless `kind` says otherwise. It starts as zeros."""
        start = self._scratch_floats // self.lanes
        self._scratch_floats += math.prod(shape) * self.lanes
        return Array(self.builder, self._scratch, kind or self.floats, ()).part(start, shape)

    def vector(self, number: Any, kind: ir.Type | None = None) -> Value:
        """A number in every lane."""
        return Value(self.builder, convert(self.builder, number, kind or self.floats))

    def positions(self, block: Number) -> Value:
        """The positions of a block's lanes, when blocks are laid end to end."""
        return Value(self.builder, self.integers(list(range(self.lanes)))) + block * self.lanes

    def variable(self, start: Number, kind: ir.Type | None = None) -> Variable:
        """A vector of floats, unless `kind` says otherwise."""
        return Variable(self.builder, kind or self.floats, start)

    def range(self, count: Number) -> Iterator[Any]:
        """A loop of the program. It runs at least once, so `count` must be positive."""
        if isinstance(count, int) and count == 1:
            yield 0
            return
        counter = self.variable(0, INDEX)
        body = self.builder.append_basic_block()
        self.builder.branch(body)
        self.builder.position_at_end(body)
        yield counter.value
        counter.value += 1
        after = self.builder.append_basic_block()
        self.builder.cbranch((counter.value < count).raw, body, after)
        self.builder.position_at_end(after)

    def either(self, condition: Value) -> Iterator[bool]:
        """A branch of the program. Yields True for the code that runs if the condition holds, then False."""
        with self.builder.if_else(condition.raw) as branches:
            for holds, branch in zip((True, False), branches, strict=True):
                with branch:
                    yield holds

    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A loop of the program that runs while the condition holds."""
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def tiles(self, count: int, most: int) -> Iterator[list[Any]]:
        """A loop over `count` positions that takes up to `most` at a time, as evenly as it can: 7 by 5 is 4 and 3."""
        size = math.ceil(count / math.ceil(count / most))
        full, rest = divmod(count, size)
        for tile in self.range(full):
            start = tile * size
            yield [start + offset for offset in range(size)]
        if rest:
            yield list(range(count - rest, count))

    def map(self, function: Callable[[Value], Value], source: Array, target: Array) -> None:
        """Apply a function to every number of an array of vectors. Several at once keep the processor busy."""
        for tile in self.tiles(math.prod(source.shape), 4):
            length = len(tile) * self.lanes
            given, found = (array.part(tile[0], ()).numbers().part(0, (length,)) for array in (source, target))
            found.vectors(length)[0] = function(given.vectors(length)[0])

    def compile(self) -> Callable[..., None]:
        """A function that takes the arguments by name. Those that the program does not use are ignored."""
        self.builder.ret_void()
        function = machine_code(str(self._module), self.processor)
        arguments, entries, scratch_floats = self._arguments, self._entries, self._scratch_floats

        def run(**given: np.ndarray) -> None:
            found = _addresses_and_sizes(arguments, given)
            table = np.array([found[name] for name in entries], np.uint64)
            scratch = aligned_zeros(scratch_floats)
            function(table.ctypes.data, scratch.ctypes.data)

        return run


def _addresses_and_sizes(arguments: dict[str, _Argument], given: dict[str, np.ndarray]) -> dict[str, int]:
    """Machine code trusts what it is given, so every array's layout is checked here."""
    found: dict[str, int] = {}
    for name, wanted in arguments.items():
        array = given[name]
        for axis, length in zip(wanted.shape, array.shape, strict=False):
            if isinstance(axis, str):
                found.setdefault(axis, length)
        shape = tuple(found.get(axis) if isinstance(axis, str) else axis for axis in wanted.shape)
        if array.shape != shape or array.dtype != wanted.dtype or not array.flags.c_contiguous or not array.size:
            raise ValueError(f"{name} must be a contiguous, non-empty {wanted.dtype.__name__} array of shape {shape}")
        found[name] = array.ctypes.data
    return found
