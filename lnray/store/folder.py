"""Open a results folder, and read and write its tables."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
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
        try:
            version = json.loads(self.files.read(MARKER))["format"]
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InfrastructureError(f"{self} cannot be read: {error}") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f'{self}/{MARKER} is damaged. It should hold {{"format": {FORMAT_VERSION}}}') from None
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{self} is in format {version}, which needs a newer lnray than this one")
        return version

    def write_marker(self) -> None:
        self.files.write(MARKER, json.dumps({"format": FORMAT_VERSION}).encode())

    def require(self) -> "Store":
        if not self.exists():
            raise InputError(f"{self} is not a results folder of lnray: it has no {MARKER}")
        return self

    def create(self) -> None:
        try:
            if not self.exists():
                if taken := [name for name in _OWN_FOLDERS if self.files.names(name, recursive=True)]:
                    raise InputError(f"{self} already has its own {listing(taken)}, which lnray would write over")
                self.write_marker()
            for table, schema in TABLES.items():  # so that pandas can read each table before it has a row
                if self.format() == FORMAT_VERSION and not self.files.exists(f"{table}/{EMPTY}"):
                    self.files.write(f"{table}/{EMPTY}", to_parquet(schema.empty_table()))
        except OSError as error:
            raise InfrastructureError(f"{self} cannot be written: {error}") from None

    def parts(self, table: str) -> list[str]:
        return [name for name in self.files.names(table) if name.endswith(".parquet")]

    def scan(self, table: str, columns: Sequence[str] | None = None) -> Scan:
        """Read a table. Every page is checked, whatever the columns."""
        names, schema = self.parts(table), TABLES[table]
        if table in SIDE_TABLES:
            names = sorted(set(names).intersection(self.parts("results")))

        outdated = []

        def read(name: str) -> pa.Table | None:
            rows = self._stored(table, name)
            if rows is not None and not rows.schema.equals(schema):
                outdated.append(f"{table}/{name}")
                needs_matrices = "chance_accuracy" in (columns or schema.names)
                rows = upgraded(rows, schema, self._stored("matrices", name) if needs_matrices else None)
            return None if rows is None else rows.select(columns or schema.names)

        found = dict(zip(names, self.files.each(read, names), strict=True))
        parts = {name: rows for name, rows in found.items() if rows is not None}
        rows = pa.concat_tables([schema.empty_table().select(columns or schema.names), *parts.values()])
        return Scan(rows, parts, [f"{table}/{name}" for name in names if name not in parts], sorted(outdated))

    def _stored(self, table: str, name: str) -> pa.Table | None:
        try:
            return from_parquet(self.files.read(f"{table}/{name}"), TABLES[table])
        except FileNotFoundError:  # a launcher has just set it aside
            return TABLES[table].empty_table()

    def read(self, table: str) -> pa.Table:
        scan = self.scan(table)
        if scan.damaged:
            raise InputError(
                f"{self} has damaged files: {listing(scan.damaged)}. `lnray resume` sets them aside and runs their "
                "trials again"
            )
        return scan.rows

    def write_sealed(self, name: str, content: bytes) -> None:
        """Write a file with its own checksum in front, as workers do."""
        if not self.files.exists(MARKER):  # a node with a disk of its own at this path
            raise FileNotFoundError(f"this node does not see {self}")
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
