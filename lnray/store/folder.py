"""Open a results folder, and read and write its tables."""

import json
import os
import re
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lnray.errors import InfrastructureError, InputError, listing
from lnray.store.files import ID_PATTERN, RANDOM_NAME_PATTERN, Files
from lnray.store.formats import format_of, upgraded
from lnray.store.schema import FORMAT_VERSION, SIDE_TABLES, TABLES
from lnray_output.checksums import seal, unseal

MARKER = "lnray.json"
"""The file that says which format a results folder is in."""
EMPTY = "000000-schema.parquet"
"""Each table has this file without rows, so that pandas can read the table before it has any."""
PATIENCE_SECONDS = 300
_TABLE_FILE_PATTERN = rf"{RANDOM_NAME_PATTERN}\.parquet|{EMPTY}"
_POINTS_KEY = b"lnray.points"

T = TypeVar("T")


def retrying(action: Callable[..., T], *arguments: Any) -> T:
    """Call `action`, and repeat it for up to five minutes while the store refuses."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return action(*arguments)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(2)


@contextmanager
def writing(store: "Store") -> Iterator[None]:
    """Turn a failed write into an error that names the store."""
    try:
        yield
    except OSError as error:
        raise InfrastructureError(f"{store} cannot be written: {error}") from None


def to_parquet(table: pa.Table) -> bytes:
    """Return a table as the content of a Parquet file, with a checksum on each page."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def from_parquet(content: bytes, schema: pa.Schema) -> pa.Table | None:
    """Return a Parquet file's rows as they were written: in this `schema`, or in an earlier format of it.

    Return None if the content is damaged, or has other columns.
    """
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        table = file.read(use_threads=False)
    except (OSError, pa.ArrowException, UnicodeError):
        return None
    return table if format_of(table, schema) else None


def among(table: pa.Table, trial_ids: Any) -> pa.ChunkedArray:
    """Return a mask of the table's rows that belong to these trials."""
    return pc.is_in(table["trial_id"], value_set=pa.array(trial_ids, pa.string()))


def without_trials(table: pa.Table, trial_ids: Iterable[str]) -> pa.Table:
    """Return the table's rows that belong to none of these trials."""
    return table.filter(pc.invert(among(table, list(trial_ids))))


def ids_of(rows: pa.Table) -> set[str]:
    """Return the ids of the trials that these rows belong to."""
    return set(rows["trial_id"].unique().to_pylist())


def table_files(tables: Mapping[str, pa.Table], with_points: Iterable[str]) -> dict[str, bytes]:
    """Return the paths and contents of new files for these rows, in the order to write them.

    The results come after the side tables, since a trial is finished once its result is there. The results file lists
    the trials `with_points`, since nothing in their rows would show that those are lost.
    """
    name = f"{uuid.uuid4().hex}.parquet"
    metadata = {_POINTS_KEY: json.dumps(sorted(with_points))}
    files = {}
    for table in (*SIDE_TABLES, "results", "failures"):
        if table in tables and len(tables[table]) > 0:
            rows = tables[table].replace_schema_metadata(metadata if table == "results" else None)
            files[f"{table}/{name}"] = to_parquet(rows)
    return files


def _trials_with_points(rows: pa.Table) -> list[str]:
    """Return the list that `table_files` has put into a results file."""
    metadata = rows.schema.metadata or {}
    return json.loads(metadata.get(_POINTS_KEY, "[]"))


def _is_named_by_lnray(name: str) -> bool:
    """Tell whether a file's name has the form that lnray gives to the files of a table."""
    return re.fullmatch(_TABLE_FILE_PATTERN, name) is not None


