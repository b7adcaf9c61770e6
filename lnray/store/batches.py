"""A batch is what the launcher published in one go: a file of the same name in each table that has rows for it."""

import json
import re
import uuid
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from lnray.store.folder import EMPTY, Store, among, to_parquet
from lnray.store.schema import SIDE_TABLES

_SIDES_KEY = b"lnray.side_tables"


def batch_files(tables: Mapping[str, pa.Table]) -> dict[str, bytes]:
    """The files of a new batch, in the order to write them: its side tables count only once its results are there.

    The results file lists the side tables, so that the loss of one can be noticed.
    """
    name = f"{uuid.uuid4().hex}.parquet"
    sides = [table for table in SIDE_TABLES if table in tables]
    marked = dict(tables)
    if "results" in tables:
        marked["results"] = tables["results"].replace_schema_metadata({_SIDES_KEY: json.dumps(sides)})
    order = [table for table in (*sides, "results", "failures") if table in tables]
    return {f"{table}/{name}": to_parquet(marked[table]) for table in order}


def side_tables_of(results: pa.Table) -> list[str]:
    """The side tables in which a results file's batch has a file. Those of format 1 don't say, but for their rows."""
    if listed := (results.schema.metadata or {}).get(_SIDES_KEY):
        return json.loads(listed)
    if not len(results):
        return []
    was_trained = results["train_loss"].null_count < len(results)
    return ["history", "matrices"] if was_trained else ["matrices"]


def trials_lacking(store: Store, table: str) -> set[str]:
    """The trials of the batches whose file in this side table is missing."""
    lacking = set()
    for name in set(store.parts("results")) - set(store.parts(table)):
        results = store.stored(f"results/{name}")
        if results is not None and table in side_tables_of(results):
            lacking.update(results["trial_id"].to_pylist())
    return lacking


def original_name(name: str) -> str | None:
    """The name that lnray gave a file, where a sync tool has added to it, as in `NAME (conflicted copy).parquet`."""
    found = re.search(f"[0-9a-f]{{32}}|{EMPTY.removesuffix('.parquet')}", name)
    return f"{found[0]}.parquet" if found else None


def drop_trials(store: Store, path: str, trial_ids: Collection[str]) -> None:
    """Rewrite a table's file without these trials."""
    rows = store.stored(path)
    if rows is None:
        return
    kept = rows.filter(pc.invert(among(rows, list(trial_ids))))
    if len(kept) < len(rows):
        store.files.write(path, to_parquet(kept))


def withdraw(store: Store, name: str, trial_ids: Collection[str]) -> None:
    """Take trials out of a batch, since another has their rows. `damaged/` keeps the batch as it first was."""
    paths = [path for table in ("results", *SIDE_TABLES) if store.files.exists(path := f"{table}/{name}")]
    for path in paths:
        if not store.files.exists(f"damaged/{path}"):
            store.files.write(f"damaged/{path}", store.files.read(path))
    results = store.stored(f"results/{name}")
    is_spent = results is not None and set(results["trial_id"].to_pylist()) <= set(trial_ids)
    for path in paths:
        if is_spent:
            store.files.remove(path)
        else:
            drop_trials(store, path, trial_ids)
