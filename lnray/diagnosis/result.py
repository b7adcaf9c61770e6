"""What `lnray.diagnose` returns: how it takes answers, and which it asks for. `members/` has its findings."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from lnray.diagnosis import cautions
from lnray.diagnosis.checks.agenda import MOST_AUDIT_SHARE, Agenda, audit_share, rows_by_benefit
from lnray.diagnosis.checks.answers import UNCHECKED, as_answers, is_decided, refuse_unclear_index
from lnray.diagnosis.checks.correction import classes_of, learned_chances, outcomes_of, teaching_rows
from lnray.diagnosis.checks.likeness import Likeness
from lnray.diagnosis.checks.queue import AuditQueue, draw_queue, lengthened, sampled_rows
from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.members.odd_rows import OddRows
from lnray.diagnosis.members.state import QUEUE_STREAM
from lnray.diagnosis.models.evidence import Evidence, doubt
from lnray.diagnosis.models.unlabelled import UNLABELLED
from lnray.errors import InputError

NEARLY_ALL = 0.8
"""Answers follow a proposal of rows if they are for this share of its first rows. Others were picked by hand."""


@dataclass(frozen=True, repr=False)
class Diagnosis(OddRows):
    """Which labels look wrong, each row's best label, and the shape of the noise.

    `lnray.diagnose` makes one. It never changes: `audited` returns a new one. Arrays are in the order of the data, and
    a row is named by its position from 0. Members that are not listed here are for lnray's own use.

    Attributes
    ----------
    corrected, confidence, decided_by : ndarray of shape (n_samples,)
        Each row's label in the corrected table, the chance that it is right, and where it comes from.
    suggested : ndarray of shape (n_samples,)
        Each row's likeliest label, whether or not checks support it yet.
    p_wrong : ndarray of shape (n_samples,)
        The probability that each given label is wrong.
    beliefs : ndarray of shape (n_samples, n_classes)
        The probability of each true class, with a column for each class of `joint`.
    rows, joint, classes : DataFrame
        The rows by suspicion, the shares of true classes and given labels, and the noise in each class.
    confusions, class_counts : DataFrame
        After an audit, which classes are taken for which; and each class's rows before and after the correction.
    annotators : DataFrame or None
        With votes, how good each annotator is.
    conflicting_copies, outliers : DataFrame
        The copies that have different labels, and the rows that are like no other.
    disputed : float
        The share of the labels that are not their row's suggested label.
    to_check, to_fix : ndarray of int
        The rows of the audit; and all rows without an answer, the most useful to check first.
    rate, rate_low, rate_high : float or None
        After an audit, the share of wrong labels and its 95% interval.
    errors_left, errors_left_low, errors_left_high : float or None
        After an audit, about how many of the corrected labels are wrong, and its 95% interval.
    errors_lie : {"near", "far", "neither"} or None
        After an audit, whether the errors lie near class boundaries.
    audit : Audit or None
        The figures behind `rate` and `errors_lie`.
    effective_spread : float or None
        Over how many other classes a class's wrong labels spread.
    weak_inputs : bool
        Whether the inputs barely predict the labels.
    warnings : list of str
        What limits this diagnosis.

    Examples
    --------
    >>> import lnray
    >>> from sklearn.datasets import make_blobs
    >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
    >>> labels = true.copy()
    >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
    >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
    >>> diagnosis
    <Diagnosis of 90 labels: 20.0% of the labels are disputed. The true share of wrong ones may be far higher>
    >>> diagnosis.beliefs.shape
    (90, 3)
    """

    # Making a diagnosis, and adding answers to it

    @classmethod
    def before_checks(
        cls, evidence: Evidence, given_labels: GivenLabels, inputs: np.ndarray, checks: int, seed: int
    ) -> Self:
        """Return the diagnosis that the evidence from these inputs [n, d] gives, with an audit of so many rows."""
        labels = given_labels.labels
        likeness = Likeness(inputs, evidence.predicted, given_labels)
        answers = np.full(len(labels), UNCHECKED)
        no_rows = np.empty(0, np.int64)
        chances = learned_chances(evidence, likeness, labels, answers, no_rows, labels)
        random = np.random.default_rng([seed, QUEUE_STREAM])
        queue = draw_queue(doubt(chances, labels), checks, random, is_eligible=labels != UNLABELLED)
        is_chosen = np.zeros(len(labels), bool)
        return cls(given_labels, evidence, likeness, queue, answers, is_chosen, labels, no_rows, chances, seed)

    def new_queue(self, checks: int, answers: np.ndarray) -> AuditQueue:
        """Draw an audit of the labelled rows that these answers [n] have not decided."""
        is_eligible = self.is_labelled & ~is_decided(answers)
        return draw_queue(self.p_wrong, checks, np.random.default_rng([self.seed, QUEUE_STREAM]), is_eligible)

    def longer_queue(self, queue: AuditQueue, checks: int) -> AuditQueue:
        """Add rows to an audit that was drawn earlier, until it has so many."""
        return lengthened(queue, self.p_wrong, checks, np.random.default_rng([self.seed, QUEUE_STREAM]))

    def audited(self, true_labels: Any) -> Self:
        """Return the diagnosis with a person's answers added to any earlier ones.

        Answers for the rows `to_check`, from the top, give the rate of wrong labels. Answers for other rows never count
        as a sample. All of them mend their rows, and teach the diagnosis about the rows like them. `next_rows` has the
        order in which they help most.

        Parameters
        ----------
        true_labels : dict or Series
            From the position of each checked row to its class, also where the given label is right. An answer may also
            be "can't tell" or "none of these". A Series whose index could be that of the labels is refused.

        Returns
        -------
        Diagnosis
            A new diagnosis, in which the answers have also corrected the beliefs about the other rows.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> audited = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> audited
        <Diagnosis of 90 labels: ...% of the labels are wrong (95% interval ...% to ...%)>
        >>> audited.audited({0: "none of these"}).corrected[:3]
        array([None, 0, 0], dtype=object)
        """
        if isinstance(true_labels, pd.Series) and self.labels_index is not None:
            refuse_unclear_index(true_labels.index, self.labels_index, self.to_check)
        new_answers = as_answers(true_labels, self.class_names, len(self.labels))
        answers = np.where(new_answers == UNCHECKED, self.answers, new_answers)
        is_chosen = self.is_chosen | self._were_proposed((answers != UNCHECKED) & (self.answers == UNCHECKED))
        return self.with_answers(answers, self.queue, is_chosen)

    def with_answers(
        self,
        answers: np.ndarray,
        queue: AuditQueue,
        is_chosen: np.ndarray | None = None,
        labels_when_answered: np.ndarray | None = None,
    ) -> Self:
        """Return the diagnosis with these answers [n] and this audit in place of its own.

        `is_chosen` [n] marks the rows that were asked about where a check helps most. By default, none were.
        `labels_when_answered` [n] are those that the person saw. By default, the audit was drawn for them.
        """
        if is_chosen is None:
            is_chosen = np.zeros(len(answers), bool)
        if labels_when_answered is None:
            labels_when_answered = queue.labels_when_drawn(self.labels)
        labels_when_answered = np.where(is_decided(answers), labels_when_answered, self.labels)
        is_chosen = is_chosen & (answers != UNCHECKED)
        is_asked = is_chosen.copy()
        is_asked[sampled_rows(queue, answers)] = True
        teaching = teaching_rows(labels_when_answered, answers, is_asked)
        chances = learned_chances(self.evidence, self.likeness, self.labels, answers, teaching, labels_when_answered)
        return replace(
            self,
            queue=queue,
            answers=answers,
            is_chosen=is_chosen,
            labels_when_answered=labels_when_answered,
            teaching=teaching,
            held_out_chances=chances,
        )

    def _were_proposed(self, is_new: np.ndarray) -> np.ndarray:
        """Tell which of the newly answered rows [n] this diagnosis has proposed, in `next_rows` or in `to_fix`."""
        count = int(is_new.sum())
        questions = self.agenda.next_questions(self.answers, count)
        is_for_audit = np.zeros(len(is_new), bool)
        is_for_audit[list(questions)] = list(questions.values())
        is_proposed = np.zeros(len(is_new), bool)
        for proposal in (list(questions), self.to_fix[:count]):
            if is_new[proposal].sum() >= NEARLY_ALL * count:
                is_proposed[proposal] = True
        is_for_audit[sampled_rows(self.queue, np.where(is_new, 0, self.answers))] = True
        return is_new & is_proposed & ~is_for_audit

    # What to check

    def next_rows(self, count: int) -> np.ndarray:
        """Return the rows that the review page would ask about next.

        The first 30 are the audit's. After that, most are the rows where a check helps most, and the others keep the
        rate valid. The choice improves with every answer, so ask for a few at a time and pass them to `audited`.

        Parameters
        ----------
        count : int
            How many rows to return.

        Returns
        -------
        ndarray of int
            The positions of rows without an answer, in order. They are fewer than `count` if fewer are left.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> for _ in range(4):
        ...     diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.next_rows(10)})
        >>> bool((diagnosis.corrected == true).mean() > 0.95)
        True
        """
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 0:
            raise InputError(f"count must be a whole number of at least 0, not {count!r}")
        return np.array(list(self.agenda.next_questions(self.answers, int(count))), np.int64)

    def gain_of_checks(self, count: int = 100) -> float | None:
        """Return about how many of the corrected table's wrong labels so many more checks would mend.

        Parameters
        ----------
        count : int, default=100
            The number of further checks, in the order of `next_rows`.

        Returns
        -------
        float or None
            A rough forecast: the wrong labels that are expected among those rows, and those that they would mend by
            teaching, if each doubling of the answers teaches as much as the last.
            It is None when `errors_left` is.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.gain_of_checks(10) <= diagnosis.errors_left
        True
        """
        rows = self.next_rows(count)
        if self.errors_left is None:
            return None
        by_answers = np.sum(1 - self.confidence[rows])
        doublings = np.log2(1 + len(rows) / max(len(self.teaching), 1))
        by_teaching = doublings * self._gain_of_last_doubling
        return float(min(by_answers + by_teaching, self.errors_left))

    @cached_property
    def _gain_of_last_doubling(self) -> float:
        """Return how many more of the unchecked rows are expected to be wrong if only half the answers teach."""
        is_open = ~is_decided(self.answers)
        if not (self.is_changed & is_open).any():  # so far, the checks support nothing that they have taught
            return 0.0
        half = self.teaching[::2]
        chances = learned_chances(
            self.evidence, self.likeness, self.labels, self.answers, half, self.labels_when_answered
        )
        likeliest_by_half = classes_of(chances.argmax(axis=1), len(self.class_names))
        return float(np.sum((self.held_out_chances.max(axis=1) - self.held_out_chance_of(likeliest_by_half))[is_open]))

    @property
    def to_check(self) -> np.ndarray:
        """Return the rows of the audit, in the order in which to check them.

        Returns
        -------
        ndarray of int
            The positions of a stratified random sample. Any first part of it is a fair sample too.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> len(diagnosis.to_check)
        40
        """
        return self.queue.rows

    @cached_property
    def to_fix(self) -> np.ndarray:
        """Return all rows without an answer, the most useful to check first.

        Returns
        -------
        ndarray of int
            Positions, from the row whose corrected label is least sure. The audit's rows come last, so that mending
            labels leaves its sample fair.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> mended = diagnosis.audited({row: true[row] for row in diagnosis.to_fix[:10]})
        >>> len(mended.to_fix)
        80
        """
        rows = self.agenda.by_benefit
        rows = rows[self.answers[rows] == UNCHECKED]
        return rows[np.argsort(np.isin(rows, self.queue.rows), kind="stable")]

    @cached_property
    def agenda(self) -> Agenda:
        """Return the order of a review, for lnray's own use."""
        share = audit_share(self.queue, self.held_out_p_wrong) if self.is_audit_as_drawn else MOST_AUDIT_SHARE
        by_benefit = rows_by_benefit(self.chances, outcomes_of(self.best, len(self.class_names)))
        return Agenda(self.queue, by_benefit, share)

    # What limits the diagnosis

    @property
    def weak_inputs(self) -> bool:
        """Tell whether the inputs barely predict the labels.

        Returns
        -------
        bool
            True if they explain under 5% of the labels' entropy. Then only votes and answers dispute a label.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis.weak_inputs
        False
        """
        return self.evidence.is_weak

    @property
    def warnings(self) -> list[str]:
        """Return what limits this diagnosis, such as weak inputs or answers that are no fair sample.

        Returns
        -------
        list of str
            Whole sentences, as the diagnosis's page shows them.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> lnray.diagnose(labels, 0 * inputs).warnings[0]
        'The inputs barely predict the labels: ...'
        """
        about_inputs = cautions.about_inputs(self.evidence, self.given_labels, self.has_verdict)
        about_answers = cautions.about_answers(self.queue, self.labels, self.answers, self.is_chosen)
        return about_inputs + about_answers

    def __repr__(self) -> str:
        return f"<Diagnosis of {len(self.labels):,} labels: {describe_rate(self)}>"


def describe_rate(diagnosis: Diagnosis) -> str:
    """Say how many labels are wrong, or else why that is not known. The words have no capital and no full stop."""
    if not diagnosis.audit:
        return f"{diagnosis.disputed:.1%} of the labels are disputed. The true share of wrong ones may be far higher"
    rate = diagnosis.audit.rate
    if not rate.is_telling:
        return f"too few checks for a verdict: {rate.low:.0%} to {rate.high:.0%} of the labels may be wrong"
    return f"{rate.estimate:.1%} of the labels are wrong (95% interval {rate.low:.1%} to {rate.high:.1%})"
