"""Losses from papers that lnray does not ship, in the styles in which they are usually written in torch.

Each takes logits [n, classes] and labels [n]. `as_method` makes a Method of one.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

import lnray


def focal(logits: Tensor, labels: Tensor, gamma: float = 2.0) -> Tensor:
    """Lin et al. 2017."""
    losses = functional.cross_entropy(logits, labels, reduction="none")
    return (1 - torch.exp(-losses)) ** gamma * losses


def mae(logits: Tensor, labels: Tensor) -> Tensor:
    """Ghosh et al. 2017."""
    return (functional.one_hot(labels, logits.size(1)).float() - logits.softmax(dim=1)).abs().sum(dim=1)


def smoothed(logits: Tensor, labels: Tensor, share: float = 0.1) -> Tensor:
    """Label smoothing: Lukasik et al. 2020."""
    return functional.cross_entropy(logits, labels, label_smoothing=share, reduction="none")


def soft_bootstrap(logits: Tensor, labels: Tensor, beta: float = 0.95) -> Tensor:
    """Reed et al. 2015."""
    given = torch.zeros_like(logits).scatter_(1, labels.view(-1, 1), 1)
    targets = beta * given + (1 - beta) * functional.softmax(logits, dim=1)
    return -torch.sum(targets * functional.log_softmax(logits, dim=1), dim=1)


def hard_bootstrap(logits: Tensor, labels: Tensor, beta: float = 0.8) -> Tensor:
    """Reed et al. 2015."""
    given, guessed = (functional.cross_entropy(logits, own, reduction="none") for own in (labels, logits.argmax(1)))
    return beta * given + (1 - beta) * guessed


def taylor(logits: Tensor, labels: Tensor, order: int = 4) -> Tensor:
    """Feng et al. 2020."""
    p = logits.softmax(dim=1)[torch.arange(len(labels)), labels]
    return sum((1 - p) ** power / power for power in range(1, order + 1))


def poly(logits: Tensor, labels: Tensor, epsilon: float = 1.0) -> Tensor:
    """PolyLoss: Leng et al. 2022."""
    p = (functional.one_hot(labels, logits.shape[1]) * functional.softmax(logits, dim=-1)).sum(dim=-1)
    return functional.cross_entropy(logits, labels, reduction="none") + epsilon * (1 - p)


def jensen_shannon(logits: Tensor, labels: Tensor, weight: float = 0.5) -> Tensor:
    """Englesson and Azizpour 2021."""
    predicted, given = logits.softmax(dim=1), functional.one_hot(labels, logits.size(1)).float()
    log_mean = (weight * given + (1 - weight) * predicted).clamp(1e-7, 1).log()
    from_given = functional.kl_div(log_mean, given, reduction="none").sum(dim=1)
    from_predicted = (predicted * (predicted.clamp(1e-7, 1).log() - log_mean)).sum(dim=1)
    return (weight * from_given + (1 - weight) * from_predicted) / (-(1 - weight) * math.log(1 - weight))


def asymmetric_gce(logits: Tensor, labels: Tensor, a: float = 0.6, q: float = 0.6) -> Tensor:
    """Zhou et al. 2021."""
    given = functional.one_hot(labels, logits.size(1)).float().to(logits.device)
    return ((a + 1) ** q - torch.pow(a + torch.sum(given * functional.softmax(logits, dim=1), dim=1), q)) / q


def normalised_focal(logits: Tensor, labels: Tensor, gamma: float = 0.5) -> Tensor:
    """Ma et al. 2020."""
    logs = functional.log_softmax(logits, dim=1)
    terms = -((1 - logs.data.exp()) ** gamma) * logs
    return terms.gather(1, labels.view(-1, 1)).view(-1) / terms.sum(dim=1)


def logit_clip(logits: Tensor, labels: Tensor, most: float = 2.0) -> Tensor:
    """Wei et al. 2023."""
    norms = torch.norm(logits, p=2, dim=-1, keepdim=True) + 1e-7
    return functional.cross_entropy(torch.where(norms > most, logits / norms * most, logits), labels, reduction="none")


def partially_huberised(logits: Tensor, labels: Tensor, tau: float = 10.0) -> Tensor:
    """Menon et al. 2020."""
    p = logits.softmax(dim=-1)[range(len(labels)), labels]
    return torch.where(p <= 1 / tau, -tau * p + math.log(tau) + 1, -torch.log(p))


def sparse_regularised(logits: Tensor, labels: Tensor, tau: float = 0.5, p: float = 0.1, lam: float = 1.1) -> Tensor:
    """Zhou et al. 2021."""
    sharpened = functional.normalize(logits, dim=1) / tau
    penalty = torch.sum(functional.softmax(sharpened, dim=1).clamp(min=1e-7) ** p, dim=1)
    return functional.cross_entropy(sharpened, labels, reduction="none") + lam * penalty


def confidence_regularised(logits: Tensor, labels: Tensor, beta: float = 0.5) -> Tensor:
    """CORES, without its sieve: Cheng et al. 2021."""
    each = -torch.log(functional.softmax(logits, dim=1) + 1e-8)
    return functional.cross_entropy(logits, labels, reduction="none") - beta * torch.mean(each, 1)


LOSSES = [
    *(focal, mae, smoothed, soft_bootstrap, hard_bootstrap, taylor, poly, jensen_shannon, asymmetric_gce),
    *(normalised_focal, logit_clip, partially_huberised, sparse_regularised, confidence_regularised),
]


def as_method(function: Callable[..., Tensor]) -> type[lnray.Method]:
    class AllMembers(lnray.Method):
        def loss(self, batch: lnray.Batch, state: dict[str, Tensor]) -> Tensor:
            return function(batch.logits.mT.flatten(0, 1), batch.labels.flatten()).view_as(batch.labels)

    return AllMembers


globals().update({f"{function.__name__}_method": as_method(function) for function in LOSSES})
