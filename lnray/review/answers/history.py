"""The recorded answers, as they apply to one version of the data. A row's latest answer stands."""

import threading
from typing import NamedTuple

import numpy as np

from lnray.diagnosis.checks.answers import UNCHECKED
from lnray.diagnosis.checks.queue import AuditQueue
from lnray.diagnosis.models.unlabelled import UNLABELLED
from lnray.diagnosis.result import Diagnosis
from lnray.review.answers.data_version import GONE, DataVersion
from lnray.review.answers.records import FOR_MENDING, RecordedAnswer, Records


class Renumbering(NamedTuple):
    """The number that each row and each class of one version has in another, or GONE."""

    rows: np.ndarray
    classes: np.ndarray


class AnswerHistory:
    """A folder's record, seen from one version of the data, which is usually the current one.

    Each method first reads what has been recorded since the last call, by this process or by another.
    """

    def __init__(self, records: Records, version: DataVersion, *, copies_are_one: bool) -> None:
        self.records = records
        self.version = version
        self._copies_are_one = copies_are_one
        self._renumberings: dict[str, Renumbering] = {}
        self._lock = threading.Lock()  # guards all that is below
        self._read_count = 0
        self._answers = np.full(len(version.labels), UNCHECKED)
        self._is_chosen = np.zeros(len(version.labels), bool)
        self._labels_when_answered = version.labels.copy()
        self._latest_of_row: dict[int, RecordedAnswer] = {}
        self._latest_of_lost_row: dict[tuple[str, int], RecordedAnswer] = {}

    def seen_from(self, version: DataVersion) -> "AnswerHistory":
        """Return the same record, seen from another version of the data."""
        if version.id == self.version.id:
            return self
        return AnswerHistory(self.records, version, copies_are_one=self._copies_are_one)

    def renumbering(self, other: DataVersion) -> Renumbering:
        """Return where the rows and the classes of another version are in this one."""
        if other.id not in self._renumberings:
            rows = other.rows_in(self.version, copies_are_one=self._copies_are_one)
            its_answers = np.full(len(other.labels), UNCHECKED)
            for recorded in self.records.answers():
                if recorded.version == other.id:
                    its_answers[recorded.row] = recorded.answer
            self._renumberings[other.id] = Renumbering(rows, other.classes_in(self.version, rows, its_answers))
        return self._renumberings[other.id]

    def locate(self, recorded: RecordedAnswer) -> tuple[int, int | None]:
        """Return the row, or GONE, and the answer as this version numbers them. A class that it lacks gives None."""
        renumbering = self.renumbering(self.records.version(recorded.version))
        row = int(renumbering.rows[recorded.row])
        if recorded.answer < 0:  # it names no class
            return row, recorded.answer
        answer = int(renumbering.classes[recorded.answer])
        return row, None if answer == GONE else answer

    def answers(self) -> np.ndarray:
        """Return the answer [n] that stands for each row."""
        with self._lock:
            self._read_new_answers()
            return self._answers.copy()

    def applied_to(self, diagnosis: Diagnosis, queue: AuditQueue) -> Diagnosis:
        """Return the diagnosis with this audit and all recorded answers, in place of its own."""
        with self._lock:
            self._read_new_answers()
            answers = self._answers.copy()
            is_chosen = self._is_chosen.copy()
            labels_when_answered = self._labels_when_answered.copy()
        return diagnosis.with_answers(answers, queue, is_chosen, labels_when_answered)

    def latest_of_each_row(self) -> dict[int, RecordedAnswer]:
        """Return the last entry for each row that has one, from the oldest to the newest."""
        with self._lock:
            self._read_new_answers()
            return dict(self._latest_of_row)

    def count_strays(self) -> int:
        """Count the answers whose row or class this version lacks, unless they were replaced or taken back."""
        with self._lock:
            self._read_new_answers()
            without_answer = [last for row, last in self._latest_of_row.items() if self._answers[row] == UNCHECKED]
            return sum(last.answer != UNCHECKED for last in [*without_answer, *self._latest_of_lost_row.values()])

    def _label_when_answered(self, recorded: RecordedAnswer, row: int) -> int:
        """Return the label that a row had when it was answered, or its present one if that class is gone."""
        version = self.records.version(recorded.version)
        label = version.labels[recorded.row]
        if label == UNLABELLED:
            return UNLABELLED
        number = self.renumbering(version).classes[label]
        return int(self.version.labels[row] if number == GONE else number)

    def _read_new_answers(self) -> None:
        for recorded in self.records.answers(skip=self._read_count):
            row, answer = self.locate(recorded)
            if row == GONE:
                self._latest_of_lost_row[recorded.version, recorded.row] = recorded
            else:
                if self._answers[row] == UNCHECKED:  # a revision changes neither why a row was shown, nor with what
                    self._is_chosen[row] = recorded.reason == FOR_MENDING
                    self._labels_when_answered[row] = self._label_when_answered(recorded, row)
                self._answers[row] = UNCHECKED if answer is None else answer
                self._latest_of_row.pop(row, None)  # so that it moves to the end
                self._latest_of_row[row] = recorded
            self._read_count += 1
