"""Join results folders into the one that a single run of all their trials would have made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lnray.errors import InputError
from lnray.store import saved
from lnray.store.files import ID, UNIQUE
from lnray.store.folder import Store, among, ids_of, table_files, writing
from lnray.store.joined_launch import JoinedLaunch
from lnray.store.launches import Launch, open_failures
from lnray.store.lock import exclusive
from lnray.store.schema import FAILURES, SIDE_TABLES, TABLES
from lnray.store.staging import Publisher

Tables = dict[str, pa.Table]


@dataclass(frozen=True)
class Merged:
    """`gaps` has each trial that came a second time, with how far the two clean accuracies lie apart."""

    added: int
    gaps: dict[str, float]


def merge(sources: Sequence[Store], out: Store, say: Callable[[str], None]) -> Merged:
    """Of a trial that comes twice, the first counts, and what `out` holds comes first. The sources are only read.

    The launch is written last, so a merge that was cut short is finished by the same call.
    """
    sources = list({str(store): store for store in sources if str(store) != str(out)}.values())
    if not sources:
        raise InputError(f"there is nothing to merge into {out}: name another folder")
    contents = [_read(store, say) for store in sources]
    JoinedLaunch.of(sources)  # so that bad input leaves no folder behind
    out.create()
    with exclusive(out, say) as confirm, writing(out):
        Publisher(out, "clean_accuracy", say, confirm)  # puts the folder in order, and publishes what is staged
        own = _read(out, say)
        launch = JoinedLaunch.of([out, *sources] if Launch.all(out) else sources)
        new, origins, gaps = _new_rows(own, contents)
        new["points"] = _first_seeds(new["points"], own["points"], _joined([own, new], "results"))
        new["failures"] = _new_failures(own, contents, _joined([own, new], "results"))
        _copy_files(sources, out, origins, set(own["results"]["trial_id"].to_pylist()))
        for table in ("results", "failures"):
            new[table] = launch.numbered(new[table], out)
        confirm()
        for path, content in table_files(new, ids_of(new["points"])).items():
            out.files.write(path, content)
        launch.write(out)
    return Merged(len(new["results"]), gaps)


def _read(store: Store, say: Callable[[str], None]) -> Tables:
    if store.require().files.own_names("staging", UNIQUE):
        say(f"Warning: {store} is still running or was cut short, and the last trials that it finished are left out.")
    scans = {table: store.scan(table) for table in TABLES}
    for path in (path for scan in scans.values() for path in scan.damaged):
        say(f"Warning: {store}/{path} is damaged, and is passed over.")
    return {table: scan.rows for table, scan in scans.items()}


def _joined(contents: Sequence[Tables], table: str) -> pa.Table:
    return pa.concat_tables([tables[table] for tables in contents])


def _accuracies(results: pa.Table) -> dict[str, float]:
    return dict(zip(results["trial_id"].to_pylist(), results["clean_accuracy"].to_pylist(), strict=True))


def _new_rows(own: Tables, contents: Sequence[Tables]) -> tuple[Tables, dict[str, int], dict[str, float]]:
    """The rows to add, the position of the source that each of their trials comes from, and `Merged.gaps`."""
    known = _accuracies(own["results"])
    origins: dict[str, int] = {}
    gaps: dict[str, float] = {}
    for position, tables in enumerate(contents):
        found = _accuracies(tables["results"])
        for id in found.keys() & known.keys():
            gaps[id] = max(gaps.get(id, 0), abs(found[id] - known[id]))
        ids = list(found.keys() - known.keys())
        origins |= dict.fromkeys(ids, position)
        known = found | known
    return {table: _lacking(own[table], contents, table) for table in ("results", *SIDE_TABLES)}, origins, gaps


def _lacking(own: pa.Table, contents: Sequence[Tables], table: str) -> pa.Table:
    """The rows of each finished trial that `own` lacks, from the first source that has them."""
    present, parts = ids_of(own), []
    for tables in contents:
        ids = (ids_of(tables[table]) & ids_of(tables["results"])) - present
        parts.append(tables[table].filter(among(tables[table], list(ids))))
        present |= ids
    return pa.concat_tables(parts)


def _first_seeds(points: pa.Table, own_points: pa.Table, results: pa.Table) -> pa.Table:
    """A run keeps points for its smallest seed alone."""
    trials = results.select(["trial_id", "curve_id", "epsilon", "seed"]).to_pandas()
    trials = trials[trials["trial_id"].isin([*points["trial_id"].to_pylist(), *own_points["trial_id"].to_pylist()])]
    firsts = trials.sort_values("seed").drop_duplicates(["curve_id", "epsilon"])
    return points.filter(among(points, firsts["trial_id"]))


def _new_failures(own: Tables, contents: Sequence[Tables], results: pa.Table) -> pa.Table:
    """One for each trial that no folder has finished."""
    failures = _joined(contents, "failures")
    failures = failures.filter(pc.invert(among(failures, own["failures"]["trial_id"].unique())))
    still_open = open_failures(failures, failures["trial_id"].unique(), results["trial_id"].unique())
    return pa.Table.from_pandas(still_open, FAILURES, preserve_index=False).replace_schema_metadata()


def _copy_files(sources: Sequence[Store], out: Store, origins: dict[str, int], own_trials: set[str]) -> None:
    """Prerequisites, encoders, predictions and models. A trial's files come with its result, where they can."""
    wanted: dict[str, Store] = {}
    for position, source in enumerate(sources):
        for folder in ("shared", saved.ENCODERS):
            wanted |= {f"{folder}/{name}": source for name in source.files.own_names(folder, ID)}
        for kind in saved.SUFFIXES:
            for id in saved.saved_trials(source, kind):
                path = saved.path_of(kind, id)
                if origins.get(id) == position or (path not in wanted and (id in origins or id in own_trials)):
                    wanted[path] = source

    def copy(path: str) -> None:
        if not out.files.exists(path):
            out.files.write(path, wanted[path].files.read(path))

    out.files.each(copy, list(wanted))
