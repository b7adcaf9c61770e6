"""Two ways to write a transition matrix T [c, c] as free parameters [c, c], which an optimiser can change at will."""

import numpy as np
from scipy.special import softmax

FIRST_NOISE = 0.25
"""A fit begins with this share of each class's labels flipped."""


class Logits:
    """Each row of T is a softmax.

    A fit stops before a rare flip's logit has run off to minus infinity. That is wanted: a T in which a flip never
    happens would clear every row of some label, however odd it looks. But it takes too many steps for many classes.
    """

    def __init__(self, class_count: int) -> None:
        self._class_count = class_count
        # This makes the optimiser's steps in T about as telling as those in the opinions' weights.
        self._scale = 2 * np.sqrt(class_count)

    def first_guess(self) -> np.ndarray:
        """Return the logits of uniform noise."""
        log_odds_of_keeping = np.log((1 - FIRST_NOISE) / FIRST_NOISE * (self._class_count - 1))
        return np.eye(self._class_count) * log_odds_of_keeping / self._scale

    def matrix(self, logits: np.ndarray) -> np.ndarray:
        """Return T. No entry is 0, whose logarithm would spoil a fit after one step that goes too far."""
        return softmax(self._scale * logits, axis=1) + 1e-20

    def gradient(self, logits: np.ndarray, matrix: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the gradient of −Σ counts · log T."""
        return self._scale * (matrix * counts.sum(axis=1, keepdims=True) - counts)


class Roots:
    """Each row of T rises above a small floor in proportion to the squares of its parameters.

    The loss then bends about equally along each parameter, so a thousand classes take no more steps than ten. The floor
    keeps it smooth where a root passes zero.
    """

    def __init__(self, class_count: int, floor: float) -> None:
        self._class_count = class_count
        self._floor = floor
        self._above_floor = 1 - class_count * floor

    def first_guess(self) -> np.ndarray:
        """Return the roots of uniform noise."""
        matrix = np.full((self._class_count, self._class_count), FIRST_NOISE / (self._class_count - 1))
        np.fill_diagonal(matrix, 1 - FIRST_NOISE)
        # At this length, the optimiser's steps in T are about as telling as those in the opinions' weights.
        return np.sqrt(8 / self._class_count * matrix)

    def matrix(self, roots: np.ndarray) -> np.ndarray:
        """Return T."""
        matrix = np.square(roots)
        matrix *= self._above_floor / matrix.sum(axis=1, keepdims=True)
        matrix += self._floor
        return matrix

    def gradient(self, roots: np.ndarray, matrix: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the gradient of −Σ counts · log T."""
        pulls = counts / matrix
        sums_of_squares = np.einsum("ij,ij->i", roots, roots)[:, None]
        pulls -= np.einsum("ij,ij,ij->i", roots, roots, pulls)[:, None] / sums_of_squares
        pulls *= roots
        pulls *= -2 * self._above_floor / sums_of_squares
        return pulls
