"""`lnray run --dry-run --estimate` beside the time that the run then takes, for three unlike sweeps.

    python benchmarks/estimate.py

Needs a quiet machine. Exits with 1 if an estimate is off by more than a factor of 1.5.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import yaml

LIMIT = 1.5
SWEEPS: dict[str, dict[str, Any]] = {
    "the paper's MLP, 2,100 trials": {
        "grid": {
            "dataset": {"name": "gaussian", "classes": 10},
            "noise": ["uniform", "class", "gap_max", "gap_min"],
            "epsilon": {"start": 0, "stop": 1, "step": 0.05},
            "seed": {"start": 0, "stop": 24, "step": 1},
        }
    },
    "four methods on digits, 48 trials": {
        "grid": {
            "dataset": "digits",
            "noise": "uniform",
            "epsilon": [0.1, 0.2, 0.4],
            "method": ["ce", "elr", "cl_both", "coteaching"],
            "model": {"name": "mlp", "hidden": [256, 128], "activation": "relu"},
            "seed": [0, 1, 2, 3],
        },
        "train": {"epochs": 40},
    },
    "ResNet-32, 2 trials": {
        "grid": {"dataset": {"name": "arrays", "path": "images.npz"}, "noise": "uniform", "epsilon": [0.1, 0.4]},
        "train": {"epochs": 5},
    },
}


def lnray_run(folder: Path, *arguments: str) -> tuple[dict[str, Any], float]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "lnray", "run", "--json", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - started


def main() -> None:
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        images = np.random.default_rng(0).integers(0, 256, (1280, 32, 32, 3), dtype=np.uint8)
        np.savez(folder / "images.npz", x=images, y=np.arange(len(images)) % 10)
        for number, (name, sweep) in enumerate(SWEEPS.items()):
            (folder / f"{number}.yaml").write_text(yaml.safe_dump(sweep))
            counts, estimating = lnray_run(folder, f"{number}.yaml", "--dry-run", "--estimate")
            estimated = counts["estimate"]["wall_hours"] * 3600
            _, real = lnray_run(folder, f"{number}.yaml")
            ratios.append(estimated / real)
            times = f"estimated {estimated:.0f} s, took {real:.0f} s"
            print(f"{name}: {times}: {ratios[-1]:.2f} times. Estimating took {estimating:.0f} s", flush=True)
    raise SystemExit(not all(1 / LIMIT <= ratio <= LIMIT for ratio in ratios))


if __name__ == "__main__":
    main()
