"""Numbers and arrays of a program that is being written. Arithmetic on them adds instructions to the program.

A value is one number or a vector, which holds a number in each of its lanes. As in NumPy, a number that meets a
vector stands for all lanes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from llvmlite import ir

FLOAT, INT, INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
"""Single integers are always of the type INDEX. In arrays and vectors they are of the type INT."""

Number: TypeAlias = "Value | float"


def _element(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def convert(builder: ir.IRBuilder, number: Number, kind: ir.Type) -> ir.Value:
    """The number as a value of this type."""
    if not isinstance(number, Value):
        return ir.Constant(kind, float(number) if _element(kind) == FLOAT else number)
    raw = number.raw
    if raw.type == kind:
        return raw
    if isinstance(kind, ir.VectorType) and not isinstance(raw.type, ir.VectorType):
        first = builder.insert_element(kind(ir.Undefined), convert(builder, number, kind.element), INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(INT, kind.count)(0))
    return builder.sitofp(raw, kind) if _element(kind) == FLOAT else builder.trunc(raw, kind)


def _common(builder: ir.IRBuilder, *numbers: Number) -> list[ir.Value]:
    """The numbers in one type: a vector if any is one, and floats if any is a float."""
    kinds = [number.raw.type for number in numbers if isinstance(number, Value)]
    widest = next((kind for kind in kinds if isinstance(kind, ir.VectorType)), kinds[0])
    if FLOAT in map(_element, kinds) or any(isinstance(number, float) for number in numbers):
        widest = ir.VectorType(FLOAT, widest.count) if isinstance(widest, ir.VectorType) else FLOAT
    return [convert(builder, number, widest) for number in numbers]


def _arithmetic(on_floats: str, on_integers: str, *, swap: bool = False) -> Callable[["Value", Number], "Value"]:
    def operate(own: "Value", other: Number) -> "Value":
        left, right = _common(own.builder, *((other, own) if swap else (own, other)))
        if _element(left.type) != FLOAT:
            return own.beside(getattr(own.builder, on_integers)(left, right))
        # "contract" lets a·b + c be one instruction. No other liberty is taken, so NaN and infinity keep their meaning.
        return own.beside(getattr(own.builder, on_floats)(left, right, flags=["contract"]))

    return operate


def _comparison(sign: str) -> Callable[["Value", Number], "Value"]:
    def compare(own: "Value", other: Number) -> "Value":
        left, right = _common(own.builder, own, other)
        instruction = own.builder.fcmp_ordered if _element(left.type) == FLOAT else own.builder.icmp_signed
        return own.beside(instruction(sign, left, right))

    return compare


@dataclass(frozen=True, eq=False)
class Value:
    builder: ir.IRBuilder
    raw: ir.Value

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __floordiv__, __mod__ = _arithmetic("", "udiv"), _arithmetic("", "urem")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __and__, __or__ = _arithmetic("", "and_"), _arithmetic("", "or_")
    __xor__ = _arithmetic("", "xor")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __neg__(self) -> "Value":
        return self.beside(self.builder.fneg(self.raw))

    def __abs__(self) -> "Value":
        return self.call("fabs")

    def __invert__(self) -> "Value":
        return self.beside(self.builder.not_(self.raw))

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until the program runs: use `where`")

    def beside(self, raw: ir.Value) -> "Value":
        """Another value of the same program."""
        return Value(self.builder, raw)

    def call(self, intrinsic: str, returns: ir.Type | None = None) -> "Value":
        """Apply one of LLVM's own functions, such as "sqrt"."""
        kind, module = self.raw.type, self.builder.module
        lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
        name = f"llvm.{intrinsic}.{lanes}{_element(kind).intrinsic_name}"
        function = module.globals.get(name) or ir.Function(module, ir.FunctionType(returns or kind, [kind]), name)
        return self.beside(self.builder.call(function, [self.raw]))

    def view(self, element: ir.Type) -> "Value":
        """A vector's bits, read as another type."""
        return self.beside(self.builder.bitcast(self.raw, ir.VectorType(element, self.raw.type.count)))

    def count(self) -> "Value":
        """In how many lanes a comparison holds."""
        bits = self.builder.bitcast(self.raw, ir.IntType(getattr(self.raw.type, "count", 1)))
        return self.beside(self.builder.zext(bits, INDEX)).call("ctpop")

    def ones(self) -> "Value":
        """A comparison of vectors as integers: 1 where it holds, and else 0."""
        return self.beside(self.builder.zext(self.raw, ir.VectorType(INT, self.raw.type.count)))

    def lanes(self, positions: Sequence[int], then: "Value | None" = None) -> "Value":
        """A vector of the chosen lanes. Positions past the last lane go on into `then`."""
        chosen = ir.VectorType(INT, len(positions))(list(positions))
        return self.beside(self.builder.shuffle_vector(self.raw, (self if then is None else then).raw, chosen))

    def first(self) -> "Value":
        return self.beside(self.builder.extract_element(self.raw, INT(0)))

    def whole(self) -> "Value":
        """A single finite float as an integer."""
        return self.beside(self.builder.fptosi(self.raw, INDEX))


