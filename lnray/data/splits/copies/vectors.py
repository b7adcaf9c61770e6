"""Rows of measurements that were saved again: rounded, jittered, or with one of many cells changed.

No fixed distance marks a copy, since independent rows lie close where there are few columns. A jump marks it: a row's
copies are nearer than all its other neighbours, by more than the spacing of those neighbours can explain.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from lnray.data.samples import chunks
from lnray.data.splits.copies.crowds import merely_alike
from lnray.data.splits.copies.distances import nearest_squares, squared_distances
from lnray.data.splits.copies.equal import equal_sets
from lnray.data.splits.copies.sets import MANY_LIKELY, NearCopies, first_rows, linked, merged, parted

MOST_TIES = 0.05
"""A column in which more pairs of rows are equal holds codes, counts or coarsely rounded values, and is passed over."""
FEWEST_COLUMNS, MOST_COLUMNS = 3, 64
FEWEST_NEIGHBOURS, NEIGHBOURS = 20, 128
LIKELY_JUMP, SURE_JUMP = 2, 20
"""The next neighbour is at least this many times as far from a row as its copies are."""
LIKELY_ODDS, SURE_ODDS = 1e3, 1e7
"""The odds against such a jump among independent rows."""
CELL_ROWS = 1_000
"""Rows are compared only within cells of about this size, so the time does not grow with the number of pairs."""
PARTITIONS = 4
"""A cell's edge may part copies, so the rows are cut into cells this many times."""
PROBES, PROBED_ROWS = 200, 10_000
FEW_SURE = 0.01
"""Sure copies are looked for once this share of the probes has one."""


def near_vectors(parts: Sequence[np.ndarray], labels: np.ndarray) -> NearCopies | None:
    """Return the near-copies among the rows of all parts [n, width] in turn.

    Most tables have none. The probes of one cell show that quickly, and then the result is None.
    """
    random = np.random.default_rng(0)
    numbers = parts[0] if len(parts) == 1 else np.concatenate(parts)
    sample = numbers[random.choice(len(numbers), min(len(numbers), PROBES), replace=False)]
    columns = _measured_columns(sample)
    if len(columns) < FEWEST_COLUMNS:
        return None
    first_cell = next(_cells(numbers, np.arange(len(numbers)), columns, PROBED_ROWS, random))
    first_points, _ = _distinct_points(numbers[first_cell], columns, sample)
    if not _probes_have_copies(first_points, random):
        return None

    points, point_of_row = _distinct_points(numbers, columns, sample)
    sure_pairs, likely_pairs = [], []
    for _ in range(PARTITIONS if len(points) > CELL_ROWS else 1):
        for cell in _cells(points, np.arange(len(points)), np.arange(points.shape[1]), CELL_ROWS, random):
            pairs, is_sure = _pairs_before_a_jump(points[cell], np.arange(len(cell)))
            sure_pairs.append(cell[pairs[is_sure]])
            likely_pairs.append(cell[pairs])
    point_labels = labels[first_rows(point_of_row)]
    sure = _sets_of(np.concatenate(sure_pairs), point_labels)
    likely = _sets_of(np.concatenate(likely_pairs), point_labels)
    return NearCopies(sure, merged(sure, likely), point_of_row)


def _measured_columns(sample: np.ndarray) -> np.ndarray:
    """Return the columns that have values, and in which the sampled rows are seldom equal to the next few."""
    tie_shares = np.mean([sample == np.roll(sample, step, axis=0) for step in range(1, 6)], axis=(0, 1))
    has_values = np.isfinite(sample).mean(axis=0) > 0.1
    return np.flatnonzero(has_values & (tie_shares < MOST_TIES))


