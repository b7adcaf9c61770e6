"""What the launcher costs as a sweep grows, with trials that take almost no time.

python benchmarks/scale.py [--cells 10000 100000] [--packs 300 3300]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

# The usage of this one process: Ray's own processes and the workers are left out.
MEASURED = """
import json, resource, sys
try:
    {}
finally:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(json.dumps([usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)]))
"""
COMMAND = "from lnray.cli import main; main()"
LOAD = "import lnray; assert len(lnray.load_results(sys.argv[1])) == int(sys.argv[2])"


def measure(title: str, code: str, *arguments: object) -> tuple[float, float]:
    """Print a row for a new process, start-up included, and return its CPU seconds and its peak bytes."""
    started = time.perf_counter()
    command = [sys.executable, "-c", MEASURED.format(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, (cpu, peak) = time.perf_counter() - started, json.loads(done.stdout.splitlines()[-1])
    print(f"{title:<45} {seconds:7.1f} s {cpu:7.1f} s of CPU {peak / 1e9:5.2f} GB", flush=True)
    return cpu, peak


def write_sweep(folder: Path, cells: int, pack: int | str) -> Path:
    """Curves of 100 cells each: ten values of ε and ten seeds. Each trial takes one step on 20 samples."""
    dataset = {"name": "gaussian", "classes": 2, "train_per_class": 10, "test_per_class": 10}
    curves = cells // 100
    datasets = min(curves, 100)
    grid = {
        "dataset": dataset | {"seed": {"grid": list(range(datasets))}},
        "noise": "uniform",
        "epsilon": {"start": 0, "stop": 0.9, "step": 0.1},
        "seed": list(range(10)),
    }
    train = {"epochs": 1, "lr": {"grid": [0.001 * (1 + step) for step in range(curves // datasets)]}}
    path = folder / "scale.yaml"
    path.write_text(yaml.safe_dump({"grid": grid, "train": train, "resources": {"pack": pack}}))
    return path


def grid_of(cells: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sweep, out = write_sweep(Path(folder), cells, "auto"), Path(folder, "out")
        measure(f"{cells:,} cells: plan (--dry-run)", COMMAND, "run", sweep, "--out", out, "--dry-run")
        measure(f"{cells:,} cells: run", COMMAND, "run", sweep, "--out", out)
        measure(f"{cells:,} cells: resume with nothing to do", COMMAND, "resume", out)
        measure(f"{cells:,} cells: load_results", LOAD, out, cells)


def packs_of_one(packs: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        sweep = write_sweep(Path(folder), packs, 1)
        return measure(f"{packs:,} packs of one trial: run", COMMAND, "run", sweep, "--out", Path(folder, "out"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="*", default=[10_000, 100_000], help="multiples of 10,000")
    parser.add_argument("--packs", type=int, nargs="*", default=[300, 3_300], help="two multiples of 100, or none")
    options = parser.parse_args()
    for cells in options.cells:
        grid_of(cells)
    if options.packs:
        few, many = options.packs
        cost, size = ((b - a) / (many - few) for a, b in zip(packs_of_one(few), packs_of_one(many), strict=True))
        print(f"Each further pack costs the launcher {cost * 1000:.1f} ms of CPU and {size / 1000:.0f} kB.")
        print(f"That keeps up with {60 / cost:,.0f} workers whose packs take a minute.")


if __name__ == "__main__":
    main()
