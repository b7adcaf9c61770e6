"""The protocol of a method. Every tensor has a leading member axis: one entry for each network being trained."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from lnray.components import Component
from lnray.components.identity import stream

State = dict[str, Tensor]


@dataclass
class Run:
    """What stays the same through training. A trial's networks are neighbours on the member axis.

    epsilon [member] is the mean flip probability, and transition [member, class, class] the realised matrix with
    true classes as rows. A method that reads either must say so in `told_noise`.
    """

    samples: int
    classes: int
    epochs: int
    batch_sizes: list[int]
    networks: int
    epsilon: Tensor
    transition: Tensor
    streams: list[tuple[int, str]]
    errors: dict[int, BaseException] = field(default_factory=dict)
    """Put a member's exception here to fail its trial alone."""

    @property
    def members(self) -> int:
        return len(self.streams)

    @property
    def device(self) -> torch.device:
        return self.epsilon.device

    def draw(self, purpose: str, sample: Callable[[np.random.Generator], np.ndarray]) -> Tensor:
        """[member, ...]: `sample` applied to each member's own random stream for `purpose`, such as "mix 3".

        The numbers depend on the trial's seed alone, never on its pack. A trial's networks get the same ones.
        """
        drawn = {key: sample(stream(*key, purpose)) for key in set(self.streams)}
        return torch.from_numpy(np.stack([drawn[key] for key in self.streams])).to(self.device)


@dataclass
class Batch:
    """One step. inputs [member, sample, ...]; labels (noisy) and index (into the training split) [member, sample].

    `epoch` counts from 0, and `step` from 0 within it. `forward` takes inputs to logits [member, class, sample].
    """

    run: Run
    epoch: int
    step: int
    inputs: Tensor
    labels: Tensor
    index: Tensor
    forward: Callable[[Tensor], Tensor]
    selected: Tensor | None = None
    """Set it to a mask [member, sample] to learn from those samples alone, and to have the selection scored."""

    @cached_property
    def logits(self) -> Tensor:
        """[member, class, sample]"""
        return self.forward(self.inputs)

    @cached_property
    def log_probabilities(self) -> Tensor:
        """[member, class, sample]"""
        return self.logits.log_softmax(dim=1)

    @cached_property
    def log_p(self) -> Tensor:
        """[member, sample]: the log probability of the given label."""
        return self.log_probabilities.gather(1, self.labels.unsqueeze(1)).squeeze(1)

    def peer(self, values: Tensor) -> Tensor:
        """For each member of [member, ...], the entry of its trial's other network."""
        return values.unflatten(0, (-1, self.run.networks)).roll(1, dims=1).flatten(0, 1)


class Method(Component):
    """A way to learn from noisy labels. A subclass defines `loss`."""

    networks: ClassVar[int] = 1
    """Networks for each trial. They have different weights and the same batches. Their scores are averaged."""
    told_noise: ClassVar[bool] = False
    """Whether it uses facts about the noise that a practitioner would not have."""

    def start(self, run: Run) -> State:
        """The tensors that the method keeps between steps. Checkpoints hold them."""
        return {}

    def begin_epoch(self, run: Run, epoch: int, state: State) -> None:
        """The place to draw an epoch's random numbers."""

    @abstractmethod
    def loss(self, batch: Batch, state: State) -> Tensor:
        """[member, sample]. No member's loss may depend on another trial's."""
