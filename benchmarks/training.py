"""The tuned training paths: first checked against fp32 eager training, then timed beside the usual loops.

    python benchmarks/training.py

Needs no Ray and no download: the images are generated. Uses a GPU if there is one, and then also bf16, CUDA graphs,
torch.compile and several trials on the card; --compile tries that on a CPU. Exits with 1 if a check fails.
"""

import argparse
import copy
import multiprocessing
import os
import time
from collections.abc import Callable
from threading import Barrier
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from lnray.train.choices import learner_for
from lnray.train.learner import Learner, Workspace
from lnray.train.learners.trainer import Trainer
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.models.resnet import IMAGE_RECIPE
from lnray.train.options import Train
from lnray.train.process import keep_freed_memory
from lnray.train.task import Task

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"


def generated(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten coarse patterns under speckle: CIFAR's shape, and something to learn."""
    random, labels = np.random.default_rng(0), np.arange(count) % 10
    patterns = random.integers(0, 96, (10, 4, 4, 3), dtype=np.uint8).repeat(8, axis=1).repeat(8, axis=2)
    return patterns[labels] + random.integers(0, 160, (count, 32, 32, 3), dtype=np.uint8), labels


def tasks_for(inputs: np.ndarray, labels: np.ndarray, count: int) -> list[Task]:
    """In order of five seeds, as in a sweep's pack."""
    splits = {"train": inputs}
    return [Task(splits, 10, labels, 5 * number // count) for number in range(count)]


def learner_on_device(model: object, **options: object) -> Learner:
    learner = learner_for(MODELS.resolve(model), Train.parse(options))
    learner.workspace = Workspace(DEVICE.type)
    return learner


def trainer_for(inputs: np.ndarray, labels: np.ndarray, model: str, members: int = 1, **options: object) -> Trainer:
    return learner_on_device(model, **options).trainer(tasks_for(inputs, labels, members), METHODS.resolve("ce"))


def plain_step(network: nn.Module, optimizer: torch.optim.Optimizer, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(network(x), y)
    loss.backward()
    optimizer.step()
    return loss.detach()


def check(options: dict[str, object]) -> bool:
    """From the same weights and batches, the tuned path must follow a plain fp32 network, epoch by epoch."""
    recipe = IMAGE_RECIPE | {"augment": "none", "schedule": "constant", "lr": 0.002}
    trainer = trainer_for(*generated(2048 if ON_GPU else 512), "resnet32", **recipe, **options)
    network = copy.deepcopy(trainer.networks.members[0]).to(memory_format=torch.contiguous_format)
    optimizer, gaps = torch.optim.SGD(network.parameters(), 0.002, 0.9, weight_decay=1e-4), []
    for epoch in range(3):
        batches = trainer.order(epoch).split(128, dim=1)
        steps = ((trainer.inputs.batch(rows)[0].contiguous(), trainer.labels[0, rows[0]]) for rows in batches)
        expected = torch.stack([plain_step(network, optimizer, x, y) for x, y in steps]).mean().item()
        gaps.append(abs(trainer.train_epoch().item() / expected - 1))
    limit = 0.05 if options.get("precision") == "bf16" else 0.01
    print(f"check {options or 'fp32'}: losses differ by at most {max(gaps):.2%} (limit {limit:.0%})", flush=True)
    notices = trainer.tasks[0].notes.notices
    for notice in notices:
        print(f"  {notice}")
    return max(gaps) <= limit and not notices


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


def time_resnet(paths: list[dict[str, object]]) -> None:
    images, labels = generated(25_600 if ON_GPU else 768)
    workers = min(4, os.cpu_count() or 1) if ON_GPU else 0
    loader = DataLoader(
        PillowImages(images, labels), 128, True, num_workers=workers, pin_memory=ON_GPU, persistent_workers=workers > 0
    )
    network = MODELS.resolve("resnet32").build((3, 32, 32), 10).to(DEVICE)
    optimizer = torch.optim.SGD(network.parameters(), 0.1, 0.9, weight_decay=1e-4)
    runners = {"usual": lambda: [plain_step(network, optimizer, x.to(DEVICE), y.to(DEVICE)).item() for x, y in loader]}
    for options in paths:
        runners[f"lnray {options or 'fp32'}"] = trainer_for(
            images, labels, "resnet32", **IMAGE_RECIPE, **options
        ).train_epoch
    times = race(runners, 5)
    for name, seconds in times.items():
        print(f"ResNet-32, {name}: {len(labels) / seconds:,.0f} images/s, {times['usual'] / seconds:.2f} times")


def time_mlps() -> None:
    inputs, labels = np.random.default_rng(0).standard_normal((1000, 2), np.float32), np.arange(1000) % 10
    members = 2048 if ON_GPU else 256
    network = MODELS.resolve("mlp").build((2,), 10).to(DEVICE)
    optimizer = torch.optim.Adam(network.parameters())
    x, y = torch.tensor(inputs, device=DEVICE), torch.tensor(labels, device=DEVICE)
    stack = trainer_for(inputs, labels, "mlp", members)
    torch.set_num_threads(1)

    def single() -> None:
        for rows in torch.randperm(1000, device=DEVICE).split(100):
            plain_step(network, optimizer, x[rows], y[rows])

    times = race({"single": single, "stacked": stack.train_epoch}, 50)
    alone, each = times["single"] * 1e5, times["stacked"] * 1e5 / members
    print(f"MLP step: {alone:.0f} µs alone, {each:.2f} µs among {members}: {alone / each:.0f} times")


def time_probes() -> None:
    """Whole fits, with their evaluations, of 20 trials for each of 5 seeds."""
    inputs, labels = np.random.default_rng(0).standard_normal((2000, 2048), np.float32), np.arange(2000) % 10
    tasks, method = tasks_for(inputs, labels, 100), METHODS.resolve("ce")

    def fit(backend: str) -> None:
        learner_on_device({"name": "mlp", "hidden": []}, epochs=3, backend=backend).fit(tasks, method)

    def fit_unshared() -> None:
        with patch("lnray.train.models.stack.WIDE", 10**9):
            fit("torch")

    runners = {"torch, a batch for each trial": fit_unshared, "torch, shared batches": lambda: fit("torch")}
    times = race(runners | {"the default": lambda: fit("auto")}, 3)
    slowest = times["torch, a batch for each trial"]
    for name, seconds in times.items():
        print(f"Linear probe on 2,048 features, {name}: {seconds * 10:.1f} ms a trial, {slowest / seconds:.1f} times")


def images_a_second(options: dict[str, object], start: Barrier) -> float:
    """Of one process, which starts its timed epochs with the others."""
    torch.backends.cudnn.benchmark = True
    trainer = trainer_for(*generated(25_600), "resnet32", **IMAGE_RECIPE, **options)
    trainer.train_epoch().item()
    start.wait(timeout=300)
    return 25_600 / race({"epoch": trainer.train_epoch}, 3)["epoch"]


def time_shared_card(options: dict[str, object]) -> None:
    """As with `resources.gpu` at 1, 0.5 and 0.25."""
    context = multiprocessing.get_context("spawn")
    for trials in (1, 2, 4):
        with context.Manager() as manager, context.Pool(trials) as pool:
            speeds = pool.starmap(images_a_second, [(options, manager.Barrier(trials))] * trials, chunksize=1)
        print(f"ResNet-32, {options}, {trials} on the card: {sum(speeds):,.0f} images/s in all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--bf16", action="store_true", help="on a CPU; slow unless it has bf16 instructions")
    given = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    keep_freed_memory()
    hardware = torch.cuda.get_device_name() if ON_GPU else f"CPU, {torch.get_num_threads()} threads"
    print(f"{hardware}; torch {torch.__version__}")
    paths: list[dict[str, object]] = [{}, {"precision": "bf16"}] if ON_GPU or given.bf16 else [{}]
    eager = list(paths)
    paths += [options | {"cuda_graphs": True} for options in eager] if ON_GPU else []
    paths += [eager[-1] | {"compile": True}] if ON_GPU or given.compile else []
    passed = [check(options) for options in paths]
    time_resnet(paths)
    if ON_GPU:
        time_shared_card({"cuda_graphs": True})
    time_mlps()
    time_probes()
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
