"""What each launch asked for, and how far the latest one has come."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lnray.errors import InputError
from lnray.store.faults import Fault, lost, restored, set_aside
from lnray.store.folder import MARKER, Store, among, from_parquet, to_parquet, writing
from lnray.store.formats import upgraded
from lnray.store.schema import PLAN
from lnray.store.survey import Survey

_RECORD = "sweep.json"
_RECORD_KEYS = {"name", "metric", "skipped", "sweep", "origin", "base", "set"}
_PATH = re.compile(r"(\d+)/(?:spare/)?(sweep\.json|plan-\d+\.parquet)")


def _contents(store: Store) -> dict[int, set[str]]:
    """By launch, the names of which a file or its spare exists."""
    names = defaultdict(set)
    for path in store.files.names("launches", recursive=True):
        if found := _PATH.fullmatch(path):
            names[int(found[1])].add(found[2])
    return names


def _numbers(store: Store) -> list[int]:
    return sorted(number for number, names in _contents(store).items() if _RECORD in names)


def _parse_record(content: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        record = json.loads(content)
        if isinstance(record, dict) and record.keys() >= _RECORD_KEYS:
            return record
    return None


def _parse_plan(content: bytes) -> pa.Table | None:
    rows = from_parquet(content, PLAN)
    return None if rows is None else upgraded(rows, PLAN)


class Launch:
    """`launches/NUMBER/` holds the planned trials and, written last, the sweep itself.

    No training could make these files again, so each has a copy in `spare/`, which is read if it is lost.
    """

    def __init__(self, store: Store, number: int) -> None:
        self.store, self.number, self.folder = store, number, f"launches/{number:06d}"

    @staticmethod
    def next_number(store: Store) -> int:
        return max(_numbers(store), default=0) + 1

    @classmethod
    def begin(cls, store: Store, record: dict[str, Any], trials: list[dict[str, Any]]) -> "Launch":
        launch = cls(store, cls.next_number(store))
        with writing(store):
            launch.retract()
            launch.add(trials)
            launch._write(_RECORD, json.dumps(record, indent=1).encode())
        return launch

    @classmethod
    def latest(cls, store: Store) -> "Launch":
        if not (numbers := _numbers(store.require())):
            raise InputError(f"no sweep has been launched in {store} yet")
        return cls(store, max(numbers))

    def add(self, trials: list[dict[str, Any]]) -> None:
        """Add to the plan, as each round of a search does."""
        self._write(f"plan-{len(self._plan_names()):03d}.parquet", to_parquet(pa.Table.from_pylist(trials, PLAN)))

    def retract(self) -> None:
        for name in (_RECORD, *self._plan_names()):
            for path in self._paths(name):
                self.store.files.remove(path)

    def record(self) -> dict[str, Any]:
        record, _ = self._read(_RECORD, _parse_record)
        if record is None:
            path = f"{self.store}/{self.folder}/{_RECORD}"
            raise InputError(f"{path} is damaged. `lnray run` with the sweep file replaces it")
        return record

    def plan(self) -> pa.Table:
        parts = []
        for name in self._plan_names() or ["plan-000.parquet"]:
            part, _ = self._read(name, _parse_plan)
            if part is None:
                path = f"{self.folder}/{name}"
                raise InputError(f"{self.store}/{path} {lost(self.store, path)}. `lnray resume` plans the sweep again")
            parts.append(part)
        return pa.concat_tables(parts)

    def faults(self, is_latest: bool) -> Iterator[Fault]:
        """The latest launch keeps its damaged files, or an earlier sweep would take its place without a word."""
        plans = self._plan_names() or (["plan-000.parquet"] if is_latest else [])
        for name in (_RECORD, *plans):
            path, spare = self._paths(name)
            parse = _parse_record if name == _RECORD else _parse_plan
            _, source = self._read(name, parse)
            if source == path:
                if self.store.files.exists(spare) and parse(self.store.files.read(spare)) is None:
                    yield restored(self.store, spare, path)
            elif source:
                yield restored(self.store, path, source)
            elif is_latest:
                command = "`lnray run` with the sweep file" if name == _RECORD else "`lnray resume`"
                yield Fault(path, lost(self.store, path), f"{command} replaces it.")
            else:
                remedy = "Its launch moves to damaged/. The results stay, but no longer count in `status --all`."
                yield Fault(path, lost(self.store, path), remedy, self._set_aside)
                return

    def _set_aside(self) -> None:
        for name in (_RECORD, *self._plan_names()):
            for path in self._paths(name):
                set_aside(self.store, path)

    def _plan_names(self) -> list[str]:
        """Up to the last that exists, so that one which is missing shows."""
        paths = self.store.files.names(self.folder, recursive=True)
        numbers = [int(found[1]) for path in paths if (found := re.fullmatch(r"(?:spare/)?plan-(\d+)\.parquet", path))]
        return [f"plan-{number:03d}.parquet" for number in range(max(numbers, default=-1) + 1)]

    def _paths(self, name: str) -> tuple[str, str]:
        return f"{self.folder}/{name}", f"{self.folder}/spare/{name}"

    def _write(self, name: str, content: bytes) -> None:
        for path in self._paths(name):
            self.store.files.write(path, content)

    def _read(self, name: str, parse: Callable[[bytes], Any]) -> tuple[Any, str | None]:
        """The content of the file or else of its spare, and which of them that was."""
        for path in self._paths(name):
            with suppress(FileNotFoundError):
                if (content := parse(self.store.files.read(path))) is not None:
                    return content, path
        return None, None


def launch_faults(store: Store) -> list[Fault]:
    numbers = _numbers(store)
    return [fault for number in numbers for fault in Launch(store, number).faults(number == numbers[-1])]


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
    unsaved: int = 0
    """After a launch: the finished trials that still lack a file that the sweep saves."""

    @property
    def is_complete(self) -> bool:
        return self.done == self.total and not self.unsaved

    @classmethod
    def of(cls, store: Store, name: str, planned: Any, skipped: dict[str, int]) -> "Status":
        survey = Survey(store)
        done = survey.finished.filter(among(survey.finished, planned))["trial_id"]
        unresolved = open_failures(store.scan("failures").rows, planned, done)
        damaged = [fault.path for fault in (*launch_faults(store), *survey.faults) if fault.is_damage]
        if store.marked_format() is None and store.exists():
            damaged.insert(0, MARKER)
        return cls(name, len(planned), len(done), unresolved, skipped, list(dict.fromkeys(damaged)))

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
    plans = []
    for number in _numbers(store)[:-1] if everything else []:
        with suppress(InputError):  # `status` and `check` name a plan that is lost
            plans.append(Launch(store, number).plan())
    return pa.concat_tables([*plans, latest.plan()])
