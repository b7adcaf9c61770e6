"""Accept a GPU: check each CUDA path against the CPU, time networks and a sweep, and project the study's hours.

    python benchmarks/training.py [--small]

It needs no Ray and no network: the images are generated. Exits with 1 if a check fails. --small is a rehearsal that a
CPU finishes in a minute.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from threading import Barrier

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import lnray
from gpu_checks import DEVICE, ON_GPU, checks, generated
from lnray.allocator import keep_freed_memory
from lnray.sweep.plan.plan import Plan
from lnray.sweep.schedule.graph import JobGraph
from lnray.sweep.schedule.jobs import JobMaker
from lnray.sweep.spec.document import Document
from lnray.sweep.spec.grid import Sweep
from lnray.train.choices import learner_for
from lnray.train.learners.torch_trainer import TorchTrainer
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.models.resnet import IMAGE_RECIPE
from lnray.train.options import Train
from lnray.train.process_settings import training_settings
from lnray.train.protocols.learner import Workspace
from lnray.train.task import Task

USUAL = "the usual loop"
COMPILED = "the compiled loops, in one process"
MLP_RATES = [0, 0.2, 0.4, 0.6, 0.8]


def trainer_for(images: np.ndarray, labels: np.ndarray, model: str = "resnet32", **options: object) -> TorchTrainer:
    learner = learner_for(MODELS.resolve(model), Train.parse(IMAGE_RECIPE | options))
    learner.workspace = Workspace(DEVICE.type)
    return learner.trainer([Task({"train": images}, 10, labels, 0)], METHODS.resolve("ce"))


def plain_step(network: nn.Module, optimizer: torch.optim.Optimizer, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(network(x), y)
    loss.backward()
    optimizer.step()
    return loss.detach()


def race(runners: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds of each, taking turns so that a busy machine slows all alike. The first round warms up."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds + 1):
        for name, runner in runners.items():
            started = time.perf_counter()
            runner()
            if ON_GPU:
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - started)
    return {name: float(np.median(found[1:])) for name, found in times.items()}


class PillowImages(Dataset):
    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images, self.labels = images, labels
        moves = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose([*moves, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[row])), self.labels[row]


def time_resnet(count: int, paths: list[dict[str, object]]) -> dict[str, float]:
    """Images a second."""
    images, labels = generated(count)
    workers = min(4, os.cpu_count() or 1) if ON_GPU else 0
    loader = DataLoader(
        PillowImages(images, labels), 128, True, num_workers=workers, pin_memory=ON_GPU, persistent_workers=workers > 0
    )
    network = MODELS.resolve("resnet32").build((3, 32, 32), 10).to(DEVICE)
    optimizer = torch.optim.SGD(network.parameters(), 0.1, 0.9, weight_decay=1e-4)
    runners = {USUAL: lambda: [plain_step(network, optimizer, x.to(DEVICE), y.to(DEVICE)).item() for x, y in loader]}
    runners |= {f"lnray {options or 'fp32'}": trainer_for(images, labels, **options).train_epoch for options in paths}
    return {name: count / seconds for name, seconds in race(runners, 3).items()}


def images_a_second(count: int, options: dict[str, object], start: Barrier) -> float:
    """Of one process, which starts its timed epochs with the others."""
    with training_settings(1):
        trainer = trainer_for(*generated(count), **options)
        trainer.train_epoch().item()
        start.wait(timeout=120)
        return count / race({"epoch": trainer.train_epoch}, 2)["epoch"]


def time_sharing(count: int, options: dict[str, object], trials: int) -> float:
    """Images a second of several trials together, as with `resources.gpu` below 1."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(trials) as pool:
        return sum(pool.starmap(images_a_second, [(count, options, manager.Barrier(trials))] * trials, chunksize=1))


def time_augmentations(count: int, model: str, options: dict[str, object]) -> dict[str, float]:
    """Return the images a second of one model under each augmentation."""
    images, labels = generated(count)
    runners = {}
    for augment in ("crop", "strong"):
        runners[augment] = trainer_for(images, labels, model, augment=augment, **options).train_epoch
    return {name: count / seconds for name, seconds in race(runners, 3).items()}


