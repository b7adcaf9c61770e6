"""`lnray run` and `lnray resume`."""

import multiprocessing
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import joblib
import numpy as np
import yaml

from cases import inputs
from cases.timing import THIS_CHECKOUT, Bench, Row, in_turns

CORES = joblib.cpu_count()
MODELS = 10_000
SAMPLE = 8
"""Each peer of the large sweep is timed on so many models."""
PAPER_GRID = {"dataset": "gaussian", "noise": ["uniform", "gap_max"], "epsilon": {"start": 0, "stop": 0.9, "step": 0.1}}
CELLS_A_SEED = 20


def sweep_seconds(
    bench: Bench, checkout: Path, sweep: dict[str, Any], *options: str, out: str = "", **variables: str
) -> float:
    """Time `lnray run` on the processor, into a new folder unless one is named."""
    (bench.folder / "sweep.yaml").write_text(yaml.safe_dump(sweep | {"resources": {"gpu": 0}}))
    return bench.lnray(checkout, "run", "sweep.yaml", "--out", out or uuid.uuid4().hex, *options, **variables)


def paper_sweep(models: int) -> dict[str, Any]:
    return {"grid": PAPER_GRID | {"seed": list(range(models // CELLS_A_SEED))}}


def start(bench: Bench) -> Iterator[Row]:
    sweep = {"grid": {"dataset": "gaussian", "noise": "uniform", "epsilon": 0.2}}
    import_torch = partial(bench.python, THIS_CHECKOUT, "-c", "import torch")
    sweep_seconds(bench, THIS_CHECKOUT, sweep, "--in-process")  # which compiles the loops
    for options in ([], ["--in-process"]):
        ours = partial(sweep_seconds, bench, THIS_CHECKOUT, sweep, *options)
        yield in_turns(f"`{' '.join(['run', *options])}`, one MLP", ours, "`import torch`", import_torch)


def run(bench: Bench) -> Iterator[Row]:
    seconds = partial(sweep_seconds, bench)
    for checkout in (THIS_CHECKOUT, bench.earlier):
        seconds(checkout, paper_sweep(CELLS_A_SEED), "--in-process")  # which compiles the loops
    yield bench.beside_earlier("`run --in-process`, 1,000 MLPs", seconds, paper_sweep(1_000), "--in-process")

    grid = {"noise": "uniform", "epsilon": [0.1, 0.4]}
    inputs.news(bench.data).to_parquet(bench.folder / "news.parquet")
    news = grid | {"dataset": {"name": "table", "path": "news.parquet"}}
    one_seed = news | {"epsilon": {"start": 0, "stop": 0.69, "step": 0.03}}
    yield bench.beside_earlier("`run`, 24 trials on 10,000 texts", seconds, {"grid": one_seed})
    yield bench.beside_earlier(
        "The same, as 2 trials with 12 seeds", seconds, {"grid": news | {"seed": list(range(12))}}
    )

    def seconds_without_cache(checkout: Path, sweep: dict[str, Any]) -> float:
        return seconds(checkout, sweep, LNRAY_DATA=str(bench.folder / uuid.uuid4().hex))

    images, labels = inputs.cifar_photos(bench.data, range(1_280))
    np.savez(bench.folder / "photos.npz", x=images, y=labels)
    photos = {"grid": grid | {"dataset": {"name": "arrays", "path": "photos.npz"}}, "train": {"epochs": 3}}
    yield bench.beside_earlier("`run`, 2 probes on 1,280 photos", seconds_without_cache, photos)


def large_run(bench: Bench) -> Iterator[Row]:
    """Start-up counts for lnray and for the Tune scripts. The plain loop and the compiled loops only train."""
    what = f"`run`, {MODELS:,} MLPs"
    in_loops = MODELS * kernel_seconds() / CORES
    ours = sweep_seconds(bench, THIS_CHECKOUT, paper_sweep(MODELS), out="large")
    yield Row(what, ours, "Its compiled loops alone", in_loops)
    yield Row(what, ours, "A plain loop on each core", plain_seconds())
    yield Row(what, ours, "Ray Tune, batches indexed by hand", script_seconds("indexing"))
    yield Row(what, ours, "Ray Tune with a `DataLoader`", script_seconds("DataLoader"))

    resume = partial(bench.lnray, THIS_CHECKOUT, "resume", "large")
    code = "import glob, pandas; pandas.read_parquet(glob.glob('large/results/*.parquet'))"
    read = partial(bench.python, THIS_CHECKOUT, "-c", code)
    yield in_turns(f"`resume`, {MODELS:,} finished trials", resume, "pandas reads their rows", read)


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


def script_seconds(batches: str) -> float:
    """Time a sample. Each further model adds only its own training time, which flatters the script."""
    from lnray.cluster.connection import connected

    started = time.perf_counter()
    with connected("local"), tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        import ray
        from ray import tune

        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
        results = tune.Tuner(
            one_model,
            param_space={"seed": tune.grid_search(list(range(SAMPLE))), "batches": batches},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        each = statistics.median(result.metrics["seconds"] for result in results)
    return time.perf_counter() - started + (MODELS - SAMPLE) * each / CORES


def plain_seconds() -> float:
    """With a process on each core."""
    import plain

    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        each = pool.starmap(plain.seconds, [("ce", max(1, SAMPLE // CORES), time.perf_counter)] * CORES)
    return MODELS * statistics.mean(each) / CORES


def kernel_seconds(models: int = 200) -> float:
    """What one model spends in the compiled training loop. This also leaves that loop in the cache."""
    from lnray.train.fused import phases
    from methods import run_seconds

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
        run_seconds(paper_sweep(models)["grid"])
    return sum(spent) / models
