"""Bring a results folder to today's format. It may be killed at any step, and goes on at the next launch."""

from collections.abc import Callable

from lnray.store.folder import Store, to_parquet
from lnray.store.schema import FORMAT_VERSION


def migrate(store: Store, say: Callable[[str], None]) -> None:
    """Call it only while holding the folder's lock.

    The marker goes first: an earlier lnray would take the rewritten files for damaged, and must refuse the folder
    before there are any. Readers go by each file's own schema, so they are right at every step.
    """
    if store.format() != FORMAT_VERSION:
        say(f"{store} moves to format {FORMAT_VERSION}. Every value is kept; earlier releases of lnray won't open it.")
        store.write_marker()
    for table in ("results", "failures"):
        if not store.scan(table, ["trial_id"]).outdated:
            continue
        scan = store.scan(table)
        # pandas takes a table's columns from its first file, which therefore changes last.
        for path in reversed(scan.outdated):
            store.files.write(path, to_parquet(scan.parts[path.partition("/")[2]]))
