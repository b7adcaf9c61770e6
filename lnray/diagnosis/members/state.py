"""What a diagnosis holds, and the arrays that all its findings are made of. These are for lnray's own use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lnray.diagnosis.checks.answers import is_decided
from lnray.diagnosis.checks.changes import outcomes_without_own_answer
from lnray.diagnosis.checks.correction import classes_of, outcomes_of, with_answers_certain
from lnray.diagnosis.checks.likeness import Likeness
from lnray.diagnosis.checks.queue import AuditQueue
from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.models.evidence import Evidence
from lnray.diagnosis.models.unlabelled import UNLABELLED
from lnray.diagnosis.oddities import NO_ODDITIES, Oddities

# Each use of chance has its own stream of the seed.
QUEUE_STREAM = 1
INTERVAL_STREAM = 2
LOCATION_STREAM = 3


@dataclass(frozen=True, repr=False)
class DiagnosisState:
    """The labels, the models' evidence, a person's answers, and what has been learned from those."""

    given_labels: GivenLabels
    evidence: Evidence
    likeness: Likeness
    queue: AuditQueue
    answers: np.ndarray
    """[n]: what a person has said of each row."""
    is_chosen: np.ndarray
    """[n]: the rows that were asked about because a check would help most there."""
    labels_when_answered: np.ndarray
    """[n]: the given labels. A decided row has the one that it had then, which the user may have mended since."""
    teaching: np.ndarray
    """The rows whose answers were learned from."""
    held_out_chances: np.ndarray
    """[n, c + 1]: the chance of each class and of "none of these", from all that is known but the row's own answer."""
    seed: int
    oddities: Oddities = NO_ODDITIES
    labels_index: pd.Index | None = None
    """The index of the user's Series of labels, unless it holds their positions."""

    @property
    def labels(self) -> np.ndarray:
        """Return the given labels [n] as class numbers, or UNLABELLED."""
        return self.given_labels.labels

    @property
    def class_names(self) -> tuple[str, ...]:
        """Return the name of each class number."""
        return self.given_labels.class_names

    @property
    def is_labelled(self) -> np.ndarray:
        """Tell which rows [n] have a given label."""
        return self.labels != UNLABELLED

    @property
    def labelled_count(self) -> int:
        """Return the number of rows that have a given label."""
        return int(self.is_labelled.sum())

    @cached_property
    def chances(self) -> np.ndarray:
        """Return the chance [n, c + 1] of each class and of "none of these", from all that is known."""
        return with_answers_certain(self.held_out_chances, self.answers)

    @cached_property
    def held_out_outcomes(self) -> np.ndarray:
        """Return the column [n] of the chances that each row would get in the corrected table without its answer."""
        labels, is_rare = self.labels_when_answered, self.evidence.is_rare
        return outcomes_without_own_answer(self.held_out_chances, labels, self.answers, self.teaching, is_rare)

    @cached_property
    def best(self) -> np.ndarray:
        """Return the class number [n] that each row has in the corrected table, or NO_CLASS."""
        by_model = classes_of(self.held_out_outcomes, len(self.class_names))
        return np.where(is_decided(self.answers), self.answers, by_model)

    @cached_property
    def likeliest(self) -> np.ndarray:
        """Return the number [n] of each row's likeliest class, or NO_CLASS."""
        return classes_of(self.chances.argmax(axis=1), len(self.class_names))

    @property
    def is_disputed(self) -> np.ndarray:
        """Tell which rows [n] have a given label that is not their likeliest."""
        return self.is_labelled & (self.likeliest != self.labels)

    @property
    def is_changed(self) -> np.ndarray:
        """Tell which rows [n] have a given label that the corrected table changes."""
        return self.is_labelled & (self.best != self.labels)

    def held_out_chance_of(self, classes: np.ndarray) -> np.ndarray:
        """Return the chance [n] that each row has this class [n] or NO_CLASS, as if it had no answer."""
        columns = outcomes_of(classes, len(self.class_names))
        return self.held_out_chances[np.arange(len(classes)), columns].astype(np.float64)
