"""Co-teaching (Han et al. 2018)."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PlainSerializer, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from torch import Tensor

from lnray.train.batch import Batch, Run, State
from lnray.train.method import Method, Prerequisite
from lnray.train.methods.estimated import estimate_if, estimated_noise


def _share_or_name(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(f'expected a number from 0 to 1, "estimated" or "true_rate", not {value!r:.80}') from None


_ForgetRate = Annotated[
    Annotated[float, Field(ge=0, le=1)] | Literal["estimated", "true_rate"],
    WrapValidator(_share_or_name),
    PlainSerializer(lambda rate: None if rate == "true_rate" else rate),  # the trial's ε says it already
]


class CoTeaching(Method):
    """Two networks. Each learns from the samples on which the other has the smallest loss."""

    forget_rate: _ForgetRate = "estimated"
    """The share of each batch that is dropped: a number, the "estimated" noise rate, or the "true_rate"."""
    ramp: float = Field(0.05, ge=0, le=1)
    """The share of training over which that rises from 0: 10 of 200 epochs."""

    networks = 2

    @property
    def told_noise(self) -> bool:  # type: ignore[override]
        return self.forget_rate == "true_rate"

    def prerequisites(self) -> Mapping[str, Prerequisite]:
        return estimate_if(self.forget_rate == "estimated")

    def _rate(self, run: Run) -> Tensor:
        if self.forget_rate == "true_rate":
            return run.epsilon
        if self.forget_rate == "estimated":
            return estimated_noise(run)[0]
        return torch.full([run.members], self.forget_rate, dtype=torch.float64, device=run.device)

    def kept(self, run: Run, epoch: int, size: int | Tensor) -> Tensor:
        """[member, 1]: how many samples of a batch of this size are learnt from. Several sizes give a column each."""
        forgotten = self._rate(run)[:, None] * (min(1, epoch / (self.ramp * run.epochs)) if self.ramp else 1)
        return ((1 - forgotten) * size + 1e-6).floor().clamp(min=1)  # 1e-6, or (1 − 0.9)·100 would round down to 9

    def smallest(self, losses: Tensor, batch: Batch) -> Tensor:
        """[member, sample]: True at the samples that are kept, which are those with the smallest losses."""
        size = losses.shape[1]
        smallest_first = losses.detach().argsort(dim=1, stable=True)
        among_kept = torch.arange(size, device=losses.device) < self.kept(batch.run, batch.epoch, size)
        return torch.empty_like(among_kept).scatter_(1, smallest_first, among_kept)

    def loss(self, batch: Batch, state: State) -> Tensor:
        losses = -batch.log_p
        batch.selected = self.smallest(batch.peer(losses.detach()), batch)
        return losses
