"""Put a results folder in order before a launch."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from lnray.store.folder import Scan, Store
from lnray.store.migration import migrate
from lnray.store.schema import SIDE_TABLES


def recover(store: Store, columns: Sequence[str], say: Callable[[str], None]) -> pa.Table:
    """Tidy up after a launcher that died, and set bad files aside so that their trials run again.

    Returns these columns of the results that stay.
    """
    migrate(store, say)
    files, results = store.files, store.scan("results", columns)
    others = [path for table in (*SIDE_TABLES, "failures") for path in store.scan(table, ["trial_id"]).damaged]
    faults = dict.fromkeys([*results.damaged, *others], "is damaged")
    faults |= dict.fromkeys(_repeating(results), "repeats trials of another file")
    for path, fault in faults.items():
        say(f"{path} {fault}. It moves to damaged/, and the trials that are then missing run again.")
        table, _, batch = path.partition("/")
        for name in [f"results/{batch}", path] if table in SIDE_TABLES else [path]:
            if files.exists(name):
                files.write(f"damaged/{name}", files.read(name))
                files.remove(name)
    store.create()
    published = set(store.parts("results"))
    for table in SIDE_TABLES:
        for orphan in set(store.parts(table)) - published:
            files.remove(f"{table}/{orphan}")
    files.clear_drafts()
    return store.scan("results", columns).rows if faults else results.rows


def _repeating(results: Scan) -> list[str]:
    """Files copied in by hand, or published by a second launcher that a lease failed to keep out."""
    seen: set[str] = set()
    paths = []
    for name, rows in results.parts.items():
        if seen.isdisjoint(ids := rows["trial_id"].to_pylist()):
            seen.update(ids)
        else:
            paths.append(f"results/{name}")
    return paths
