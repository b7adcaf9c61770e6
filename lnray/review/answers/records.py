"""The one record of a diagnosis's folder, the SQLite file records/answers.sqlite. Answers are only ever added.

Several processes may read it and add to it at once, and a kill leaves it as it was before or after a transaction.
"""

import io
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lnray.diagnosis.checks.answers import UNCHECKED
from lnray.diagnosis.checks.queue import AuditQueue
from lnray.errors import InfrastructureError, InputError
from lnray.review.answers.data_version import DataVersion

RECORDS = "records"
PAGE = "page"
"""The source of an answer that was given on the review page."""
FOR_AUDIT = "audit"
FOR_MENDING = "mending"
FOR_REVISION = "revision"
"""The reasons for which the review page shows a row."""
CORRECTED_TABLE = "corrected table"
"""The stamp that all states of the corrected table share."""

_FORMAT = 2
_WAIT_SECONDS = 60
_TABLES = (
    "versions (id TEXT PRIMARY KEY, arrays BLOB NOT NULL)",
    "audits (number INTEGER PRIMARY KEY, version TEXT NOT NULL, arrays BLOB NOT NULL)",
    "answers (number INTEGER PRIMARY KEY, version TEXT NOT NULL, row INTEGER NOT NULL, answer INTEGER NOT NULL,"
    " label TEXT NOT NULL, source TEXT NOT NULL, given_at REAL, reason TEXT, probability REAL)",
    "file_states (number INTEGER PRIMARY KEY, name TEXT NOT NULL, stamp TEXT NOT NULL, version TEXT NOT NULL,"
    " arrays BLOB NOT NULL)",
)


@dataclass(frozen=True)
class RecordedAnswer:
    """What a person said of one row. Of two answers, the later one is that which was recorded later."""

    version: str
    """The id of the version of the data that numbers the row and the classes."""
    row: int
    answer: int
    """A class's number, or an answer that is no class. UNCHECKED takes an earlier answer back."""
    label: str
    """The answer in words."""
    source: str
    """PAGE, or the name of the file that the answer was typed into."""
    given_at: float | None
    """In seconds since 1970. An answer from a folder of format 1 has no time."""
    reason: str | None = None
    """Why the review page asked about this row."""
    probability: float | None = None
    """The chance that the page would ask about this row, where that does not follow from an audit's strata."""


@dataclass(frozen=True)
class RecordedAudit:
    """An audit, with the version of the data that numbers its rows."""

    version: DataVersion
    queue: AuditQueue

    def is_same_as(self, other: "RecordedAudit") -> bool:
        """Tell whether both were drawn alike from the same data."""
        arrays, other_arrays = _arrays_of(self), _arrays_of(other)
        return self.version.id == other.version.id and all(
            np.array_equal(arrays[name], other_arrays[name]) for name in arrays
        )


@dataclass(frozen=True)
class FileState:
    """What a file that takes answers held when lnray wrote it or read it. A cell that differs later is an answer."""

    name: str
    """Its path from the diagnosis's folder. A corrected table that lnray wrote has the path of its draft."""
    stamp: str
    """What a file shares with its edited copies: a sheet's `sheet_id`, or CORRECTED_TABLE. A sheet may have none."""
    version: DataVersion
    cells: np.ndarray
    """[n]: the answer that the cell of each row spells. An empty cell is UNCHECKED."""
    confidence: np.ndarray
    """For the corrected table, `confidence_marks` [n]. A sheet has an empty array."""


