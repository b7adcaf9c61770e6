"""The paper's MLP, stacked so that hundreds train as one batched computation."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo
from torch import Tensor, nn

from lnray.components import OneOrMore
from lnray.features import FEATURES
from lnray.features.base import FeatureSource
from lnray.models.base import Model, Networks

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=16_384)], ...], OneOrMore]


class Stack(Networks):
    """MLPs of one shape. Row m of `weights` holds all of member m's parameters: each layer's matrix, then its bias.

    Activations are [member, unit, sample], so every elementwise kernel runs along the long, contiguous sample axis.
    """

    def __init__(self, widths: Sequence[int], activation: str, randoms: Sequence[np.random.Generator]) -> None:
        super().__init__()
        self.activate = {"tanh": torch.tanh_, "relu": torch.relu_}[activation]
        self.sizes = [size for fan_in, fan_out in pairwise(widths) for size in (fan_out * fan_in, fan_out)]
        # nn.Linear's initialisation: uniform within ±1/√fan_in.
        bounds = np.repeat(np.repeat(widths[:-1], 2) ** -0.5, self.sizes)
        self.weights = nn.Parameter(torch.tensor(np.stack([r.uniform(-bounds, bounds) for r in randoms])).float())

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        """Each layer's weights [member, out, in] and bias [member, out, 1]."""
        parts = self.weights.split_with_sizes(self.sizes, dim=1)
        return [(w.view(*b.shape, -1), b.unsqueeze(2)) for w, b in zip(parts[::2], parts[1::2], strict=True)]

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, (last_weight, last_bias) = self.layers()
        units = inputs.mT
        for weight, bias in hidden:
            units = self.activate(torch.baddbmm(bias, weight, units))
        return torch.baddbmm(last_bias, last_weight, units)

    def clip(self, norm: float) -> None:
        gradient = self.weights.grad
        assert gradient is not None
        gradient.mul_((norm / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp_(max=1))


class Mlp(Model):
    """A multilayer perceptron on standardised inputs; by default the paper's."""

    hidden: Widths = (10, 10)
    activation: Literal["tanh", "relu"] = "tanh"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        activation = {"tanh": nn.Tanh, "relu": nn.ReLU}[self.activation]
        layers = [(nn.Linear(*ends), activation()) for ends in pairwise([*shape, *self.hidden, classes])]
        return nn.Sequential(*(module for layer in layers for module in layer))[:-1]

    def networks(self, shape: tuple[int, ...], classes: int, randoms: Sequence[np.random.Generator]) -> Networks:
        if not stacks(self):
            return super().networks(shape, classes, randoms)
        return Stack([*shape, *self.hidden, classes], self.activation, randoms)


def _source(entry: Any, info: ValidationInfo) -> FeatureSource:
    return FEATURES.resolve(entry, (info.context or {})["base"])


class Probe(Mlp):
    """A linear or MLP head on a frozen feature source."""

    features: Annotated[FeatureSource, PlainValidator(_source), PlainSerializer(lambda source: source.spec())] = (
        "resnet50"  # type: ignore[assignment]
    )
    """Written as on the features axis, which it is independent of."""
    hidden: Widths = ()

    recipe: ClassVar[dict[str, Any]] = {"epochs": 20}


def stacks(model: Model) -> bool:
    """Whether many of these train as one computation. A subclass that builds its own module does not."""
    return isinstance(model, Mlp) and type(model).build is Mlp.build
