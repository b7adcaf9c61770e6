"""Open a results folder, and read and write its tables."""

import hashlib
import json
import os
import re
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lnray.errors import InfrastructureError, InputError, listing
from lnray.store.files import ID, UNIQUE, Files
from lnray.store.formats import format_of, upgraded
from lnray.store.schema import FORMAT_VERSION, SIDE_TABLES, TABLES

MARKER = "lnray.json"
EMPTY = "000000-schema.parquet"
PATIENCE_SECONDS = 300
_OWN_NAME = rf"{UNIQUE}\.parquet|{EMPTY}"
_POINTS_KEY = b"lnray.points"

T = TypeVar("T")


def retrying(action: Callable[..., T], *arguments: Any) -> T:
    """Repeat what the store refuses, for up to five minutes."""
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
    try:
        yield
    except OSError as error:
        raise InfrastructureError(f"{store} cannot be written: {error}") from None


def marker(version: int | None = FORMAT_VERSION) -> bytes:
    return json.dumps({"format": version}).encode()


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def from_parquet(content: bytes, schema: pa.Schema) -> pa.Table | None:
    """None if the content is damaged. The rows come as they were written: in this schema, or in an earlier format."""
    try:
        table = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(use_threads=False)
    except (OSError, pa.ArrowException, UnicodeError):
        return None
    return table if format_of(table, schema) else None


def among(table: pa.Table, trial_ids: Any) -> pa.ChunkedArray:
    return pc.is_in(table["trial_id"], value_set=pa.array(trial_ids, pa.string()))


def ids_of(rows: pa.Table) -> set[str]:
    return set(rows["trial_id"].unique().to_pylist())


def table_files(tables: Mapping[str, pa.Table], with_points: Iterable[str]) -> dict[str, bytes]:
    """New files for these rows, in the order to write them: a trial is finished once its result is there.

    The results file lists the trials that have points, since nothing in their rows would show that those are lost.
    """
    name = f"{uuid.uuid4().hex}.parquet"
    metadata = {_POINTS_KEY: json.dumps(sorted(with_points))}
    return {
        f"{table}/{name}": to_parquet(tables[table].replace_schema_metadata(metadata if table == "results" else None))
        for table in (*SIDE_TABLES, "results", "failures")
        if len(tables.get(table, ()))
    }


@dataclass
class Scan:
    """A table's rows, each trial's once, and the paths of the files that are worth a word."""

    rows: pa.Table
    damaged: list[str] = field(default_factory=list)
    """Named as lnray's, but not readable as that table."""
    foreign: list[str] = field(default_factory=list)
    """The same, under any other name."""
    repeating: list[str] = field(default_factory=list)
    """With trials that an earlier file has, such as a sync tool's copies."""
    outdated: list[str] = field(default_factory=list)
    """lnray's, in an earlier format."""
    with_points: set[str] = field(default_factory=set)


