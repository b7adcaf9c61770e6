"""The paper's equations. Every argument but a transition matrix may be a number or an array; arrays broadcast."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

__all__ = [
    "class_clean_accuracy",
    "class_noisy_accuracy",
    "class_posterior",
    "noisy_posterior",
    "tipping_point",
    "uniform_clean_accuracy",
    "uniform_noisy_accuracy",
    "uniform_posterior",
]


def noisy_posterior(posterior: ArrayLike, transition: ArrayLike) -> np.ndarray:
    """Eq. 3: P[Y = k | x] from the clean posterior [..., class] and η [..., true class, observed class]."""
    return np.einsum("...i,...ik->...k", np.asarray(posterior), np.asarray(transition))


def tipping_point(spread: ArrayLike) -> np.ndarray:
    """The break-even rate s/(s + 1), at which a wrong label is as frequent as the true one.

    Corollary 3.3.1 and Theorem 3.6 predict that clean accuracy halves there. Uniform noise has s = classes − 1.
    """
    return np.divide(spread, np.add(spread, 1))


def class_posterior(epsilon: ArrayLike, spread: ArrayLike, posterior: ArrayLike) -> np.ndarray:
    """Eq. 9: a bound on the noisy posterior under class noise. Over the classes it need not sum to 1."""
    return np.multiply(posterior, _signal(epsilon, spread)) + np.divide(epsilon, spread)


def class_noisy_accuracy(epsilon: ArrayLike, spread: ArrayLike, mean_posterior: ArrayLike) -> np.ndarray:
    """Eq. 10: accuracy on noisy labels under class noise, of a classifier that samples from the noisy posterior."""
    signal = _signal(epsilon, spread)
    return np.multiply(mean_posterior, signal**2) + np.divide(epsilon, spread) * (1 + signal)


def class_clean_accuracy(
    epsilon: ArrayLike, spread: ArrayLike, mean_posterior: ArrayLike, log_base: float = 50.0
) -> np.ndarray:
    """Eq. 11: accuracy on clean labels under class noise. `log_base` is ln b; Fig. 3 has b = e^50."""
    margin = np.multiply(mean_posterior, 2) - 1
    return np.multiply(mean_posterior, scipy.special.expit(log_base * margin * _signal(epsilon, spread)))


def uniform_posterior(epsilon: ArrayLike, classes: ArrayLike, posterior: ArrayLike) -> np.ndarray:
    """Eq. 5: the noisy posterior under uniform noise."""
    return class_posterior(epsilon, np.subtract(classes, 1), posterior)


def uniform_noisy_accuracy(epsilon: ArrayLike, classes: ArrayLike, mean_posterior: ArrayLike) -> np.ndarray:
    """Eq. 6: exact for a classifier that samples from the noisy posterior, with m̄ = E[Σ p(k|x)²]; not for argmax."""
    return class_noisy_accuracy(epsilon, np.subtract(classes, 1), mean_posterior)


def uniform_clean_accuracy(
    epsilon: ArrayLike, classes: ArrayLike, mean_posterior: ArrayLike, log_base: float = 50.0
) -> np.ndarray:
    """Eq. 7: accuracy on clean labels under uniform noise. `log_base` is ln b; Fig. 3 has b = e^50."""
    return class_clean_accuracy(epsilon, np.subtract(classes, 1), mean_posterior, log_base)


def _signal(epsilon: ArrayLike, spread: ArrayLike) -> np.ndarray:
    """1 − ε(s + 1)/s: what is left of the clean posterior. It changes sign at the break-even rate."""
    return 1 - np.divide(epsilon, tipping_point(spread))
