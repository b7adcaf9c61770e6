"""The Bayes classifier under label noise."""

import numpy as np

from lnray.methods.losses import CrossEntropy


class Bayes(CrossEntropy):
    """The oracle for Gaussian data: the argmax of Eq. 3, which cross-entropy reaches with endless data. Not trained."""

    told_noise = True

    @staticmethod
    def credit(noisy_posterior: np.ndarray) -> np.ndarray:
        """[n, c]: how the prediction is shared out. Classes that tie, to rounding, get equal parts."""
        best = noisy_posterior >= noisy_posterior.max(axis=1, keepdims=True) * (1 - 1e-12)
        return best / best.sum(axis=1, keepdims=True)
