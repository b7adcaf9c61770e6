"""Record the answers that a person has typed into the folder's sheets and its corrected table, or into another sheet.

This is done before anything else is recorded or written. So an answer in a file takes its turn as of when the file was
saved, and a later answer on the review page overrules it.
"""

import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from lnray.diagnosis.checks.answers import UNCHECKED, in_words
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError, within
from lnray.review.answers.edited_table import TableReading, compare_table
from lnray.review.answers.filled_sheets import FilledSheet, compare_sheet, read_filled_sheet
from lnray.review.answers.history import AnswerHistory
from lnray.review.answers.records import RECORDS, FileState, RecordedAnswer
from lnray.review.answers.saved_file import SavedFile
from lnray_output.files import Disk, OwnFiles, write_whole
from lnray_output.text import counted

SHEET_NAME = re.compile(r"audit(-\d+)?\.csv")
CORRECTED_NAME = re.compile(r"corrected(-\d+)?\.\w+")
_DRAFTS = f"{RECORDS}/draft-"
_CLOCK_STEP_SECONDS = 0.02
"""The time of a file may lag so far behind the clock."""
_NOTHING_FILLED_IN = "no true_label is filled in. Write each checked row's class there, also if its label is right"

FileStatus = tuple[int, int]
"""The time at which a file was saved, in nanoseconds, and its size."""


class SavedMeanwhile(Exception):
    """A person has saved a file since it was last read, so the corrected table must not be moved or replaced yet."""


