"""MixUp (Zhang et al. 2018)."""

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from lnray.methods.base import Method
from lnray.methods.batch import Batch, Run, State


class MixUp(Method):
    """Mix each batch with a shuffled copy of itself, and the two losses alike."""

    alpha: PositiveFloat = 1.0
    """Each batch's share λ comes from Beta(α, α)."""

    def begin_epoch(self, run: Run, epoch: int, state: State) -> None:
        sizes = run.batch_sizes
        state["share"] = run.draw(f"share {epoch}", lambda r: r.beta(self.alpha, self.alpha, len(sizes))).float()
        state["partner"] = run.draw(f"partner {epoch}", lambda r: np.concatenate([r.permutation(n) for n in sizes]))

    def loss(self, batch: Batch, state: State) -> Tensor:
        members, size = batch.labels.shape
        share = state["share"][:, batch.step, None]
        partner = state["partner"].narrow(1, batch.step * batch.run.batch_sizes[0], size)
        if batch.inputs.ndim == 3:
            others = batch.inputs.gather(1, partner.unsqueeze(2).expand_as(batch.inputs))
        else:  # indexing keeps the images' channels-last layout
            others = batch.inputs[torch.arange(members, device=partner.device)[:, None], partner]
        mixed = torch.lerp(others, batch.inputs, share.view(-1, *[1] * (others.ndim - 1)))
        both = torch.stack([batch.labels, batch.labels.gather(1, partner)], dim=1)
        own, other = batch.forward(mixed).log_softmax(dim=1).gather(1, both).unbind(dim=1)
        return -(share * own + (1 - share) * other)
