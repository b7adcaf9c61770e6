"""Methods that are a loss and nothing more. p is the predicted probability of the given label."""

import math

from pydantic import Field, NonNegativeFloat
from torch import Tensor

from lnray.methods.base import Method
from lnray.methods.batch import Batch, Run, State

_A = -math.log(1e-4)


def reverse_cross_entropy(log_p: Tensor) -> Tensor:
    """A·(1 − p): cross-entropy with prediction and label swapped, and log 0 taken as −A."""
    return _A * (1 - log_p.exp())


class CrossEntropy(Method):
    """The baseline: −log p."""

    @classmethod
    def undefined(cls) -> list[str]:
        return []


class Symmetric(Method):
    """Symmetric cross-entropy (Wang et al. 2019): α·CE + β·reverse CE."""

    alpha: NonNegativeFloat = 0.1
    beta: NonNegativeFloat = 1.0

    def loss(self, batch: Batch, state: State) -> Tensor:
        return self.beta * reverse_cross_entropy(batch.log_p) - self.alpha * batch.log_p


class Generalised(Method):
    """Generalised cross-entropy (Zhang and Sabuncu 2018): (1 − p^q)/q."""

    q: float = Field(0.7, gt=0, le=1)

    def loss(self, batch: Batch, state: State) -> Tensor:
        return (self.q * batch.log_p).expm1() / -self.q


class NormalisedPlusReverse(Method):
    """Normalised plus reverse cross-entropy (Ma et al. 2020)."""

    alpha: NonNegativeFloat = 1.0
    beta: NonNegativeFloat = 1.0

    def loss(self, batch: Batch, state: State) -> Tensor:
        normalised = batch.log_p / batch.log_probabilities.sum(dim=1)
        return self.alpha * normalised + self.beta * reverse_cross_entropy(batch.log_p)


class Forward(Method):
    """Forward correction (Patrini et al. 2017), told the realised transition matrix T: −log (probabilities·T)."""

    told_noise = True

    def start(self, run: Run) -> State:
        return {"log_transition": run.transition.log()}

    def loss(self, batch: Batch, state: State) -> Tensor:
        given = batch.labels.unsqueeze(1).expand(-1, batch.run.classes, -1)
        joint = batch.log_probabilities + state["log_transition"].gather(2, given)
        return -joint.logsumexp(dim=1)