def _distinct_points(numbers: np.ndarray, columns: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct points [m, width] that the columns make, and the point of each row.

    The sampled rows give each column's centre and unit. Many columns are projected onto random directions.
    """
    sampled = sample[:, columns].astype(float)
    centres = _medians(sampled)
    units = np.nanmean(np.abs(sampled - centres), axis=0) + 1e-100
    directions = None
    if len(columns) > MOST_COLUMNS:
        directions = np.random.default_rng(0).standard_normal((len(columns), MOST_COLUMNS))
    points = np.empty((len(numbers), min(len(columns), MOST_COLUMNS)))
    for rows in chunks(numbers, 100_000):
        standard = numbers[rows].take(columns, axis=1) - centres
        standard /= units
        standard[np.isnan(standard)] = 0
        standard.clip(-1e30, 1e30, out=standard)
        points[rows] = standard if directions is None else standard @ directions
    point_of_row = equal_sets([points])
    return points[first_rows(point_of_row)], point_of_row


def _medians(values: np.ndarray) -> np.ndarray:
    """Return each column's median without its gaps, as `np.nanmedian` does in ten times the time."""
    in_order = np.sort(values, axis=0)  # gaps come last
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    middle_rows = np.stack([(counts - 1) // 2, counts // 2])
    return np.take_along_axis(in_order, middle_rows, axis=0).mean(axis=0)


def _cells(
    numbers: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield cells of up to `size` like rows. Each cut is near the middle of a random column, as in a k-d tree."""
    if len(rows) <= size:
        yield rows
        return
    values = numbers[rows, random.choice(columns)]
    cut = round(len(rows) * random.uniform(0.3, 0.7))
    order = np.argpartition(values, cut)
    for side in (order[:cut], order[cut:]):
        yield from _cells(numbers, rows[side], columns, size, random)


def _probes_have_copies(points: np.ndarray, random: np.random.Generator) -> bool:
    """Tell whether a sample of the points shows a few sure copies, or so many likely ones that they may count."""
    probes = random.permutation(len(points))[:PROBES]
    pairs, is_sure = _pairs_before_a_jump(points, probes)
    sure_share = np.isin(probes, pairs[is_sure, 0]).mean()
    likely_share = np.isin(probes, pairs[:, 0]).mean()
    return bool(sure_share >= FEW_SURE or likely_share >= MANY_LIKELY / 2)


def _pairs_before_a_jump(points: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs [m, 2] of a probe and a neighbour before its largest jump in distance, and which are sure [m].

    Around a point of d-dimensional data, the number of neighbours grows as the distance to the power d. The
    neighbours beyond a jump give d, and the odds against a jump by the factor j are then j to the power d.
    """
    count = min(NEIGHBOURS, len(points) - 1)
    if count < FEWEST_NEIGHBOURS:
        return np.empty((0, 2), np.int64), np.empty(0, bool)
    rounding_error = 1e-12 * (1 + np.square(points[probes]).sum(axis=1, keepdims=True))
    squares = nearest_squares(points, probes, count).clip(rounding_error)
    log_distances = np.log(squares) / 2

    log_jumps = np.diff(log_distances[:, : count * 3 // 4], axis=1)
    copy_counts = log_jumps.argmax(axis=1) + 1
    log_jump = log_jumps.max(axis=1)
    log_growth = log_distances[:, -1] - log_distances[np.arange(len(probes)), copy_counts]
    dimension = np.log(count / (copy_counts + 1)) / (log_growth + 1e-9)
    is_likely = (log_jump >= np.log(LIKELY_JUMP)) & (dimension * log_jump >= np.log(LIKELY_ODDS))
    is_sure = (log_jump >= np.log(SURE_JUMP)) & (dimension * log_jump >= np.log(SURE_ODDS))

    likely = np.flatnonzero(is_likely)
    reach = LIKELY_JUMP * squares[likely, copy_counts[likely] - 1]  # within the jump, so that rounding doesn't matter
    places, neighbours = np.nonzero(squared_distances(points, probes[likely]) <= reach[:, None])
    return np.column_stack([probes[likely][places], neighbours]), is_sure[likely][places]


def _sets_of(pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the sets that the pairs tie together. A tight class is no set of copies."""
    sets = linked(len(labels), *pairs.T)
    return parted(sets, merely_alike(sets, labels))
