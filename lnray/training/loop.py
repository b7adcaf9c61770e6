"""The one training loop, over a leading member axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lnray.components.identity import stream
from lnray.methods.base import Batch, Method, Run
from lnray.models.base import Model, Modules
from lnray.training.feed import Feed, draw_moves
from lnray.training.options import Train


@dataclass(frozen=True)
class Task:
    """What one trial, or one fold of it, learns from. `role` keeps a fold's random numbers apart from the trial's."""

    seed: int
    labels: np.ndarray
    epsilon: float
    transition: np.ndarray
    role: str = "final"
    subset: np.ndarray | None = None
    class_weights: np.ndarray | None = None


def _batch_sizes(samples: int, size: int, *, join_single: bool) -> list[int]:
    full, rest = divmod(samples, size)
    if join_single and rest == 1 and full:  # batch normalisation cannot take one sample
        return [size] * (full - 1) + [size + 1]
    return [size] * full + [rest] * (rest > 0)


class Trainer:
    """Trains a network for each task, or several if the method asks for them, an epoch at a time."""

    def __init__(self, feed: Feed, tasks: Sequence[Task], model: Model, method: Method, options: Train) -> None:
        self.feed, self.method, self.options, device = feed, method, options, feed.device
        self.tasks = [task for task in tasks for _ in range(method.networks)]
        randoms = [stream(task.seed, task.role, "weights", k) for task in tasks for k in range(method.networks)]
        self.networks = model.networks(feed.shape, feed.classes, randoms).to(device)
        self.alone = isinstance(self.networks, Modules)
        if feed.images:
            self.networks.to(memory_format=torch.channels_last)
        self.training_networks: Any = self.networks
        if options.compile and self.alone:
            mode = "reduce-overhead" if device.type == "cuda" else None
            self.training_networks = torch.compile(self.networks, mode=mode, dynamic=False)
        # A stack's members all take the full set's steps. A lone network takes true epochs of its subset.
        subset = tasks[0].subset
        length = len(subset) if self.alone and subset is not None else feed.samples
        self.run = Run(
            samples=feed.samples,
            classes=feed.classes,
            epochs=options.length(feed.samples),
            batch_sizes=_batch_sizes(length, options.batch_size, join_single=self.alone),
            networks=method.networks,
            epsilon=self._stacked([task.epsilon for task in self.tasks]),
            transition=self._stacked([task.transition for task in self.tasks]).float(),
            streams=[(task.seed, task.role) for task in self.tasks],
        )
        self.labels = self._stacked([task.labels for task in self.tasks])
        weighted = any(task.class_weights is not None for task in tasks)
        self.class_weights = self._stacked([task.class_weights for task in self.tasks]).float() if weighted else None
        shared: dict[str, Any] = {"lr": options.lr, "weight_decay": options.weight_decay, "fused": True}
        parameters = [parameter for parameter in self.networks.parameters() if parameter.requires_grad]
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(parameters, **shared)
            if options.optimizer == "adam"
            else torch.optim.SGD(parameters, momentum=options.momentum, nesterov=options.nesterov, **shared)
        )
        self.state = method.start(self.run)
        self.epoch = 0
        self.selected: Tensor | None = None
        """[member, n]: what the method selected in the latest epoch, if it selects."""

    def _stacked(self, values: list[Any]) -> Tensor:
        return torch.from_numpy(np.stack(values)).to(self.feed.device)

    def order(self, epoch: int) -> Tensor:
        """[member, length]: the epoch's samples in order. A member with a subset cycles through it."""
        length, name = sum(self.run.batch_sizes), f"order {epoch}"
        if all(task.subset is None for task in self.tasks):
            return self.run.draw(name, lambda random: random.permutation(length))
        orders = []
        for task in self.tasks:
            random, own = stream(task.seed, task.role, name), np.arange(length) if task.subset is None else task.subset
            orders.append(np.concatenate([random.permutation(own) for _ in range(0, length, len(own))])[:length])
        return self._stacked(orders)

    def train_epoch(self) -> Tensor:
        """Returns each member's mean loss, [member]. Nothing in the steps waits for the device."""
        run, options, sizes = self.run, self.options, self.run.batch_sizes
        factor, beta1 = options.schedule.at(self.epoch, run.epochs)
        for group in self.optimizer.param_groups:
            group["lr"] = options.lr * factor
            if "betas" in group:
                group["betas"] = (beta1, 0.999)
        if self.alone:  # for dropout. Seeding each epoch leaves no random state for a checkpoint to hold
            torch.manual_seed(stream(*run.streams[0], "torch", self.epoch).integers(2**63))
        order = self.order(self.epoch)
        moves: Sequence[Tensor | None] = [None] * len(sizes)
        if options.augment == "crop":
            moves = run.draw(f"moves {self.epoch}", lambda random: draw_moves(random, sum(sizes))).split(sizes, dim=1)
        self.method.begin_epoch(run, self.epoch, self.state)
        self.networks.train()
        total, selections = torch.zeros(run.members, device=run.device), []
        for step, (index, labels) in enumerate(
            zip(order.split(sizes, dim=1), self.labels.gather(1, order).split(sizes, dim=1), strict=True)
        ):
            batch = Batch(run, self.epoch, step, self.feed.batch(index, moves[step]), labels, index, self._forward)
            total.add_(self._step(batch), alpha=sizes[step])
            if batch.selected is not None:
                selections.append((index, batch.selected))
        if selections:
            index, chosen = (torch.cat(part, dim=1) for part in zip(*selections, strict=True))
            self.selected = torch.ones_like(self.labels, dtype=torch.bool).scatter_(1, index, chosen.bool())
        self.epoch += 1
        return total / sum(sizes)

    def _step(self, batch: Batch) -> Tensor:
        if self.training_networks is not self.networks:
            torch.compiler.cudagraph_mark_step_begin()
        losses = self.method.loss(batch, self.state)
        if not isinstance(losses, Tensor) or losses.shape != batch.labels.shape:
            found = list(losses.shape) if isinstance(losses, Tensor) else type(losses).__name__
            raise ValueError(f"{self.method.name}: loss() must have shape {list(batch.labels.shape)}, not {found}")
        weights = batch.selected
        if self.class_weights is not None:
            by_class = self.class_weights.gather(1, batch.labels)
            weights = by_class if weights is None else by_class * weights
        if weights is None:
            shares = torch.full_like(losses, 1 / losses.shape[1])
        else:
            shares = weights / weights.sum(dim=1, keepdim=True, dtype=losses.dtype).clamp(min=1e-12)
        # Members share no weights, so this gives each the gradient of its own weighted mean.
        losses.backward(shares)
        if self.options.clip_norm:
            self.networks.clip(self.options.clip_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return (losses.detach() * shares).sum(dim=1)

    def _forward(self, inputs: Tensor) -> Tensor:
        networks = self.training_networks if self.networks.training else self.networks
        if self.options.precision == "fp32":
            logits = networks(inputs)
        else:
            with torch.autocast(inputs.device.type, torch.bfloat16):
                logits = networks(inputs).float()
        if logits.shape[1:] != (self.run.classes, inputs.shape[1]):
            raise ValueError(f"the model must give {self.run.classes} logits a sample, not {list(logits.mT.shape[1:])}")
        return logits

    @torch.no_grad()
    def logits(self, split: str) -> Iterator[Tensor]:
        """A split's logits [member, class, sample], in pieces along the sample axis."""
        self.networks.eval()
        for rows in self.feed.inputs[split].split(256 if self.alone else 500):
            yield self._forward(self.feed.scaled(rows).expand(self.run.members, *[-1] * rows.ndim))

    def state_dict(self) -> dict[str, Any]:
        networks, optimizer = self.networks.state_dict(), self.optimizer.state_dict()
        return {"epoch": self.epoch, "networks": networks, "optimizer": optimizer, "method": self.state}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.networks.load_state_dict(saved["networks"])
        self.optimizer.load_state_dict(saved["optimizer"])
        self.epoch, self.state = saved["epoch"], saved["method"]
