"""Simulated tables in the layout of a results folder."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from lnray_analysis.report import About, write_report

GRID = tuple(step / 10 for step in range(11))


def digest(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def simulate_curve(
    shape=lambda epsilon: 0.9 * (1 - epsilon),
    *,
    epsilon=GRID,
    seeds=range(5),
    jitter=0.0,
    dataset="toy",
    classes=4,
    features=None,
    noise="uniform",
    spread=None,
    method="ce",
    model="mlp",
    options=None,
    **columns,
):
    """One curve's trials. `shape` maps ε to clean accuracy, and `options` adds to the parts of the specification."""
    spec = {
        "dataset": {"name": dataset, "revision": 1},
        "features": features and {"name": features},
        "noise": {"name": noise, "balance": None, "shuffle": False},
        "spread": spread,
        "method": {"name": method},
        "model": model and {"name": model, "hidden": [10, 10]},
        "train": model and {"epochs": 20, "lr": 0.001},
    }
    for part, added in (options or {}).items():
        spec[part] |= added
    curve_id = digest(spec, dataset)
    generator = np.random.default_rng(int(curve_id, 16))
    rows = []
    for seed in seeds:
        for level in epsilon:
            accuracy = shape(level) + jitter * generator.standard_normal()
            row = {
                "trial_id": digest(curve_id, level, seed),
                "curve_id": curve_id,
                "dataset": dataset,
                "classes": classes,
                "features": features,
                "noise": noise,
                "epsilon": np.nan if level is None else level,
                "spread": np.nan if spread is None else spread,
                "method": method,
                "model": model,
                "seed": seed,
                "variant": "",
                "realized_epsilon": level,
                "labels_id": digest(spec["dataset"], spec["features"], spec["noise"], spread, level, seed),
                "clean_accuracy": accuracy,
                "balanced_accuracy": accuracy,
                "noisy_accuracy": accuracy * (1 - (level or 0)),
                "noisy_likelihood": accuracy * (1 - (level or 0)) ** 2,
                "validation_accuracy": np.nan,
                "train_loss": 1 - accuracy,
                "told_noise": method in ("coteaching", "forward", "bayes"),
                "mean_posterior": np.nan,
                "imbalance": 1.0,
                "train_size": 100 * classes,
                "test_size": 100 * classes,
                "spec": json.dumps(spec | {"epsilon": level, "seed": seed}),
            }
            rows.append(row | {name: value(row) if callable(value) else value for name, value in columns.items()})
    return pd.DataFrame(rows)


def simulate_side_tables(results):
    """History, matrices and points that fit `results`: every class flips to the next one at the realised rate."""
    history, matrices, points = [], [], []
    for trial in results.itertuples():
        classes, rate = int(trial.classes), trial.realized_epsilon
        for epoch in (5, 10, 20) if isinstance(trial.model, str) else ():
            done = epoch / 20
            metrics = {"clean_accuracy": trial.clean_accuracy * done, "train_accuracy": done, "memorized": done / 2}
            history.append({"trial_id": trial.trial_id, "epoch": epoch, "validation_accuracy": np.nan} | metrics)
        same, following = np.eye(classes), np.roll(np.eye(classes), 1, axis=1)
        matrices.append(
            {
                "trial_id": trial.trial_id,
                "class_names": np.array([f"class {k}" for k in range(classes)], dtype=object),
                "transition": np.rint(100 * ((1 - rate) * same + rate * following)).astype(int).ravel(),
                "confusion": 100 * (trial.clean_accuracy * (same - following) + following).ravel(),
            }
        )
        if trial.seed == 0:
            generator = np.random.default_rng(0)
            clean = np.arange(30 * classes) % classes
            x, y = 4 * np.stack([np.cos(clean), np.sin(clean)]) + generator.standard_normal((2, len(clean)))
            noisy = (clean + (generator.random(len(clean)) < rate)) % classes
            points.append({"trial_id": trial.trial_id, "x": x, "y": y, "clean_label": clean, "noisy_label": noisy})
    return {"history": pd.DataFrame(history), "matrices": pd.DataFrame(matrices), "points": pd.DataFrame(points)}


@pytest.fixture(scope="session")
def curve():
    return simulate_curve


@pytest.fixture(scope="session")
def side_tables():
    return simulate_side_tables


def write_page(folder, results, about=(), **given):
    """Returns the page, without the scripts that it ends with."""
    tables = dict.fromkeys(["history", "matrices", "points", "failures"], pd.DataFrame())
    origin = {"title": "A sweep", "version": "1.2.3", "command": "lnray report out", "resume": "lnray resume out"}
    write_report(folder, results, About(**(origin | dict(about))), **(tables | given))
    return (folder / "index.html").read_text(encoding="utf-8").partition("</main>")[0]


@pytest.fixture(scope="session")
def report():
    return write_page
