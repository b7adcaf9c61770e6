"""Torch networks with their optimisers and their method's state, and one step of training them."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lnray.components.identity import stream
from lnray.components.randomness import seeded
from lnray.train.batch import Batch, Run, parameters_of
from lnray.train.learner import Each
from lnray.train.learners.batches import DeviceInputs
from lnray.train.method import Method
from lnray.train.model import Model
from lnray.train.models.stack import SharedInputs, Stack
from lnray.train.options import Train
from lnray.train.task import Task


def batch_sizes(samples: int, size: int, *, join_single: bool) -> list[int]:
    full, rest = divmod(samples, size)
    if join_single and rest == 1 and full:  # batch normalisation cannot take one sample
        return [size] * (full - 1) + [size + 1]
    return [size] * full + [rest] * (rest > 0)


def make_run(tasks: Sequence[Task], networks: int, options: Train, device: torch.device, *, alone: bool) -> Run:
    """A stack's members all take the full set's steps. A lone network takes true epochs of its subset."""
    members = [task for task in tasks for _ in range(networks)]
    samples = len(tasks[0].labels)
    length = len(tasks[0].rows) if alone else samples
    return Run(
        samples=samples,
        classes=tasks[0].classes,
        epochs=options.length(samples),
        batch_sizes=batch_sizes(length, options.batch_size, join_single=alone),
        networks=networks,
        hidden_noise=[task.hidden_noise for task in members],
        device=device,
        streams=[(task.seed, task.role) for task in members],
        outputs=[task.prerequisites for task in members],
    )


def _optimizer(parameters: list[nn.Parameter], options: Train) -> torch.optim.Optimizer:
    shared: dict[str, Any] = {"lr": options.lr, "weight_decay": options.weight_decay, "fused": True}
    if options.optimizer == "adam":
        return torch.optim.Adam(parameters, **shared)
    return torch.optim.SGD(parameters, momentum=options.momentum, nesterov=options.nesterov, **shared)


class _Members:
    """Some of a trainer's members, as if they trained alone."""

    def __init__(self, trainer: "Stepper", members: slice) -> None:
        self.trainer, self.members = trainer, members
        self.labels = trainer.labels[members]

    def logits(self, split: str) -> Tensor:
        return self.trainer.logits(split)[self.members]

    def weights(self) -> Tensor:
        return self.trainer.weights()[self.members]


