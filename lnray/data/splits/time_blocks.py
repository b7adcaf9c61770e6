"""Cut rows that follow each other in time into blocks, so that neighbours don't vouch for each other's labels.

Suppose that a room's sensors give a row a minute, and three hours are labelled wrongly. A model that has seen the
minutes around a row knows it by its time, or by a reading that drifts, and repeats their label.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from lnray.data.tables.layout import Cells

FEWEST_ROWS = 200
REACH = 10
"""So many rows on either side are a row's neighbours."""
SHORTEST_BLOCK = 1 / 50
LONGEST_BLOCK = 1 / 4
"""A block has between these shares of the rows."""
PIECES = 5
"""A block that holds most of a class is cut into so many, or no model could learn the class."""
ROW_ORDER = "the order of the rows"

_NAME_OF_A_TIME = re.compile(r"(?i)time|stamp|date|\b(t|ts|epoch|frame|step|tick|sec(ond)?|minute|hour|day)s?\b")
_JUDGED_ROWS = 2_000


class TimeBlocks(NamedTuple):
    """The block [n] of each row, and what told their order: a column's name in quotes, or ROW_ORDER."""

    blocks: np.ndarray
    ordered_by: str


def time_blocks(inputs: Cells | np.ndarray, labels: np.ndarray) -> TimeBlocks | None:
    """Return blocks of neighbours in time, or None unless neighbours share their labels and can be told by the inputs.

    `inputs` are a table's cells or vectors [n, d], and `labels` class numbers with -1 for none.
    """
    if np.sum(labels >= 0) < FEWEST_ROWS:
        return None
    numbers = inputs.numbers if isinstance(inputs, Cells) else inputs
    clocks = _clocks_among(inputs) if isinstance(inputs, Cells) else {}
    orders = {f'"{name}"': _order_by(times) for name, times in clocks.items()}
    persistence = {name: _persistence(labels[order]) for name, order in orders.items()}
    if _persistence(labels) > max([1, *persistence.values()]) and _order_shows_in(numbers, labels):
        orders[ROW_ORDER] = np.arange(len(labels))
        persistence[ROW_ORDER] = _persistence(labels)
    if max(persistence.values(), default=0) <= 1:
        return None

    ordered_by = max(persistence, key=persistence.__getitem__)
    order = orders[ordered_by]
    blocks = np.empty(len(labels), np.int64)
    blocks[order] = np.searchsorted(_cuts(labels[order]), np.arange(len(labels)), side="right")
    return TimeBlocks(blocks, ordered_by)


# The order in time


def _clocks_among(cells: Cells) -> Mapping[str, np.ndarray]:
    """Return the columns that tell the time: dates, seconds since 1970, and numbers that are named like a time."""
    clocks = {}
    for column, values in cells.columns_with_values():
        if column.kind == "date" or (column.kind == "numeric" and _is_clock(column.name, np.asarray(values))):
            clocks[column.name] = np.asarray(values)
    return clocks


def _is_clock(name: str, values: np.ndarray) -> bool:
    """Tell whether numbers are times. With such a name they must also be spread evenly, as a duration is not."""
    first_values = values[:_JUDGED_ROWS]
    if any(((unit * 6e8 < first_values) & (first_values < unit * 3e9)).all() for unit in (1, 1e3, 1e6, 1e9)):
        return True
    if not _NAME_OF_A_TIME.search(name.replace("_", " ")):
        return False
    distinct = np.unique(values[~np.isnan(values)])
    steps = np.diff(distinct)
    return len(distinct) > len(values) / 5 and np.isclose(steps, np.median(steps), rtol=0.1).mean() > 0.5


def _order_by(times: np.ndarray) -> np.ndarray:
    """Return the rows by time. Those of one time are shuffled, since the file may be sorted by class."""
    return np.lexsort((np.random.default_rng(0).random(len(times)), times))


