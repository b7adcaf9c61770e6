"""The `train` options."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from lnray.components import OneOrMore, Options
from lnray.errors import InputError


class Schedule(Options):
    """How the learning rate changes from epoch to epoch. Positions are shares of training, so they scale with it."""

    name: Literal["constant", "step", "linear", "cosine"] = "constant"
    of: PositiveFloat = 1.0
    """The length that positions are given in: milestones [100, 150] of 200."""
    milestones: Annotated[tuple[NonNegativeFloat, ...], OneOrMore] | None = None
    """step: where the rate is multiplied by `factor`. Default: at a half and three quarters."""
    factor: PositiveFloat = 0.1
    start: NonNegativeFloat = 0.0
    """linear, cosine: where the rate starts falling to 0."""
    beta1: float | None = Field(None, ge=0, lt=1)
    """linear, cosine: Adam's β₁ from `start` on."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if idle := self.model_fields_set - {"name", "of", *self.spec()}:
            raise ValueError(f"a {self.name} schedule has no {', '.join(sorted(idle))}")
        if max([self.start, *(self.milestones or ())]) >= self.of:
            raise ValueError("positions are shares of training. To give them in epochs, add its length: of: 200")
        return self

    def spec(self) -> dict[str, Any]:
        if self.name == "step":
            shares = [0.5, 0.75] if self.milestones is None else sorted(round(m / self.of, 12) for m in self.milestones)
            return {"name": self.name, "milestones": shares, "factor": self.factor}
        falling = {"start": round(self.start / self.of, 12), "beta1": self.beta1}
        return {"name": self.name} | ({} if self.name == "constant" else falling)

    def at(self, epoch: int, epochs: int) -> tuple[float, float]:
        """The factor on the learning rate in an epoch (counted from 0), and Adam's β₁."""
        progress, spec = round(epoch / epochs, 12), self.spec()
        if self.name == "step":
            return self.factor ** sum(progress >= milestone for milestone in spec["milestones"]), 0.9
        if self.name == "constant" or progress < spec["start"]:
            return 1.0, 0.9
        fallen = (progress - spec["start"]) / (1 - spec["start"])
        factor = 1 - fallen if self.name == "linear" else (1 + math.cos(math.pi * fallen)) / 2
        return factor, 0.9 if self.beta1 is None else self.beta1


def _schedule(entry: Any) -> Schedule:
    if not isinstance(entry, str | dict):
        raise InputError("expected a name, or a mapping with a name and options")
    return Schedule.parse({"name": entry} if isinstance(entry, str) else entry)


class Train(Options):
    """How a model is trained. These defaults are the MLP's; a model's recipe replaces some."""

    epochs: PositiveInt = 500
    steps: PositiveInt | None = None
    """In place of epochs: as many whole epochs as it takes to reach this many steps."""
    batch_size: PositiveInt = 100
    optimizer: Literal["adam", "sgd"] = "adam"
    lr: PositiveFloat = 1e-3
    momentum: float = Field(0.9, ge=0, lt=1)
    """Of SGD."""
    nesterov: bool = False
    weight_decay: NonNegativeFloat = 0.0
    """An L2 penalty, as in torch.optim.SGD and Adam."""
    schedule: Annotated[Schedule, BeforeValidator(_schedule)] = "constant"  # type: ignore[assignment]
    """constant, step, linear or cosine; or a mapping with that name and its options."""
    clip_norm: PositiveFloat | None = None
    """Limit the norm of each network's gradient."""
    class_weights: Literal["balanced"] | tuple[PositiveFloat, ...] | None = None
    """One for each class; or "balanced", inverse to the counts of the noisy labels."""
    augment: Literal["none", "crop"] = "none"
    """crop: a random crop after padding by 4, and a horizontal flip."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """Of the network's arithmetic. Weights and losses stay in fp32. On recent GPUs, fp32 convolutions use TF32."""
    eval_every: PositiveInt | None = None
    """Epochs between rows of the history. Default: a twentieth of training, and at least 5."""
    backend: Literal["auto", "fused", "torch"] = "auto"
    """What trains an MLP: lnray's compiled loops, torch, or whichever is faster. Not part of a trial's id."""
    compile: bool = False
    """Run an image network under torch.compile, with CUDA graphs on a GPU. Not part of a trial's id."""
    cuda_graphs: bool = False
    """On a GPU, replay each epoch's steps from a CUDA graph that has checked itself. Not part of a trial's id."""
    checkpoint_seconds: NonNegativeFloat = 300
    """The time between checkpoints, which are taken as an epoch ends. Not part of a trial's id."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.optimizer == "sgd" and self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0")
        return self

    def spec(self) -> dict[str, Any]:
        """The options that can change a result."""
        idle = {"backend", "compile", "cuda_graphs", "checkpoint_seconds", "epochs" if self.steps else "steps"}
        idle |= {"momentum", "nesterov"} if self.optimizer == "adam" else set()
        return self.model_dump(mode="json", exclude=idle) | {"schedule": self.schedule.spec()}

    def length(self, samples: int) -> int:
        """The number of epochs on a training split of this size."""
        return math.ceil(self.steps / math.ceil(samples / self.batch_size)) if self.steps else self.epochs

    def evaluates(self, finished: int, epochs: int) -> bool:
        return finished == epochs or finished % (self.eval_every or max(5, math.ceil(epochs / 20))) == 0

    def weights_for(self, labels: np.ndarray, classes: int) -> np.ndarray | None:
        """[class]: the class weights for these noisy labels."""
        if self.class_weights == "balanced":
            return 1 / np.maximum(np.bincount(labels, minlength=classes), 1)
        return None if self.class_weights is None else np.array(self.class_weights)


def layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Options of which the later win. Whichever of epochs and steps comes last sets the length."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if layer.get("epochs") and not layer.get("steps"):
            merged.pop("steps", None)
        merged.update(layer)
    return merged