class Stepper:
    """Has a network for each task, or several if the method asks for them.

    `alone` is for ordinary modules, which may have dropout and batch normalisation, as opposed to a stack.
    """

    each: Each = staticmethod(iter)

    def __init__(
        self, inputs: DeviceInputs, tasks: Sequence[Task], model: Model, method: Method, options: Train, *, alone: bool
    ) -> None:
        self.inputs, self.method, self.options, self.alone = inputs, method, options, alone
        self.tasks = [task for task in tasks for _ in range(method.networks)]
        randoms = [stream(task.seed, task.role, "weights", k) for task in tasks for k in range(method.networks)]
        with seeded(tasks[0].seed):
            self.networks = model.networks(inputs.shape, tasks[0].classes, randoms).to(inputs.device)
        if inputs.images:
            self.networks.to(memory_format=torch.channels_last)
        self.shares_inputs = isinstance(self.networks, Stack) and self.networks.is_wide and options.precision == "fp32"
        self.training_networks: Any = self.networks
        if options.compile and alone:
            mode = "reduce-overhead" if inputs.device.type == "cuda" and not options.cuda_graphs else None
            torch.compiler.reset()  # else a reused worker reaches the limit on recompiling, and runs uncompiled
            self.training_networks = torch.compile(self.networks, mode=mode, dynamic=False)
        self.run = make_run(tasks, method.networks, options, inputs.device, alone=alone)
        self.labels = self._stacked([task.labels for task in self.tasks])
        self.class_weights = self._class_weights()
        self.run.training = weakref.proxy(self)  # a cycle would keep the networks on the GPU after the fit
        with seeded(int(stream(tasks[0].seed, tasks[0].role, "start").integers(2**63))) as has_drawn:
            self.state = method.start(self.run)
            is_random = has_drawn()
        self.shares_parameters = False
        """Whether a trained or random tensor of the state lacks the member axis, so that tasks must train apart."""
        if len(tasks) > 1 and (is_random or parameters_of(self.state)):
            self._start_each_alone(tasks, self.state if is_random else parameters_of(self.state))
        self.optimizers = self._optimizers()
        self.epoch = 0

    def _stacked(self, values: list[Any]) -> Tensor:
        return torch.from_numpy(np.stack(values)).to(self.inputs.device)

    def _class_weights(self) -> Tensor | None:
        given = [task.class_weights for task in self.tasks]
        if all(weights is None for weights in given):
            return None
        return self._stacked([np.ones(self.run.classes) if weights is None else weights for weights in given]).float()

    @torch.no_grad()
    def _start_each_alone(self, tasks: Sequence[Task], tensors: Mapping[str, Tensor]) -> None:
        """Give each task the part of these tensors that it would start with alone, so that none feels the pack."""
        each = self.method.networks
        for position, task in enumerate(tasks):
            members = slice(position * each, (position + 1) * each)
            with seeded(int(stream(task.seed, task.role, "start").integers(2**63))):
                own = self.method.start(self._run_alone(task, members))
            for name, tensor in tensors.items():
                if tensor.shape[:1] != (self.run.members,) or own[name].shape[:1] != (each,):
                    self.shares_parameters = True
                    return
                tensor[members] = own[name]

    def _run_alone(self, task: Task, members: slice) -> Run:
        run = make_run([task], self.method.networks, self.options, self.inputs.device, alone=False)
        run.training = _Members(self, members)
        return run

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        """The networks' comes first. It also takes those of the method's parameters that have no other."""
        parameters = parameters_of(self.state)
        own = self.method.parameter_optimizer(parameters) if parameters else None
        taken = set() if own is None else {id(tensor) for group in own.param_groups for tensor in group["params"]}
        candidates = [*self.networks.parameters(), *parameters.values()]
        rest = [parameter for parameter in candidates if parameter.requires_grad and id(parameter) not in taken]
        return [_optimizer(rest, self.options)] + ([] if own is None else [own])

    def order(self, epoch: int) -> Tensor:
        """[member, length]: the epoch's samples in order. A member with a subset cycles through it."""
        length, name = sum(self.run.batch_sizes), f"order {epoch}"
        if all(task.subset is None for task in self.tasks):
            return self.run.draw(name, lambda random: random.permutation(length))
        orders = []
        for task in self.tasks:
            random, rows = stream(task.seed, task.role, name), task.rows
            passes = [random.permutation(rows) for _ in range(0, length, len(rows))]
            orders.append(np.concatenate(passes)[:length])
        return self._stacked(orders)

    def step(self, batch: Batch) -> Tensor:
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
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return (losses.detach() * shares).sum(dim=1)

    def forward(self, inputs: Tensor | SharedInputs) -> Tensor:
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
    def logits(self, split: str) -> Tensor:
        """[member, class, sample]"""
        was_training = self.networks.training
        self.networks.eval()
        pieces = self.inputs.pieces(split, 256 if self.alone else 500, self.each)
        logits = torch.cat([self.forward(self._for_all(rows)) for rows in pieces], dim=2)
        self.networks.train(was_training)
        rows = len(self.inputs.splits[split])
        return logits if logits.shape[2] == rows else logits[:, :, torch.arange(rows) % logits.shape[2]]  # cut short

    def weights(self) -> Tensor:
        return self.networks.flat_weights()

    def _for_all(self, rows: Tensor) -> Tensor | SharedInputs:
        members = self.run.members
        return SharedInputs(rows[None], [members]) if self.shares_inputs else rows.expand(members, *rows.shape)
