"""A review in progress: which row comes next, and what the answers so far say."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lnray.diagnosis.checks.agenda import Agenda
from lnray.diagnosis.checks.answers import NO_CLASS, UNCHECKED, UNSURE, in_words, is_decided
from lnray.diagnosis.checks.queue import sampled_rows
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError
from lnray.review.answers.edited_files import FileStatus
from lnray.review.answers.records import FOR_AUDIT, FOR_MENDING, FOR_REVISION, PAGE, RecordedAnswer
from lnray.review.folder import SAVING_SECONDS, DiagnosisFolder
from lnray.review.outputs.findings import all_findings, rate_finding, table_headline
from lnray.review.outputs.pages import cell_text

HELD_SECONDS = 120
"""A row that one tab shows is not given to another for so long."""
LOOK_SECONDS = 0.25
"""So often the review looks for new answers and for files that have been saved."""
PAUSE_SECONDS = 0.5
"""The corrected table is written once no answer has come for so long."""
LONGEST_WAIT_SECONDS = 10
"""It is written after so long even without a pause. A write that has failed is tried again after so long."""
SUGGESTIONS = 5
EXCERPT_CHARACTERS = 80


class _Hold(NamedTuple):
    """The row that a tab of the browser shows, and the time since when."""

    row: int
    since: float


class _Findings(NamedTuple):
    """What the requests need of a folder's diagnosis, worked out in advance."""

    folder: DiagnosisFolder
    diagnosis: Diagnosis
    agenda: Agenda
    beliefs: np.ndarray
    figures: dict[str, Any]
    """The part of the status that follows from the diagnosis."""


