"""The labels or the votes that a user gives, as class numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lnray.data.conversion import as_labels
from lnray.data.labels import class_name, decode, encode, is_missing, recode
from lnray.data.votes.counting import majority
from lnray.diagnosis.minus_one import MINUS_ONE, is_a_class
from lnray.diagnosis.models.consensus import Votes
from lnray.diagnosis.models.unlabelled import UNLABELLED


@dataclass(frozen=True)
class GivenLabels:
    """The labels that are to be judged.

    A user's [7, None, 3] has the labels [1, UNLABELLED, 0], the class names ("3", "7") and the class values [3, 7].
    The methods take votes as a table with one line for each, and the columns `row`, `annotator` and `label`.
    """

    labels: np.ndarray
    """[n]: class numbers, or UNLABELLED. With votes, a row's label is that of the majority."""
    class_names: tuple[str, ...]
    class_values: np.ndarray
    """[c]: the classes as the user writes them."""
    votes: Votes | None = None

    @classmethod
    def from_labels(cls, labels: Any, merge_spellings: bool | None = None) -> Self:
        """Number a user's labels, which may be of any type and have gaps."""
        values = as_labels(labels)
        is_labelled = ~is_missing(values)
        numbers_of_labelled, class_names = encode(values[is_labelled], merge_spellings)
        numbers = np.full(len(values), UNLABELLED)
        numbers[is_labelled] = numbers_of_labelled

        _, first_of_each_class = np.unique(numbers_of_labelled, return_index=True)
        class_values = values[is_labelled][first_of_each_class]
        are_whole_floats = class_values.dtype.kind == "f" and not (class_values % 1).any()
        if are_whole_floats and not is_labelled.all():  # only the NaN in the gaps has made them floats
            class_values = class_values.astype(np.int64)
        return cls(numbers, class_names, class_values)

    @classmethod
    def from_class_numbers(cls, labels: np.ndarray, class_names: tuple[str, ...]) -> Self:
        """Take labels that a dataset has numbered already."""
        return cls(labels, class_names, _class_values(class_names))

    @classmethod
    def from_votes(cls, votes: pd.DataFrame, row_count: int, merge_spellings: bool | None = None) -> Self:
        """Take every class that has a vote, and give each row the label of its majority."""
        classes = cls.from_labels(votes.label.infer_objects(), merge_spellings)
        unlabelled = cls(np.full(row_count, UNLABELLED), classes.class_names, classes.class_values)
        return unlabelled._relabelled_by(votes)

    def with_votes(self, votes: pd.DataFrame, merge_spellings: bool | None = None) -> Self:
        """Add votes. A row that has none keeps its label, as the vote of an annotator called "given"."""
        labelled_rows = np.flatnonzero(self.labels != UNLABELLED)
        rows_without_vote = np.setdiff1d(labelled_rows, votes.row)
        their_labels = np.array(self.class_names, object)[self.labels[rows_without_vote]]
        labels_as_votes = pd.DataFrame({"row": rows_without_vote, "annotator": "given", "label": their_labels})
        all_votes = pd.concat([votes, labels_as_votes], ignore_index=True)
        voted = self.from_votes(all_votes, len(self.labels), merge_spellings)
        return replace(voted, class_values=_class_values(voted.class_names))

    def _relabelled_by(self, votes: pd.DataFrame) -> Self:
        """Replace all labels and votes. The new votes must be for classes that exist."""
        votes = votes.assign(label=recode(votes.label, self.class_names))
        annotators, annotator_names = pd.factorize(votes.annotator)
        labels_of_voted_rows = majority(votes)[0]
        labels = labels_of_voted_rows.reindex(range(len(self.labels)), fill_value=UNLABELLED).to_numpy()
        numbered_votes = Votes(votes.row.to_numpy(), annotators, votes.label.to_numpy(), np.asarray(annotator_names))
        return replace(self, labels=labels, votes=numbered_votes)

    def with_minus_one_as_gap(self, inputs: np.ndarray, copies: np.ndarray | None = None) -> Self:
        """Read −1 as "no label", if the other classes are whole numbers from 0 and the inputs show no class."""
        names = self.class_names
        may_mark_gaps = len(names) >= 3 and names[:2] == ("-1", "0") and all(name.isdecimal() for name in names[1:])
        if not may_mark_gaps or is_a_class(self.labels, inputs, copies):
            return self

        labels = np.where(self.labels > MINUS_ONE, self.labels - 1, UNLABELLED)
        without_class = replace(self, labels=labels, class_names=names[1:], class_values=self.class_values[1:])
        if self.votes is None:
            return without_class
        votes = pd.DataFrame(
            {
                "row": self.votes.row,
                "annotator": self.votes.annotator_names[self.votes.annotator],
                "label": self.class_values[self.votes.label],
            }
        )
        return without_class._relabelled_by(votes[self.votes.label != MINUS_ONE])

    def with_classes_of(self, columns: Sequence[Any]) -> Self:
        """Add the classes that only the probabilities' `columns` name, if those name all the other classes too."""
        column_names = tuple(class_name(column) for column in columns)
        has_more_classes = set(self.class_names) < set(column_names)
        has_repeats = len(set(column_names)) < len(column_names)
        if not has_more_classes or has_repeats:
            return self

        new_numbers = np.array([column_names.index(name) for name in self.class_names])
        labels = np.where(self.labels == UNLABELLED, UNLABELLED, new_numbers[self.labels])
        mixed_values = np.array(columns, object)
        mixed_values[new_numbers] = self.class_values
        class_values = np.array(mixed_values.tolist())  # NumPy finds one type for all
        votes = self.votes
        if votes is not None:
            votes = replace(votes, label=new_numbers[votes.label])
        return replace(self, labels=labels, class_names=column_names, class_values=class_values, votes=votes)

    def values_of(self, classes: np.ndarray) -> np.ndarray:
        """Return class numbers as the user writes them. A negative number is no class, and gives None."""
        values = self.class_values[classes.clip(min=0)]
        if (classes < 0).any():
            values = values.astype(object)
            values[classes < 0] = None
        return values


def _class_values(class_names: tuple[str, ...]) -> np.ndarray:
    """Return the classes of a file as values: as integers if all are whole numbers, and else as text."""
    return decode(np.arange(len(class_names)), class_names)
