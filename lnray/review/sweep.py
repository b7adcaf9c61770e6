"""A sweep that asks what the estimated noise costs, on the rows whose labels look right."""

import io
from copy import deepcopy
from typing import Any

import numpy as np
import yaml

from lnray.data.labels import encode
from lnray.diagnosis.result import Diagnosis, describe_rate
from lnray.diagnosis.scaling import MAX_WIDTH, scaled
from lnray.review.records import Folder
from lnray.review.source import Source

ROWS_FILE = "sweep-data/rows-that-look-right.npz"
MATRIX_FILE = "sweep-data/estimated-matrix.npy"
MOST_ROWS = 5_000
FEWEST_OF_A_CLASS = 8
"""Enough for a test split, and for the five folds of a method that prunes."""
LOWEST_RATE = 0.04
"""Three seeds can't show what less noise than this costs."""
UNKNOWN_RATE = 0.2
SHAPES = ["uniform", "class", "feature", "uniform_x", "resampling", "inverse_resampling", "gap_min", "gap_max"]
MITIGATIONS = ["mixup", "sce", "coteaching", "cl_conf_joint"]


def write_sweep(folder: Folder, diagnosis: Diagnosis, source: Source) -> str | None:
    """Write sweep.yaml and its data, and return its name. None unless two classes have enough rows that look right."""
    random = np.random.default_rng([diagnosis.seed, 3])
    rows = _rows_that_look_right(diagnosis, random)
    if len(np.unique(diagnosis.labels[rows])) < 2:
        folder.own.remove(["sweep.yaml"])
        return None
    names = np.array(diagnosis.class_names)[diagnosis.labels[rows]]
    vectors = source.vectors[rows]
    arrays: dict[str, Any] = {"x": vectors if vectors.shape[1] <= MAX_WIDTH else scaled(vectors, random)[1], "y": names}
    blocks = diagnosis.evidence.block[rows]
    if len(np.unique(blocks)) < len(rows):
        arrays["groups"] = blocks
    np.savez(content := io.BytesIO(), index=rows, **arrays)
    rows_file = folder.write(ROWS_FILE, content.getvalue())

    classes = [diagnosis.class_names.index(name) for name in encode(names)[1]]
    joint = diagnosis.joint.to_numpy()[np.ix_(classes, classes)]
    noises: list[object] = [*SHAPES]
    if diagnosis.effective_spread is not None and joint.trace() < joint.sum():
        np.save(content := io.BytesIO(), joint / joint.sum(axis=1, keepdims=True))
        matrix_file = folder.write(MATRIX_FILE, content.getvalue())
        noises.insert(0, {"name": "matrix", "path": matrix_file, "title": "estimated noise"})
    return folder.write(
        "sweep.yaml", _sweep_text(diagnosis, source, noises, rows_file, len(rows), len(classes)).encode()
    )


def _rows_that_look_right(diagnosis: Diagnosis, random: np.random.Generator) -> np.ndarray:
    """A random sample of them, with each class in proportion. Classes that are too small to split are left out."""
    looks_right = diagnosis.p_wrong < 0.5
    share = min(1, MOST_ROWS / max(1, looks_right.sum()))
    chosen = [np.empty(0, np.int64)]
    for label in range(len(diagnosis.class_names)):
        rows = np.flatnonzero(looks_right & (diagnosis.labels == label))
        rows = random.permutation(rows)[: max(2 * FEWEST_OF_A_CLASS, round(share * len(rows)))]
        if len(rows) >= FEWEST_OF_A_CLASS and len(np.unique(diagnosis.evidence.block[rows])) >= 4:
            chosen.append(rows)
    return np.sort(np.concatenate(chosen))


def _sweep_text(diagnosis: Diagnosis, source: Source, noises: list[object], path: str, rows: int, classes: int) -> str:
    rate = UNKNOWN_RATE if diagnosis.rate is None else max(LOWEST_RATE, round(diagnosis.rate, 2))
    rates = sorted({min(1.0, round(factor * rate, 3)) for factor in (0, 0.5, 1, 1.5, 2)})
    note = (
        f"The {rows:,} rows used here only stand in for clean data. They are rows of {source.title} whose labels look "
        "right: some are still wrong, and hard rows are scarce among them, so every accuracy is too high. Compare "
        f"noises and methods with each other. In the data itself, {describe_rate(diagnosis)}."
    )
    if left_out := len(diagnosis.class_names) - classes:
        note += f" Classes with too few such rows ({left_out}) are left out."
    shared = {
        "dataset": {"name": "arrays", "path": path},
        "model": {"name": "mlp", "hidden": [max(64, min(classes, 256))], "activation": "relu"},
        "noise": noises,
        "seed": [0, 1, 2],
    }
    plain = shared | {"epsilon": rates, "method": "ce"}
    mitigated = deepcopy(shared) | {"epsilon": rate, "method": MITIGATIONS}  # a copy keeps YAML from using anchors
    sweep = {
        "name": "diagnosis-sweep",
        "note": note,
        "grid": [plain, mitigated],
        "train": {"steps": 1_000, "batch_size": 100, "lr": 0.002},
    }
    heading = "# Plain training around the estimated rate, and then the mitigations at that rate.\n"
    return heading + yaml.safe_dump(sweep, sort_keys=False, default_flow_style=None, allow_unicode=True, width=118)