class Records:
    """The record in one diagnosis's folder. Nothing is created until something is added."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / RECORDS / "answers.sqlite"
        self._versions: dict[str, DataVersion] = {}

    # Reading

    def answers(self, skip: int = 0) -> list[RecordedAnswer]:
        """Return the answers after the first `skip`, the oldest first."""
        entries = self._select("SELECT * FROM answers WHERE number > ? ORDER BY number", skip)
        return [RecordedAnswer(*fields) for _, *fields in entries]

    def version(self, version_id: str) -> DataVersion:
        """Return a version of the data that an entry names."""
        if version_id not in self._versions:
            entries = self._select("SELECT arrays FROM versions WHERE id = ?", version_id)
            if not entries:
                raise InputError(f"{self._path} does not know the data that this answer is for")
            self._versions[version_id] = DataVersion(**_unpacked(entries[0][0]))
        return self._versions[version_id]

    def audits(self) -> list[RecordedAudit]:
        """Return all audits, the oldest first."""
        entries = self._select("SELECT version, arrays FROM audits ORDER BY number")
        return [RecordedAudit(self.version(version), queue_from(_unpacked(arrays))) for version, arrays in entries]

    def audit_count(self) -> int:
        """Return the number of audits. It grows whenever a run finds other data, or draws other rows."""
        return len(self._select("SELECT number FROM audits"))

    def identifying_columns(self) -> list[str]:
        """Return the columns by which a table's rows were known at the last audit. The first time there are none."""
        entries = self._select("SELECT version FROM audits ORDER BY number DESC LIMIT 1")
        return self.version(entries[0][0]).columns.tolist() if entries else []

    def file_states(self, stamp: str) -> Iterator[FileState]:
        """Yield the states of all files with this stamp, the newest first."""
        query = "SELECT name, version, arrays FROM file_states WHERE stamp = ? ORDER BY number DESC"
        for name, version_id, packed in self._select(query, stamp):
            version = self.version(version_id)
            arrays = _unpacked(packed)
            yield FileState(name, stamp, version, arrays["cells"] + _usual_cells(stamp, version), arrays["confidence"])

    def has_state_of(self, name: str) -> bool:
        """Tell whether a file of this name has been written or read."""
        return bool(self._select("SELECT 1 FROM file_states WHERE name = ? LIMIT 1", name))

    def copy_to(self, other: "Records") -> None:
        """Replace another folder's record by this one, as it is between two transactions."""
        if self._path.exists():
            with self._connection() as database, other._connection() as copy:
                database.backup(copy)

    # Adding

    def add(
        self,
        *,
        answers: Sequence[RecordedAnswer] = (),
        audits: Sequence[RecordedAudit] = (),
        file_states: Sequence[FileState] = (),
        versions: Sequence[DataVersion] = (),
    ) -> None:
        """Add all these entries or none. They are on the disk when this returns.

        The versions of the audits and the states are added too. That of an answer must be known or among `versions`.
        """
        all_versions = [*versions, *(audit.version for audit in audits), *(state.version for state in file_states)]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._connection() as database:
            database.execute("BEGIN IMMEDIATE")
            if not self._has_tables(database):
                for table in _TABLES:
                    database.execute(f"CREATE TABLE {table}")
                database.execute(f"PRAGMA user_version = {_FORMAT}")
            for version in all_versions:
                if not database.execute("SELECT 1 FROM versions WHERE id = ?", [version.id]).fetchall():
                    database.execute("INSERT INTO versions VALUES (?, ?)", [version.id, _packed(asdict(version))])
            for audit in audits:
                fields = [audit.version.id, _packed(_arrays_of(audit))]
                database.execute("INSERT INTO audits VALUES (NULL, ?, ?)", fields)
            for state in file_states:
                cells = state.cells - _usual_cells(state.stamp, state.version)
                arrays = {"cells": cells.astype(np.int32), "confidence": state.confidence}
                fields = [state.name, state.stamp, state.version.id, _packed(arrays)]
                database.execute("INSERT INTO file_states VALUES (NULL, ?, ?, ?, ?)", fields)
            database.executemany("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", map(astuple, answers))
            database.execute("COMMIT")

    def forget_file_state(self, name: str) -> None:
        """Remove the state of a file that was never put in its place."""
        if self.has_state_of(name):
            with self._connection() as database:
                database.execute("DELETE FROM file_states WHERE name = ?", [name])

    # The database

    def _select(self, query: str, *parameters: object) -> list[Any]:
        if not self._path.exists():
            return []
        with self._connection() as database:
            return database.execute(query, parameters).fetchall() if self._has_tables(database) else []

    def _has_tables(self, database: sqlite3.Connection) -> bool:
        """Tell whether the first transaction is through. A kill may leave an empty file."""
        ((stored_format,),) = database.execute("PRAGMA user_version").fetchall()
        if stored_format > _FORMAT:
            raise InputError(f"{self._path} was written by a newer lnray. Upgrade to open it")
        return stored_format > 0

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Open the file for one use, so that threads share no connection. What is not committed is rolled back."""
        try:
            with closing(sqlite3.connect(self._path, _WAIT_SECONDS, isolation_level=None)) as database:
                yield database
        except sqlite3.DatabaseError as error:
            raise InfrastructureError(f"{self._path} can't be used: {error}") from None


def _usual_cells(stamp: str, version: DataVersion) -> np.ndarray | int:
    """Return what most of a file's cells hold. Only the differences are stored, since a review adds many states."""
    return version.labels if stamp == CORRECTED_TABLE else UNCHECKED


def _arrays_of(audit: RecordedAudit) -> dict[str, np.ndarray]:
    """Return the arrays that are stored for an audit."""
    queue = audit.queue
    return {
        "stratum": queue.stratum,
        "queue": queue.rows,
        "labels": queue.labels_when_drawn(audit.version.labels),
        "gone": np.array(queue.removed_checks, np.int64),
    }


def queue_from(arrays: Mapping[str, Any]) -> AuditQueue:
    """Return the queue that an audit's stored arrays describe."""
    removed_checks = tuple((int(stratum), bool(was_wrong)) for stratum, was_wrong in arrays.get("gone", []))
    return AuditQueue(arrays["stratum"].astype(np.int64), arrays["queue"], arrays.get("labels"), removed_checks)


def _packed(arrays: Mapping[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def _unpacked(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content)) as arrays:
        return dict(arrays)
