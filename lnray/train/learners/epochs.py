"""One epoch of torch training: its batches, and what comes of their steps."""

from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from lnray.train.learners.stepper import Stepper
from lnray.train.models.stack import SharedInputs
from lnray.train.protocols.batch import Batch


class Epoch:
    """The samples of a trainer's next epoch, and the losses and selections of the steps that it has taken.

    `order` and `labels` [member, length] are the rows and their labels, in the order in which they are learnt.
    """

    def __init__(self, trainer: Stepper) -> None:
        run = trainer.run
        self.trainer = trainer
        self.batch_sizes = run.batch_sizes
        self.order = trainer.order(trainer.epoch)
        trainer.inputs.expect(self.order, self.batch_sizes)
        self.labels = trainer.labels.gather(1, self.order)
        self._moves = trainer.draw_moves(f"moves {trainer.epoch}", sum(run.batch_sizes))
        self._groups = _groups_with_same_batches(trainer)

        self.steps_done = 0
        self.loss_sums = torch.zeros(run.members, device=run.device)
        """[member]: the sum of the samples' losses so far."""
        self.selections: list[tuple[Tensor, Tensor]] = []
        """The rows of each step at which the method selected, and its mask."""

    def step(self, number: int) -> None:
        """Train on one of the epoch's batches, counted from 0."""
        size = self.batch_sizes[number]
        start = number * self.batch_sizes[0]  # only the last batch may have another size
        batch = self.batch(number, lambda values: values.narrow(1, start, size))
        mean_losses = self.trainer.step(batch)
        self.loss_sums.add_(mean_losses, alpha=size)
        if batch.selected is not None:
            self.selections.append((batch.index, batch.selected))
        self.steps_done = number + 1

    def batch(self, step: int, cut: Callable[[Tensor], Tensor]) -> Batch:
        """Return a step's batch. `cut` takes its part [member, sample, ...] of the epoch's [member, length, ...]."""
        trainer = self.trainer
        index = cut(self.order)
        labels = cut(self.labels)
        if self._groups is not None:
            rows = trainer.inputs.batch(index.index_select(0, self._groups.first_members))
            return _SharedBatch(SharedInputs(rows, self._groups.sizes), trainer, step, labels, index)
        moves = {view: cut(of_epoch) for view, of_epoch in self._moves.items()}
        views = trainer.views(index, moves)
        return Batch(trainer.run, trainer.epoch, step, views[0], labels, index, trainer.forward, other_views=views[1:])

    def selected(self) -> Tensor | None:
        """Return a mask [member, n] that is False where the method left a sample out, if it selects.

        Return None if it made no selection in this epoch.
        """
        if not self.selections:
            return None
        rows = torch.cat([rows for rows, _ in self.selections], dim=1)
        masks = torch.cat([mask for _, mask in self.selections], dim=1)
        return torch.ones_like(self.trainer.labels, dtype=torch.bool).scatter_(1, rows, masks.bool())


class _Groups(NamedTuple):
    """Runs of neighbouring members that see the same batches."""

    first_members: Tensor
    sizes: list[int]


def _groups_with_same_batches(trainer: Stepper) -> _Groups | None:
    """Return the groups of members that can share their inputs, if that pays: with two members a group on average.

    Otherwise return None.
    """
    if not trainer.shares_inputs:
        return None
    groups = groupby(trainer.tasks, key=lambda task: (task.seed, task.role, id(task.subset)))
    sizes = [len(list(members)) for _, members in groups]
    if trainer.run.members < 2 * len(sizes):
        return None
    first_members = torch.tensor([0, *sizes[:-1]]).cumsum(dim=0)
    return _Groups(first_members.to(trainer.run.device), sizes)


class _SharedBatch(Batch):
    """A batch whose members share their inputs. Each gets a copy only if the method asks, and may then change it."""

    def __init__(self, shared: SharedInputs, trainer: Stepper, step: int, labels: Tensor, index: Tensor) -> None:
        super().__init__(trainer.run, trainer.epoch, step, shared.rows, labels, index, trainer.forward)
        del self.inputs  # so that the property below is asked
        self._shared = shared

    @cached_property
    def inputs(self) -> Tensor:  # type: ignore[override]
        return self._shared.for_each_member()

    @cached_property
    def logits(self) -> Tensor:
        # Once the method has asked for the inputs, they are among the attributes, with any changes that it made.
        return self.forward(vars(self).get("inputs", self._shared))
