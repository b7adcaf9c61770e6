"""A user's subclasses, named as the built-in classes that they change."""

from lnray.train.methods import losses
from lnray.train.models import mlp


class Generalised(losses.Generalised):
    def loss(self, batch, state):
        return -batch.log_p


class Mlp(mlp.Mlp):
    def networks(self, shape, classes, randoms):
        return super().networks(shape, classes, randoms[::-1])
