"""Correct the beliefs about all rows by what an audit found in a few."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_softmax, logsumexp, softmax

from lnray.diagnosis.audit import UNCHECKED

# How far the audit is expected to move each parameter, as the deviation of a normal prior.
SHARPNESS_PRIOR = 0.3
OVERALL_PRIOR = 2.0
PAIR_PRIOR = 1.0


def corrected_beliefs(
    beliefs: np.ndarray,
    labels: np.ndarray,
    looks_like: np.ndarray,
    answers: np.ndarray,
    sampled: np.ndarray,
    rate: float,
) -> np.ndarray:
    """Beliefs [n, c] that fit the answers of the `sampled` rows, and in which the share `rate` of labels is wrong.

    looks_like [n] is the class that each row's inputs are nearest to.
    """
    classes = beliefs.shape[1]
    logs = np.log(beliefs + 1e-5 / classes, dtype=np.float64)
    logits = _recalibrated(logs, labels, looks_like, answers, sampled)

    is_open = answers == UNCHECKED
    known_wrong = np.sum(~is_open & (answers != labels))
    corrected = np.zeros_like(logits)
    corrected[~is_open, answers[~is_open]] = 1
    if is_open.any():
        corrected[is_open] = _with_wrong_total(logits[is_open], labels[is_open], rate * len(labels) - known_wrong)
    return corrected


def _recalibrated(
    logs: np.ndarray, labels: np.ndarray, looks_like: np.ndarray, answers: np.ndarray, sampled: np.ndarray
) -> np.ndarray:
    """[n, c]: sharpness · logs[k] + flips[given, k] + looks[looks like, k], fitted to the true classes k in the sample.

    The fit starts from no change. `looks` lets it learn that the rows which the models take for one class are really
    another, as when a class has tipped. Rows were never sampled by their true class, so they need no weights.
    """
    classes = logs.shape[1]
    is_flip = 1 - np.eye(classes)
    truths = (np.arange(len(sampled)), answers[sampled])

    def logits(steps: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        flips, looks = PAIR_PRIOR * steps[2:].reshape(2, classes, classes)
        flips = (flips + OVERALL_PRIOR * steps[1]) * is_flip
        return np.exp(SHARPNESS_PRIOR * steps[0]) * logs[rows] + flips[labels[rows]] + looks[looks_like[rows]]

    def loss_and_gradient(steps: np.ndarray) -> tuple[float, np.ndarray]:
        predicted = log_softmax(logits(steps, sampled), axis=1)
        surplus = np.exp(predicted)
        surplus[truths] -= 1
        by_pair = np.zeros((2, classes, classes))
        np.add.at(by_pair[0], labels[sampled], surplus)
        np.add.at(by_pair[1], looks_like[sampled], surplus)
        by_pair[0] *= is_flip
        by_sharpness = SHARPNESS_PRIOR * np.exp(SHARPNESS_PRIOR * steps[0]) * np.sum(surplus * logs[sampled])
        gradient = np.concatenate([[by_sharpness, OVERALL_PRIOR * by_pair[0].sum()], PAIR_PRIOR * by_pair.ravel()])
        return steps @ steps / 2 - predicted[truths].sum(), steps + gradient

    best = minimize(loss_and_gradient, np.zeros(2 + 2 * classes**2), jac=True, method="L-BFGS-B").x
    return logits(best, slice(None))


def _with_wrong_total(logits: np.ndarray, labels: np.ndarray, total: float) -> np.ndarray:
    """Probabilities from `logits` [n, c], with all odds of a wrong label scaled so that `total` rows are wrong."""
    own = (np.arange(len(labels)), labels)
    others = logits.copy()
    others[own] = -np.inf
    log_odds = logsumexp(others, axis=1) - logits[own]
    total = np.clip(total, 1e-3, len(labels) - 1e-3)  # an audit that finds nothing still leaves an order of suspects
    reach = np.abs(log_odds).max() + 40
    shift = brentq(lambda shift: expit(log_odds + shift).sum() - total, -reach, reach)
    probabilities = softmax(others, axis=1) * expit(log_odds + shift)[:, None]
    probabilities[own] = expit(-log_odds - shift)
    return probabilities
