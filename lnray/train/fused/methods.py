"""The built-in methods that have a compiled loss, and the arrays that each of those losses is given."""

import numpy as np
import torch

from lnray.components.identity import stream
from lnray.train.batch import Run
from lnray.train.fused import losses
from lnray.train.fused.shuffles import Shuffles
from lnray.train.method import Method
from lnray.train.methods import confident, coteaching, elr, mixup
from lnray.train.methods import losses as plain

Arrays = dict[str, np.ndarray]

# Looked up by exact type: a subclass may have changed anything, so it stays with torch.
LOSSES: dict[type[Method], type[losses.Loss]] = {
    plain.CrossEntropy: losses.CrossEntropy,
    plain.Symmetric: losses.Symmetric,
    plain.Generalised: losses.Generalised,
    plain.NormalisedPlusReverse: losses.NormalisedPlusReverse,
    plain.Forward: losses.Forward,
    elr.EarlyLearning: losses.EarlyLearning,
    mixup.MixUp: losses.MixUp,
    coteaching.CoTeaching: losses.CoTeaching,
    confident.ConfidentLearning: losses.CrossEntropy,
    confident.Argmax: losses.CrossEntropy,
    confident.PruneByClass: losses.CrossEntropy,
    confident.PruneByNoiseRate: losses.CrossEntropy,
    confident.Both: losses.CrossEntropy,
}


def starting_state(method: Method, run: Run) -> Arrays:
    """What the loss keeps from step to step, made by the method itself."""
    state = {name: np.ascontiguousarray(values.numpy()) for name, values in method.start(run).items()}
    if isinstance(method, plain.Forward):  # by the given label, which is what a batch looks up
        state["log_transition"] = np.ascontiguousarray(state["log_transition"].mT)
    if isinstance(method, coteaching.CoTeaching):
        state["selected"] = np.ones((run.members // 2, 2, run.samples), np.int32)
    return state


def scheduled(method: Method, run: Run, epochs: range) -> Arrays:
    """What the loss is told about these epochs."""
    if not isinstance(method, coteaching.CoTeaching):
        return {}
    sizes = torch.tensor([run.batch_sizes[0], run.batch_sizes[-1]])
    kept = torch.stack([method.kept(run, epoch, sizes) for epoch in epochs], dim=1)
    return {"kept": kept[:: run.networks].int().contiguous().numpy()}


def drawn(method: Method, run: Run, seed: int, role: str, epochs: range) -> Arrays:
    """The random numbers of these epochs, from the same streams as the method's torch definition."""
    if not isinstance(method, mixup.MixUp):
        return {}
    alpha, steps = method.alpha, len(run.batch_sizes)
    shares = [stream(seed, role, f"share {epoch}").beta(alpha, alpha, steps) for epoch in epochs]
    shuffles = Shuffles((stream(seed, role, f"partner {epoch}") for epoch in epochs), run.samples)
    return {"shares": np.array(shares, np.float32), "partners": shuffles.of(run.batch_sizes)}
