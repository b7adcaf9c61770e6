"""Large inputs: a CSV table through every noise model at two sizes, and VisHash on 50,000 images.

python benchmarks/data.py
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lnray.export.labels import noisy_table
from lnray.features.hashes import vishash
from lnray.noise import NOISES


def write_table(path: Path, rows: int) -> None:
    random, labels = np.random.default_rng(0), np.arange(rows) % 10
    columns = {f"x{k}": (random.standard_normal(rows) + random.random(10)[labels]).round(4) for k in range(50)}
    pyarrow.csv.write_csv(pa.table(columns | {"label": labels}), path)


def add_every_noise(path: Path) -> tuple[float, float]:
    """Mean processor seconds from the file to noisy labels, and the process's peak memory in GB."""
    names = [name for name in NOISES.entries if name not in ("matrix", "labels")]
    noises = [*names, {"name": "matrix", "map": {"0": "1"}}]
    noisy_table("digits", "part_dependent", None, 0.3, 2, 0)  # imports
    started = time.process_time()
    for noise in noises:
        noisy_table({"name": "table", "path": path}, noise, None, 0.3, 2, 0)
    return (time.process_time() - started) / len(noises), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
                pool.submit(write_table, Path(folder, "table.csv"), rows).result()
                seconds, memory = pool.submit(add_every_noise, Path(folder, "table.csv")).result()
            times.append(seconds)
            print(f"{rows:,} rows × 50 columns: {seconds:.2f} s a noise model, at most {memory:.2f} GB", flush=True)
    print(f"Ten times the rows cost {times[1] / times[0]:.1f} times as much.")
    images = np.random.default_rng(0).integers(0, 256, (50_000, 32, 32, 3), dtype=np.uint8)
    started = time.process_time()
    for batch in np.split(images, 100):
        vishash(batch)
    print(f"VisHash of 50,000 images: {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    main()