def where(condition: Value, then: Number, otherwise: Number) -> Value:
    """As in NumPy."""
    builder, kind = condition.builder, condition.raw.type
    if not isinstance(then, Value) and not isinstance(otherwise, Value):
        then = condition.beside(FLOAT(float(then)))
    choices = _common(builder, then, otherwise)
    if isinstance(kind, ir.VectorType) and not isinstance(choices[0].type, ir.VectorType):
        vector = ir.VectorType(FLOAT if choices[0].type == FLOAT else INT, kind.count)
        choices = [convert(builder, choice, vector) for choice in (then, otherwise)]
    return condition.beside(builder.select(condition.raw, *choices))


@dataclass(frozen=True, eq=False)
class Array:
    """A contiguous array of numbers or of vectors. Indices are not checked. Fewer indices than axes give an array."""

    builder: ir.IRBuilder
    address: ir.Value
    kind: ir.Type
    shape: tuple[Any, ...]

    def _at(self, indices: Any) -> "Array":
        indices = indices if isinstance(indices, tuple) else (indices,)
        offset = indices[0]
        for index, length in zip(indices[1:], self.shape[1:], strict=False):
            offset = offset * length + index
        rest = self.shape[len(indices) :]
        return self.part(math.prod(rest, start=offset), rest)

    def __getitem__(self, indices: Any) -> Any:
        found = self._at(indices)
        if found.shape:
            return found
        raw = self.builder.load(found.address, typ=self.kind, align=4)
        return Value(self.builder, self.builder.sext(raw, INDEX) if self.kind == INT else raw)

    def __setitem__(self, indices: Any, number: Number) -> None:
        self.builder.store(convert(self.builder, number, self.kind), self._at(indices).address, align=4)

    def part(self, start: Number, shape: tuple[Any, ...]) -> "Array":
        """The array of this shape that begins `start` elements in."""
        offset = convert(self.builder, start, INDEX)
        address = self.builder.gep(self.address, [offset], inbounds=True, source_etype=self.kind)
        return replace(self, address=address, shape=shape)

    def numbers(self) -> "Array":
        """An array of vectors as one of numbers, with a last axis for the lanes."""
        return replace(self, kind=self.kind.element, shape=(*self.shape, self.kind.count))

    def vectors(self, lanes: int) -> "Array":
        """An array of numbers as one of vectors, cut along the last axis."""
        return replace(self, kind=ir.VectorType(self.kind, lanes), shape=(*self.shape[:-1], self.shape[-1] // lanes))


class Variable:
    """A value that a loop can change: `total.value += x`."""

    def __init__(self, builder: ir.IRBuilder, kind: ir.Type, start: Number) -> None:
        self.builder, self.kind = builder, kind
        with builder.goto_entry_block():  # only there does LLVM turn it into a register
            self.address = builder.alloca(kind)
        self.value = start

    @property
    def value(self) -> Value:
        return Value(self.builder, self.builder.load(self.address, typ=self.kind))

    @value.setter
    def value(self, number: Number) -> None:
        self.builder.store(convert(self.builder, number, self.kind), self.address)
