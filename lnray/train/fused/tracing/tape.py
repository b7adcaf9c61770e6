"""A record of torch's operations. It holds no value, so the trials of one method share it, and its compiled code."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Untraceable(Exception):
    """`reason` completes "because …". `advice` says how to get the speed."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.reason, self.advice = reason, advice


class View(NamedTuple):
    """A tensor, as torch has it: some of the numbers in a storage. `x` and `x.T` are views of one storage."""

    storage: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: str


class Slot(NamedTuple):
    """A plain number, such as the `q` in `p ** q`. The kernel is given its value."""

    number: int


class Call(NamedTuple):
    """One operation, by torch's name for it. One that is `in_place` writes to its first argument."""

    name: str
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]
    outputs: tuple[View, ...]
    in_place: bool = False


class Table(NamedTuple):
    """A tensor that outlasts the step, such as a method's state. Each task has its own, unless it `is_shared`."""

    name: str
    before: View
    is_shared: bool = False
    after: View | None = None
    """What it is to hold after the step, if that may differ."""
    gradient: View | None = None


@dataclass(frozen=True)
class Tape:
    """`given` has the views of the step's "inputs", "labels", "index", "step" and "weights".

    `losses` [network] are the batch's mean losses, and `gradient` [network, weight] is their gradient.
    """

    size: int
    given: tuple[tuple[str, View], ...]
    tables: tuple[Table, ...]
    slots: int
    calls: tuple[Call, ...]
    losses: View
    gradient: View