def _persistence(labels: np.ndarray) -> float:
    """Return how much more often neighbours share a label than any two rows do. Above 1, chance cannot explain it."""
    labels = labels[labels >= 0]
    agreement = np.mean([np.mean(labels[lag:] == labels[:-lag]) for lag in range(1, REACH + 1)])
    shares = np.bincount(labels) / len(labels)
    chance = np.sum(shares**2)
    variance_of_a_pair = chance + chance**2 - 2 * np.sum(shares**3)
    standard_error = np.sqrt(max(variance_of_a_pair, 1e-9) / (REACH * len(labels)))
    return float((agreement - chance) / (5 * standard_error))


def _order_shows_in(numbers: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether the rows' order is one of time: some column counts them, or drifts up and down.

    A file that is sorted by its classes or by a measurement has neighbours that are alike too. But such a measurement
    only rises or only falls, and in the other columns the next row is no nearer than the tenth.
    """
    labels = pd.Series(labels).where(labels >= 0).ffill().bfill().to_numpy()
    is_sorted_by_class = np.count_nonzero(np.diff(labels)) < len(np.unique(labels))
    starts = np.flatnonzero((labels[:-REACH] == labels[1 : 1 - REACH]) & (labels[:-REACH] == labels[REACH:]))
    if is_sorted_by_class or len(starts) < FEWEST_ROWS / 2:
        return False
    starts = starts[:: 1 + len(starts) // _JUDGED_ROWS]
    here, next_row, later_row = (numbers[starts + lag].astype(float) for lag in (0, 1, REACH))
    steps = np.nan_to_num(next_row - here)
    leaps = np.nan_to_num(later_row - here)

    rises, falls = np.sum(leaps > 0, axis=0), np.sum(leaps < 0, axis=0)
    goes_both_ways = np.minimum(rises, falls) > np.maximum((rises + falls) / 3, 5 * REACH)
    # Roots, so that a few wild values don't decide.
    drifts = goes_both_ways & (np.sqrt(np.abs(steps)).mean(axis=0) < 0.75 * np.sqrt(np.abs(leaps)).mean(axis=0))
    usual_step = np.median(steps, axis=0)
    counts = (usual_step != 0) & (np.isclose(steps, usual_step, rtol=0.1).mean(axis=0) > 0.9)
    return bool((drifts | counts).any())


# The cuts between blocks


def _cuts(labels: np.ndarray) -> list[int]:
    """Return the first row of each block but the first. Cuts avoid a stretch of one label, which may be wrong."""
    labelled_rows = np.flatnonzero(labels >= 0)
    labels = labels[labelled_rows]
    shortest = max(REACH, round(SHORTEST_BLOCK * len(labels)))
    longest = round(LONGEST_BLOCK * len(labels))
    class_sizes = np.bincount(labels)
    agreement = _agreement_across(labels)
    is_weak = agreement <= np.sum((class_sizes / len(labels)) ** 2)

    edges = [0]
    while edges[-1] + 2 * shortest <= len(labels):
        first, last = edges[-1] + shortest, edges[-1] + longest
        weak_places = np.flatnonzero(is_weak[first:last])
        if len(weak_places):
            first += weak_places[0]
            last = first + REACH
        elif last >= len(labels):
            break
        places = agreement[first:last]
        edges.append(first + len(places) - 1 - int(places[::-1].argmin()))  # of equal places, the last

    cuts = edges[1:]
    for start, end in pairwise([*edges, len(labels)]):
        block = labels[start:end]
        commonest = np.bincount(block).argmax()
        its_rows = start + np.flatnonzero(block == commonest)
        if len(its_rows) > max(class_sizes[commonest] * 2 / 3, PIECES):
            cuts += [piece[0] for piece in np.array_split(its_rows, PIECES)[1:]]
    return labelled_rows[np.unique(cuts)].tolist()


def _agreement_across(labels: np.ndarray) -> np.ndarray:
    """Return for each row [n] how often one of the REACH labels before it equals one of the REACH from it on."""
    padded = pd.Series(labels).reindex(range(-REACH, len(labels) + REACH)).ffill().bfill().to_numpy()
    equal_pairs = np.zeros(len(labels))
    for before in range(REACH):
        for after in range(REACH, 2 * REACH):
            equal_pairs += padded[before : before + len(labels)] == padded[after : after + len(labels)]
    return equal_pairs / REACH**2
