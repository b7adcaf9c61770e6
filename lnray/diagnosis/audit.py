"""Which rows a person should check, and what their answers say about the rate of wrong labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

STRATA = 5
LEAST_DOUBT = 0.05
"""Checks are allotted as if no stratum were surer than this, since the suspicions can be wrong."""
PRIOR = (0.1, 0.45)
"""Pseudo-counts for each stratum. Each end of the interval is found with the larger one on its own side."""
DRAWS = 4_000
UNCHECKED = -1


@dataclass(frozen=True)
class Plan:
    """stratum [n]: rows of like suspicion share a number. queue [checks]: the rows to check, in order."""

    stratum: np.ndarray
    queue: np.ndarray


@dataclass(frozen=True)
class Rate:
    """The share of wrong labels, with a 95% interval, from `checks` answers of which `wrong` disagreed."""

    estimate: float
    low: float
    high: float
    checks: int
    wrong: int


def plan_audit(p_wrong: np.ndarray, checks: int, random: np.random.Generator) -> Plan:
    """A stratified random sample. Any first part of it is one too, and asking for more only adds rows at its end."""
    stratum = _stratify(p_wrong)
    sizes = np.bincount(stratum)
    doubt = (np.bincount(stratum, p_wrong) / sizes).clip(LEAST_DOUBT, 1 - LEAST_DOUBT)
    pace = sizes * np.sqrt(doubt * (1 - doubt))  # Neyman's allocation
    pace = np.maximum(pace / pace.sum(), 0.04)
    turn = random.random(len(stratum))
    for number, size in enumerate(sizes):
        turn[stratum == number] += random.permutation(size)
    return Plan(stratum, np.argsort(turn / pace[stratum])[:checks])


def _stratify(p_wrong: np.ndarray) -> np.ndarray:
    """Cut where suspicion changes most, and also by rank, which still tells when all suspicions are small."""
    order = np.argsort(p_wrong, kind="stable")
    angle = np.arcsin(np.sqrt(p_wrong[order].astype(np.float64).clip(0, 1))) / (np.pi / 2)
    position = angle - angle[0] + 0.5 * np.arange(len(order)) / len(order)
    stratum = np.empty(len(order), np.int64)
    stratum[order] = np.minimum(STRATA * position / position[-1], STRATA - 1)
    return np.unique(stratum, return_inverse=True)[1]


def sampled(plan: Plan, answers: np.ndarray) -> np.ndarray:
    """The rows of the plan that have an answer. answers [n] are true classes, or UNCHECKED."""
    return plan.queue[answers[plan.queue] != UNCHECKED]


def is_lopsided(plan: Plan, labels: np.ndarray, answers: np.ndarray) -> bool:
    """Whether the answered rows differ from the plan's others, in label or in place, beyond a chance of 1 in 1,000."""
    is_answered = answers[plan.queue] != UNCHECKED
    if is_answered.all() or not is_answered.any():
        return False
    quarters = 4 * plan.queue // len(labels)
    for kinds in (labels[plan.queue], quarters):
        _, kinds, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
        surplus = np.bincount(kinds, is_answered) - sizes * is_answered.mean()
        chi_squared = np.sum(surplus**2 / sizes) / is_answered.var()
        if len(sizes) > 1 and chdtrc(len(sizes) - 1, chi_squared) < 0.001:
            return True
    return False


def sampling_weights(plan: Plan, rows: np.ndarray) -> np.ndarray:
    """How many rows of the data each of the sampled `rows` stands for."""
    strata = plan.stratum[rows]
    return np.bincount(plan.stratum)[strata] / np.bincount(strata)[strata]


def audited_rate(
    plan: Plan, labels: np.ndarray, answers: np.ndarray, p_wrong: np.ndarray, random: np.random.Generator
) -> Rate:
    """The stratified mean, and an interval from a beta-binomial posterior for each stratum's unchecked rows.

    Answers for rows outside the plan may have been picked for looking wrong, so they speak only for themselves.
    """
    is_checked = answers != UNCHECKED
    is_wrong = is_checked & (answers != labels)
    rows = sampled(plan, answers)
    sizes = np.bincount(plan.stratum)
    checks = np.bincount(plan.stratum[rows], minlength=len(sizes))
    wrong = np.bincount(plan.stratum[rows], is_wrong[rows], len(sizes))

    def quantile(level: float, prior_wrong: float, prior_right: float) -> float:
        rates = random.beta(wrong + prior_wrong, checks - wrong + prior_right, (DRAWS, len(sizes)))
        return np.quantile(wrong.sum() + random.binomial(sizes - checks, rates).sum(axis=1), level)

    suspected = np.bincount(plan.stratum, p_wrong)  # stands in for a stratum that has no answer yet
    total = np.where(checks > 0, sizes * wrong / np.maximum(checks, 1), suspected).sum()
    low = min(total, quantile(0.025, *PRIOR))
    high = max(total, quantile(0.975, *PRIOR[::-1]))
    known_wrong = is_wrong.sum()
    shares = np.clip([total, low, high], known_wrong, known_wrong + np.sum(~is_checked)) / len(labels)
    return Rate(float(shares[0]), float(shares[1]), float(shares[2]), len(rows), int(wrong.sum()))
