"""Models an hour: `lnray run` beside the obvious Ray Tune script, on the same cores, start-up included.

python benchmarks/sweep.py [--models 2000] [--sample 16]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from lnray.cluster.connection import connected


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
    return time.perf_counter() - started + (models - sample) * each / (os.cpu_count() or 1)


def lnray_seconds(models: int) -> tuple[float, float]:
    """The whole command's time, and the most memory that a worker held."""
    rates = {"start": 0, "stop": 0.9, "step": 0.1}
    grid = {
        "dataset": "gaussian",
        "noise": ["uniform", "gap_max"],
        "epsilon": rates,
        "seed": {"stop": models // 20 - 1},
    }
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--sample", type=int, default=16)
    options = parser.parse_args()
    models = options.models // 20 * 20
    ours, memory = lnray_seconds(models)
    print(
        f"lnray: {models:,} models in {ours:.0f} s, {models / ours * 3600:,.0f} an hour; largest worker {memory:.2f} GB"
    )
    for batches in ("DataLoader", "indexing"):
        theirs = script_seconds(batches, models, options.sample)
        print(
            f"script with {batches}: {models / theirs * 3600:,.0f} an hour; lnray is {theirs / ours:.1f} times as fast"
        )


if __name__ == "__main__":
    main()
