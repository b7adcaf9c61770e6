"""What a researcher would write without lnray: the baselines of the other benchmarks.

One nn.Sequential with torch.optim.Adam and batches indexed by hand. Only training is timed.
"""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

EPOCHS, BATCH_SIZE = 500, 100
Loss = Callable[[nn.Module, Tensor, Tensor], Tensor]


def ce(network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return cross_entropy(network(x), y)


def mixup(network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    share, partners = np.random.beta(1, 1), torch.randperm(len(y))
    logits = network(share * x + (1 - share) * x[partners])
    return share * cross_entropy(logits, y) + (1 - share) * cross_entropy(logits, y[partners])


def sce(network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    losses = cross_entropy(network(x), y, reduction="none")
    return (0.1 * losses - math.log(1e-4) * (1 - (-losses).exp())).mean()


def gce(network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    losses = cross_entropy(network(x), y, reduction="none")
    return ((1 - (-0.7 * losses).exp()) / 0.7).mean()


LOSSES = {"ce": ce, "mixup": mixup, "sce": sce, "gce": gce}


def noisy_blobs() -> tuple[Tensor, Tensor]:
    """1,000 points of 10 classes in the plane, with 40% of the labels moved to another class."""
    torch.manual_seed(0)
    clean = torch.arange(1000) % 10
    inputs = (torch.rand(10, 2) * 3.4 - 1.7)[clean] + 0.17 * torch.randn(1000, 2)
    return inputs, torch.where(torch.rand(1000) < 0.4, (clean + torch.randint(1, 10, [1000])) % 10, clean)


def train(inputs: Tensor, labels: Tensor, loss: Loss = ce, epochs: int = EPOCHS) -> nn.Module:
    network = nn.Sequential(nn.Linear(2, 10), nn.Tanh(), nn.Linear(10, 10), nn.Tanh(), nn.Linear(10, 10))
    optimizer = torch.optim.Adam(network.parameters())
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(BATCH_SIZE):
            optimizer.zero_grad()
            loss(network, inputs[rows], labels[rows]).backward()
            optimizer.step()
    return network


def seconds(method: str, models: int, clock: Callable[[], float] = time.process_time) -> float:
    """For one model, on one thread: the mean of several."""
    torch.set_num_threads(1)
    inputs, labels = noisy_blobs()
    train(inputs, labels, LOSSES[method], epochs=1)  # the optimiser's first step imports a great deal
    started = clock()
    for _ in range(models):
        train(inputs, labels, LOSSES[method])
    return (clock() - started) / models


def cleanlab_seconds() -> float:
    """For the five variants together, which share one cross-validation. Each model takes epochs of its own samples."""
    from cleanlab.filter import find_label_issues

    inputs, labels = noisy_blobs()
    folds, probabilities = torch.randperm(1000) % 5, torch.empty(1000, 10)
    started = time.process_time()
    for fold in range(5):
        network = train(inputs[folds != fold], labels[folds != fold])
        probabilities[folds == fold] = network(inputs[folds == fold]).softmax(dim=1).detach()
    for rule in ("confident_learning", "predicted_neq_given", "prune_by_class", "prune_by_noise_rate", "both"):
        kept = ~find_label_issues(labels.numpy(), probabilities.numpy(), filter_by=rule, n_jobs=1)
        weights = labels.bincount() / labels[kept].bincount(minlength=10).clamp(min=1)
        train(inputs[kept], labels[kept], lambda network, x, y, w=weights: cross_entropy(network(x), y, w))
    return time.process_time() - started
