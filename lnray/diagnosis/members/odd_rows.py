"""The rows that a diagnosis lists whatever the models say of their labels."""

import numpy as np
import pandas as pd

from lnray.diagnosis.members.noise import NoiseAccount


class OddRows(NoiseAccount):
    """The members of a diagnosis that list its oddities."""

    @property
    def conflicting_copies(self) -> pd.DataFrame:
        """Return a table of the rows that are copies or near-copies of each other, and have different labels.

        Returns
        -------
        DataFrame
            Each such row's `set` (a number that its copies share), `index` (its position), `given_label` and
            `corrected_label`. Rows that are equal by chance, as in a table of a few yes-or-no columns, are no copies.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, labels = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> inputs[89] = inputs[0]
        >>> lnray.diagnose(labels, inputs).conflicting_copies
           set  index  given_label  corrected_label
        0    0      0            0                0
        1    0     89            2                2
        """
        table = self._table_of(self.oddities.copy_rows)
        table.insert(0, "set", self.oddities.copy_sets)
        return table

    @property
    def outliers(self) -> pd.DataFrame:
        """Return a table of the rows that are like no other, the most remote first.

        They may be damaged, or of none of the classes. Ordinary data has none, and at most 500 are listed.

        Returns
        -------
        DataFrame
            Each such row's `index` (its position), `given_label`, `corrected_label` and `remoteness`: its mean distance
            to the ten nearest rows, as a multiple of the usual distance between any two.

        Examples
        --------
        >>> import lnray
        >>> from sklearn.datasets import make_blobs
        >>> inputs, labels = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
        >>> inputs[7] *= 10
        >>> lnray.diagnose(labels, inputs).outliers["index"].tolist()
        [7]
        """
        return self._table_of(self.oddities.outlier_rows).assign(remoteness=self.oddities.remoteness)

    def _table_of(self, rows: np.ndarray) -> pd.DataFrame:
        """Return these rows' positions, and their labels before and after the correction."""
        given_labels = self.given_labels.values_of(self.labels[rows])
        corrected_labels = self.given_labels.values_of(self.best[rows])
        return pd.DataFrame({"index": rows, "given_label": given_labels, "corrected_label": corrected_labels})
