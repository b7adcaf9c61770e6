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
    beliefs: np.ndarray, labels: np.ndarray, answers: np.ndarray, sampled: np.ndarray, rate: float
) -> np.ndarray:
    """Beliefs [n, c] that fit the answers of the `sampled` rows, and in which the share `rate` of labels is wrong."""
    classes = beliefs.shape[1]
    logs = np.log(beliefs + 1e-5 / classes, dtype=np.float64)
    sharpness, offsets = _recalibrate(logs[sampled], labels[sampled], answers[sampled])
    logits = sharpness * logs + offsets[labels]

    is_open = answers == UNCHECKED
    known_wrong = np.sum(~is_open & (answers != labels))
    corrected = np.zeros_like(logits)
    corrected[~is_open, answers[~is_open]] = 1
    if is_open.any():
        corrected[is_open] = _with_wrong_total(logits[is_open], labels[is_open], rate * len(labels) - known_wrong)
    return corrected


def _recalibrate(logs: np.ndarray, labels: np.ndarray, truths: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit p(true = k) ∝ exp(sharpness · logs[k] + offsets[given, k]), starting from no change.

    Rows were sampled by their inputs and labels, never by their true class, so the fit needs no weights.
    """
    rows, classes = logs.shape
    is_flip = 1 - np.eye(classes)

    def unpack(steps: np.ndarray) -> tuple[float, np.ndarray]:
        offsets = OVERALL_PRIOR * steps[1] + PAIR_PRIOR * steps[2:].reshape(classes, classes)
        return np.exp(SHARPNESS_PRIOR * steps[0]), offsets * is_flip

    def loss_and_gradient(steps: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, offsets = unpack(steps)
        predicted = log_softmax(sharpness * logs + offsets[labels], axis=1)
        surplus = np.exp(predicted)
        surplus[np.arange(rows), truths] -= 1
        by_pair = np.zeros((classes, classes))
        np.add.at(by_pair, labels, surplus)
        by_pair *= is_flip
        shared = [SHARPNESS_PRIOR * sharpness * np.sum(surplus * logs), OVERALL_PRIOR * by_pair.sum()]
        gradient = np.concatenate([shared, PAIR_PRIOR * by_pair.ravel()])
        return steps @ steps / 2 - predicted[np.arange(rows), truths].sum(), steps + gradient

    return unpack(minimize(loss_and_gradient, np.zeros(2 + classes**2), jac=True, method="L-BFGS-B").x)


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