def time_mlp_sweep(seeds: int, epochs: int) -> dict[str, float]:
    """Return the trials a second of a sweep of the paper's MLPs in this process, with planning, scoring and storing."""
    grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": MLP_RATES, "seed": list(range(seeds))}

    def run(gpu: bool, **options: object) -> None:
        sweep = {"grid": grid, "train": {"epochs": epochs} | options, "resources": {"gpu": int(gpu)}}
        with tempfile.TemporaryDirectory() as folder:
            assert len(lnray.run(sweep, folder, in_process=True, quiet=True)) == len(MLP_RATES) * seeds

    runners = {
        COMPILED: partial(run, False, backend="fused"),
        f"torch's stack on the {'card' if ON_GPU else 'CPU'}": partial(run, ON_GPU, backend="torch"),
    }
    return {name: len(MLP_RATES) * seeds / seconds for name, seconds in race(runners, 1).items()}


def images_of_the_study() -> int:
    """How many pass through a network in the sweeps cifar10 and cifar100, with their cross-validations."""
    total = 0
    for name in ("cifar10", "cifar100"):
        plan, graph = Plan(Sweep(Document.open(name))), JobGraph(set())
        graph.add(JobMaker(plan, features=False).jobs(list(plan.trials.values()), {}))
        for job in graph.open.values():
            curve = job.trial.curve
            fits = job.members if job.is_trial else job.members - 1  # each fold leaves out its share
            total += fits * curve.train.epochs_for(curve.description.rows) * curve.description.rows
    return total


def print_checks(*, small: bool) -> int:
    """Print each check, and return how many failed."""
    failed = 0
    for name, gap, limit in checks(small=small):
        failed += not gap <= limit
        print(f"{'ok  ' if gap <= limit else 'FAIL'} {name}: differs by {gap:.2%} (limit {limit:.0%})", flush=True)
    return failed


def print_resnet_speeds(count: int) -> None:
    paths: list[dict[str, object]] = [{}, {"cuda_graphs": True}] if ON_GPU else [{}]
    shared = [(options, trials) for options in paths for trials in ([2, 4] if ON_GPU else [2])]
    paths += [options | {"precision": "bf16"} for options in paths] if ON_GPU else []
    with training_settings(torch.get_num_threads()):
        speeds = time_resnet(count, paths)
    for options, trials in shared:
        speeds[f"lnray {options or 'fp32'}, {trials} trials at once"] = time_sharing(count, options, trials)
    study = images_of_the_study()
    print(f"ResNet-32, and the hours that the study's {study:,} training images would take on this one device:")
    for name, speed in speeds.items():
        print(f"  {name}: {speed:,.0f} images/s, {speed / speeds[USUAL]:.2f} times, {study / speed / 3600:,.0f} hours")


def print_augmentation_speeds(count: int) -> None:
    model = "preact_resnet18" if ON_GPU else "small_cnn"
    options: dict[str, object] = {"precision": "bf16"} if ON_GPU else {}
    with training_settings(torch.get_num_threads()):
        speeds = time_augmentations(count, model, options)
    print(f"{model}, {options or 'fp32'}:")
    for name, speed in speeds.items():
        print(f"  augment: {name}: {speed:,.0f} images/s, {speed / speeds['crop']:.2f} times")


def print_mlp_speeds(seeds: int, epochs: int) -> None:
    speeds = time_mlp_sweep(seeds, epochs)
    print(f"A sweep of {len(MLP_RATES) * seeds:,} of the paper's MLPs, for {epochs} epochs:")
    for name, speed in speeds.items():
        print(f"  {name}: {speed:,.1f} trials/s, {speed / speeds[COMPILED]:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    small = parser.parse_args().small
    started = time.perf_counter()
    hardware = torch.cuda.get_device_name() if ON_GPU else f"No GPU; {torch.get_num_threads()} threads of the CPU"
    print(f"{hardware}; torch {torch.__version__}")
    failed = print_checks(small=small)

    keep_freed_memory()
    images, seeds, epochs = (12_800, 400, 500) if ON_GPU else (768, 20, 500)
    if small:
        images, seeds, epochs = 128, 2, 10
    print_resnet_speeds(images)
    print_augmentation_speeds(images)
    print_mlp_speeds(seeds, epochs)
    print(f"{failed} checks failed, in {time.perf_counter() - started:.0f} s")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
