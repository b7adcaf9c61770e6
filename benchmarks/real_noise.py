"""Run the benchmark's methods on ten sets with real noisy labels, and write their tables in docs/studies/benchmark.md.

    python benchmarks/real_noise.py DATA [--out runs/real-noise]

DATA is the folder that docs/studies/data.md describes. Run it again to go on after an interruption.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

import lnray
from benchmark_tables import BASELINE, cell_text, cells_of, trials_of
from lnray.sweep.spec.document import shipped_sweeps
from noisy_sets import SYSTEMATIC
from study_pages import STUDIES, markdown, signed, table_of, write_tables

MOST_ROWS = 3_000


def block_of(name: str, data: Path, folder: Path) -> dict[str, Any]:
    """Write a sample of a set's labelled rows to the folder, and return the block of a sweep that trains on it."""
    table = pd.read_parquet(data / "real-noise" / name / "train.parquet").dropna(subset="label")
    path = folder / f"{name}.parquet"
    table.sample(min(MOST_ROWS, len(table)), random_state=0).to_parquet(path, index=False)
    benchmark = yaml.safe_load(shipped_sweeps()["benchmark"].read_text())
    return {
        "dataset": {
            "name": "table",
            "path": str(path),
            "label": "true_label",
            "ignore": "label",
            "test_size": 0.3,
            "validation_size": 0.2,
        },
        "noise": {"name": "labels", "path": str(path), "column": "label", "clean_column": "true_label"},
        "model": {"name": "mlp", "hidden": 32, "activation": "relu"},
        "method": benchmark["grid"][0]["method"],
        "seed": list(range(5)),
        "train": {"epochs": 20, "lr": {"loguniform": [0.0005, 0.01]}, "eval_every": 2},
    }


def tables_of(results: Path) -> dict[str, pd.DataFrame]:
    """Return each method's gains over all sets, and in each."""
    cells = cells_of(trials_of(str(results)))
    cells["text"] = list(map(cell_text, cells["name"], cells["mean"], cells["half"]))
    gains = cells[cells["name"] != BASELINE]

    by_method = {}
    for name, own in gains.groupby("name"):
        wins, losses = (own["mean"] > own["half"]).sum(), (own["mean"] < -own["half"]).sum()
        by_method[name] = {
            "Mean gain": signed(own["mean"].mean(), 1),
            "Worst": signed(own["mean"].min(), 1),
            "Wins, losses": f"{wins}, {losses}",
        }
    best_first = gains.groupby("name")["mean"].mean().sort_values(ascending=False).index
    every_cell = cells.pivot(index="name", columns="data", values="text").loc[[BASELINE, *best_first]]
    return {
        "systematic overview": table_of(by_method, "Method").loc[best_first].rename_axis("Method"),
        "systematic": every_cell.rename_axis(index="Method", columns=None),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/real-noise"))
    options = parser.parse_args()
    folder = options.out.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    grid = [block_of(name, options.data, folder) for name in SYSTEMATIC]
    lnray.run({"name": "real-noise", "tune": {"draws": 8}, "grid": grid}, folder / "results")
    tables = tables_of(folder / "results")
    write_tables(STUDIES / "benchmark.md", tables)
    print(*map(markdown, tables.values()), sep="\n")


if __name__ == "__main__":
    main()
