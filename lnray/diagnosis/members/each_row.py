"""What a diagnosis says of each row."""

from functools import cached_property

import numpy as np
import pandas as pd

from lnray.diagnosis.checks.answers import UNSURE, WORDS, is_decided
from lnray.diagnosis.members.state import DiagnosisState
from lnray.diagnosis.models.evidence import doubt


class EachRow(DiagnosisState):
    """The members of a diagnosis that have a value for each row."""

    @property
    def corrected(self) -> np.ndarray:
        """Return each row's label in the corrected table.

        A row has its answer, if it has one. Other labels change only once the answers show that such changes are right,
        so without answers these are the given labels. A row that had no label gets the likeliest.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels, written as you gave them. A row of none of the classes has None.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis.corrected[:6]
        array([1, 0, 0, 0, 0, 1])
        >>> diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.to_check})
        >>> diagnosis.corrected[:6]
        array([0, 0, 0, 0, 0, 0])
        """
        return self.given_labels.values_of(self.best)

    @property
    def suggested(self) -> np.ndarray:
        """Return each row's likeliest label, whether or not checks support it yet.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels, written as you gave them. A row that is likeliest of none of the classes has None.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> labels[:6], diagnosis.suggested[:6]
        (array([1, 0, 0, 0, 0, 1]), array([0, 0, 0, 0, 0, 0]))
        """
        return self.given_labels.values_of(self.likeliest)

    @property
    def confidence(self) -> np.ndarray:
        """Return the chance that each row's `corrected` label is right.

        Returns
        -------
        ndarray of shape (n_samples,)
            Probabilities, which the answers have calibrated. Without answers they are the models' untested guess. A row
            that a person has decided has 1.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> float(diagnosis.audited({0: 0}).confidence[0])
        1.0
        """
        return np.where(is_decided(self.answers), 1.0, self.held_out_chance_of(self.best))

    @property
    def decided_by(self) -> np.ndarray:
        """Return where each row's `corrected` label comes from.

        Returns
        -------
        ndarray of shape (n_samples,)
            "person" for a row's own answer, and "can't tell" if that was the answer. "given" for a label that stays, or
            "votes" if that is the majority's. "model" for one that was changed or filled in.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis.audited({0: 0}).decided_by[:2].tolist()
        ['person', 'given']
        """
        origin_of_label = "given" if self.given_labels.votes is None else "votes"
        conditions = [is_decided(self.answers), self.answers == UNSURE, self.best == self.labels]
        return np.select(conditions, ["person", WORDS[UNSURE], origin_of_label], default="model")

    @property
    def beliefs(self) -> np.ndarray:
        """Return the probability of each true class.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            There is a column for each class of `joint`. What a row lacks to 1 is the chance that it is of none of them.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis.beliefs.shape
        (90, 3)
        """
        return self.chances[:, :-1]

    @cached_property
    def p_wrong(self) -> np.ndarray:
        """Return the probability that each given label is wrong.

        Returns
        -------
        ndarray of shape (n_samples,)
            Probabilities, with NaN for a row that has no label.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> diagnosis.p_wrong[:3] > 0.5
        array([ True, False, False])
        """
        return doubt(self.chances, self.labels)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Return a table of all rows, the most suspect first.

        Returns
        -------
        DataFrame
            Each row's `index` (its position), `given_label`, `suggested_label` and `p_wrong`.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> labels = true.copy()
        >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
        >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
        >>> list(diagnosis.rows)
        ['index', 'given_label', 'suggested_label', 'p_wrong']
        >>> len(diagnosis.rows.query("suggested_label != given_label"))
        18
        """
        order = np.argsort(-self.p_wrong, kind="stable")
        return pd.DataFrame(
            {
                "index": order,
                "given_label": self.given_labels.values_of(self.labels[order]),
                "suggested_label": self.given_labels.values_of(self.likeliest[order]),
                "p_wrong": self.p_wrong[order],
            }
        )
