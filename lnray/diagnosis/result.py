"""`lnray.diagnose`, and what it returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from lnray.data.conversion import as_labels, as_numbers
from lnray.data.labels import encode
from lnray.data.samples import check_size
from lnray.diagnosis import audit, shape
from lnray.diagnosis.answers import as_answers
from lnray.diagnosis.correction import corrected_beliefs
from lnray.diagnosis.estimate import FEWEST_ROWS, Evidence, cautious_beliefs, joint_of, weigh_evidence
from lnray.errors import InputError, listing
from lnray.features.file import as_probabilities

MODEST_SKILL = 0.5
"""Models that are less than this far from naming the commonest class to guessing every label get a warning."""


@dataclass(frozen=True)
class Audit:
    """answers [n]: true classes, or UNCHECKED."""

    answers: np.ndarray
    rate: audit.Rate
    location: shape.Location | None


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """How noisy the labels are, and in what shape. docs/diagnosis.md lists the attributes that are public."""

    labels: np.ndarray
    """[n]: class numbers."""
    class_names: tuple[str, ...]
    class_values: np.ndarray
    """[c]: the classes in the user's own values."""
    evidence: Evidence
    beliefs: np.ndarray
    """[n, c]: p(true class | all that is known)."""
    plan: audit.Plan
    seed: int
    audit: Audit | None = None

    @classmethod
    def of(
        cls, evidence: Evidence, labels: np.ndarray, names: tuple[str, ...], values: np.ndarray, checks: int, seed: int
    ) -> Self:
        beliefs = cautious_beliefs(evidence, labels)
        plan = audit.plan_audit(_doubt(beliefs, labels), checks, np.random.default_rng([seed, 1]))
        return cls(labels, names, values, evidence, beliefs, plan, seed)

    def with_checks(self, checks: int) -> Self:
        return self.of(self.evidence, self.labels, self.class_names, self.class_values, checks, self.seed)

    def audited(self, true_labels: Any) -> Self:
        """The diagnosis corrected by `true_labels`: a dict or a Series from rows of `to_check` to their classes."""
        answers = as_answers(true_labels, self.class_names, len(self.labels))
        rows = audit.sampled(self.plan, answers)
        if not len(rows):
            raise InputError("none of the answered rows is among those drawn for checking, so they give no rate")
        random = np.random.default_rng([self.seed, 2])
        before = cautious_beliefs(self.evidence, self.labels)
        rate = audit.audited_rate(self.plan, self.labels, answers, _doubt(before, self.labels), random)
        location = None
        if not self.weak_inputs:
            weights = audit.sampling_weights(self.plan, rows)
            nearness = self.evidence.nearness[rows]
            location = shape.locate_errors(nearness, self.labels[rows], answers[rows], weights, random)
        looks_like = self.evidence.nearness.argmax(axis=1)
        beliefs = corrected_beliefs(before, self.labels, looks_like, answers, rows, rate.estimate)
        return replace(self, beliefs=beliefs, audit=Audit(answers, rate, location))

    @property
    def to_check(self) -> np.ndarray:
        """The rows to audit, in order. Any first part of them is a fair sample too."""
        return self.plan.queue

    @property
    def weak_inputs(self) -> bool:
        """Whether the inputs barely predict the labels."""
        return self.evidence.is_weak

    @property
    def modest_inputs(self) -> bool:
        """Whether models miss so many labels that hard rows may pass for wrong ones."""
        return self.weak_inputs or 1 - self.evidence.agreement > (1 - MODEST_SKILL) * (1 - self._commonest_share)

    @property
    def _commonest_share(self) -> float:
        return np.bincount(self.labels).max() / len(self.labels)

    @cached_property
    def p_wrong(self) -> np.ndarray:
        """[n], in the order of the labels."""
        return _doubt(self.beliefs, self.labels)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Every row, the most suspect first. A label that is likelier wrong than right gets the best other class."""
        others = np.where(self.labels[:, None] == np.arange(len(self.class_names)), -1, self.beliefs)
        suggested = np.where(self.p_wrong > 0.5, others.argmax(axis=1), self.labels)
        order = np.argsort(-self.p_wrong, kind="stable")
        return pd.DataFrame(
            {
                "index": order,
                "given_label": self.class_values[self.labels[order]],
                "suggested_label": self.class_values[suggested[order]],
                "p_wrong": self.p_wrong[order],
            }
        )

    @cached_property
    def joint(self) -> pd.DataFrame:
        """The shares of all rows, with true classes down and given labels across."""
        index = pd.Index(self.class_values, name="true_label")
        return pd.DataFrame(joint_of(self.beliefs, self.labels), index, index.rename("given_label"))

    @property
    def rate(self) -> float | None:
        """The share of wrong labels. It is rough without an audit, and None if the inputs are also weak."""
        if self.audit:
            return self.audit.rate.estimate
        return None if self.weak_inputs else float(self.p_wrong.mean())

    @property
    def rate_low(self) -> float | None:
        return self.audit.rate.low if self.audit else None

    @property
    def rate_high(self) -> float | None:
        return self.audit.rate.high if self.audit else None

    @property
    def errors_lie(self) -> str | None:
        """Whether the audited errors are "near" class boundaries, "far" from them, or "neither". None if unknown."""
        return self.audit.location.verdict if self.audit and self.audit.location else None

    @property
    def effective_spread(self) -> float | None:
        if self.rate is None or self.rate * len(self.labels) < 0.5:
            return None
        return shape.effective_spread(self.joint.to_numpy())

    @cached_property
    def classes(self) -> pd.DataFrame:
        """For each class: its flip rate, what it is most mistaken for, and its distance from tipping."""
        is_unjudged = self.evidence.is_rare | (self.rate is None)
        return shape.class_table(self.joint.to_numpy(), len(self.labels), self.class_values, is_unjudged)

    @property
    def warnings(self) -> list[str]:
        """What limits this diagnosis, in sentences."""
        return self._input_warnings() + self._audit_warnings()

    def _input_warnings(self) -> list[str]:
        found = []
        skill = (
            f"guess {self.evidence.agreement:.0%} of them, and always naming the commonest class gets "
            f"{self._commonest_share:.0%}"
        )
        if self.weak_inputs:
            found.append(
                f"The inputs barely predict the labels: models {skill}. Either the inputs say little or the labels "
                "are close to random, so the ranking is weak and only a checked row is certain."
            )
        elif self.modest_inputs and not self.audit:
            found.append(
                f"The labels are hard to predict: models {skill}. If that is the inputs' fault and not the labels', "
                "many suspects are merely hard rows, and the rough rate is too high."
            )
        if rare := [f'"{self.class_names[k]}"' for k in np.flatnonzero(self.evidence.is_rare)]:
            found.append(
                f"Classes with under {FEWEST_ROWS} rows, or all in one group, can't be judged by the models, which "
                f"keep their p_wrong under 0.5: {listing(rare)}."
            )
        return found

    def _audit_warnings(self) -> list[str]:
        if not self.audit:
            return []
        found = []
        rate, answers = self.audit.rate, self.audit.answers
        if rate.wrong == rate.checks < len(self.to_check):
            found.append(
                "Every answer differs from its given label. If you left the right labels empty, fill them in: an "
                "empty cell counts as unchecked, and this rate is then far too high."
            )
        if audit.is_lopsided(self.plan, self.labels, answers):
            found.append(
                "The answers favour some given labels or some part of the data, as when a sheet is sorted and then "
                "half filled in. The rate may be biased until the other rows are checked."
            )
        if extra := np.sum(answers != audit.UNCHECKED) - rate.checks:
            found.append(f"Answers for rows that were not drawn for checking ({extra:,}) correct only those rows.")
        answered = self.plan.stratum[audit.sampled(self.plan, answers)]
        if (unseen := np.mean(~np.isin(self.plan.stratum, answered))) > 0.01:
            found.append(f"For {unseen:.0%} of the data, no row of like suspicion is checked yet. Check more rows.")
        return found

    def __repr__(self) -> str:
        return f"<Diagnosis of {len(self.labels):,} labels: {describe_rate(self)}>"


def describe_rate(diagnosis: Diagnosis) -> str:
    if diagnosis.audit:
        rate = diagnosis.audit.rate
        return f"{rate.estimate:.1%} of the labels are wrong (95% interval {rate.low:.1%} to {rate.high:.1%})"
    if diagnosis.rate is None:
        return "the share of wrong labels can't be estimated without an audit"
    share = f"about {diagnosis.rate:.0%}" if diagnosis.rate >= 0.01 else "under 1%"
    return f"{share} of the labels look wrong (a rough estimate)"


def _doubt(beliefs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """1 − the belief in each label, summed over the other classes so that tiny doubts keep their order."""
    is_other = labels[:, None] != np.arange(beliefs.shape[1])
    others = np.sum(beliefs, axis=1, where=is_other, dtype=np.float64)
    return others / (others + beliefs[np.arange(len(labels)), labels])


def diagnose(
    labels: Any, inputs: Any = None, *, probabilities: Any = None, groups: Any = None, checks: int = 200, seed: int = 0
) -> Diagnosis:
    """Estimate which of `labels` are wrong, how many, and in what shape.

    `inputs` are numbers or embeddings, with a row for each label. `probabilities` come from a model of your own that
    has not seen the row, with a column for each class in sorted order. Give either or both. Rows with one value of
    `groups` are not judged by each other. `checks` rows are drawn for an audit: see `to_check` and `audited`.
    """
    for name, value, least in (("checks", checks, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if inputs is None and probabilities is None:
        raise InputError("give inputs, probabilities or both")
    codes, names = encode(labels)
    if inputs is not None:
        inputs = _one_for_each(as_numbers(inputs, "inputs"), codes, "inputs").reshape(len(codes), -1)
    if probabilities is not None:
        probabilities = _one_for_each(as_probabilities(probabilities, names), codes, "probabilities")
    if groups is not None:
        groups = pd.factorize(_one_for_each(np.asarray(groups), codes, "groups").ravel())[0]
        if len(groups) != len(codes) or groups.min() < 0:
            raise InputError("groups must hold one value for each label, and none may be missing")
    check_size(len(codes), 1 if inputs is None else inputs.shape[1], classes=len(names))
    evidence = weigh_evidence(codes, inputs, len(names), seed, probabilities=probabilities, groups=groups)
    values = as_labels(labels)[np.unique(codes, return_index=True)[1]]
    return Diagnosis.of(evidence, codes, names, values, checks, seed)


def _one_for_each(array: np.ndarray, labels: np.ndarray, what: str) -> np.ndarray:
    if array.shape[:1] != labels.shape or not array.size:
        raise InputError(f"{what} must have a row for each of {len(labels):,} labels, not shape {array.shape}")
    return array
