"""The `resources` options."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from lnray.components import Options


def _whole_above_one(amount: float) -> float:
    if amount > 1 and not amount.is_integer():
        raise ValueError("an amount above 1 must be a whole number")
    return amount


class Resources(Options):
    """What each pack asks of the cluster. None of it changes a trial's id."""

    cpu: Annotated[NonNegativeFloat, AfterValidator(_whole_above_one)] | None = None
    """Default: 1, or up to 4 for an image network on the CPU."""
    gpu: float | None = Field(None, ge=0, le=1)
    """Default where there are GPUs: 0.25 for a pack of MLPs, and 1 for any other network."""
    accelerator: str | None = None
    """A kind of GPU, as Ray names it: A100, H100, T4."""
    pack: Literal["auto"] | PositiveInt = "auto"
    """How many trials train as one computation."""
    retries: NonNegativeInt = 2
    """How often a pack is started again after its worker is lost."""
    timeout: float | None = Field(None, gt=0, le=1e8)
    """Seconds after which a pack is stopped. It is halved and started again, and a single trial fails."""
    wait: bool = False
    """Wait for a node that fits, where lnray cannot see that one will come: under KubeRay, or while workers join."""

    def without_model(self) -> Self:
        """For a job that trains no model, and so has no use for what was asked for one."""
        return self.model_copy(update={"cpu": None, "gpu": 0, "accelerator": None})
