"""Read every file of the tables, and find which trials are whole and what is wrong."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from lnray.store.batches import drop_trials, original_name, side_tables_of, withdraw
from lnray.store.faults import Fault, lost, restored, set_aside, surplus, unusable
from lnray.store.folder import EMPTY, Store
from lnray.store.schema import RESULTS, SIDE_TABLES


def _ids(rows: pa.Table) -> set[str]:
    return set(rows["trial_id"].unique().to_pylist())


class Survey:
    """It changes nothing. All but `faults` describe the folder as it will be once those are mended, in their order.

    `incomplete` has the trials that have a result but have lost a side table, each with the name of its batch. They
    keep their results, and count as still to do. `finished` has these `columns` of all the other results.
    """

    def __init__(self, store: Store, columns: Sequence[str] = ("trial_id",)) -> None:
        self.store = store
        self.faults: list[Fault] = []
        self.incomplete: dict[str, str] = {}
        self._columns = list(columns)
        self._sides_wanted: dict[str, list[str]] = {}
        # Results first: a running launcher writes them last, so their side tables are sure to be there.
        results = self._batches("results", "its trials run again")
        sides = {table: self._batches(table, "its trials run again") for table in SIDE_TABLES}
        self._batches("failures", "the failures in it are forgotten")
        for table, batches in sides.items():
            self._match(table, batches, results)
        lacking = {name: [t for t in self._sides_wanted[name] if name not in sides[t]] for name in results}
        self.finished = self._without_repeats(results, lacking)

    def _batches(self, table: str, consequence: str) -> dict[str, pa.Table]:
        """The table's intact files by name, with only the columns that are needed."""
        files = self.store.files
        names = [name for name in files.names(table) if name.endswith(".parquet") or original_name(name)]
        read = dict(zip(names, files.each(partial(self._read, table), names), strict=True))
        families: dict[str, list[str]] = defaultdict(list)
        for name in sorted(names, key=lambda name: name != original_name(name)):
            families[original_name(name) or name].append(name)

        batches = {}
        for original, family in families.items():
            path = f"{table}/{original}"
            intact = {name: rows for name in family if (rows := read[name]) is not None}
            if not intact:
                then = "is written again" if original == EMPTY else consequence
                self.faults += [unusable(self.store, f"{table}/{name}", then) for name in family]
                continue
            best = next(iter(intact))
            batches[original] = intact[best]
            if best != original:
                self.faults.append(restored(self.store, path, f"{table}/{best}"))
                if table == "results":
                    self._sides_wanted[original] = self._sides_wanted[best]
            for name in family:
                if name in intact and not _ids(intact[name]) <= _ids(intact[best]):
                    batches[name] = intact[name]  # it has more than the original, so it is no mere copy
                elif name != original:
                    self.faults.append(surplus(self.store, f"{table}/{name}", path))
        return batches

    def _read(self, table: str, name: str) -> pa.Table | None:
        rows = self.store.stored(f"{table}/{name}")
        if rows is None:
            return None
        if table != "results":
            return pa.table({"trial_id": rows["trial_id"].unique()})
        self._sides_wanted[name] = side_tables_of(rows)
        return rows.select(self._columns).replace_schema_metadata()

    def _match(self, table: str, batches: dict[str, pa.Table], results: dict[str, pa.Table]) -> None:
        """A side table has rows only for the trials of the results file of the same name."""
        for name, rows in batches.items():
            path = f"{table}/{name}"
            if name not in results and name != EMPTY:
                mend = partial(set_aside, self.store, path)
                self.faults.append(Fault(path, "has no results file", "It moves to damaged/.", mend, is_damage=False))
            elif stale := _ids(rows) - _ids(results.get(name, rows)):
                mend = partial(withdraw, self.store, name, stale)
                problem = "has trials that its results file lacks"
                self.faults.append(Fault(path, problem, "They move to damaged/.", mend, is_damage=False))
        for name in results.keys() - batches.keys():
            if table in self._sides_wanted[name]:
                self._take_back(table, name, batches, _ids(results[name]))

    def _take_back(self, table: str, name: str, batches: dict[str, pa.Table], wanted: set[str]) -> None:
        """A side file may have been set aside only because its results file arrived late."""
        path, source = f"{table}/{name}", f"damaged/{table}/{name}"
        rows = self.store.stored(source) if self.store.files.exists(source) else None
        if rows is None:
            return
        fault = restored(self.store, path, source)

        def mend() -> None:
            assert fault.mend
            fault.mend()
            drop_trials(self.store, path, _ids(rows) - wanted)

        batches[name] = rows
        self.faults.append(Fault(path, fault.problem, fault.remedy, mend))

    def _without_repeats(self, results: dict[str, pa.Table], lacking: dict[str, list[str]]) -> pa.Table:
        """Files may be copied in by hand, or come from a second launcher. Of two with a trial, a whole batch wins."""
        seen: set[str] = set()
        finished = [RESULTS.empty_table().select(self._columns)]
        for name in sorted(results, key=lambda name: (len(lacking[name]), name != original_name(name), name)):
            ids = results[name]["trial_id"].to_pylist()
            is_new = [id not in seen for id in ids]
            if repeated := seen.intersection(ids):
                problem = f"repeats {len(repeated):,} trials of another file"
                mend = partial(withdraw, self.store, name, repeated)
                self.faults.append(Fault(f"results/{name}", problem, "They move to damaged/.", mend, is_damage=False))
            seen.update(ids)
            if not lacking[name]:
                finished.append(results[name].filter(pa.array(is_new, pa.bool_())))
            elif own := set(ids) - repeated:
                self.incomplete |= dict.fromkeys(own, name)
                self._report_losses([f"{table}/{name}" for table in lacking[name]], len(own))
        return pa.concat_tables(finished)

    def _report_losses(self, paths: list[str], trials: int) -> None:
        remedy = f"Its {trials:,} trials keep their results, and train again when their sweep is next run or resumed."
        for path in paths:
            if (problem := lost(self.store, path)) == "is missing":  # a damaged one is reported already
                self.faults.append(Fault(path, problem, remedy))