class ReviewSession:
    """The state that all tabs of a review share. `open_folder` diagnoses as the folder's last run did.

    An answer only goes to the disk. Another thread works out what it means (`follow_answers`), so that the next row
    never waits. That thread also follows the files that a person saves, and any `lnray diagnose` that runs meanwhile.
    """

    def __init__(self, open_folder: Callable[[], DiagnosisFolder]) -> None:
        self._open_folder = open_folder
        self._holds_lock = threading.Lock()
        self._hold_of_tab: dict[str, _Hold] = {}
        self._reason_of_row: dict[tuple[str, int], str] = {}  # why each was last asked about, by version and row
        self._following_lock = threading.RLock()  # guards the folder's diagnosis, and which folder is open
        self._is_closing = threading.Event()
        self._problem = ""
        self._findings = _findings_of(open_folder())

    @property
    def folder(self) -> DiagnosisFolder:
        """Return the open folder. A request takes it once, since another may replace it at any time."""
        return self._findings.folder

    # Requests

    def record_answer(self, row: int, answer: int, version_id: str = "") -> int:
        """Save an answer, and return the one that it replaces. UNCHECKED takes an answer back.

        `version_id` names the data that the tab shows, which may have changed since. By default it is the current one.
        """
        folder = self.folder
        history = folder.history
        if version_id:
            history = history.seen_from(history.records.version(version_id))
        version = history.version
        if not (0 <= row < len(version.labels) and NO_CLASS <= answer < len(version.classes)):
            raise InputError("there is no such row or class")

        folder.read_edited_files()  # what was saved before this answer must not count as later
        previous_answer = int(history.answers()[row])
        reason = self._reason_of_row.get((version.id, row)) if previous_answer == UNCHECKED else FOR_REVISION
        label = in_words(answer, version.classes.tolist())
        history.records.add(answers=[RecordedAnswer(version.id, row, answer, label, PAGE, time.time(), reason)])
        return previous_answer

    def question(self, tab: str, row: int | None = None) -> dict[str, Any] | None:
        """Return what a tab is to show of this row, or else of the next. Return None once every row has an answer."""
        findings = self._findings
        diagnosis = findings.diagnosis
        version_id = findings.folder.history.version.id
        display = findings.folder.display
        answers = findings.folder.history.answers()
        with self._holds_lock:
            if row is None:
                row = self._next_row(tab, findings, answers)
            if row is None:
                return None
            if not 0 <= row < len(answers):
                raise InputError("there is no such row")
            self._hold_of_tab[tab] = _Hold(row, time.monotonic())

        in_audit = row in diagnosis.to_check and self._reason_of_row.get((version_id, row)) != FOR_MENDING
        suggestions = []
        # In the audit they would sway the person, and so bias the rate. After an answer they only repeat it.
        if not in_audit and diagnosis.answers[row] in (UNCHECKED, UNSURE):
            beliefs = findings.beliefs[row]
            suggestions = [[int(number), float(beliefs[number])] for number in np.argsort(-beliefs)[:SUGGESTIONS]]
        cells = display.cells(np.array([row]))
        return {
            "version": version_id,
            "row": row,
            "given_label": int(diagnosis.labels[row]),
            "answer": int(answers[row]),
            "in_audit": in_audit,
            "suggestions": suggestions,
            "cells": [[str(name), cell_text(column.iloc[0])] for name, column in cells.items()],
            "has_picture": display.pictures is not None,
        }

    def _next_row(self, tab: str, findings: _Findings, answers: np.ndarray) -> int | None:
        """Return the first row of the agenda that no other tab shows, and note why it is asked about."""
        now = time.monotonic()
        held_rows = {
            hold.row for holder, hold in self._hold_of_tab.items() if holder != tab and now - hold.since < HELD_SECONDS
        }
        questions = findings.agenda.next_questions(answers, len(held_rows) + 1)
        if not questions:
            return None
        free_rows = [row for row in questions if row not in held_rows]
        row = (free_rows or list(questions))[0]  # other tabs may hold all that are left
        self._reason_of_row[findings.folder.history.version.id, row] = FOR_AUDIT if questions[row] else FOR_MENDING
        return row

    def earlier_answers(self, count: int, *, only_unsure: bool) -> dict[str, Any]:
        """Return the newest `count` of the answers that stand, from any source, and how many there are."""
        folder = self.folder
        rows = np.array(list(folder.history.latest_of_each_row()), np.int64)[::-1]
        answers = folder.history.answers()
        rows = rows[answers[rows] == UNSURE] if only_unsure else rows[answers[rows] != UNCHECKED]
        listed_rows = rows[: max(count, 0)]
        cells = folder.display.cells(listed_rows).iloc[:, :4]
        entries = []
        for position, row in enumerate(listed_rows.tolist()):
            excerpt = " · ".join(cell_text(column.iloc[position]) for _, column in cells.items())
            entries.append(
                {
                    "row": row,
                    "answer": int(answers[row]),
                    "given_label": int(folder.diagnosis.labels[row]),
                    "excerpt": excerpt[:EXCERPT_CHARACTERS],
                    "has_picture": folder.display.pictures is not None,
                }
            )
        return {"version": folder.history.version.id, "total": len(rows), "entries": entries}

    def status(self) -> dict[str, Any]:
        """Return the rate so far, the progress of the review, and what has happened to the folder's files."""
        findings = self._findings
        folder = findings.folder
        answers = folder.history.answers()
        queue = findings.diagnosis.queue
        notices = [*folder.notices[-2:], *folder.edited_files.warnings, self._problem]
        return findings.figures | {
            "answered": int(np.sum(answers != UNCHECKED)),
            "unsure": int(np.sum(answers == UNSURE)),
            "audited": len(sampled_rows(queue, answers)),
            "audit_size": len(queue.rows),
            "notice": " ".join(filter(None, notices)),
        }

    def headlines(self) -> list[str]:
        """Return all findings so far, as the terminal words them."""
        folder, diagnosis = self._findings.folder, self._findings.diagnosis
        return [finding.line for finding in all_findings(diagnosis, folder.display, folder.predictions)]

    def current_table(self) -> Path:
        """Bring the corrected table up to date, and return its path."""
        folder = self._write(corrected_only=True)
        return folder.arguments.out / folder.writer.corrected_name

    def write_all(self) -> DiagnosisFolder:
        """Bring all files up to date, and return the folder."""
        return self._write(corrected_only=False)

    # Following

    def follow_answers(self) -> None:
        """Keep the diagnosis and the corrected table up with the answers, until `close` is called."""
        statuses: dict[str, FileStatus] = {}
        seen_answers = self.folder.diagnosis.answers
        last_answered = last_saved = last_written = time.monotonic()
        while not self._is_closing.wait(LONGEST_WAIT_SECONDS if self._problem else LOOK_SECONDS):
            try:
                now = time.monotonic()
                new_statuses = self.folder.edited_files.statuses()
                if new_statuses != statuses:
                    statuses, last_saved = new_statuses, now
                is_being_saved = now - last_saved < SAVING_SECONDS
                self._catch_up(reads_files=not is_being_saved)
                answers = self.folder.diagnosis.answers
                if not np.array_equal(answers, seen_answers):
                    seen_answers, last_answered = answers, now

                is_time = now - last_answered >= PAUSE_SECONDS or now - last_written > LONGEST_WAIT_SECONDS
                if self.folder.is_table_behind and is_time and not is_being_saved:
                    self._write(corrected_only=True)
                    last_written = time.monotonic()
                self._problem = ""
            except (InputError, OSError) as error:
                self._problem = f"Your answers are saved, but the corrected table could not be written: {error}"

    def _catch_up(self, *, reads_files: bool) -> None:
        """Take in a newer run, the files that have been saved, and the new answers."""
        with self._following_lock:
            folder = self._open_folder() if self.folder.is_outdated else self.folder
            diagnosis = folder.diagnosis
            if reads_files:
                folder.read_edited_files()
            folder.refresh()
            if folder is not self.folder or folder.diagnosis is not diagnosis:
                self._findings = _findings_of(folder)

    def _write(self, *, corrected_only: bool) -> DiagnosisFolder:
        with self._following_lock:
            while not self.folder.write(corrected_only=corrected_only):
                self._findings = _findings_of(self._open_folder())
            self._findings = _findings_of(self.folder)
            return self.folder

    def close(self) -> None:
        """Make `follow_answers` return."""
        self._is_closing.set()


def _findings_of(folder: DiagnosisFolder) -> _Findings:
    diagnosis = folder.diagnosis
    figures = {
        "headline": rate_finding(diagnosis).headline,
        "table_headline": table_headline(diagnosis),
        "errors_left": diagnosis.errors_left,
        "errors_left_low": diagnosis.errors_left_low,
        "errors_left_high": diagnosis.errors_left_high,
        "gain_of_100_checks": diagnosis.gain_of_checks(100),
        "changed": int(diagnosis.is_changed.sum()),
        "changed_by_model": int(np.sum(diagnosis.is_changed & ~is_decided(diagnosis.answers))),
    }
    return _Findings(folder, diagnosis, diagnosis.agenda, diagnosis.beliefs, figures)
