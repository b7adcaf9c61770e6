"""Models an hour: `lnray run` beside a plain PyTorch loop and the obvious Ray Tune script, on the same cores.

python benchmarks/sweep.py [--models 10000] [--sample 8]

lnray's time and the script's include their start-up. The plain loop only trains.
"""

import argparse
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import yaml

import plain
from lnray.cluster.connection import connected
from lnray.train.fused import phases
from methods import CELLS_A_SEED, paper_grid, run_seconds

CORES = len(psutil.Process().cpu_affinity())


def one_model(config: dict) -> dict:
    """What a researcher would write: one nn.Sequential a trial, 5,000 steps of 100."""
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    started = time.perf_counter()
    torch.manual_seed(config["seed"])
    labels = torch.arange(1000) % 10
    inputs = torch.randn(10, 2)[labels] + 0.2 * torch.randn(1000, 2)
    network = nn.Sequential(nn.Linear(2, 10), nn.Tanh(), nn.Linear(10, 10), nn.Tanh(), nn.Linear(10, 10))
    optimizer = torch.optim.Adam(network.parameters())
    loader = DataLoader(TensorDataset(inputs, labels), batch_size=100, shuffle=True)
    for _ in range(500):
        indexed = ((inputs[rows], labels[rows]) for rows in torch.randperm(1000).split(100))
        for x, y in loader if config["batches"] == "DataLoader" else indexed:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x), y).backward()
            optimizer.step()
    return {"seconds": time.perf_counter() - started}


def script_seconds(batches: str, models: int, sample: int) -> float:
    """Time a sample. Each further model adds only its own training time, which flatters the script."""
    started = time.perf_counter()
    with connected("local"), tempfile.TemporaryDirectory() as folder:
        from ray import tune

        results = tune.Tuner(
            one_model,
            param_space={"seed": tune.grid_search(list(range(sample))), "batches": batches},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        each = statistics.median(result.metrics["seconds"] for result in results)
    return time.perf_counter() - started + (models - sample) * each / CORES


def lnray_seconds(models: int) -> tuple[float, float]:
    """The whole command's time, and the most memory that a worker held."""
    grid = paper_grid(models // CELLS_A_SEED)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.yaml").write_text(yaml.safe_dump({"grid": grid, "resources": {"gpu": 0}}))
        started, peak = time.perf_counter(), 0
        run = psutil.Popen([sys.executable, "-m", "lnray", "run", "sweep.yaml"], cwd=folder, stdout=subprocess.DEVNULL)
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max([peak, *(child.memory_info().rss for child in run.children(recursive=True))])
            time.sleep(0.5)
        if run.returncode:
            raise SystemExit("the sweep failed")
        return time.perf_counter() - started, peak / 1e9


def plain_seconds(models: int, sample: int) -> float:
    """With a process on each core."""
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        each = pool.starmap(plain.seconds, [("ce", max(1, sample // CORES), time.perf_counter)] * CORES)
    return models * statistics.mean(each) / CORES


def kernel_seconds(seeds: int = 10) -> float:
    """What one model spends in the compiled training loop. This also leaves that loop in the cache."""
    make_kernel, spent = phases.training_kernel, []

    @cache
    def timed_kernel(*arguments: Any) -> Callable[..., None]:
        kernel = make_kernel(*arguments)

        def timed(**arrays: Any) -> None:
            started = time.perf_counter()
            kernel(**arrays)
            spent.append(time.perf_counter() - started)

        return timed

    with patch.object(phases, "training_kernel", timed_kernel):
        run_seconds(paper_grid(seeds))
    return sum(spent) / (seeds * CELLS_A_SEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=10_000)
    parser.add_argument("--sample", type=int, default=8, help="how many models each baseline is timed on")
    options = parser.parse_args()
    models = options.models // CELLS_A_SEED * CELLS_A_SEED
    in_kernel = kernel_seconds()
    ours, memory = lnray_seconds(models)
    outside = 1 - models * in_kernel / CORES / ours
    print(f"lnray: {models:,} models in {ours:.0f} s on {CORES} cores, {models / ours * 3600:,.0f} an hour")
    print(f"{1000 * in_kernel:.1f} ms a model in the kernel, {outside:.0%} of the time outside it")
    print(f"largest worker: {memory:.2f} GB", flush=True)
    baselines = {
        "plain loop": plain_seconds(models, options.sample),
        "Tune script that indexes": script_seconds("indexing", models, options.sample),
        "Tune script with a DataLoader": script_seconds("DataLoader", models, options.sample),
    }
    for name, theirs in baselines.items():
        print(f"{name}: {models / theirs * 3600:,.0f} an hour; lnray is {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
