"""Read the tables of earlier formats as today's.

Format 2 adds `titles` to plans, results and failures, `chance_accuracy` to results, and `output` to failures.
Format 3 adds `draw` and `search` to plans, results and failures.
"""

import numpy as np
import pyarrow as pa

from lnray.store.schema import FORMAT_VERSION

_ADDED_IN = {"titles": 2, "chance_accuracy": 2, "output": 2, "draw": 3, "search": 3}


def in_format(schema: pa.Schema, version: int) -> pa.Schema:
    return pa.schema([field for field in schema if _ADDED_IN.get(field.name, 1) <= version])


def format_of(rows: pa.Table, schema: pa.Schema) -> int | None:
    """The latest format in which a table has these columns."""
    return next(
        (version for version in range(FORMAT_VERSION, 0, -1) if rows.schema.equals(in_format(schema, version))), None
    )


def upgraded(rows: pa.Table, schema: pa.Schema, matrices: pa.Table | None = None) -> pa.Table:
    """Rows in today's schema. Results of format 1 need their `matrices`, or `chance_accuracy` stays null."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    if matrices is not None and "chance_accuracy" not in columns:
        chances = _chance_accuracies(matrices)
        columns["chance_accuracy"] = pa.array([chances.get(id) for id in rows["trial_id"].to_pylist()], pa.float64())
    return pa.table([columns.get(field.name, pa.nulls(len(rows), field.type)) for field in schema], schema=schema)


def _chance_accuracies(matrices: pa.Table) -> dict[str, float]:
    """Each row of a confusion matrix sums to the size of a test class."""
    chances = {}
    for id, names, confusion in zip(matrices["trial_id"], matrices["class_names"], matrices["confusion"], strict=True):
        counts = confusion.values.to_numpy().reshape(len(names), len(names))
        sizes = counts.sum(axis=1, dtype=np.float64).round()
        chances[id.as_py()] = float(sizes.max() / sizes.sum())
    return chances
