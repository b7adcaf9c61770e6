"""The one training loop, over a leading member axis."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lnray.components.identity import stream
from lnray.components.randomness import seeded
from lnray.learners import capture
from lnray.learners.batches import DeviceInputs
from lnray.learners.epochs import Epoch
from lnray.learners.options import Train
from lnray.learners.replay import replay_steps
from lnray.learners.task import Task, seeded_for
from lnray.methods.base import Method
from lnray.methods.batch import Batch, Run, parameters_of
from lnray.models.base import Model
from lnray.models.stack import SharedInputs, Stack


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
    epsilon = np.array([task.hidden_noise.epsilon for task in members])
    transition = np.stack([task.hidden_noise.transition for task in members])
    return Run(
        samples=samples,
        classes=tasks[0].classes,
        epochs=options.length(samples),
        batch_sizes=batch_sizes(length, options.batch_size, join_single=alone),
        networks=networks,
        epsilon=torch.from_numpy(epsilon).to(device),
        transition=torch.from_numpy(transition).to(device).float(),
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

    def __init__(self, trainer: "Trainer", members: slice) -> None:
        self.trainer, self.members = trainer, members
        self.labels = trainer.labels[members]

    def logits(self, split: str) -> Tensor:
        return self.trainer.logits(split)[self.members]

    def weights(self) -> Tensor:
        return self.trainer.weights()[self.members]


class Trainer:
    """Trains a network for each task, or several if the method asks for them, an epoch at a time.

    `alone` is for ordinary modules, which may have dropout and batch normalisation, as opposed to a stack.
    """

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
        self._recorder = capture.recorder_for(inputs.device) if options.cuda_graphs else None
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
        self.selected: Tensor | None = None
        """[member, n]: what the method selected in the latest epoch, if it selects."""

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

    def train_epoch(self) -> Tensor:
        """Returns each member's mean loss, [member]. Nothing in the steps waits for the device."""
        run = self.run
        self._follow_schedule()
        epoch = Epoch(self)
        # Seeding each epoch leaves no random state, such as dropout's, for a checkpoint to hold.
        with seeded_for(self.tasks, self.method, "torch", self.epoch):
            self.method.begin_epoch(run, self.epoch, self.state)
            self.networks.train()
            if self._recorder:
                self._replay(epoch, self._recorder)
            while epoch.steps_done < len(epoch.sizes):
                epoch.step()
        if epoch.selections:
            self.selected = epoch.selected()
        if run.trusted is not None:
            self.selected = run.trusted.bool()
        self.epoch += 1
        return epoch.total / sum(epoch.sizes)

    def _replay(self, epoch: Epoch, recorder: capture.Recorder) -> None:
        try:
            replay_steps(epoch, recorder)
        except capture.NotCapturable as reason:
            self._recorder = None
            self.tasks[0].notes.notices.add(f"{self.method.name} trains without CUDA graphs, because {reason}")

    def _follow_schedule(self) -> None:
        factor, beta1 = self.options.schedule.at(self.epoch, self.run.epochs)
        for group in self.optimizers[0].param_groups:
            group["lr"] = self.options.lr * factor
            if "betas" in group:
                group["betas"] = (beta1, 0.999)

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
        pieces = self.inputs.pieces(split, 256 if self.alone else 500)
        logits = torch.cat([self.forward(self._for_all(rows)) for rows in pieces], dim=2)
        self.networks.train(was_training)
        return logits

    def scored_logits(self, split: str) -> Tensor:
        """[member, class, sample]; or one row for each task, if the method sums its networks' logits."""
        logits = self.logits(split)
        return logits.unflatten(0, (-1, self.run.networks)).sum(dim=1) if self.method.sums_logits else logits

    def weights(self) -> Tensor:
        return self.networks.flat_weights()

    def _for_all(self, rows: Tensor) -> Tensor | SharedInputs:
        members = self.run.members
        return SharedInputs(rows[None], [members]) if self.shares_inputs else rows.expand(members, *rows.shape)

    def state_dict(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "networks": self.networks.state_dict(),
            "optimizer": self.optimizers[0].state_dict(),
            "method_optimizers": [optimizer.state_dict() for optimizer in self.optimizers[1:]],
            "method": self.state,
            "told_noise": self.run.told_noise,
            "metrics": self.run.metrics,
        }

    @torch.no_grad()
    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.epoch = saved["epoch"]
        self.networks.load_state_dict(saved["networks"])
        states = [saved["optimizer"], *saved["method_optimizers"]]
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(state)
        parameters = parameters_of(self.state)
        for name, parameter in parameters.items():  # in place, since the optimisers hold these very tensors
            parameter.copy_(saved["method"][name])
        self.state = saved["method"] | parameters
        self.run.told_noise |= saved["told_noise"]
        self.run.metrics |= saved["metrics"]
