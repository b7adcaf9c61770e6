"""The passes through an MLP.

The samples of a batch are the lanes of vectors. A block is one vector's worth of samples, and a layer's units are an
array of vectors [block, unit]. A network's weights are laid out as in the torch stack: each matrix, then its bias.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from lnray.train.fused.language import maths
from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import INDEX, Array, Number, Value, where


def weight_count(widths: Sequence[int]) -> int:
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))


@dataclass(frozen=True)
class Network:
    """`widths` counts the inputs, each hidden layer's units, and the classes."""

    widths: tuple[int, ...]
    activation: str

    @property
    def padded_weights(self) -> int:
        return padded(weight_count(self.widths))


def padded(count: int) -> int:
    """Rounded up to whole vectors on any processor, with one to spare."""
    return math.ceil(count / 16) * 16 + 16


def initial_bounds(widths: Sequence[int]) -> np.ndarray:
    """[weight]: each starts uniform within ±1/√fan_in, as in nn.Linear."""
    counts = [(fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths)]
    return np.repeat(np.array(widths[:-1]) ** -0.5, counts)


def _layers(weights: Array, widths: Sequence[int]) -> list[tuple[Array, Array]]:
    """Each layer's matrix [out, in] and bias [out]."""
    layers, start = [], 0
    for fan_in, fan_out in pairwise(widths):
        matrix = weights.part(start, (fan_out, fan_in))
        bias = weights.part(start + fan_out * fan_in, (fan_out,))
        layers.append((matrix, bias))
        start += (fan_in + 1) * fan_out
    return layers


def list_rows(program: Program, rows: Array, row_at: Callable[[Value], Value], size: Number) -> None:
    """Fill rows [block] with a batch of `size`. The lanes left over repeat its last sample."""
    flat = rows.numbers().part(0, (rows.shape[0] * program.lanes,))
    for position in program.range(flat.shape[0]):
        flat[position] = row_at(maths.at_most(position, size - 1))


def gather(program: Program, table: Array, rows: Array, units: Array) -> None:
    """Copy a batch's rows of table [row, column] into units [block, column]. rows is [block], of vectors."""
    blocks, columns = units.shape
    lanes = program.lanes
    for block in program.range(blocks):
        if columns < lanes:
            for lane in program.range(lanes):
                source = table[rows.numbers()[block, lane]]
                for column in range(columns):
                    units.numbers()[block, column, lane] = source[column]
            continue
        # Wider tables are copied a square at a time. The last square overlaps the one before it.
        sources = [table[rows.numbers()[block, lane]] for lane in range(lanes)]
        for square in program.range(math.ceil(columns / lanes)):
            first = maths.at_most(square * lanes, columns - lanes) if columns > lanes else 0
            by_row = [source.part(first, (lanes,)).vectors(lanes)[0] for source in sources]
            for offset, by_column in enumerate(maths.transposed(by_row)):
                units[block, first + offset] = by_column


