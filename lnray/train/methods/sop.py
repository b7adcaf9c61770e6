"""Sparse over-parameterisation (Liu et al. 2022)."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import hardtanh

from lnray.train.batch import Batch, Run, State
from lnray.train.method import Method

_FLOOR = 1e-4


class SparseOverParameterisation(Method):
    """Each sample learns a correction U − V to its prediction, which absorbs a wrong label before the network does.

    With y the one-hot label, U = u²·y and V = v²·(1 − y).
    """

    lr_u: NonNegativeFloat = 10.0
    """The rate of u's plain SGD. u takes one step an epoch, so a short training needs a higher rate."""
    lr_v: NonNegativeFloat = 10.0
    """The same for v."""

    def start(self, run: Run) -> State:
        return {
            "u": run.draw("u", lambda random: random.normal(0, 1e-8, (1, run.samples))).float(),
            "v": run.draw("v", lambda random: random.normal(0, 1e-8, (run.classes, run.samples))).float(),
        }

    def loss(self, batch: Batch, state: State) -> Tensor:
        probabilities, labels = batch.log_probabilities.exp(), batch.labels.unsqueeze(1)
        given = _one_hot(labels, like=probabilities)
        raised = _learnt_columns(state["u"], batch.index, self.lr_u).square().clamp(max=1) * given
        lowered = _learnt_columns(state["v"], batch.index, self.lr_v).square().clamp(max=1) * (1 - given)

        corrected = hardtanh(probabilities + raised - lowered.detach(), _FLOOR, torch.inf)  # a faster clamp
        corrected_p = corrected.gather(1, labels).squeeze(1) / corrected.sum(dim=1)
        predicted = _one_hot(probabilities.max(dim=1, keepdim=True).indices, like=probabilities)
        squared_error = (predicted + raised - lowered - given).square().sum(dim=1)
        return squared_error - corrected_p.clamp(min=_FLOOR).log()


def _one_hot(classes: Tensor, like: Tensor) -> Tensor:
    return torch.zeros_like(like).scatter_(1, classes, 1)


def _learnt_columns(table: Tensor, index: Tensor, rate: float) -> Tensor:
    """The batch's columns of `table` [member, row, n]. They take their step of SGD as their gradient arrives.

    An optimiser would go through all n columns at every step, to move these few.
    """
    index = index.unsqueeze(1).expand(-1, table.shape[1], -1)

    def step(gradient: Tensor) -> None:
        table.scatter_add_(2, index, -rate * gradient)

    columns = table.gather(2, index).requires_grad_()
    columns.register_hook(step)
    return columns