@dataclass
class EditedFiles:
    """The reader of one folder's edited files. Its caller holds the folder's lock while it records."""

    history: AnswerHistory
    before_checks: Diagnosis
    checks: int
    table_reading: TableReading
    tell: Callable[[str], None]
    """It gets a sentence on each file that had new answers."""
    has_read_table: bool = False
    """Whether the corrected table was found edited, and so has to be written anew."""
    _status_when_read: dict[str, FileStatus] = field(default_factory=dict)
    _warning_of_file: dict[str, str] = field(default_factory=dict)

    @property
    def warnings(self) -> list[str]:
        """Return a warning for each file of which something could not be read."""
        return list(self._warning_of_file.values())

    def statuses(self) -> dict[str, FileStatus]:
        """Return the status of each file in the folder that may take answers."""
        statuses = {}
        with suppress(FileNotFoundError), os.scandir(self.history.records.folder) as entries:
            for entry in entries:
                if SHEET_NAME.fullmatch(entry.name) or CORRECTED_NAME.fullmatch(entry.name):
                    with suppress(FileNotFoundError):  # a spreadsheet is replacing it
                        statuses[entry.name] = (entry.stat().st_mtime_ns, entry.stat().st_size)
        return statuses

    def unread_names(self) -> list[str]:
        """Return the files that have been saved since `record` last saw them. This opens no file."""
        return [name for name, status in self.statuses().items() if status != self._status_when_read.get(name)]

    def refuse_unread(self) -> None:
        """Raise SavedMeanwhile if a file has been saved since `record` last saw it."""
        if self.unread_names():
            raise SavedMeanwhile

    def take_as_read(self, name: str, status: FileStatus) -> None:
        """Note that lnray has just written a file, so that the next answer need not wait for it to be read."""
        self._status_when_read = self._status_when_read | {name: status}

    def check_named_sheet(self, sheet: FilledSheet) -> SavedFile:
        """Compare the sheet that `--audit` names with its earlier state, and refuse it unless all of it can be read."""
        with within(sheet.path.name):
            if not sheet.has_answers and not any(self.history.records.file_states(sheet.stamp)):
                raise InputError(_NOTHING_FILLED_IN)
            saved = self._compare_sheet(sheet)
            if saved.problems:
                raise InputError(saved.problems[0])
            if not sheet.has_answers and not len(saved.edited_rows):
                raise InputError(_NOTHING_FILLED_IN)
        return saved

    def record(self, own_files: OwnFiles, named_sheet: FilledSheet | None = None) -> None:
        """Record the new answers in each edited file, starting with the file that was saved first."""
        self._forget_drafts()
        statuses = self.statuses()
        unread_names = [name for name in statuses if statuses[name] != self._status_when_read.get(name)]
        saved_at = {name: statuses[name][0] / 1e9 for name in unread_names if self._may_be_edited(name, own_files)}
        if named_sheet is not None:
            saved_at[self._name_of(named_sheet)] = named_sheet.path.stat().st_mtime

        for name in sorted(saved_at, key=lambda name: (saved_at[name], len(name), name)):
            saved: SavedFile | None
            if named_sheet is not None and name == self._name_of(named_sheet):
                saved = self.check_named_sheet(named_sheet)
            else:
                saved = self._compare_or_warn(name)
            if saved is not None:
                self._record_edits(saved, saved_at[name], is_watched=name in statuses)
        self.has_read_table |= any(CORRECTED_NAME.fullmatch(name) for name in saved_at)
        self._status_when_read = statuses

    def _forget_drafts(self) -> None:
        """Remove the corrected tables that never took their place, as after a kill, and their states."""
        records = self.history.records
        for draft in records.folder.glob(f"{_DRAFTS}*"):
            records.forget_file_state(f"{RECORDS}/{draft.name}")
            draft.unlink()

    def _may_be_edited(self, name: str, own_files: OwnFiles) -> bool:
        """Tell whether a file is worth reading.

        A sheet is, even if it is as lnray wrote it, since its only answer may have been cleared. Only an untouched
        sheet of format 1 is not: it has no state to be compared with.
        """
        if not SHEET_NAME.fullmatch(name):
            return is_edited_table(name, own_files)
        return own_files.is_users(name) or self.history.records.has_state_of(name)

    def _name_of(self, sheet: FilledSheet) -> str:
        """Return a sheet's path from the folder, which stays the same when a project is moved."""
        path = sheet.path.resolve()
        with suppress(ValueError):  # on Windows, no such path leads to another drive
            return Path(os.path.relpath(path, self.history.records.folder)).as_posix()
        return path.as_posix()

    def _compare_sheet(self, sheet: FilledSheet) -> SavedFile:
        return compare_sheet(sheet, self._name_of(sheet), self.history, self.before_checks, self.checks)

    def _compare_or_warn(self, name: str) -> SavedFile | None:
        """Compare one of the folder's files with its earlier state. What can't be read of it gets a warning."""
        path = self.history.records.folder / name
        self._warning_of_file.pop(name, None)
        try:
            if CORRECTED_NAME.fullmatch(name):
                saved = compare_table(path, self.table_reading, self.history)
            else:
                saved = self._compare_sheet(read_filled_sheet(path))
        except InputError as error:
            self._warning_of_file[name] = f"The answers in {name} were not read: {str(error).rstrip('.')}."
            return None
        if saved.problems:
            self._warning_of_file[name] = f"Not all of {name} was read: {'; '.join(saved.problems)}."
        return saved

    def _record_edits(self, saved: SavedFile, saved_at: float, *, is_watched: bool) -> None:
        """Record a file's new answers together with its new state, so that none is ever counted twice."""
        state = saved.state
        history = self.history.seen_from(state.version)
        edited_rows = saved.edited_rows.tolist()
        if not edited_rows and saved.is_name_known:
            return

        # A sheet that lay elsewhere could not be read before the answers that have been given since it was saved.
        overruled_rows = set()
        if not is_watched:
            latest_of_row = history.latest_of_each_row()
            for row in latest_of_row.keys() & edited_rows:
                if (latest_of_row[row].given_at or 0) > saved_at + _CLOCK_STEP_SECONDS:
                    overruled_rows.add(row)

        standing = history.answers()
        class_names = state.version.classes.tolist()
        answers = []
        for row in edited_rows:
            answer = int(state.cells[row])
            if row not in overruled_rows:
                label = in_words(answer, class_names)
                answers.append(RecordedAnswer(state.version.id, row, answer, label, state.name, saved_at))
        audits = [saved.unrecorded_audit] if saved.unrecorded_audit and answers else []
        self.history.records.add(answers=answers, audits=audits, file_states=[saved.state_to_remember])

        changes = [recorded.answer for recorded in answers if recorded.answer != standing[recorded.row]]
        outdated_count = sum(state.cells[row] != standing[row] for row in overruled_rows)
        self._tell_of_edits(state.name, changes, outdated_count)
        if saved.is_name_known and len(saved.earlier_cells) > 1:
            self.tell(f"{state.name} seems to be another copy of that sheet, so its empty cells take no answer back.")

    def _tell_of_edits(self, name: str, changes: list[int], outdated_count: int) -> None:
        cleared_count = changes.count(UNCHECKED)
        parts = []
        if len(changes) > cleared_count:
            parts.append(counted(len(changes) - cleared_count, "new answer"))
        if cleared_count:
            parts.append(f"{counted(cleared_count, 'answer')} taken back by an empty cell")
        if outdated_count:
            parts.append(f"{counted(outdated_count, 'answer')} left out, since you have given a later one")
        if parts:
            self.tell(f"Read {name}: {'; '.join(parts)}.")


class WatchfulDisk(Disk):
    """The folder, for writing a corrected table whose `state` is to be recorded.

    The state is recorded under the name of the table's draft, before that takes the table's place. So every table has
    a state, and a draft that is left over shows a state that nobody has seen.
    """

    def __init__(self, edited_files: EditedFiles, state: FileState) -> None:
        super().__init__(edited_files.history.records.folder)
        self._edited_files = edited_files
        self._state = state

    def write(self, name: str, content: bytes) -> None:
        """Write a file. The corrected table is replaced only if, at the last moment, no edit is unread."""
        if not CORRECTED_NAME.fullmatch(name):
            super().write(name, content)
            return
        draft_name = f"{_DRAFTS}{uuid.uuid4().hex}"
        write_whole(self.folder / draft_name, content)
        self._edited_files.history.records.add(file_states=[replace(self._state, name=draft_name)])
        draft = self.folder / draft_name
        status = (draft.stat().st_mtime_ns, draft.stat().st_size)
        self._edited_files.refuse_unread()
        draft.replace(self.folder / name)
        self._edited_files.take_as_read(name, status)


def is_edited_table(name: str, own_files: OwnFiles) -> bool:
    """Tell whether a file is a corrected table that lnray wrote, and that someone has changed since."""
    return bool(CORRECTED_NAME.fullmatch(name)) and own_files.has_written(name) and own_files.is_users(name)
