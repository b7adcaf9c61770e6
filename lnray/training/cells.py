"""A trial with its labels drawn, and the rows that record how it ended."""

import importlib.metadata
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np

from lnray.components.identity import array_digest, canonical, stream
from lnray.datasets.data import Data
from lnray.errors import InputError
from lnray.noise.base import Setting
from lnray.noise.drawing import draw
from lnray.training.loop import Task
from lnray.training.metrics import count_pairs
from lnray.training.trials import Materials, Prepared, Trial

MAX_POINTS = 1_000


@dataclass
class Cell:
    """`noisy` holds each split's labels. Test labels of -1 are unknown; validation labels are clean if asked for."""

    trial: Trial
    noisy: dict[str, np.ndarray]
    flip_rate: float
    transition: np.ndarray
    metrics: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    confusion: np.ndarray | None = None

    def task(self, role: str = "final", subset: np.ndarray | None = None, weights: np.ndarray | None = None) -> Task:
        """What to train on. `weights` multiply any class weights among the training options."""
        assert self.trial.curve.train is not None
        labels, given = self.noisy["train"], self.trial.curve.train.class_weights
        if given is not None:
            counts = np.bincount(labels, minlength=len(self.transition))
            by_class = 1 / np.maximum(counts, 1) if given == "balanced" else np.array(given)
            weights = by_class if weights is None else by_class * weights
        matrix = self.transition / self.transition.sum(axis=1, keepdims=True)
        return Task(self.trial.seed, labels, self.flip_rate, matrix, role, subset, weights)


def setting(trial: Trial, split: str) -> Setting:
    return Setting(trial.epsilon or 0.0, trial.curve.spread or 1, trial.seed, split)


def draw_cell(trial: Trial, materials: Materials) -> Cell:
    data, curve = materials.prepared.data, trial.curve
    noise, scores = materials.noises[curve.id], materials.scores[curve.id]
    names = [name for name in data.splits if name != "test" or noise.synthetic]
    drawn = {name: draw(noise, scores[name], setting(trial, name)) for name in names}
    noisy = {"test": np.full(len(data.test.labels), -1)} | {name: labels.labels for name, labels in drawn.items()}
    if data.validation and curve.dataset.validation_labels == "clean":
        noisy["validation"] = data.validation.labels
    transition = count_pairs(data.train.labels, noisy["train"], data.classes)
    return Cell(trial, noisy, round(float(drawn["train"].flip_probability.mean()), 12), transition)


def stacked_labels(cells: Sequence[Cell], networks: int = 1) -> dict[str, np.ndarray]:
    return {name: np.stack([cell.noisy[name] for cell in cells]).repeat(networks, axis=0) for name in cells[0].noisy}


@cache
def _versions() -> str:
    installed = {}
    for name in ("lnray", "torch", "numpy", "scikit-learn", "cleanlab", "timm", "ray"):
        installed[name] = next((found.version for found in importlib.metadata.distributions(name=name)), None)
    return canonical(installed)


def _nulls(metrics: dict[str, float]) -> dict[str, float | None]:
    return {name: None if np.isnan(value) else value for name, value in metrics.items()}


def success_rows(cell: Cell, prepared: Prepared, context: dict[str, Any], with_points: bool) -> dict[str, list[dict]]:
    trial, data, noisy = cell.trial, prepared.data, cell.noisy["train"]
    assert cell.confusion is not None
    result = trial.columns() | prepared.facts | context | _nulls(cell.metrics)
    result |= {
        "realized_epsilon": float((noisy != data.train.labels).mean()),
        "labels_id": array_digest(noisy),
        "told_noise": bool(trial.curve.method.told_noise),
        "finished_at": datetime.now(UTC),
        "versions": _versions(),
        "spec": canonical(trial.curve.spec | {"epsilon": trial.epsilon, "seed": trial.seed}),
        "extra": "{}",
    }
    matrices = {
        "class_names": data.class_names,
        "transition": cell.transition.ravel().astype(np.int32),
        "confusion": cell.confusion.ravel().astype(np.float32),
    }
    rows: dict[str, list[dict]] = {
        "results": [result],
        "history": [_nulls(row) for row in cell.history],
        "matrices": [matrices],
    }
    if with_points and prepared.plane is not None:
        rows["points"] = [_points(prepared.plane, data, noisy)]
    return {table: [row | {"trial_id": trial.id} for row in found] for table, found in rows.items()}


def _points(plane: np.ndarray, data: Data, noisy: np.ndarray) -> dict[str, Any]:
    rows = np.sort(stream(0, "points").permutation(len(plane))[:MAX_POINTS])
    x, y = plane[rows].T.astype(np.float32)
    clean, given = (labels[rows].astype(np.int16) for labels in (data.train.labels, noisy))
    return {"x": x, "y": y, "clean_label": clean, "noisy_label": given}


def describe_error(error: BaseException) -> dict[str, str]:
    summary = str(error).strip().partition("\n")[0][:300]
    cause = summary if isinstance(error, InputError) else f"{type(error).__name__}: {summary}"
    return {"cause": cause, "traceback": "".join(traceback.format_exception(error))}