@dataclass
class Scan:
    """What reading a table gave: its rows, each trial's once, and the paths of the files that are worth a word."""

    rows: pa.Table
    damaged: list[str] = field(default_factory=list)
    """Files that are named as lnray's, but cannot be read as that table."""
    foreign: list[str] = field(default_factory=list)
    """Files under any other name that cannot be read as that table."""
    repeating: list[str] = field(default_factory=list)
    """Files with trials that an earlier file has, such as a sync tool's copies."""
    outdated: list[str] = field(default_factory=list)
    """lnray's files in an earlier format."""
    with_points: set[str] = field(default_factory=set)
    """In a scan of the results: the ids of the trials that were written with points."""


class Store:
    """A results folder, on disk or behind a URI. It need not exist yet."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = Files(location)

    def __str__(self) -> str:
        return str(self.files)

    @property
    def path(self) -> Path | None:
        """The folder's path on disk, or None behind a URI."""
        return Path(self.files.root) if self.files.on_disk else None

    def exists(self) -> bool:
        """Return whether this is a results folder already. One in a newer format is refused."""
        return self.format() is not None

    def format(self) -> int | None:
        """Return the folder's format, or None if it is no results folder. If the marker is lost, the results tell."""
        try:
            version = self.marked_format() or self._format_of_results()
            if version is None and self.files.exists(MARKER):
                raise InputError(f"{self}/{MARKER} is damaged, and no results file shows which format the folder is in")
        except OSError as error:
            raise InfrastructureError(f"{self} cannot be read: {error}") from None
        if version is not None and version > FORMAT_VERSION:
            raise InputError(f"{self} is in format {version}, which needs a newer lnray than this one")
        return version

    def marked_format(self) -> int | None:
        """Return the format that the marker states, or None if the marker is missing or damaged."""
        try:
            version = json.loads(self.files.read(MARKER))["format"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        return version if isinstance(version, int) and version > 0 else None

    def _format_of_results(self) -> int | None:
        """Return the format of the first readable results file. A folder that has no rows yet counts as today's.

        Return None if it has files of results but none is readable, or if lnray never created it.
        """
        names = self.files.matching_names("results", _TABLE_FILE_PATTERN) if self.files.exists("results") else []
        for name in names:
            rows = self.rows_as_written(f"results/{name}")
            if rows is not None:
                return format_of(rows, TABLES["results"])
        if any(name != EMPTY for name in names):
            return None
        was_created = any(self.files.exists(f"{table}/{EMPTY}") for table in TABLES)
        return FORMAT_VERSION if was_created else None

    def write_marker(self) -> None:
        """Record that the folder is in today's format."""
        self.files.write(MARKER, json.dumps({"format": FORMAT_VERSION}).encode())

    def require(self) -> "Store":
        """Return this store, and refuse a folder that is no results folder."""
        if not self.exists():
            raise InputError(f"{self} is not a results folder of lnray: it has no {MARKER}")
        return self

    def create(self) -> None:
        """Make this a results folder, or add the empty files that it lacks."""
        with writing(self):
            if not self.exists():
                self.write_marker()
            for table, schema in TABLES.items():
                if self.format() == FORMAT_VERSION and not self.files.exists(f"{table}/{EMPTY}"):
                    self.files.write(f"{table}/{EMPTY}", to_parquet(schema.empty_table()))

    def scan(self, table: str, columns: Sequence[str] | None = None) -> Scan:
        """Read all that can be read of a table. All pages are checked, also those of other `columns`."""
        schema = TABLES[table]
        columns = columns or schema.names
        scan = Scan(schema.empty_table().select(columns))

        def read_file(name: str) -> pa.Table | None:
            """Return a file's rows in today's format, or None if it is damaged or no Parquet file.

            A file that lnray wrote in an older format is noted as outdated.
            """
            path = f"{table}/{name}"
            rows = self.rows_as_written(path) if ".parquet" in name else None
            if rows is None:
                return None
            if not rows.schema.equals(schema):
                rows = self.upgraded(path, rows)
                if _is_named_by_lnray(name):
                    scan.outdated.append(path)
            return rows.select(columns)

        # lnray's own files come first, so that their rows count where a copy repeats them.
        names = sorted(self.files.names(table), key=_is_named_by_lnray, reverse=True)
        parts = [scan.rows]
        seen_ids: set[str] = set()
        for name, rows in zip(names, self.files.each(read_file, names), strict=True):
            path = f"{table}/{name}"
            if rows is None:
                unreadable = scan.damaged if _is_named_by_lnray(name) else scan.foreign
                unreadable.append(path)
                continue
            scan.with_points.update(_trials_with_points(rows))
            if table != "failures":  # a trial may fail many times
                trial_ids = ids_of(rows)
                if repeated_ids := trial_ids & seen_ids:
                    scan.repeating.append(path)
                    rows = without_trials(rows, repeated_ids)
                seen_ids |= trial_ids
            parts.append(rows)
        scan.rows = pa.concat_tables(parts)
        return scan

    def rows_as_written(self, path: str) -> pa.Table | None:
        """Return the rows of a table's file in its own format, or None if it cannot be read as that table."""
        table, _, _ = path.partition("/")
        try:
            return from_parquet(self.files.read(path), TABLES[table])
        except FileNotFoundError:  # a launcher has just set it aside
            return TABLES[table].empty_table()

    def upgraded(self, path: str, rows: pa.Table) -> pa.Table:
        """Return the `rows` of a file of an earlier format in today's."""
        table, _, name = path.partition("/")
        matrices = self.rows_as_written(f"matrices/{name}") if table == "results" else None
        return upgraded(rows, TABLES[table], matrices)

    def read(self, table: str) -> pa.Table:
        """Return all rows of a table, and warn of damaged files."""
        scan = self.scan(table)
        self.warn_of_damage(scan)
        return scan.rows

    def warn_of_damage(self, scan: Scan) -> None:
        """Warn of the damaged files that a scan has passed over, if there are any."""
        if scan.damaged:
            message = f"{self} has damaged files, which are passed over: {listing(scan.damaged)}"
            warnings.warn(f"{message}. `lnray resume` runs again the trials that are lost", stacklevel=4)

    def set_aside(self, path: str) -> None:
        """Move a file to `damaged/`, where it replaces no other."""
        target = f"damaged/{path}"
        number = 1
        while self.files.exists(target):
            number += 1
            target = f"damaged/{path}.{number}"
        self.files.move(path, target)

    def check_seen(self) -> None:
        """Raise before a worker writes if its node doesn't see the folder. It may have its own disk at this path."""
        if not (self.files.exists(MARKER) or self.files.exists(f"results/{EMPTY}")):
            raise FileNotFoundError(f"this node does not see {self}")

    def write_sealed(self, name: str, content: bytes) -> None:
        """Write a file with its own checksum in front, as workers do."""
        self.check_seen()
        self.files.write(name, seal(content))

    def read_sealed(self, name: str) -> bytes | None:
        """Return the content of a sealed file, or None if it is missing or damaged."""
        try:
            return unseal(self.files.read(name))
        except FileNotFoundError:
            return None

    def output_ids(self) -> list[str]:
        """Return the ids of the prerequisite jobs whose output is stored."""
        return self.files.matching_names("shared", ID_PATTERN)

    def write_output(self, job_id: str, content: bytes) -> None:
        """Keep the output of a prerequisite job, for the trials that need it."""
        self.write_sealed(f"shared/{job_id}", content)

    def read_output(self, job_id: str) -> bytes | None:
        """Return the output of a prerequisite job, or None if it is missing or damaged."""
        return self.read_sealed(f"shared/{job_id}")


@dataclass(frozen=True)
class CheckpointFile:
    """The checkpoint of the pack whose first job is `job_id`."""

    store: Store
    job_id: str

    def read(self) -> bytes | None:
        """Return the checkpoint, or None if it is missing or damaged."""
        return self.store.read_sealed(f"checkpoints/{self.job_id}")

    def write(self, content: bytes) -> None:
        self.store.write_sealed(f"checkpoints/{self.job_id}", content)

    def remove(self) -> None:
        self.store.files.remove(f"checkpoints/{self.job_id}")
