"""Read the tables of earlier formats as today's.

Format 2 adds `titles` to plans, results and failures, `chance_accuracy` to results, and `output` to failures.
"""

import numpy as np
import pyarrow as pa

_ADDED_IN_2 = ("titles", "chance_accuracy", "output")


def format_1(schema: pa.Schema) -> pa.Schema:
    return pa.schema([field for field in schema if field.name not in _ADDED_IN_2])


def upgraded(rows: pa.Table, schema: pa.Schema, matrices: pa.Table | None = None) -> pa.Table:
    """Rows of format 1 in today's schema. Results need their `matrices`, or `chance_accuracy` stays null."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    if matrices is not None:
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
