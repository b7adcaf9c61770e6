"""Run one pack and stage what came of it. A plain function: tests, profilers and benchmarks call it without Ray."""

import io
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from lnray.errors import InputError
from lnray.store.folder import Store, patiently
from lnray.store.staging import bundle, stage
from lnray.training import fitting
from lnray.training.cells import Cell, describe_error, draw_cell, success_rows
from lnray.training.checkpoints import Checkpoint
from lnray.training.feed import Feed
from lnray.training.loop import Task
from lnray.training.trials import Materials, Trial

T = TypeVar("T")


@dataclass(frozen=True)
class Place:
    """Where a pack runs, as the results record it. 2-d points are kept for the trials of `points_seed`."""

    device: str = "cpu"
    node: str = ""
    gpu_share: float = 0.0
    launch: int = 0
    points_seed: int = 0


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def run_pack(
    trials: Sequence[Trial], materials: Materials, store: Store, place: Place, *, folds: bool = False
) -> list[bytes]:
    """Train trials that share a recipe or, with `folds`, run their cross-validations.

    A trial's exception is recorded as its outcome. A pack that runs out of memory is halved. Returns the outcomes that
    the store would not take, for the launcher to keep.
    """
    job = _Job(trials, materials, store, place, folds)
    if not job.run():
        torch.cuda.empty_cache()
        units = list(job.units.values())
        halves = (units[: len(units) // 2], units[len(units) // 2 :])
        parts = [[trial for unit in half for trial in unit] for half in halves]
        return [left for part in parts for left in run_pack(part, materials, store, place, folds=folds)]
    outcome = bundle(job.rows)
    try:
        stage(store, outcome)
    except OSError:
        return [outcome]
    if not job.rows["failures"] or len(job.units) > 1:  # a lone trial that failed may yet go on from it
        job.checkpoint.remove()
    return []


class _Job:
    def __init__(self, trials: Sequence[Trial], materials: Materials, store: Store, place: Place, folds: bool) -> None:
        self.materials, self.store, self.place, self.folds = materials, store, place, folds
        self.device, self.curve = torch.device(place.device), trials[0].curve
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.units: dict[str, list[Trial]] = defaultdict(list)
        for trial in trials:
            self.units[trial.unit(self.folds)].append(trial)
        self.open = set(self.units)
        seconds = self.curve.train.checkpoint_seconds if self.curve.train else np.inf
        self.checkpoint = Checkpoint(store, next(iter(self.units)), [], seconds, self.device)

    def run(self) -> bool:
        """False if the pack should be halved."""
        started = time.perf_counter()
        try:
            firsts = [unit[0] for unit in self.units.values()]
            cells = [cell for trial in firsts if (cell := self._attempt(trial, draw_cell, trial, self.materials))]
            if self.folds:
                self._cross_validate(cells)
            else:
                self._record(self._fit(cells), started)
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error) and len(self.units) > 1:
                return False
            for unit in sorted(self.open):
                self._fail(self.units[unit][0], error)
        return True

    def _attempt(self, trial: Trial, function: Callable[..., T], *arguments: Any) -> T | None:
        """Call a function for one trial. If it raises, that trial alone fails."""
        try:
            return function(*arguments)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            self._fail(trial, error)
            return None

    def _fail(self, trial: Trial, error: BaseException) -> None:
        self.open.discard(trial.unit(self.folds))
        details = describe_error(error) | {"node": self.place.node, "launch": self.place.launch}
        self.rows["failures"] += [waiting.columns() | details for waiting in self.units[trial.unit(self.folds)]]

    def _feed(self, cells: Sequence[Cell]) -> Feed:
        self.checkpoint.work += [cell.trial.unit(self.folds) for cell in cells]
        return Feed(self.materials.prepared.data, self.device)

    def _cross_validate(self, cells: list[Cell]) -> None:
        if not cells:
            return
        probabilities, errors = fitting.cross_validate(cells, self._feed(cells), self.checkpoint)
        for position, cell in enumerate(cells):
            if position in errors:
                self._fail(cell.trial, errors[position])
                continue
            content = io.BytesIO()
            np.save(content, probabilities[position])
            patiently(self.store.write_sealed, f"shared/{cell.trial.folds_id}", content.getvalue())
            self.open.discard(cell.trial.unit(self.folds))

    def _pruned_task(self, cell: Cell) -> Task:
        name = f"shared/{cell.trial.folds_id}"
        if (content := self.store.read_sealed(name)) is None:
            self.store.files.remove(name)
            raise InputError("the stored cross-validation was damaged. Resuming runs it again")
        return fitting.pruned_task(cell, np.load(io.BytesIO(content)), self.materials.prepared.data.train.labels)

    def _fit(self, cells: list[Cell]) -> list[Cell]:
        """Returns the cells that succeeded."""
        if self.curve.model is None:
            for cell in cells:
                self._attempt(cell.trial, fitting.consult_oracle, cell, self.materials)
        else:
            make = self._pruned_task if self.curve.folds_id else Cell.task
            ready = [(cell, task) for cell in cells if (task := self._attempt(cell.trial, make, cell))]
            cells, tasks = [cell for cell, _ in ready], [task for _, task in ready]
            errors = fitting.train(cells, tasks, self.materials, self._feed(cells), self.checkpoint) if cells else {}
            for position, error in errors.items():
                self._fail(cells[position].trial, error)
        return [cell for cell in cells if cell.trial.id in self.open]

    def _record(self, cells: list[Cell], started: float) -> None:
        place = self.place
        context = {
            "seconds": (time.perf_counter() - started) / len(self.units),
            "pack_size": len(self.units),
            "device": torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu",
            "node": place.node,
            "gpu_share": place.gpu_share,
            "launch": place.launch,
        }
        for cell in cells:
            with_points = cell.trial.seed == place.points_seed
            for table, rows in success_rows(cell, self.materials.prepared, context, with_points).items():
                self.rows[table] += rows
            self.open.discard(cell.trial.id)