class Store:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = Files(location)

    def __str__(self) -> str:
        return str(self.files)

    @property
    def path(self) -> Path | None:
        """None behind a URI."""
        return Path(self.files.root) if self.files.on_disk else None

    def exists(self) -> bool:
        """Whether this is a results folder already. One in a newer format is refused."""
        return self.format() is not None

    def format(self) -> int | None:
        """If the marker is lost, the results files tell."""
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
        """None if the marker is missing or damaged."""
        try:
            version = json.loads(self.files.read(MARKER))["format"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        return version if isinstance(version, int) and version > 0 else None

    def _format_of_results(self) -> int | None:
        names = self.files.own_names("results", _OWN_NAME) if self.files.exists("results") else []
        for name in names:
            if (rows := self.stored(f"results/{name}")) is not None:
                return format_of(rows, TABLES["results"])
        is_unused = set(names) <= {EMPTY} and any(self.files.exists(f"{table}/{EMPTY}") for table in TABLES)
        return FORMAT_VERSION if is_unused else None

    def write_marker(self) -> None:
        self.files.write(MARKER, marker())

    def require(self) -> "Store":
        if not self.exists():
            raise InputError(f"{self} is not a results folder of lnray: it has no {MARKER}")
        return self

    def create(self) -> None:
        with writing(self):
            if not self.exists():
                self.write_marker()
            for table, schema in TABLES.items():  # so that pandas can read each table before it has a row
                if self.format() == FORMAT_VERSION and not self.files.exists(f"{table}/{EMPTY}"):
                    self.files.write(f"{table}/{EMPTY}", to_parquet(schema.empty_table()))

    def scan(self, table: str, columns: Sequence[str] | None = None) -> Scan:
        """Read all that can be read of a table, lnray's own files first. All pages are checked, in any column."""
        schema = TABLES[table]
        names = sorted(self.files.names(table), key=lambda name: not re.fullmatch(_OWN_NAME, name))
        scan = Scan(schema.empty_table().select(columns or schema.names))

        def read(name: str) -> pa.Table | None:
            rows = self.stored(f"{table}/{name}") if ".parquet" in name else None
            if rows is not None and not rows.schema.equals(schema):
                scan.outdated += [f"{table}/{name}"] * bool(re.fullmatch(_OWN_NAME, name))
                rows = self.upgraded(f"{table}/{name}", rows)
            return None if rows is None else rows.select(scan.rows.column_names)

        parts = [scan.rows]
        seen: set[str] = set()
        for name, rows in zip(names, self.files.each(read, names), strict=True):
            if rows is None:
                (scan.damaged if re.fullmatch(_OWN_NAME, name) else scan.foreign).append(f"{table}/{name}")
                continue
            scan.with_points.update(json.loads((rows.schema.metadata or {}).get(_POINTS_KEY, "[]")))
            ids = set() if table == "failures" else ids_of(rows)  # a trial may fail many times
            if repeated := ids & seen:
                scan.repeating.append(f"{table}/{name}")
                rows = rows.filter(pc.invert(among(rows, list(repeated))))
            seen |= ids
            parts.append(rows)
        scan.rows = pa.concat_tables(parts)
        return scan

    def stored(self, path: str) -> pa.Table | None:
        """The rows of a table's file, as they were written. None if it cannot be read as that table."""
        schema = TABLES[path.partition("/")[0]]
        try:
            return from_parquet(self.files.read(path), schema)
        except FileNotFoundError:  # a launcher has just set it aside
            return schema.empty_table()

    def upgraded(self, path: str, rows: pa.Table) -> pa.Table:
        """The rows of a file in an earlier format, in today's."""
        table, _, name = path.partition("/")
        return upgraded(rows, TABLES[table], self.stored(f"matrices/{name}") if table == "results" else None)

    def read(self, table: str) -> pa.Table:
        scan = self.scan(table)
        if scan.damaged:
            message = f"{self} has damaged files, which are passed over: {listing(scan.damaged)}"
            warnings.warn(f"{message}. `lnray resume` runs again the trials that are lost", stacklevel=3)
        return scan.rows

    def set_aside(self, path: str) -> None:
        """Move a file to `damaged/`, where it replaces no other."""
        targets = (f"damaged/{path}" + f".{number}" * (number > 1) for number in count(1))
        self.files.move(path, next(target for target in targets if not self.files.exists(target)))

    def check_seen(self) -> None:
        """Before a worker writes, since its node may have a disk of its own at this path."""
        if not (self.files.exists(MARKER) or self.files.exists(f"results/{EMPTY}")):
            raise FileNotFoundError(f"this node does not see {self}")

    def write_sealed(self, name: str, content: bytes) -> None:
        """Write a file with its own checksum in front, as workers do."""
        self.check_seen()
        self.files.write(name, hashlib.sha256(content).digest() + content)

    def read_sealed(self, name: str) -> bytes | None:
        """None if the file is missing or damaged."""
        try:
            content = self.files.read(name)
        except FileNotFoundError:
            return None
        return content[32:] if hashlib.sha256(content[32:]).digest() == content[:32] else None

    def output_ids(self) -> list[str]:
        """The prerequisite jobs whose output is stored."""
        return self.files.own_names("shared", ID)

    def write_output(self, job_id: str, content: bytes) -> None:
        self.write_sealed(f"shared/{job_id}", content)

    def read_output(self, job_id: str) -> bytes | None:
        return self.read_sealed(f"shared/{job_id}")


@dataclass(frozen=True)
class CheckpointFile:
    """That of the pack which starts with this job."""

    store: Store
    job_id: str

    def read(self) -> bytes | None:
        return self.store.read_sealed(f"checkpoints/{self.job_id}")

    def write(self, content: bytes) -> None:
        self.store.write_sealed(f"checkpoints/{self.job_id}", content)

    def remove(self) -> None:
        self.store.files.remove(f"checkpoints/{self.job_id}")
