"""A diagnosis's account of what went wrong: which classes are taken for which, where, and by whom."""

from functools import cached_property

import numpy as np
import pandas as pd

from lnray.diagnosis import shape
from lnray.diagnosis.checks.answers import is_decided
from lnray.diagnosis.checks.correction import outcomes_of
from lnray.diagnosis.members.amounts import Amounts
from lnray.diagnosis.models.consensus import annotator_table
from lnray.diagnosis.models.evidence import joint_of

_CONFUSION_COLUMNS = ["given_label", "true_label", "rows", "low", "high", "examples", "annotator", "annotator_share"]


class NoiseAccount(Amounts):
    """The members of a diagnosis that describe the noise."""

    @cached_property
    def confusions(self) -> pd.DataFrame:
        """Return a table of the ways in which the labels are wrong, the commonest first.

        Returns
        -------
        DataFrame
            It has a row for each confusion of which a person has checked an example, and none until the audit has 30
            checks. Its columns are:

            - `given_label`, `true_label`: the label that the rows have, and their class. None is "none of these".
            - `rows`, `low`, `high`: about how many such rows there are, and the ends of a 95% interval.
            - `examples`: the positions of those that a person has checked, the most typical first.
            - `annotator`, `annotator_share`: with votes, the annotator or rule that gave most of these rows their wrong
              label, and to which share of them. Without votes, they are None and NaN.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> confusions = diagnosis.confusions.sort_values("given_label")
        >>> confusions.given_label.tolist(), confusions.true_label.tolist()
        ([0, 1, 2], [2, 0, 1])
        """
        entries = []
        if self.has_verdict:
            checked_errors = np.flatnonzero(is_decided(self.answers) & self.is_changed)
            pairs = np.unique(np.column_stack([self.labels, self.answers])[checked_errors], axis=0)
            entries = [self._confusion(given_label, true_class) for given_label, true_class in pairs]
        table = pd.DataFrame(entries, columns=_CONFUSION_COLUMNS, dtype=object)
        table = table.astype({"rows": int, "low": int, "high": int, "annotator_share": float})
        return table.sort_values("rows", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def class_counts(self) -> pd.DataFrame:
        """Return a table of how many rows each class has, before and after the correction.

        Returns
        -------
        DataFrame
            It has a row for each class, and these columns:

            - `given`: how many rows have it as their given label.
            - `corrected`: how many have it in the corrected table. Rows that had no label count too.
            - `estimated`: about how many truly have it, of all rows. It is NaN until the audit has 30 checks.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.class_counts.sum().to_dict()
        {'given': 90..., 'corrected': 90..., 'estimated': ...}
        """
        estimated = self._counts[:-1].sum(axis=1) + self.beliefs[~self.is_labelled].sum(axis=0)
        columns = {
            "given": self._count_classes(self.labels),
            "corrected": self._count_classes(self.best),
            "estimated": estimated.round() if self.has_verdict else np.nan,
        }
        return pd.DataFrame(columns, index=pd.Index(self.given_labels.class_values, name="class"))

    @cached_property
    def joint(self) -> pd.DataFrame:
        """Return the share of the labelled rows that has each true class and each given label.

        Returns
        -------
        DataFrame of shape (n_classes, n_classes)
            True classes go down, and given labels across. The shares sum to 1, less those of the rows that are of no
            class. Without an audit, this is only the models' opinion.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis.joint.round(1)
        given_label    0    1    2
        true_label
        0            0.3  0.1  0.0
        1            0.0  0.3  0.1
        2            0.1  0.0  0.3
        """
        shares = self._counts[:-1] / self.labelled_count
        true_labels = pd.Index(self.given_labels.class_values, name="true_label")
        return pd.DataFrame(shares, index=true_labels, columns=true_labels.rename("given_label"))

    @cached_property
    def classes(self) -> pd.DataFrame:
        """Return a table of the noise in each class.

        Returns
        -------
        DataFrame
            It has a row for each class, with NaN where a class can't be judged, and these columns:

            - `rows`: how many rows have it as their given label.
            - `flip_rate`: the share of the class that has another label.
            - `mistaken_for`, `mistaken_rate`: the likeliest other label, and the share of the class that has it.
            - `effective_spread`: the flip rate over `mistaken_rate`.
            - `distance_from_tipping`: the share with its own label, less `mistaken_rate`. At 0 or below, the class is
              outvoted, and a classifier learns the other label for it.

            Labels alone can't show the two rates or that distance, so those are NaN until the audit has 30 checks.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis.classes.mistaken_for.to_dict()
        {0: 1, 1: 2, 2: 0}
        """
        is_unjudged = self.evidence.is_rare if self.has_shape else np.ones(len(self.class_names), bool)
        class_values = self.given_labels.class_values
        table = shape.class_table(self.joint.to_numpy(), self.labelled_count, class_values, is_unjudged)
        table["rows"] = self._count_classes(self.labels)
        if not self.has_verdict:
            table[["flip_rate", "mistaken_rate", "distance_from_tipping"]] = np.nan
        return table

    @property
    def effective_spread(self) -> float | None:
        """Return over how many other classes a class's wrong labels spread.

        Returns
        -------
        float or None
            All flips over those that go to each class's likeliest other label. It is 1 if each class flips one way, and
            n_classes − 1 for uniform noise. It is None if no label seems wrong, or if the inputs are weak and neither
            votes nor an audit make up for them.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> round(diagnosis.effective_spread)
        1
        """
        joint = self.joint.to_numpy()
        wrong_count = (joint.sum() - joint.trace()) * self.labelled_count
        if self.has_shape and wrong_count >= shape.HALF_A_ROW:
            return shape.effective_spread(joint)
        return None

    @property
    def errors_lie(self) -> str | None:
        """Say whether the errors that the audit found lie near class boundaries or far from them.

        Returns
        -------
        {"near", "far", "neither"} or None
            It is None if that can't be told: the inputs are weak, or the audit has under 30 checks, or under ten wrong
            or ten right labels.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=80)
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.errors_lie
        'neither'
        """
        if self.audit and self.audit.location and self.has_verdict:
            return self.audit.location.verdict
        return None

    @cached_property
    def annotators(self) -> pd.DataFrame | None:
        """Return a table of the annotators, the worst first.

        Returns
        -------
        DataFrame or None
            Each annotator's number of `votes`, their `quality` (the share that is believed right) and their `agreement`
            with the best labels. It is None without votes.

        Examples
        --------
        >>> import pandas as pd
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> votes = pd.DataFrame({"ann": true, "bob": labels, "cyd": true})
        >>> lnray.diagnose(votes=votes, inputs=inputs).annotators.agreement.to_dict()
        {'bob': 0.8, 'ann': 1.0, 'cyd': 1.0}
        """
        votes = self.given_labels.votes
        return None if votes is None else annotator_table(votes, self.beliefs)

    # For lnray's own use

    @property
    def has_shape(self) -> bool:
        """Tell whether the joint rests on anything: on an audit, on votes, or on inputs that predict the labels."""
        return self.has_verdict or self.evidence.by_votes or not self.evidence.is_weak

    @cached_property
    def _chances_at_rate(self) -> np.ndarray:
        """Return the chances [n, c + 1], scaled so that they have the audit's rate. All counts then add up to it."""
        if self.audit is None or not self.has_verdict:
            return self.chances
        is_open = self.is_labelled & ~is_decided(self.answers)
        known_wrong = np.sum(self.is_changed & ~is_open)
        wrong_count = self.audit.rate.estimate * self.labelled_count - known_wrong
        chances = self.chances.astype(np.float64)
        if is_open.any():
            chances[is_open] = shape.scaled_to_wrong_count(chances[is_open], self.labels[is_open], wrong_count)
        return chances

    @cached_property
    def _counts(self) -> np.ndarray:
        """Return the expected rows [c + 1, c], with the true classes and "none of these" down, and labels across."""
        shares = joint_of(self._chances_at_rate[self.is_labelled], self.labels[self.is_labelled])
        return self.labelled_count * shares[:, :-1]

    def _count_classes(self, classes: np.ndarray) -> np.ndarray:
        """Count the rows [c] of each class, among class numbers [n] of which negative ones are no class."""
        return np.bincount(classes[classes >= 0], minlength=len(self.class_names))

    def _confusion(self, given_label: int, true_class: int) -> list[object]:
        """Return the line of `confusions` for the rows of this true class, or NO_CLASS, that have this label."""
        outcome = int(outcomes_of(np.array(true_class), len(self.class_names)))
        rows = np.flatnonzero(self.labels_when_answered == given_label)
        total = self.survey.total(rows, self.answers[rows] == true_class, self.held_out_chances[rows, outcome])
        examples = np.flatnonzero((self.labels == given_label) & (self.answers == true_class))
        examples = examples[np.argsort(-self.held_out_chances[examples, outcome], kind="stable")]
        mended_since = np.sum(self.answers[rows] == true_class) - len(examples)
        count = self._counts[outcome, given_label]
        return [
            *self.given_labels.values_of(np.array([given_label, true_class])).tolist(),
            round(count),
            round(min(total.low - mended_since, count)),
            round(max(total.high - mended_since, count)),
            examples.tolist(),
            *self._main_annotator(given_label, outcome),
        ]

    def _main_annotator(self, given_label: int, outcome: int) -> tuple[object, float]:
        """Return who voted for this label on the most rows of a confusion, and on which share of them."""
        votes = self.given_labels.votes
        if votes is None:
            return None, np.nan
        is_behind_label = (votes.label == given_label) & (self.labels[votes.row] == given_label)
        chances = self._chances_at_rate[votes.row[is_behind_label], outcome]
        rows_of_annotator = np.bincount(votes.annotator[is_behind_label], chances)
        share = rows_of_annotator.max() / self._counts[outcome, given_label]
        return votes.annotator_names[rows_of_annotator.argmax()], min(float(share), 1.0)
