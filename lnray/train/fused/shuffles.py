"""The permutations that NumPy would draw, several times sooner.

Shuffling an epoch with `Generator.permutation` takes about as long as training on it, because the processor cannot
guess which of its random numbers will be rejected. Here the numbers still come from NumPy, and the same Fisher–Yates
shuffle uses them without a branch.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from lnray.train.fused.language import maths
from lnray.train.fused.language.compiler import Processor
from lnray.train.fused.language.program import Program
from lnray.train.fused.language.values import INDEX, INT, Array, Value, Variable


class Shuffles:
    """Reads ahead in each generator, far enough for permutations of `most` items in all."""

    def __init__(self, generators: Iterable[np.random.Generator], most: int) -> None:
        # An item takes under 1.5 numbers on average, and each raw draw holds two.
        raw = [generator.bit_generator.random_raw(most + 128) for generator in generators]
        self.numbers = np.array(raw).view(np.int32)

    def of(self, sizes: Sequence[int]) -> np.ndarray:
        """[generator, sum(sizes)]: `generator.permutation(size)` for each size in turn, from the generator's start."""
        shuffled = np.empty((len(self.numbers), sum(sizes)), np.int32)
        picks = np.zeros(sum(sizes), np.int32)
        _kernel(Processor.here())(numbers=self.numbers, sizes=np.array(sizes, np.int32), picks=picks, shuffled=shuffled)
        return shuffled


@cache
def _kernel(processor: Processor) -> Callable[..., None]:
    program = Program(processor)
    numbers = program.argument("numbers", INT, ("generators", "number count"))
    sizes = program.argument("sizes", INT, ("permutations",))
    picks = program.argument("picks", INT, ("items",))
    shuffled = program.argument("shuffled", INT, ("generators", "items"))
    for generator in program.range(program.size("generators")):
        used, start = program.variable(0, INDEX), program.variable(0, INDEX)
        for permutation in program.range(program.size("permutations")):
            size = sizes[permutation]
            _pick(program, numbers[generator], used, picks, size)
            _swap(program, shuffled[generator].part(start.value, (size,)), picks, size)
            start.value += size
    return program.compile()


def _pick(program: Program, numbers: Array, used: Variable, picks: Array, size: Value) -> None:
    """From the last item down, pick a position up to its own: take just enough bits, and again if they are too much."""
    item, mask = program.variable(size - 1, INDEX), program.variable(2**31 - 1, INDEX)
    for _ in program.range(31):
        for _ in program.repeat(lambda: (item.value > mask.value >> 1) & (used.value < numbers.shape[0])):
            pick = numbers[used.value] & mask.value
            picks[item.value] = pick
            item.value -= (pick <= item.value).count()
            used.value += 1
        mask.value >>= 1


def _swap(program: Program, items: Array, picks: Array, size: Value) -> None:
    for position in program.range(size):
        items[position] = position
    for done in program.range(size):
        item = size - 1 - done
        pick = maths.at_most(picks[item], item)  # stays in bounds even if the numbers ran out
        items[item], items[pick] = items[pick], items[item]
