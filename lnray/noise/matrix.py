"""Noise from a user's class transition matrix or class map."""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import PrivateAttr, model_validator

from lnray.components import File
from lnray.datasets.arrays import read_arrays
from lnray.datasets.data import Data
from lnray.datasets.labels import match_classes
from lnray.errors import InputError, reading, within
from lnray.features.scores import ClassScores
from lnray.noise.base import FlipRule, Noise, Setting


class Matrix(Noise):
    """Your own class transitions. ε is the mean flip rate of the classes that flip at all."""

    matrix: tuple[tuple[float, ...], ...] | None = None
    """Rows are true classes and sum to 1."""
    path: File | None = None
    """The matrix in an .npy file, or in a CSV file of numbers alone."""
    map: dict[str, str] | None = None
    """Where each named class flips to, such as {truck: automobile, cat: dog, dog: cat}."""
    as_given: bool = False
    """Use the matrix at its own rates, with no ε axis."""

    uses_features = False
    _flows: np.ndarray = PrivateAttr()
    _rate: float = PrivateAttr()

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.matrix, self.path, self.map)) != 1:
            raise ValueError("give exactly one of matrix, path and map")
        if self.as_given and (self.map is not None or self.balance):
            raise ValueError("as_given needs a matrix, and cannot be balanced")
        return self

    @property
    def uses_epsilon(self) -> bool:
        return not self.as_given

    def bind(self, data: Data) -> Self:
        with within(self.path.name if self.path else "matrix" if self.map is None else "map"):
            flows = self._transitions(data) * ~np.eye(data.classes, dtype=bool)
            if not flows.any():
                raise InputError("no class flips to another")
        rates, counts = flows.sum(axis=1), np.bincount(data.train.labels, minlength=data.classes)
        bound = self.model_copy()
        bound._flows, bound._rate = flows, float(np.average(rates, weights=counts * (rates > 0)))
        return bound

    def _transitions(self, data: Data) -> np.ndarray:
        if self.map is not None:
            ends = match_classes([*self.map, *self.map.values()], data.class_names).reshape(2, -1)
            matrix = np.zeros((data.classes, data.classes))
            matrix[ends[0], ends[1]] = 1
            return matrix
        with reading("a square matrix of numbers (a CSV file has decimal points, and no header or row names)"):
            matrix = np.array(_read(self.path) if self.path else self.matrix, np.float64)
        if matrix.shape != (data.classes, data.classes):
            raise InputError(f"the data has {data.classes} classes, but the matrix, headers and all, is {matrix.shape}")
        sums = matrix.sum(axis=1)
        if len(wrong := np.flatnonzero(~(np.abs(sums - 1) <= 0.011) | (matrix < 0).any(axis=1))):
            raise InputError(
                f'each row is a true class, holds no negative value and sums to 1, but that of "'
                f'{data.class_names[wrong[0]]}" sums to {sums[wrong[0]]:g}. Is the matrix transposed, or in counts?'
            )
        return matrix / sums[:, None]

    def obstacle(self, epsilon: float) -> str | None:
        most = self._rate / self._flows.sum(axis=1).max()
        if self.balance or epsilon <= most + 1e-9:
            return None
        return f"scaling the matrix past ε = {most:.3g} would flip more than all of one class"

    def rule(self, scores: ClassScores, setting: Setting) -> FlipRule:
        rates = self._flows.sum(axis=1) * (1 if self.as_given else setting.epsilon / self._rate)
        return FlipRule(self._flows[scores.labels], flip_probability=np.minimum(rates, 1)[scores.labels])


def _read(path: Path) -> np.ndarray:
    if path.suffix.lower() in (".npy", ".npz"):
        (matrix,) = read_arrays(path).values()
        return matrix
    cells = pd.read_csv(path, header=None, sep=None, engine="python", encoding="utf-8-sig")
    return cells.dropna(how="all").dropna(axis=1, how="all").to_numpy()
