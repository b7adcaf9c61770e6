"""Small models that score every class for every row, each without having seen that row's label.

A model is built once and then called with targets [c, n], which may be soft. It returns scores [c, n], its *opinion*.
Classes come first, since sums over a few long rows are much faster than sums over many short ones. Rows are sorted by
fold, so each fold is a slice.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csc_array

from lnray.data.samples import chunks

LINEAR_STRENGTHS = (0.01, 0.1, 1, 3, 10, 30, 100)
KERNEL_STRENGTHS = (0.03, 0.1, 0.3, 1, 3, 10)
KERNEL_WIDTH = 0.7
"""γ in exp(−γ·distance²), for points whose mean squared distance from their centre is 1."""
FEWEST_LANDMARKS, MOST_LANDMARKS = 256, 512
MANY_ROWS = 10_000
"""With more rows, the kernel regression is held back by its landmarks and no longer by the data."""
MOST_AXES = 256
"""The discriminant looks at so many principal components of the scores, so its time doesn't grow as classes squared."""


class _TargetSums(NamedTuple):
    """What a regression needs of the targets in the rows outside each fold."""

    times_features: np.ndarray
    """[folds, c, d]: the sum of the targets times the centred features."""
    means: np.ndarray
    """[folds, c]: the mean target."""


class Ridge:
    """Cross-validated least squares. The folds share their sums of products, so ten fits cost little more than one."""

    first_scores: np.ndarray
    """The scores for the targets that it was built with."""

    def __init__(
        self,
        features: np.ndarray,
        penalty: np.ndarray,
        strengths: Sequence[float],
        folds: list[slice],
        targets: np.ndarray,
    ) -> None:
        """Centre float32 features [n, d] in place, and give the penalty [d, d] the strength that predicts best."""
        features -= features.mean(axis=0)
        self._features = features
        self._folds = folds
        self._rows_outside = np.array([[len(features) - len(features[fold])] for fold in folds], np.float32)
        self._means_outside = _outside([features[fold].sum(axis=0) for fold in folds]) / self._rows_outside
        products = self._feature_products()
        target_sums = self._target_sums(targets)
        penalty = penalty.astype(np.float32)

        def cholesky_factor(strength: float, fold_number: int) -> np.ndarray:
            """Factorise the ridge system of the rows outside a fold."""
            matrix = strength * penalty
            matrix += products[fold_number]
            return cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0]

        # With many rows, the first few folds are enough to choose a strength.
        folds_to_try = range(min(len(folds), 1 + 8_000 // len(features)))

        def squared_error(strength: float) -> float:
            """Return the held-out squared error of the ridge at this strength."""
            scores = self._predict([cholesky_factor(strength, number) for number in folds_to_try], target_sums)
            return float(np.square(scores - targets[:, : scores.shape[1]]).sum())

        best_strength = _bottom_of_valley(strengths, squared_error)
        self._factors = [cholesky_factor(best_strength, number) for number in range(len(folds))]
        self.first_scores = self._predict(self._factors, target_sums)

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        """Return each row's scores, as learned from the targets outside its fold."""
        return self._predict(self._factors, self._target_sums(targets))

    def _feature_products(self) -> list[np.ndarray]:
        """Return XᵀX [d, d] of the rows outside each fold, about their own mean."""
        products = [self._features[fold].T @ self._features[fold] for fold in self._folds]
        total = sum(products[1:], products[0].copy())
        total[np.diag_indices_from(total)] += 1e-4 * total.diagonal().mean()  # outweighs float32's rounding
        for product, row_count, mean in zip(products, self._rows_outside, self._means_outside, strict=True):
            product += np.outer(row_count * mean, mean)
            np.subtract(total, product, out=product)
        return products

    def _target_sums(self, targets: np.ndarray) -> _TargetSums:
        """Return the sums of the targets outside each fold."""
        sums = _outside([targets[:, fold].sum(axis=1) for fold in self._folds])
        times_features = _outside([targets[:, fold] @ self._features[fold] for fold in self._folds])
        times_features -= sums[:, :, None] * self._means_outside[:, None]
        return _TargetSums(times_features, sums / self._rows_outside)

    def _predict(self, factors: list[np.ndarray], target_sums: _TargetSums) -> np.ndarray:
        """Return the scores of the rows in the first folds, as many as there are factors."""
        class_count = target_sums.means.shape[1]
        scores = np.empty((class_count, self._folds[len(factors) - 1].stop), np.float32)
        for number, factor in enumerate(factors):
            fold = self._folds[number]
            weights = cho_solve((factor, True), target_sums.times_features[number].T, check_finite=False).T
            intercept = target_sums.means[number] - weights @ self._means_outside[number]
            scores[:, fold] = weights @ self._features[fold].T + intercept[:, None]
        return scores


def _outside(sums_inside: list[np.ndarray]) -> np.ndarray:
    """Turn a sum over the rows inside each fold into the sums [folds, ...] over the rows outside it."""
    sums = np.stack(sums_inside)
    return np.subtract(sums.sum(axis=0), sums, out=sums)


def _bottom_of_valley(values: Sequence[float], error_at: Callable[[float], float]) -> float:
    """Return the one of the sorted values that has the least error, if errors fall towards it from both ends."""
    error_at = cache(error_at)
    place = len(values) // 2
    for step in (1, -1):
        while 0 <= place + step < len(values) and error_at(values[place + step]) < error_at(values[place]):
            place += step
    return values[place]


def linear(columns: np.ndarray, folds: list[slice], targets: np.ndarray) -> Ridge:
    """Build a ridge regression on standardised columns [n, d], which it centres in place."""
    width = columns.shape[1]
    return Ridge(columns, width * np.eye(width), LINEAR_STRENGTHS, folds, targets)


def kernel(points: np.ndarray, folds: list[slice], targets: np.ndarray, random: np.random.Generator) -> Ridge:
    """Build a Gaussian kernel regression, which can follow curved classes.

    Its features are the similarities to a few hundred landmarks (Nyström's method).
    """
    landmarks = _landmarks(points, len(targets), random)
    precise_landmarks = landmarks.astype(np.float64)
    penalty = _similarity(precise_landmarks, precise_landmarks) + 1e-3 * np.eye(len(landmarks))
    return Ridge(_similarity(points, landmarks), penalty, KERNEL_STRENGTHS, folds, targets)


def _landmarks(points: np.ndarray, class_count: int, random: np.random.Generator) -> np.ndarray:
    """Return some random points. Of many rows, each is moved to the middle of those nearest to it, as in k-means.

    Their number is capped, so that the time grows no faster than the rows. Moving them makes up for much of that.
    """
    row_count, width = points.shape
    useful_count = max(min(row_count // 40, 16 * width), 4 * class_count)
    count = int(np.clip(useful_count, FEWEST_LANDMARKS, MOST_LANDMARKS))
    shuffled_rows = random.permutation(row_count)
    landmarks = points[shuffled_rows[:count]]
    if row_count <= MANY_ROWS:
        return landmarks

    sample = points[shuffled_rows[: 20 * count]]
    half_squares = np.square(landmarks).sum(axis=1) / 2
    nearest = np.concatenate(
        [(part @ landmarks.T - half_squares).argmax(axis=1) for part in np.array_split(sample, 20)]
    )
    ones = np.ones(len(sample), np.float32)
    membership = csc_array((ones, nearest, np.arange(len(sample) + 1)), (count, len(sample)))
    return (landmarks + membership @ sample) / (1 + membership @ ones)[:, None]


def _similarity(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Return exp(−γ·distance²) [n, landmarks] between each point and each landmark."""
    similarity = np.empty((len(points), len(landmarks)), points.dtype)
    directions = (2 * KERNEL_WIDTH * landmarks).T
    landmark_terms = KERNEL_WIDTH * np.square(landmarks).sum(axis=1)
    for rows in chunks(similarity, 200_000):
        exponent = np.matmul(points[rows], directions, out=similarity[rows])
        exponent -= KERNEL_WIDTH * np.square(points[rows]).sum(axis=1)[:, None]
        exponent -= landmark_terms
        exponent.clip(-20, 0, out=exponent)  # products of smaller numbers underflow, which is very slow
        np.exp(exponent, out=exponent)
    return similarity


class Centres:
    """A model that scores a class by the nearness of its mean. It needs few rows, and is too stiff to learn noise."""

    def __init__(self, points: np.ndarray, folds: list[slice]) -> None:
        self._points = points
        self._folds = folds

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        """Return −distance² from each row to the centres outside its fold, up to a constant for each row."""
        class_sizes = _outside([targets[:, fold].sum(axis=1) for fold in self._folds])
        class_sums = _outside([targets[:, fold] @ self._points[fold] for fold in self._folds])
        scores = np.empty(targets.shape, np.float32)
        for fold, sums, sizes in zip(self._folds, class_sums, class_sizes, strict=True):
            centres = sums / (sizes[:, None] + 1)  # an empty class lies at the origin
            squared_lengths = np.square(centres).sum(axis=1, keepdims=True)
            scores[:, fold] = 2 * centres @ self._points[fold].T - squared_lengths
        return scores


def discriminant(scores: np.ndarray, folds: list[slice], targets: np.ndarray) -> np.ndarray:
    """Return the opinion of a linear discriminant analysis of other opinions' scores [c, n].

    Least squares is as sure between two classes that overlap as between two that are far apart. This tells them apart.
    """
    centred = scores - scores.mean(axis=1, keepdims=True)
    if len(centred) > MOST_AXES:
        sample = centred[:, :: 1 + centred.shape[1] // 2_000].copy()
        _, principal_axes = np.linalg.eigh(sample @ sample.T)
        centred = np.ascontiguousarray(principal_axes[:, -MOST_AXES:].T) @ centred
    class_sums = (targets @ centred.T).astype(np.float64)
    class_means = class_sums / (targets.sum(axis=1, keepdims=True) + 1)
    scatter_between_classes = class_sums.T @ class_means
    covariance_within_classes = (centred @ centred.T - scatter_between_classes) / centred.shape[1]

    variances, axes = np.linalg.eigh(covariance_within_classes)
    variances = variances.clip(min=0)
    variances = variances + 0.02 * variances.mean() + 1e-12  # so that no axis is stretched without bound
    whitened = centred.T @ (axes / np.sqrt(variances)).astype(np.float32)
    return Centres(whitened, folds)(targets)
