"""The learner that trains with the compiled loops where they are faster, and as a torch stack everywhere else."""

from collections.abc import Sequence
from dataclasses import replace

from lnray.data.samples import Description
from lnray.train.demand import Demand
from lnray.train.fit import Fit
from lnray.train.fused.kernels import Network
from lnray.train.fused.language.compiler import Processor
from lnray.train.fused.layers import weight_count
from lnray.train.fused.methods import LOSSES
from lnray.train.fused.trainer import Trainer
from lnray.train.learners.driver import drive
from lnray.train.learners.networks import StackLearner
from lnray.train.method import Method
from lnray.train.task import Task

MOST_WEIGHTS = 2**15
"""Larger networks outgrow the processor's nearer caches, and torch's matrix products catch up."""


class FusedLearner(StackLearner):
    """For lnray's own `mlp` and `probe`. A subclass of either may be a different network, so it never comes here."""

    def obstacle(self, method: Method) -> str | None:
        return self._unsupported(method) if self.options.backend == "fused" else None

    def _unsupported(self, method: Method) -> str | None:
        if type(method) not in LOSSES:
            return f"the fused backend does not have the method {method.name}"
        if self.options.precision != "fp32":
            return f"the fused backend does not have the precision {self.options.precision}"
        return None

    def fuses(self, widths: Sequence[int], method: Method, device: str = "cpu") -> bool:
        """Whether networks with layers of these widths are trained by the compiled loops."""
        if self._unsupported(method):
            return False
        if self.options.backend == "auto":
            return device == "cpu" and weight_count(widths) <= MOST_WEIGHTS
        return self.options.backend == "fused"

    def demand(self, data: Description, method: Method) -> Demand:
        stacked, widths = super().demand(data, method), self.model.widths(data)
        if not self.fuses(widths, method):
            return stacked
        samples_seen = self.options.length(data.rows) * data.rows
        seconds = samples_seen * (1e-8 + 4e-11 * weight_count(widths))
        return replace(stacked, gpu=0 if self.options.backend == "fused" else stacked.gpu, seconds=seconds)

    def train(self, tasks: Sequence[Task], method: Method) -> list[Fit]:
        widths = (tasks[0].inputs["train"].shape[1], *self.model.hidden, tasks[0].classes)
        begun_by_torch = "trainer" in self.workspace.checkpoint.load()
        if begun_by_torch or not self.fuses(widths, method, self.workspace.device):
            return super().train(tasks, method)
        trainer = Trainer(tasks, Network(widths, self.model.activation), method, self.options, Processor.here())
        return drive(trainer, tasks, self.workspace)