def _products(
    program: Program, weight: Callable[[Any, Any], Value], units: Array, rows: int, start: Callable[[Any], Number]
) -> Iterator[tuple[Any, Any, Value]]:
    """Yields each block, each row, and start(row) + Σ weight(row, unit) · units[block, unit].

    Several rows and blocks are summed at once, as many as the registers hold, so that each load serves several sums.
    """
    blocks, width = units.shape
    for block_tile in program.tiles(blocks, program.processor.registers // 8):
        for row_tile in program.tiles(rows, 6):
            sums = [[program.variable(start(row)) for _ in block_tile] for row in row_tile]
            for unit in program.range(width):
                loaded = [units[block, unit] for block in block_tile]
                for row, row_sums in zip(row_tile, sums, strict=True):
                    factor = program.vector(weight(row, unit))
                    for vector, total in zip(loaded, row_sums, strict=True):
                        total.value += factor * vector
            for row, row_sums in zip(row_tile, sums, strict=True):
                for block, total in zip(block_tile, row_sums, strict=True):
                    yield block, row, total.value


def _affine(program: Program, matrix: Array, bias: Array, below: Array, above: Array) -> None:
    found = _products(program, lambda row, unit: matrix[row, unit], below, matrix.shape[0], lambda row: bias[row])
    for block, row, total in found:
        above[block, row] = total


def forward(program: Program, activation: str, weights: Array, units: Sequence[Array]) -> None:
    """units[0] holds the inputs. Fills in the others, of which the last is the logits."""
    layers = _layers(weights, [each.shape[1] for each in units])
    for (matrix, bias), (below, above) in zip(layers, pairwise(units), strict=True):
        _affine(program, matrix, bias, below, above)
        if above is not units[-1]:
            program.map(maths.tanh if activation == "tanh" else maths.relu, above, above)


def _store_totals(program: Program, vectors: Sequence[Value], places: Sequence[Array]) -> None:
    """Add up each vector's lanes, and deal the totals out to `places` in order, filling one after another."""
    packed, done = maths.sums(vectors), 0
    for place in places:
        (length,), (first, lane) = place.shape, divmod(done, program.lanes)
        following = packed[min(first + 1, len(packed) - 1)]
        place.vectors(length)[0] = packed[first].lanes(range(lane, lane + length), following)
        done += length


def _matrix_gradient(program: Program, below: Array, slopes: Array, gradient: Array) -> None:
    """gradient[row, column] = Σ slopes[sample, row] · below[sample, column]"""
    blocks, (rows, columns) = below.shape[0], gradient.shape
    most_columns = min(5, columns, program.lanes)
    for row_tile in program.tiles(rows, min(5, (program.processor.registers * 13 // 16) // most_columns)):
        for column_tile in program.tiles(columns, most_columns):
            sums = [program.variable(0) for _ in product(row_tile, column_tile)]
            for block in program.range(blocks):
                lefts = [slopes[block, row] for row in row_tile]
                rights = [below[block, column] for column in column_tile]
                for total, (left, right) in zip(sums, product(lefts, rights), strict=True):
                    total.value += left * right
            places = [gradient[row].part(column_tile[0], (len(column_tile),)) for row in row_tile]
            _store_totals(program, [total.value for total in sums], places)


def _wide_matrix_gradient(program: Program, below: Array, slopes: Array, gradient: Array) -> None:
    """The same with columns as lanes, so that no lanes need adding up. A strip of `below` is transposed for it."""
    lanes, blocks, (rows, columns) = program.lanes, below.shape[0], gradient.shape
    vectors = program.processor.registers // 8
    strip = program.buffer(blocks, lanes, vectors)
    for number in program.range(math.ceil(columns / (vectors * lanes))):
        first = maths.at_most(program.variable(number * vectors * lanes, INDEX).value, columns - vectors * lanes)
        for block in program.range(blocks):
            for part in program.range(vectors):
                square = [below[block, first + part * lanes + offset] for offset in range(lanes)]
                for lane, by_sample in enumerate(maths.transposed(square)):
                    strip[block, lane, part] = by_sample
        for row_tile in program.tiles(rows, 6):
            sums = [[program.variable(0) for _ in range(vectors)] for _ in row_tile]
            for block in program.range(blocks):
                for lane in range(lanes):
                    loaded = [strip[block, lane, part] for part in range(vectors)]
                    for row, row_sums in zip(row_tile, sums, strict=True):
                        factor = program.vector(slopes.numbers()[block, row, lane])
                        for vector, total in zip(loaded, row_sums, strict=True):
                            total.value += factor * vector
            for row, row_sums in zip(row_tile, sums, strict=True):
                for part, total in enumerate(row_sums):
                    gradient[row].part(first + part * lanes, (lanes,)).vectors(lanes)[0] = total.value


def _bias_gradient(program: Program, slopes: Array, gradient: Array) -> None:
    blocks, rows = slopes.shape
    for row_tile in program.tiles(rows, program.lanes):
        sums = [program.variable(0) for _ in row_tile]
        for block in program.range(blocks):
            for total, row in zip(sums, row_tile, strict=True):
                total.value += slopes[block, row]
        _store_totals(program, [total.value for total in sums], [gradient.part(row_tile[0], (len(row_tile),))])


def _propagate(program: Program, activation: str, matrix: Array, below: Array, slopes: Array) -> None:
    """Replace a hidden layer's units by the slopes of the loss in its sums, given the slopes of the layer above."""
    found = _products(program, lambda row, unit: matrix[unit, row], slopes, matrix.shape[1], lambda _: 0)
    for block, row, slope in found:
        unit = below[block, row]
        below[block, row] = slope * (1 - unit * unit) if activation == "tanh" else where(unit <= 0, 0, slope)


def backward(program: Program, activation: str, weights: Array, units: Sequence[Array], gradient: Array) -> None:
    """units is as `forward` left it, but with the slopes of the loss in place of the logits. It is used up."""
    widths = [each.shape[1] for each in units]
    layers, gradients = _layers(weights, widths), _layers(gradient, widths)
    for depth in reversed(range(len(layers))):
        below, slopes = units[depth], units[depth + 1]
        matrix_gradient, bias_gradient = gradients[depth]
        is_wide = below.shape[1] >= 64 and slopes.shape[1] >= 24
        (_wide_matrix_gradient if is_wide else _matrix_gradient)(program, below, slopes, matrix_gradient)
        _bias_gradient(program, slopes, bias_gradient)
        if depth:
            _propagate(program, activation, layers[depth][0], below, slopes)
