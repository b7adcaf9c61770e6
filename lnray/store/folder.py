"""Open a results folder, and read and write its tables."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lnray.errors import InfrastructureError, InputError, listing
from lnray.store.files import Files
from lnray.store.formats import format_1, upgraded
from lnray.store.schema import FORMAT_VERSION, SIDE_TABLES, TABLES

MARKER = "lnray.json"
EMPTY = "000000-schema.parquet"
PATIENCE_SECONDS = 300
_OWN_FOLDERS = (*TABLES, "launches", "staging", "shared", "checkpoints", "report", "damaged")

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
    """None if the content is damaged. The rows come as they were written: in this schema, or in that of format 1."""
    try:
        table = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(use_threads=False)
    except (OSError, pa.ArrowException, UnicodeError):
        return None
    return table if table.schema.equals(schema) or table.schema.equals(format_1(schema)) else None


def among(table: pa.Table, trial_ids: Any) -> pa.ChunkedArray:
    return pc.is_in(table["trial_id"], value_set=pa.array(trial_ids, pa.string()))


@dataclass(frozen=True)
class Scan:
    """All rows, the same by file name, and the paths of the files that are damaged or in an earlier format."""

    rows: pa.Table
    parts: dict[str, pa.Table]
    damaged: list[str]
    outdated: list[str]


class Store:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = Files(location)

    def __str__(self) -> str:
        return str(self.files)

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
        if not self.files.exists("results"):
            return None
        for name in self.parts("results"):
            if (rows := self.stored(f"results/{name}")) is not None:
                return FORMAT_VERSION if rows.schema.equals(TABLES["results"]) else 1
        return None

    def write_marker(self) -> None:
        self.files.write(MARKER, marker())

    def require(self) -> "Store":
        if not self.exists():
            raise InputError(f"{self} is not a results folder of lnray: it has no {MARKER}")
        return self

    def create(self) -> None:
        with writing(self):
            if not self.exists():
                if taken := [name for name in _OWN_FOLDERS if self.files.names(name, recursive=True)]:
                    raise InputError(f"{self} already has its own {listing(taken)}, which lnray would write over")
                self.write_marker()
            for table, schema in TABLES.items():  # so that pandas can read each table before it has a row
                if self.format() == FORMAT_VERSION and not self.files.exists(f"{table}/{EMPTY}"):
                    self.files.write(f"{table}/{EMPTY}", to_parquet(schema.empty_table()))

    def parts(self, table: str) -> list[str]:
        return [name for name in self.files.names(table) if name.endswith(".parquet")]

    def scan(self, table: str, columns: Sequence[str] | None = None) -> Scan:
        """Read a table. Every page is checked, whatever the columns."""
        names, schema = self.parts(table), TABLES[table]
        if table in SIDE_TABLES:
            names = sorted(set(names).intersection(self.parts("results")))

        outdated = []

        def read(name: str) -> pa.Table | None:
            rows = self.stored(f"{table}/{name}")
            if rows is not None and not rows.schema.equals(schema):
                outdated.append(f"{table}/{name}")
                needs_matrices = "chance_accuracy" in (columns or schema.names)
                rows = upgraded(rows, schema, self.stored(f"matrices/{name}") if needs_matrices else None)
            return None if rows is None else rows.select(columns or schema.names)

        found = dict(zip(names, self.files.each(read, names), strict=True))
        parts = {name: rows for name, rows in found.items() if rows is not None}
        rows = pa.concat_tables([schema.empty_table().select(columns or schema.names), *parts.values()])
        return Scan(rows, parts, [f"{table}/{name}" for name in names if name not in parts], sorted(outdated))

    def stored(self, path: str) -> pa.Table | None:
        """The rows of a table's file, which may be in `damaged/`, as they were written. None if it is damaged."""
        schema = TABLES[path.split("/")[-2]]
        try:
            return from_parquet(self.files.read(path), schema)
        except FileNotFoundError:  # a launcher has just set it aside
            return schema.empty_table()

    def read(self, table: str) -> pa.Table:
        scan = self.scan(table)
        if scan.damaged:
            raise InputError(
                f"{self} has damaged files: {listing(scan.damaged)}. `lnray resume` mends them, and runs "
                "again the trials that are lost"
            )
        return scan.rows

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
        return self.files.names("shared")

    def write_output(self, job_id: str, content: bytes) -> None:
        self.write_sealed(f"shared/{job_id}", content)

    def read_output(self, job_id: str) -> bytes | None:
        return self.read_sealed(f"shared/{job_id}")
