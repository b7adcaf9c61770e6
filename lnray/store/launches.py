"""What each launch asked for, and how far the latest one has come."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lnray.errors import InputError
from lnray.store.folder import Store, among, from_parquet, to_parquet
from lnray.store.formats import upgraded
from lnray.store.schema import PLAN

_RECORD = "sweep.json"


def _numbers(store: Store) -> list[int]:
    folders = [name.partition("/") for name in store.files.names("launches", recursive=True)]
    return [int(folder) for folder, _, file in folders if file == _RECORD and folder.isdecimal()]


class Launch:
    """`launches/NUMBER/` holds the planned trials and, written last, the sweep itself."""

    def __init__(self, store: Store, number: int) -> None:
        self.store, self.number, self.folder = store, number, f"launches/{number:06d}"

    @classmethod
    def begin(cls, store: Store, record: dict[str, Any], trials: list[dict[str, Any]]) -> "Launch":
        launch = cls(store, max(_numbers(store), default=0) + 1)
        launch.retract()
        launch.add(trials)
        store.files.write(f"{launch.folder}/{_RECORD}", json.dumps(record, indent=1).encode())
        return launch

    @classmethod
    def latest(cls, store: Store) -> "Launch":
        if not (numbers := _numbers(store.require())):
            raise InputError(f"no sweep has been launched in {store} yet")
        return cls(store, max(numbers))

    def add(self, trials: list[dict[str, Any]]) -> None:
        """Add to the plan, as each round of a search does."""
        name = f"{self.folder}/plan-{len(self.store.parts(self.folder)):03d}.parquet"
        self.store.files.write(name, to_parquet(pa.Table.from_pylist(trials, PLAN)))

    def retract(self) -> None:
        for name in (_RECORD, *self.store.parts(self.folder)):
            self.store.files.remove(f"{self.folder}/{name}")

    def _damaged(self, name: str) -> InputError:
        return InputError(f"{self.store}/{self.folder}/{name} is damaged. `lnray run` with the sweep file replaces it")

    def record(self) -> dict[str, Any]:
        try:
            return json.loads(self.store.files.read(f"{self.folder}/{_RECORD}"))
        except ValueError:
            raise self._damaged(_RECORD) from None

    def plan(self) -> pa.Table:
        parts = [PLAN.empty_table()]
        for name in self.store.parts(self.folder):
            if (part := from_parquet(self.store.files.read(f"{self.folder}/{name}"), PLAN)) is None:
                raise self._damaged(name)
            parts.append(upgraded(part, PLAN))
        return pa.concat_tables(parts)


def open_failures(failures: pa.Table, planned: Any, done: Any) -> pd.DataFrame:
    """The latest failure of each planned trial that has no result."""
    rows = failures.filter(pc.and_not(among(failures, planned), among(failures, done))).to_pandas()
    return rows.sort_values("launch", kind="stable").drop_duplicates("trial_id", keep="last").reset_index(drop=True)


@dataclass(frozen=True)
class Status:
    name: str
    total: int
    done: int
    failures: pd.DataFrame
    skipped: dict[str, int]
    damaged: list[str]

    @classmethod
    def of(cls, store: Store, name: str, planned: Any, skipped: dict[str, int]) -> "Status":
        results, failures = store.scan("results", ["trial_id"]), store.scan("failures")
        done = results.rows.filter(among(results.rows, planned))["trial_id"].unique()
        unresolved = open_failures(failures.rows, planned, done)
        return cls(name, len(planned), len(done), unresolved, skipped, results.damaged + failures.damaged)

    @classmethod
    def latest(cls, store: Store, *, everything: bool = False) -> "Status":
        launch = Launch.latest(store)
        record = launch.record()
        return cls.of(store, record["name"], planned_trials(store, everything)["trial_id"].unique(), record["skipped"])

    def counts(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "total": self.total,
            "done": self.done,
            "failed": len(self.failures),
            "missing": self.total - self.done - len(self.failures),
            "skipped": sum(self.skipped.values()),
            "skipped_by_reason": self.skipped,
            "failed_by_cause": dict(Counter(self.failures["cause"]).most_common()),
            "damaged": self.damaged,
        }


def planned_trials(store: Store, everything: bool) -> pa.Table:
    """The trials of the latest launch, or of all launches. With several, a trial may be there more than once."""
    latest = Launch.latest(store)
    return pa.concat_tables([Launch(store, n).plan() for n in _numbers(store)]) if everything else latest.plan()
