"""Take an epoch's steps as replays of one CUDA graph, so that the host launches one thing a step, and not hundreds.

The graph is recorded and checked anew in each epoch. So the learning rate, and whatever a method works out from the
epoch, may be plain numbers in it.
"""

from collections.abc import Iterable
from typing import Any, NoReturn

import torch
from torch import Tensor

from lnray.train.learners.capture import GraphRecorder, NotCapturable, TensorGroups, checked_replay
from lnray.train.learners.epochs import Epoch
from lnray.train.protocols.batch import Batch

FEWEST_STEPS = 16
"""In a shorter epoch, recording and checking take about as long as the replays save."""


def replay_steps(epoch: Epoch, recorder: GraphRecorder) -> None:
    """Take all of the epoch's steps that have full batches. After NotCapturable, ordinary steps can go on."""
    trainer = epoch.trainer
    batch_size = epoch.batch_sizes[0]
    full_steps = epoch.batch_sizes.count(batch_size)
    if full_steps < FEWEST_STEPS:
        raise NotCapturable(f"an epoch has fewer than {FEWEST_STEPS} full batches")
    if trainer.inputs.is_streamed:
        raise NotCapturable("the images don't fit on the card")

    with recorder.warming_up():  # the optimisers make their state, and cuDNN chooses its algorithms
        epoch.step(0)
    for optimizer in trainer.optimizers:
        _allow_capture(optimizer)

    step = _RecordableStep(epoch)
    state_before = dict(trainer.state)
    try:
        replay = checked_replay(step, step.written_tensors(), recorder, trainer.options.precision)
    except NotCapturable:
        # The attempt may have replaced entries of the state, or stopped halfway through a step.
        trainer.state.clear()
        trainer.state.update(state_before)
        for optimizer in trainer.optimizers:
            optimizer.zero_grad()
        raise

    for _ in range(epoch.steps_done, full_steps):
        replay()
    if step.selects:
        replayed = slice(epoch.steps_done * batch_size, full_steps * batch_size)
        epoch.selections.append((epoch.order[:, replayed], step.selected[:, replayed]))
    epoch.steps_done = full_steps


def _allow_capture(optimizer: torch.optim.Optimizer) -> None:
    """Mark a fused Adam as capturable. It counts its steps on the device already, so none of its numbers change."""
    for group in optimizer.param_groups:
        if group.get("fused") and "capturable" in group:
            group["capturable"] = group["params"][0].is_cuda


class _RecordableStep:
    """Any full step of the epoch. Which one is next is held in a tensor, which the step itself moves on."""

    def __init__(self, epoch: Epoch) -> None:
        self.epoch = epoch
        self.batch_size = epoch.batch_sizes[0]
        self.number = torch.full([1], epoch.steps_done, device=epoch.order.device)
        self.selected = torch.ones_like(epoch.order, dtype=torch.bool)  # in the epoch's order
        self.selects = False

    def __call__(self) -> None:
        """Take one training step with tensor operations alone, so that a CUDA graph can replay it.

        Raise NotCapturable if the method replaces an entry of its state, which a replay would miss.
        """
        trainer = self.epoch.trainer
        positions = self.number * self.batch_size + torch.arange(self.batch_size, device=self.number.device)
        batch = self.epoch.batch(0, lambda values: values.index_select(1, positions))
        _hide_step(batch, self.number)

        state_before = dict(trainer.state)
        losses = trainer.step(batch)
        self.epoch.loss_sums.add_(losses, alpha=self.batch_size)
        for name, value in trainer.state.items():
            if state_before.get(name) is not value:
                method = trainer.method.name
                raise NotCapturable(f"{method} replaces an entry of its state, and does not change it in place")

        if batch.selected is not None:
            self.selected.index_copy_(1, positions, batch.selected.bool())
            self.selects = True
        self.number.add_(1)

    def written_tensors(self) -> TensorGroups:
        """Return all that the step writes to. Counts stand apart, or their size would hide the others' errors."""
        trainer = self.epoch.trainer
        counts = [self.number]
        moments = []
        for optimizer in trainer.optimizers:
            for parameter_state in optimizer.state.values():
                for name, value in parameter_state.items():
                    if name == "step":
                        counts.append(value)
                    else:
                        moments.append(value)
        statistics = []
        for buffer in trainer.networks.buffers():
            if buffer.is_floating_point():
                statistics.append(buffer)
            else:
                counts.append(buffer)
        return {
            "losses": [self.epoch.loss_sums],
            "weights": list(trainer.networks.parameters()),
            "running statistics": statistics,
            "counts": _only_tensors(counts),
            "moments": _only_tensors(moments),
            "state": _only_tensors(trainer.state.values()),
            "selections": [self.selected],
        }


def _only_tensors(values: Iterable[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor)]


def _hide_step(batch: Batch, number: Tensor) -> None:
    """Give a batch its step as a tensor only. A replay would repeat whatever the method made of `batch.step`."""

    def refuse(batch: Batch) -> NoReturn:
        raise NotCapturable("the method reads batch.step, and not batch.step_index")

    batch.step_index = number
    # Only a class can have a property, so the batch gets a subclass of its class.
    batch.__class__ = type("RecordedBatch", (type(batch),), {"step": property(refuse)})
