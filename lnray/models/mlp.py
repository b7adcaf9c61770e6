"""The paper's MLP, and the same network as a head on frozen features."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo
from torch import nn

from lnray.components import OneOrMore
from lnray.features import FEATURES
from lnray.features.base import FeatureSource
from lnray.models.base import Model, Networks
from lnray.models.stack import Stack

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=16_384)], ...], OneOrMore]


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
