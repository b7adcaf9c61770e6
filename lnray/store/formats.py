"""Read the tables of earlier formats as today's.

Format 2 adds `titles` to plans, results and failures, `chance_accuracy` to results, and `output` to failures.
Format 3 adds `draw` and `search` to plans, results and failures.
Format 4 adds `detection_ap`, `detection_auroc` and `outside_knowledge` to results, and `suspicion` to predictions.
"""

import json

import numpy as np
import pyarrow as pa

from lnray.store.schema import FORMAT_VERSION

_ADDED_IN = {"titles": 2, "chance_accuracy": 2, "output": 2, "draw": 3, "search": 3}
_ADDED_IN |= {"detection_ap": 4, "detection_auroc": 4, "outside_knowledge": 4, "suspicion": 4}


def in_format(schema: pa.Schema, version: int) -> pa.Schema:
    """Return one of today's schemas as it was in that format."""
    return pa.schema([field for field in schema if _ADDED_IN.get(field.name, 1) <= version])


def format_of(rows: pa.Table, schema: pa.Schema) -> int | None:
    """Return the latest format in which the table of this `schema` has the columns of `rows`, or None."""
    if rows.schema.equals(schema):
        return FORMAT_VERSION
    for version in range(FORMAT_VERSION - 1, 0, -1):
        if rows.schema.equals(in_format(schema, version)):
            return version
    return None


def upgraded(rows: pa.Table, schema: pa.Schema, matrices: pa.Table | None = None) -> pa.Table:
    """Return rows in today's schema. Results of format 1 need their `matrices`, or `chance_accuracy` stays null."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    if matrices is not None and "chance_accuracy" not in columns:
        by_trial = _chance_accuracies(matrices)
        chances = [by_trial.get(trial_id) for trial_id in rows["trial_id"].to_pylist()]
        columns["chance_accuracy"] = pa.array(chances, pa.float64())
    if "spec" in columns and "outside_knowledge" not in columns:
        had_help = [_had_outside_knowledge(spec) for spec in rows["spec"].to_pylist()]
        columns["outside_knowledge"] = pa.array(had_help, pa.bool_())
    for field in schema:
        if field.name not in columns:
            columns[field.name] = pa.nulls(len(rows), field.type)
    return pa.table([columns[name] for name in schema.names], schema=schema)


def _had_outside_knowledge(spec: str) -> bool:
    """Return whether a trial of an earlier format had its noise estimated from pretrained features."""
    return "_inputs" in json.loads(spec)["method"]


def _chance_accuracies(matrices: pa.Table) -> dict[str, float]:
    """Return each trial's share of its largest test class. A row of a confusion matrix sums to the size of a class."""
    chances = {}
    trials = zip(matrices["trial_id"], matrices["class_names"], matrices["confusion"], strict=True)
    for trial_id, class_names, confusion in trials:
        counts = confusion.values.to_numpy().reshape(len(class_names), len(class_names))
        class_sizes = counts.sum(axis=1, dtype=np.float64).round()
        chances[trial_id.as_py()] = float(class_sizes.max() / class_sizes.sum())
    return chances
