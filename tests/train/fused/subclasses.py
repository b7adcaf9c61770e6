"""A user's subclasses. Some are named as the built-in classes that they change."""

import torch

import lnray
from lnray.train.methods import losses
from lnray.train.models import mlp


class Generalised(losses.Generalised):
    def loss(self, batch, state):
        return -batch.log_p


class Mlp(mlp.Mlp):
    def networks(self, shape, classes, randoms):
        return super().networks(shape, classes, randoms[::-1])


class Trust(lnray.Method):
    optimiser: str = "SGD"

    def start(self, run):
        return {"trust": torch.nn.Parameter(torch.zeros(run.members, run.samples))}

    def parameter_optimizer(self, parameters):
        return getattr(torch.optim, self.optimiser)(parameters.values(), lr=0.1, weight_decay=0.01)

    def loss(self, batch, state):
        if batch.epoch < 3:
            return -batch.log_p
        trust = state["trust"].gather(1, batch.index).sigmoid()
        batch.run.record("mean_trust", trust.mean(dim=1))
        return -trust * batch.log_p - trust.log()
