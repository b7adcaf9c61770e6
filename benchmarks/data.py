"""Large inputs: a CSV table through every noise model, at ten times the rows and at ten times the columns; and VisHash.

python benchmarks/data.py [rows] [columns] [vishash]
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lnray.features.hashes import vishash
from lnray.noise import NOISES
from lnray.noisy_labels import noisy_table

SHAPES = {"rows": [(100_000, 50), (1_000_000, 50)], "columns": [(1_000, 2_000), (1_000, 20_000)]}


def write_table(path: Path, rows: int, columns: int) -> None:
    random, labels = np.random.default_rng(0), np.arange(rows) % 10
    table = {f"x{k}": (random.standard_normal(rows) + random.random(10)[labels]).round(4) for k in range(columns)}
    pyarrow.csv.write_csv(pa.table(table | {"label": labels}), path)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def add_every_noise(path: Path) -> tuple[float, float]:
    """Mean processor seconds from the file to noisy labels, and how far that raises the peak memory, in MB."""
    names = [name for name in NOISES.entries if name not in ("matrix", "labels")]
    noises = [*names, {"name": "matrix", "map": {"0": "1"}}]
    for noise in noises:  # imports
        noisy_table("digits", noise, "raw", 0.3, 2, 0)
    started, memory_before = time.process_time(), peak_megabytes()
    for noise in noises:
        noisy_table({"name": "table", "path": path}, noise, "raw", 0.3, 2, 0)
    return (time.process_time() - started) / len(noises), peak_megabytes() - memory_before


def compare(growing: str) -> None:
    costs = []
    for rows, columns in SHAPES[growing]:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
        ):
            pool.submit(write_table, Path(folder, "table.csv"), rows, columns).result()
            seconds, memory = pool.submit(add_every_noise, Path(folder, "table.csv")).result()
        costs.append(np.array([seconds, memory]))
        print(f"{rows:,} rows × {columns:,} columns: {seconds:.2f} s a noise model, {memory:,.0f} MB", flush=True)
    time_ratio, memory_ratio = costs[1] / costs[0]
    print(f"Ten times the {growing}: {time_ratio:.1f} times the time, {memory_ratio:.1f} times the memory.")


def time_vishash() -> None:
    images = np.random.default_rng(0).integers(0, 256, (50_000, 32, 32, 3), dtype=np.uint8)
    started = time.process_time()
    for batch in np.split(images, 100):
        vishash(batch)
    print(f"VisHash of 50,000 images: {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or [*SHAPES, "vishash"]:
        time_vishash() if part == "vishash" else compare(part)
