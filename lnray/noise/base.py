"""The protocol of a noise model."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from lnray.components import Component
from lnray.data.samples import Data
from lnray.features.scores import ClassScores


@dataclass(frozen=True)
class Setting:
    """Where in the grid a noise model is applied, and to which split: "train", "validation" or "test"."""

    epsilon: float
    spread: int
    seed: int
    split: str


@dataclass(frozen=True)
class FlipRule:
    """Who flips, and where to.

    destination [n, c]: weights of the classes that a flip may land on. The true class's is ignored.
    log_keep_weight [n]: keep with probability min(1, a·w), where a makes the mean flip probability ε.
    rank_by [n]: with r its rank within the class, from 0 to 1, flip with probability min(1, a·(1 − r)). Each class has
        its own a, and so flips at ε.
    flip_probability [n]: for rules that set it themselves. With none of these, every sample flips with probability ε.
    expected_flip: the mean of a `flip_probability` that is itself random, which is all that the oracle can know.
    """

    destination: np.ndarray
    log_keep_weight: np.ndarray | None = None
    flip_probability: np.ndarray | None = None
    expected_flip: float | None = None
    rank_by: np.ndarray | None = None


class Noise(Component):
    """A shape of label noise. A subclass defines `rule`; lnray sets the rate and draws the labels."""

    balance: Literal["class"] | None = None
    """With "class", each class flips at ε."""
    shuffle: bool = False
    """A control: the same class transitions, on randomly chosen samples."""

    uses_features: ClassVar[bool] = True
    uses_vectors: ClassVar[bool] = False
    uses_spread: ClassVar[bool] = False
    uses_confidence: ClassVar[bool] = True
    """False where it does not matter how sure the posterior is, but at most how it ranks the classes."""
    synthetic: ClassVar[bool] = True
    """False for labels that were collected: the test split has none, and there is no oracle."""
    default_features: ClassVar[str | None] = None
    """The feature source for sweeps that name none. With None, the kind of data decides."""

    @abstractmethod
    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule: ...

    @property
    def uses_epsilon(self) -> bool:
        return True

    def bind(self, data: Data) -> Self:
        """A copy that holds whatever it needs from files and from the data. Called once, before training."""
        return self

    def obstacle(self, epsilon: float) -> str | None:
        """Why this bound model cannot reach a rate, if it cannot."""
        return None
