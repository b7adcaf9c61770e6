"""Co-teaching (Han et al. 2018)."""

import torch
from pydantic import Field
from torch import Tensor

from lnray.methods.base import Method
from lnray.methods.batch import Batch, State


class CoTeaching(Method):
    """Two networks. Each learns from the samples on which the other has the smallest loss."""

    forget_rate: float | None = Field(None, ge=0, le=1)
    """The share of each batch that is dropped. By default the method is told the true noise rate."""
    ramp: float = Field(0.05, ge=0, le=1)
    """The share of training over which that rises from 0: 10 of 200 epochs."""

    networks = 2

    @property
    def told_noise(self) -> bool:  # type: ignore[override]
        return self.forget_rate is None

    def loss(self, batch: Batch, state: State) -> Tensor:
        losses, run = -batch.log_p, batch.run
        if self.forget_rate is None:
            rate = run.epsilon
        else:
            rate = torch.full([run.members], self.forget_rate, dtype=torch.float64, device=run.device)
        forgotten = rate * (min(1, batch.epoch / (self.ramp * run.epochs)) if self.ramp else 1)
        size = losses.shape[1]
        kept = ((1 - forgotten) * size + 1e-6).floor().clamp(min=1)  # 1e-6, or (1 − 0.9)·100 would round down to 9
        smallest_first = batch.peer(losses.detach()).argsort(dim=1, stable=True)
        among_kept = torch.arange(size, device=run.device) < kept[:, None]
        batch.selected = torch.empty_like(among_kept).scatter_(1, smallest_first, among_kept)
        return losses
