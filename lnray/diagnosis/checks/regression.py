"""A Gaussian process that learns from the answers how the true labels differ from the given ones.

With each label as a one-hot vector, the model is

    true label = given label + Σ pull · (opinion − given label) + Σ pull · leaning + Σ kernel's function + noise

The pulls say how far the models' opinions can be trusted. The functions let an answer speak for the rows like it. Each
kernel of `likeness.py` has one that all rows share, and one for each given label. The pulls, and the variances of the
functions and the noise, are those that make the answers likeliest (Rasmussen and Williams 2006, chapter 5).

One label may be nearly always right, and another a rule's last resort. So the functions, and a part of the noise, are
larger for the labels that the answers have found wrong more often.

In shapes, m counts the answers and k the outcomes: the classes, and "none of these".
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.optimize import minimize

from lnray.diagnosis.checks.likeness import Likeness
from lnray.diagnosis.models.unlabelled import UNLABELLED

KERNEL_VARIANCE = 0.04
NOISE_VARIANCE = 0.06
"""What each kernel and each part of the noise is expected to explain, summed over the outcomes."""
LEAST_NOISE = 0.005
VARIANCE_WIDTH = 1.5
"""The deviation of the normal prior on the logarithm of each variance."""
PULLS = (0.4, 0.1, 0.1, 0.1)
"""The expected pulls toward the two opinions, and along the two leanings."""
PULL_WIDTH = 0.3
POOLING = 5
"""A label is taken to be as unreliable as all are, as if so many answers had said so."""
MOST_FOR_TUNING = 400
MOST_FOR_SOLVING = 2_000
"""The time is cubic in the answers. So many of them choose the variances, and so many speak for other rows."""
PAIRS_AT_ONCE = 400_000


@dataclass(frozen=True)
class Prior:
    """What is believed of every row before any answer."""

    labels: np.ndarray
    """[n]: the given labels, or UNLABELLED."""
    start: np.ndarray
    """[n, k]: the given labels as one-hot vectors. A row without one has its beliefs."""
    opinions: list[np.ndarray]
    """Each [n, k]: the beliefs before checks, and the prediction from the inputs alone."""
    leanings: list[np.ndarray]
    """Each [n, k]: as in `Likeness`."""

    def directions(self, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the steps [rows, k, pulls] that each pull takes from the given labels. `sizes` is [n]."""
        toward_opinions = [opinion[rows] - self.start[rows] for opinion in self.opinions]
        along_leanings = [leaning[rows] * sizes[rows, None] / 2 for leaning in self.leanings]
        return np.stack([*toward_opinions, *along_leanings], axis=-1)

    def sizes(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the root of how many times as often as usual each label [n] is wrong, by some rows' targets [m, k]."""
        errors = np.square(targets - self.start[rows]).sum(axis=1) / 2
        usual_error = (errors.sum() + 1) / (len(rows) + 2)
        labels = self.labels - UNLABELLED  # from 0
        label_count = labels.max() + 1
        errors_of_label = np.bincount(labels[rows], errors, label_count) + POOLING * usual_error
        error_rates = (errors_of_label / (np.bincount(labels[rows], minlength=label_count) + POOLING))[labels]
        return np.sqrt(error_rates / error_rates[rows].mean()).astype(np.float32)


@dataclass(frozen=True)
class _Settings:
    """The variance of each kernel's function and of each part of the noise, and the pulls."""

    kernel_variances: np.ndarray
    """[2, kernels]: of the functions that all rows share, and of those for each label."""
    noise_variances: np.ndarray
    pulls: np.ndarray


def held_out_scores(prior: Prior, likeness: Likeness, rows: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return rough probabilities [n, k] for all rows, as learned from the `outcomes` [m] of some `rows` [m].

    Those rows are scored too, each as if it alone had no answer. If they are very many, the first ones are used.
    """
    outcome_count = prior.start.shape[1]
    rows = rows[:MOST_FOR_SOLVING]
    targets = (outcomes[: len(rows), None] == np.arange(outcome_count)).astype(np.float64)
    sizes = prior.sizes(rows, targets)
    settings = _likeliest_settings(prior, likeness, sizes, rows[:MOST_FOR_TUNING], targets[:MOST_FOR_TUNING])

    def mean(others: np.ndarray) -> np.ndarray:
        return prior.start[others] + prior.directions(others, sizes) @ settings.pulls.astype(np.float32)

    def covariance_with_answers(others: np.ndarray) -> np.ndarray:
        kernels = np.stack(list(likeness.kernels(others, rows)))
        shared, by_label = np.tensordot(settings.kernel_variances.astype(np.float32), kernels, 1)
        same_label = prior.labels[others, None] == prior.labels[rows]
        covariance = np.add(shared, by_label * same_label, out=shared)
        covariance *= sizes[rows]
        covariance *= sizes[others, None]
        return covariance

    noise = settings.noise_variances @ _noise_shapes(sizes[rows]) + LEAST_NOISE / outcome_count
    precision = np.linalg.inv(covariance_with_answers(rows) + np.diag(noise))
    weights = precision @ (targets - mean(rows))

    scores = np.empty(prior.start.shape, np.float32)
    part_count = 1 + len(scores) * max(len(rows), outcome_count) // PAIRS_AT_ONCE
    for part in np.array_split(np.arange(len(scores)), part_count):
        scores[part] = mean(part) + covariance_with_answers(part) @ weights.astype(np.float32)
    scores[rows] = targets - weights / precision.diagonal()[:, None]  # leaving one out, in closed form
    return scores


def _likeliest_settings(
    prior: Prior, likeness: Likeness, sizes: np.ndarray, rows: np.ndarray, targets: np.ndarray
) -> _Settings:
    """Return the settings that maximise the marginal likelihood of the one-hot targets [m, k], times their priors."""
    row_count, outcome_count = targets.shape
    freedom = outcome_count - 1  # a one-hot vector sums to 1
    shared = np.stack(list(likeness.kernels(rows, rows))) * np.outer(sizes[rows], sizes[rows])
    same_label = prior.labels[rows, None] == prior.labels[rows]
    kernels = np.concatenate([shared, shared * same_label]).reshape(-1, row_count**2).astype(np.float64)
    noise_shapes = _noise_shapes(sizes[rows])
    directions = prior.directions(rows, sizes).astype(np.float64)
    errors = targets - prior.start[rows]

    usual_variances = np.repeat([KERNEL_VARIANCE, NOISE_VARIANCE], [len(kernels), len(noise_shapes)]) / outcome_count
    centres = np.concatenate([np.log(usual_variances), PULLS])
    widths = np.repeat([VARIANCE_WIDTH, PULL_WIDTH], [len(usual_variances), len(PULLS)])

    def settings_at(steps: np.ndarray) -> _Settings:
        """Return the settings that lie so many of their priors' deviations from the expected ones."""
        log_kernels, log_noises, pulls = np.split(centres + steps * widths, [len(kernels), len(usual_variances)])
        return _Settings(np.exp(log_kernels).reshape(2, -1), np.exp(log_noises), pulls)

    def loss_and_gradient(steps: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the negative log posterior of the settings, and its gradient."""
        settings = settings_at(steps)
        covariance = (settings.kernel_variances.ravel() @ kernels).reshape(row_count, row_count)
        covariance += np.diag(settings.noise_variances @ noise_shapes + LEAST_NOISE / outcome_count)
        precision, log_determinant = _inverse_and_log_determinant(covariance)
        residuals = errors - directions @ settings.pulls
        weights = precision @ residuals
        loss = (np.sum(residuals * weights) + freedom * log_determinant + steps @ steps) / 2

        by_covariance = (freedom * precision - weights @ weights.T) / 2
        by_kernels = settings.kernel_variances.ravel() * (kernels @ by_covariance.ravel())
        by_noises = settings.noise_variances * (noise_shapes @ by_covariance.diagonal())
        by_pulls = -np.einsum("mk,mkp->p", weights, directions)
        return loss, np.concatenate([by_kernels, by_noises, by_pulls]) * widths + steps

    bounds = [(-5, 2.5)] * len(centres)
    options = {"maxiter": 15, "ftol": 1e-4}
    best = minimize(loss_and_gradient, 0 * centres, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return settings_at(best.x)


def _noise_shapes(sizes: np.ndarray) -> np.ndarray:
    """Return the two parts [2, m] of the noise: one for all rows alike, and one for those with unreliable labels."""
    return np.stack([np.ones(len(sizes)), sizes**2])


def _inverse_and_log_determinant(covariance: np.ndarray) -> tuple[np.ndarray, float]:
    factor, _ = dpotrf(covariance, lower=True)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    lower_half, _ = dpotri(factor, lower=True)
    return lower_half + np.tril(lower_half, -1).T, log_determinant
