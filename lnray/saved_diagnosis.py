"""`load_diagnosis`: from a diagnosis's folder to the user's corrected table, and to a model."""

import os
import warnings
from dataclasses import astuple, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lnray.diagnosis.accuracy import Accuracy
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError
from lnray.review.loading import FolderContents, load_folder
from lnray.review.outputs.corrected import added_columns
from lnray.review.predictions import compare_models

if TYPE_CHECKING:
    from lnray.classifier import Classifier


@dataclass(frozen=True, repr=False)
class SavedDiagnosis(Diagnosis):
    """The diagnosis of a folder, as `load_diagnosis` returns it.

    It has all the members of a `Diagnosis`, and also knows the data. Answers that you add with `audited` reach its
    `table` and its `train`, but not the folder.

    Attributes
    ----------
    table : DataFrame
        Your own cells, with `corrected_label`, `suggested_label`, `confidence` and `decided_by`.
    accuracies : DataFrame
        The true accuracy of each model that `--predictions` named.

    Examples
    --------
    >>> import lnray
    >>> from lnray.cli import app
    >>> from sklearn.datasets import load_iris
    >>> from typer.testing import CliRunner
    >>> flowers = load_iris(as_frame=True).frame
    >>> flowers.to_csv("iris.csv", index=False)
    >>> _ = CliRunner().invoke(app, "diagnose iris.csv --label target")  # as in a shell
    >>> lnray.load_diagnosis("diagnosis").audited({0: 2}).table.corrected_label[:3].tolist()
    [2, 0, 0]
    """

    contents: FolderContents = field(kw_only=True)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Return your own cells, unchanged, and four columns more.

        There is a row for each row of the diagnosis, in its order. A text file's column holds numbers only if all its
        cells are plain ones, so 007 stays text. Images and arrays have each row's `file` or `index`, and its `label`.

        Returns
        -------
        DataFrame
            Your columns, and then `corrected_label`, `suggested_label`, `confidence` and `decided_by`. The labels are
            written as in your column of labels. One that is missing means "none of these".
        """
        cells = self.contents.cells
        added = added_columns(self).set_axis(cells.index)
        return cells.assign(**{name: column.array for name, column in added.items()})

    @cached_property
    def accuracies(self) -> pd.DataFrame:
        """Return the true accuracy of each model that `--predictions` named. `accuracy_of` takes any other.

        Returns
        -------
        DataFrame
            It has a row for each such column. `estimate`, `low` and `high` are NaN until the audit has 30 checks, and
            `on_given_labels` is the accuracy if the given labels were all right.
        """
        accuracies = compare_models(self, self.contents.predictions).accuracies
        names = [member.name for member in fields(Accuracy)]
        return pd.DataFrame(map(astuple, accuracies.values()), list(accuracies), names, dtype=float)

    @property
    def warnings(self) -> list[str]:
        """Return what limits this diagnosis, and what may surprise you in its data or its answers."""
        return [*self.contents.surprises, *super().warnings, *self.contents.notes]

    def train(self, **options: Any) -> "Classifier":
        """Train a classifier on all that is known: the labels, any votes, your answers and what those taught.

        It learns from the diagnosis's belief in each class. Rows of none of the classes are left out, and so are
        separate test rows.

        Parameters
        ----------
        **options
            The `method`, `model`, `train` and `seed` of a `Classifier`. A method other than the default learns from the
            corrected labels.

        Returns
        -------
        Classifier
            It is fitted, and can be pickled. It takes new rows as you have them: a DataFrame with your columns, of
            which it picks its inputs; a list of texts; images, their files or their folder; or a file like the
            dataset's.

        Examples
        --------
        >>> import lnray
        >>> from lnray.cli import app
        >>> from sklearn.datasets import load_iris
        >>> from typer.testing import CliRunner
        >>> flowers = load_iris(as_frame=True).frame
        >>> flowers.to_csv("iris.csv", index=False)
        >>> _ = CliRunner().invoke(app, "diagnose iris.csv --label target")  # as in a shell
        >>> model = lnray.load_diagnosis("diagnosis").train()
        >>> model.predict(flowers.head(3)).tolist()
        [0, 0, 0]
        """
        from lnray.diagnosed_classifier import train_on_diagnosis  # it loads torch, which `table` doesn't need

        return train_on_diagnosis(self, self.contents.judged, options)


def load_diagnosis(folder: str | os.PathLike[str]) -> SavedDiagnosis:
    """Return the diagnosis in a folder that `lnray diagnose` wrote, with all its answers.

    That includes the answers in a sheet or a corrected table that you have saved since. The data is read again from
    where it was, and the folder is left as it is. If the data has changed, a warning says how, and the answers follow
    their rows.

    Parameters
    ----------
    folder : str or path
        The folder that has the diagnosis's index.html.

    Returns
    -------
    SavedDiagnosis
        A diagnosis that also has your corrected `table`, and can `train` a model.

    Raises
    ------
    InputError
        If the folder has no diagnosis, or its data has moved or has none of the earlier rows.

    Examples
    --------
    >>> import lnray
    >>> from lnray.cli import app
    >>> from sklearn.datasets import load_iris
    >>> from typer.testing import CliRunner
    >>> flowers = load_iris(as_frame=True).frame
    >>> flowers.to_csv("iris.csv", index=False)
    >>> _ = CliRunner().invoke(app, "diagnose iris.csv --label target")  # as in a shell
    >>> diagnosis = lnray.load_diagnosis("diagnosis")
    >>> list(diagnosis.table)[-5:]
    ['target', 'corrected_label', 'suggested_label', 'confidence', 'decided_by']
    """
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"expected the path of a diagnosis's folder, not {folder!r:.80}")
    contents = load_folder(Path(folder).expanduser())
    for surprise in contents.surprises:
        warnings.warn(surprise, stacklevel=2)
    members = {member.name: getattr(contents.diagnosis, member.name) for member in fields(Diagnosis)}
    if not contents.cells.index.equals(pd.RangeIndex(len(contents.cells))):  # a Parquet file has saved its own
        members["labels_index"] = contents.cells.index
    return SavedDiagnosis(**members, contents=contents)
