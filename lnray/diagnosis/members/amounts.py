"""A diagnosis's estimates of how many labels are wrong, and of how good a model truly is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lnray.diagnosis import shape
from lnray.diagnosis.accuracy import Accuracy, predicted_classes
from lnray.diagnosis.checks.answers import is_decided
from lnray.diagnosis.checks.calibration import Term, calibrated
from lnray.diagnosis.checks.correction import classes_of
from lnray.diagnosis.checks.queue import sampled_rows
from lnray.diagnosis.checks.rate import FEWEST_CHECKS, AuditedRate, audited_rate, sampling_weights
from lnray.diagnosis.checks.totals import AuditWeights, Total
from lnray.diagnosis.members.each_row import EachRow
from lnray.diagnosis.members.state import INTERVAL_STREAM, LOCATION_STREAM
from lnray.diagnosis.models.evidence import cautious_beliefs, doubt
from lnray.errors import InputError

FILLED_IN_LEEWAY = 2.0
"""The audit has no rows without a label. So their errors may be so many times more, or fewer, than is expected."""


@dataclass(frozen=True)
class Audit:
    """What a person's answers for the rows `to_check` have shown.

    Attributes
    ----------
    rate : AuditedRate
        The share of wrong labels, with its interval and the number of checks behind it.
    location : ErrorLocation or None
        How many of the wrong labels lie near a class boundary. It is None if the inputs are weak, or the answers show
        fewer than ten wrong or ten right labels.

    Examples
    --------
    >>> import lnray
    >>> from sklearn.datasets import make_blobs
    >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
    >>> labels = true.copy()
    >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
    >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
    >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
    >>> diagnosis.audit.rate.checks
    40
    """

    rate: AuditedRate
    location: shape.ErrorLocation | None


class Amounts(EachRow):
    """The members of a diagnosis that count over all rows."""

    @property
    def disputed(self) -> float:
        """Return the share of the labels that are not their row's `suggested` label.

        Returns
        -------
        float
            A share of the labelled rows. It is no rate of wrong labels, since systematic errors are not disputed.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis.disputed
        0.2
        """
        return float(np.mean(self.is_disputed[self.is_labelled]))

    @property
    def rate(self) -> float | None:
        """Return the share of the labels that are wrong.

        Returns
        -------
        float or None
            The audit's estimate. It is None until a row of the audit has been decided.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> round(diagnosis.rate, 1)
        0.2
        """
        return self.audit.rate.estimate if self.audit else None

    @property
    def rate_low(self) -> float | None:
        """Return the lower end of the 95% interval for `rate`.

        Returns
        -------
        float or None
            A share, for which "can't tell" counts as a right label. It is None without an audit.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.rate_low <= diagnosis.rate
        True
        """
        return self.audit.rate.low if self.audit else None

    @property
    def rate_high(self) -> float | None:
        """Return the upper end of the 95% interval for `rate`.

        Returns
        -------
        float or None
            A share, for which "can't tell" counts as a wrong label. It is None without an audit.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.rate_high >= diagnosis.rate
        True
        """
        return self.audit.rate.high if self.audit else None

    @property
    def errors_left(self) -> float | None:
        """Return about how many of the corrected labels are wrong.

        Returns
        -------
        float or None
            A number of rows. It is None until the audit has at least 30 checks, or all rows have one.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.errors_left < 5
        True
        """
        return self._errors_left.estimate if self.has_verdict else None

    @property
    def errors_left_low(self) -> float | None:
        """Return the lower end of the 95% interval for `errors_left`.

        Returns
        -------
        float or None
            A number of rows. It is None when `errors_left` is.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.errors_left_low <= diagnosis.errors_left
        True
        """
        return self._errors_left.low if self.has_verdict else None

    @property
    def errors_left_high(self) -> float | None:
        """Return the upper end of the 95% interval for `errors_left`.

        Returns
        -------
        float or None
            A number of rows. It is None when `errors_left` is.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.errors_left_high >= diagnosis.errors_left
        True
        """
        return self._errors_left.high if self.has_verdict else None

    def accuracy_of(self, predictions: Any) -> Accuracy:
        """Estimate a model's accuracy on the true labels, from the checks.

        It is the accuracy on the rows that have a given label. The model must not have learned from the answers.

        Parameters
        ----------
        predictions : array-like of shape (n_samples,)
            The class that the model names for each row, in the order of the data.

        Returns
        -------
        Accuracy
            The `estimate`, and the ends `low` and `high` of its 95% interval.

        Raises
        ------
        InputError
            If the audit has too few checks, or a prediction is missing or no class.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> accuracy = diagnosis.accuracy_of(labels)  # a model that repeats the given labels
        >>> accuracy.on_given_labels, accuracy.low <= 0.8 <= accuracy.high
        (1.0, True)
        """
        predicted = self._predicted_classes(predictions)
        rows = np.flatnonzero(self.is_labelled)
        is_right = predicted == self.answers
        total = self.survey.total(rows, is_right[rows], self._chance_of_being_right(predicted)[rows])
        on_given_labels = np.mean((predicted == self.labels)[rows])
        estimate, low, high = (count / len(rows) for count in total)
        return Accuracy(estimate, low, high, float(on_given_labels))

    def accuracy_difference(self, predictions: Any, other_predictions: Any) -> Accuracy:
        """Estimate by how much one model is more accurate than another on the true labels.

        Only the rows on which they disagree count, so this is sharper than comparing two intervals of `accuracy_of`.

        Parameters
        ----------
        predictions, other_predictions : array-like of shape (n_samples,)
            The class that each model names for each row, in the order of the data.

        Returns
        -------
        Accuracy
            The first model's accuracy less the other's. The first is clearly better if `low` is above 0.

        Raises
        ------
        InputError
            If the audit has too few checks, or a prediction is missing or no class.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> difference = diagnosis.accuracy_difference(true, labels)
        >>> difference.on_given_labels, difference.low > 0
        (-0.2, True)
        """
        first, second = self._predicted_classes(predictions), self._predicted_classes(other_predictions)
        rows = np.flatnonzero(self.is_labelled & (first != second))
        teaching = np.intersect1d(self.teaching, rows)
        p_first, p_second = self._chances_of_being_right([first, second], teaching)[rows, :2].T

        def lead_on(labels: np.ndarray) -> np.ndarray:
            return (first == labels)[rows].astype(int) - (second == labels)[rows]

        total = self.survey.total(rows, lead_on(self.answers), p_first, p_second)
        counts = [*total, float(lead_on(self.labels).sum())]
        return Accuracy(*(count / self.labelled_count for count in counts))

    # For lnray's own use

    @cached_property
    def audit(self) -> Audit | None:
        """Return the figures behind `rate` and `errors_lie`, or None until a row of the audit has been decided."""
        sampled = sampled_rows(self.queue, self.answers)
        if not is_decided(self.answers[sampled]).any():
            return None
        return Audit(self._audited_rate(), self._error_location(sampled[self.answers[sampled] >= 0]))

    @property
    def has_verdict(self) -> bool:
        """Tell whether there is an audit with enough checks to rely on."""
        return self.audit is not None and self.audit.rate.is_telling

    @cached_property
    def survey(self) -> AuditWeights:
        """Return the part that each row plays in an estimate."""
        return AuditWeights.of(self.queue, self.answers, self.is_chosen, self._held_out_doubts)

    @cached_property
    def held_out_p_wrong(self) -> np.ndarray:
        """Return the chance [n] that each given label is wrong, as if the row had no answer."""
        return doubt(self.held_out_chances, self.labels)

    @property
    def is_audit_as_drawn(self) -> bool:
        """Tell whether the audit's rows are all still in the data, and no label has been mended since it was drawn."""
        is_as_drawn = np.array_equal(self.queue.labels_when_drawn(self.labels), self.labels)
        return is_as_drawn and not self.queue.removed_checks

    @cached_property
    def _held_out_doubts(self) -> np.ndarray:
        """Return the chance [n] that each row's label in the corrected table would be wrong without its answer."""
        return doubt(self.held_out_chances, self.held_out_outcomes)

    def _audited_rate(self) -> AuditedRate:
        """Return the audit's stratified mean. Once rows have been chosen too, what they taught sharpens it."""
        random = np.random.default_rng([self.seed, INTERVAL_STREAM])
        p_wrong_before_checks = doubt(cautious_beliefs(self.evidence, self.labels), self.labels)
        rate = audited_rate(self.queue, self.labels, self.answers, p_wrong_before_checks, random)
        if not (self.is_chosen.any() and self.is_audit_as_drawn and rate.checks >= FEWEST_CHECKS):
            return rate
        rows = np.flatnonzero(self.is_labelled)
        total = self.survey.total(rows, (self.answers != self.labels)[rows], self.held_out_p_wrong[rows])
        estimate, low, high = (count / len(rows) for count in total)
        return replace(rate, estimate=estimate, low=low, high=high)

    def _error_location(self, rows: np.ndarray) -> shape.ErrorLocation | None:
        """Find where the errors among the sampled rows with a class lie, unless the inputs are weak."""
        if self.evidence.is_weak:
            return None
        return shape.locate_errors(
            nearness=self.evidence.nearness[rows],
            labels=self.queue.labels_when_drawn(self.labels)[rows],
            true_classes=self.answers[rows],
            weights=sampling_weights(self.queue, rows),
            random=np.random.default_rng([self.seed, LOCATION_STREAM]),
        )

    @cached_property
    def _errors_left(self) -> Total:
        """Count the wrong labels that the corrected table would have without the rows' own answers, less the known."""
        is_known = is_decided(self.answers)
        would_be_wrong = classes_of(self.held_out_outcomes, len(self.class_names)) != self.answers
        rows = np.flatnonzero(self.is_labelled)
        total = self.survey.total(rows, would_be_wrong[rows], self._held_out_doubts[rows])
        by_audit, low, high = np.subtract(total, np.sum(would_be_wrong & is_known & self.is_labelled))
        # The audit's estimate is unbiased but rough, since few errors are left. The confidences are the reverse.
        by_confidence = self._held_out_doubts[self.is_labelled & ~is_known].sum()
        estimate = np.clip((by_audit + by_confidence) / 2, low, high)

        is_filled_in = ~self.is_labelled & ~is_known
        expected = self._held_out_doubts[is_filled_in].sum()
        filled_in = [expected, expected / FILLED_IN_LEEWAY, min(expected * FILLED_IN_LEEWAY, is_filled_in.sum())]
        return Total(*np.add([estimate, low, high], filled_in).tolist())

    def _predicted_classes(self, predictions: Any) -> np.ndarray:
        """Return a model's predictions as class numbers [n], if there are enough checks to judge them."""
        predicted = predicted_classes(predictions, self.class_names, self.is_labelled, self.labels_index)
        if not self.has_verdict:
            checks = self.audit.rate.checks if self.audit else 0
            raise InputError(f"a model's true accuracy takes {FEWEST_CHECKS} checks of the audit, which has {checks}")
        return predicted

    def _chance_of_being_right(self, predicted: np.ndarray) -> np.ndarray:
        """Return the chance [n] that each of a model's predictions is right."""
        return self._chances_of_being_right([predicted], self.teaching)[:, 0]

    def _chances_of_being_right(self, models: list[np.ndarray], teaching: np.ndarray) -> np.ndarray:
        """Return the chances [n, models + 1] that each model is right, or none, where no two of them agree.

        A model may know more than the diagnosis does, so the chances are fitted to the answers for the `teaching` rows.
        """
        chances = np.column_stack([self.held_out_chance_of(predicted) for predicted in models])
        chances = np.column_stack([chances, (1 - chances.sum(axis=1)).clip(min=0)])
        is_right = np.column_stack([*(predicted == self.answers for predicted in models), np.ones(len(chances), bool)])
        terms = [Term(np.log(chances + 1e-3), usual_weight=1, deviation=0.2)]
        for marks_model in np.eye(len(models), len(models) + 1):
            terms.append(Term(np.broadcast_to(marks_model, chances.shape), usual_weight=0, deviation=1))
        return calibrated(terms, teaching, is_right[teaching].argmax(axis=1))
