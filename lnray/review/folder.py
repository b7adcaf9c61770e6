"""The way of a diagnosis from a user's file to a folder, with all that a person has answered there before."""

import hashlib
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from lnray.data.all_rows import AllRows, all_rows
from lnray.data.dataset import Dataset
from lnray.data.votes.votes_file import VotesFile
from lnray.diagnosis.diagnose import diagnose_labels
from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.models.ensemble import Progress
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError, blaming, listing
from lnray.features.base import Embed
from lnray.review.answers.data_version import GONE, DataVersion, version_of
from lnray.review.answers.edited_files import EditedFiles, SavedMeanwhile, is_edited_table
from lnray.review.answers.filled_sheets import FilledSheet, SheetEntry, read_filled_sheet
from lnray.review.answers.history import AnswerHistory
from lnray.review.answers.migration import migrate
from lnray.review.answers.records import RECORDS, RecordedAudit, Records
from lnray.review.answers.resuming import resume
from lnray.review.arguments import DiagnoseArguments, with_flags
from lnray.review.display import DatasetDisplay
from lnray.review.outputs.corrected import CorrectedTable
from lnray.review.outputs.writer import OWN_FILES, OutputWriter
from lnray.review.vectors import vectors_of, wants_default_inputs
from lnray_output.files import Disk, OwnFiles, write_whole

SAVING_SECONDS = 0.5
"""A spreadsheet gets so long to finish saving a file."""
_LAST_RUN = f"{RECORDS}/last-run.txt"


class DiagnosisFolder:
    """A diagnosis's folder that is open, and all that a review needs to go on from there.

    Other processes may have it open too. Answers go straight into the record. Whoever reads edited files or writes
    files holds the folder's lock, and first catches up with the record.
    """

    diagnosis: Diagnosis
    """The diagnosis with the answers as of the last `refresh`."""

    def __init__(
        self,
        arguments: DiagnoseArguments,
        display: DatasetDisplay,
        before_checks: Diagnosis,
        records: Records,
        say: Progress,
    ) -> None:
        self.arguments = arguments
        self.display = display
        self.diagnosis = before_checks
        self.notices: list[str] = []
        self._say = say
        self._data_warnings = _warnings_about_rows(display.rows, before_checks)
        self._warnings_about_answers: list[str] = []
        self._audit_count = 0
        self._written_answers = before_checks.answers
        self._fingerprint = _fingerprint_of(display.rows.dataset, before_checks)

        version = version_of(display, before_checks.given_labels, records.identifying_columns())
        self.history = AnswerHistory(records, version, copies_are_one=display.pictures is not None)
        corrected = CorrectedTable.of(display)
        self.edited_files = EditedFiles(self.history, before_checks, arguments.checks, corrected.reading, self._tell)
        self.writer = OutputWriter(display, self.history, corrected, self._tell)

    @property
    def warnings(self) -> list[str]:
        """Return all warnings: the diagnosis's, and then those about the data, the edited files and the answers."""
        about_files = self.edited_files.warnings
        return [*self.diagnosis.warnings, *self._data_warnings, *about_files, *self._warnings_about_answers]

    @property
    def is_outdated(self) -> bool:
        """Tell whether another run has had other data here, or has drawn other rows, since this one began."""
        has_other_data = (self.arguments.out / _LAST_RUN).read_bytes() != self._fingerprint
        return has_other_data or self.history.records.audit_count() != self._audit_count

    @property
    def is_table_behind(self) -> bool:
        """Tell whether the corrected table lacks some of the diagnosis's answers, or is as a person has saved it."""
        return self.edited_files.has_read_table or not np.array_equal(self.diagnosis.answers, self._written_answers)

    def begin(self, named_sheet: FilledSheet | None, *, corrected_only: bool) -> None:
        """Go on with the answers and the audit of earlier runs, record this run, and write its files."""
        records = self.history.records
        if named_sheet is not None:
            self.edited_files.check_named_sheet(named_sheet)  # a bad one leaves no folder behind
        with _lock_of(self.arguments.out):
            self.edited_files.record(_own_files(self.arguments.out), named_sheet)
            self.diagnosis, self._warnings_about_answers = resume(self.diagnosis, self.history, self.arguments.checks)
            audit = RecordedAudit(self.history.version, self.diagnosis.queue)
            earlier_audits = records.audits()
            if earlier_audits:
                self._tell_of_renamed_classes(earlier_audits[-1].version)
            self.arguments.save()
            write_whole(self.arguments.out / _LAST_RUN, self._fingerprint)
            if not earlier_audits or not audit.is_same_as(earlier_audits[-1]):
                records.add(audits=[audit])
            self._audit_count = records.audit_count()
            self._write_files(corrected_only)

    def read_edited_files(self) -> None:
        """Record the answers in the files that have been saved since the last look."""
        if self.edited_files.unread_names():
            with _lock_of(self.arguments.out):
                self.edited_files.record(_own_files(self.arguments.out))

    def refresh(self) -> None:
        """Bring the diagnosis up to date with the answers that have been recorded since."""
        if not np.array_equal(self.history.answers(), self.diagnosis.answers):
            self.diagnosis = self.history.applied_to(self.diagnosis, self.diagnosis.queue)

    def write(self, *, corrected_only: bool = False) -> bool:
        """Write the files for people with every answer so far. Return False instead if this run is outdated."""
        with _lock_of(self.arguments.out):
            if self.is_outdated:
                return False
            self._write_files(corrected_only)
            return True

    def _write_files(self, corrected_only: bool) -> None:
        while not self._try_to_write_corrected():
            time.sleep(SAVING_SECONDS)
        if not corrected_only:
            self.writer.write_others(_own_files(self.arguments.out), self.diagnosis, self.warnings)

    def _try_to_write_corrected(self) -> bool:
        """Write the corrected table. Return False instead if a person has saved a file while it was being made."""
        self.edited_files.record(_own_files(self.arguments.out))
        self.refresh()
        try:
            self.writer.write_corrected(self.diagnosis, self.edited_files)
        except SavedMeanwhile:
            return False
        self.edited_files.has_read_table = False
        self._written_answers = self.diagnosis.answers
        return True

    def _tell(self, notice: str) -> None:
        """Say something in the terminal, and keep it for the review page."""
        self.notices.append(notice)
        self._say(notice)

    def _tell_of_renamed_classes(self, earlier: DataVersion) -> None:
        new_classes = self.history.renumbering(earlier).classes
        renamings = []
        for old_name, number in zip(earlier.classes, new_classes, strict=True):
            if number != GONE and self.diagnosis.class_names[number] != old_name:
                renamings.append(f'"{old_name}" is now "{self.diagnosis.class_names[number]}"')
        if renamings and self.history.latest_of_each_row():
            self._tell(f"Your answers follow the classes that were renamed: {listing(renamings, 5)}.")


def _fingerprint_of(dataset: Dataset, before_checks: Diagnosis) -> bytes:
    """Return a hash that changes with what the corrected table is made of: the user's files, and the models' view."""
    digest = hashlib.sha256(before_checks.beliefs.round(2).tobytes())
    for path in _paths_of(dataset):
        digest.update(f"{path} {path.stat().st_mtime_ns}".encode(errors="replace"))
    return digest.hexdigest().encode()


def _paths_of(dataset: Dataset) -> list[Path]:
    """Return the dataset's main file or folder and its test one, as far as it has them."""
    paths = [getattr(dataset, option, None) for option in ("path", "test_path")]
    return [Path(path).resolve() for path in paths if path and Path(path).exists()]


def _lock_of(out: Path) -> FileLock:
    return FileLock(out / RECORDS / "lock")


def _own_files(out: Path) -> OwnFiles:
    """Return lnray's files as they are now. Another process may have written since the last call."""
    return OwnFiles(Disk(out), OWN_FILES)


def diagnose_to_folder(
    arguments: DiagnoseArguments,
    embed: Embed,
    say: Progress,
    *,
    audit_sheet: SheetEntry | None = None,
    corrected_only: bool = False,
) -> DiagnosisFolder:
    """Read a dataset, judge its labels, add a person's answers, and write the folder.

    `embed` computes features, and `say` tells the user of each step. `audit_sheet` is a sheet that was saved elsewhere.
    With `corrected_only`, as at the start of a review, the files for people other than the corrected table wait.
    """
    out = arguments.out
    named_sheet = None if audit_sheet is None else read_filled_sheet(audit_sheet)  # fails before the slow steps
    if out.exists() and not out.is_dir():
        raise InputError(f"--out: {out} is a file. Name a folder")
    own_files = _own_files(out)

    # Read the data.
    say("Reading the dataset")
    with arguments.advising_flags():
        dataset = arguments.resolve_dataset()
        features = arguments.resolve_features()
        with blaming(f"dataset: {dataset.name}"):
            rows = all_rows(dataset, pretrained_text=wants_default_inputs(features))
    vectors = vectors_of(rows, features, embed)
    _refuse_to_cover_the_data(dataset, out, own_files)
    display = DatasetDisplay(rows, judged_by=vectors.description)
    _say_what_was_read(display, say)

    # Judge the labels by the inputs.
    before_checks = diagnose_labels(
        _given_labels(rows, arguments.votes_file),
        vectors.inputs,
        probabilities=vectors.probabilities,
        groups=rows.groups,
        copies=rows.copies,
        checks=arguments.checks,
        progress=say,
    )

    # Add a person's answers, and write the folder.
    records = Records(out)
    migrate(records, _lock_of(out))
    folder = DiagnosisFolder(arguments, display, before_checks, records, say)
    say("Writing the files")
    folder.begin(named_sheet, corrected_only=corrected_only)
    return folder


def reopen(out: Path, embed: Embed, say: Progress) -> DiagnosisFolder:
    """Diagnose again as the folder's last run did. Of the files for people, only the corrected table is written."""
    arguments, typed_in = DiagnoseArguments.load(out)
    with chdir(typed_in):
        return diagnose_to_folder(arguments, embed, say, corrected_only=True)


def _refuse_to_cover_the_data(dataset: Dataset, out: Path, own_files: OwnFiles) -> None:
    """Refuse a folder whose files would replace the dataset, or become a part of it."""
    for path in _paths_of(dataset):
        if path.is_dir() and out.is_relative_to(path):
            raise InputError(f"--out: {out} lies in the dataset's folder, and would be read as data next time")
        would_be_replaced = not own_files.is_users(path.name) or is_edited_table(path.name, own_files)
        if path.parent == out and would_be_replaced:
            raise InputError(f"--out: {path} is one of the inputs, and would be replaced. Copy it out of the folder")


def _say_what_was_read(display: DatasetDisplay, say: Progress) -> None:
    """Tell the user the data's size, and the notes on reading it. Those that are warnings come with the findings."""
    rows = display.rows
    size = f"{len(rows.labels):,} rows in {len(rows.class_names):,} classes"
    say(f"{display.title}: {size}, judged by {display.judged_by}")
    for note in rows.notes:
        if not _is_warning(note):
            say(f"{display.title}: {with_flags(note)}")


def _is_warning(note: str) -> bool:
    return note.startswith("Warning")


def _given_labels(rows: AllRows, votes_file: VotesFile | None) -> GivenLabels:
    """Return the dataset's labels, with any votes that came with it or lie in a file."""
    given_labels = GivenLabels.from_class_numbers(rows.labels, rows.class_names)
    merge_spellings = rows.dataset.merge_spellings
    if rows.samples.votes is not None:
        return given_labels.with_votes(rows.samples.votes, merge_spellings)
    if votes_file is None:
        return given_labels
    items = rows.originals
    if items is None:  # the votes can then name a row only by its position
        items = pd.DataFrame(index=range(len(rows.labels)))
    return given_labels.with_votes(votes_file.read(items, merge_spellings), merge_spellings)


def _warnings_about_rows(rows: AllRows, diagnosis: Diagnosis) -> list[str]:
    """Return what may surprise the user in how the rows and their labels were read."""
    warnings = [with_flags(note) for note in rows.notes if _is_warning(note)]
    if rows.test_rows:
        start = len(rows.labels) - rows.test_rows
        warnings.append(f"The {rows.test_rows:,} separate test rows are judged too. Their indices start at {start}.")
    if "-1" in rows.class_names and "-1" not in diagnosis.class_names:
        warnings.append("The label -1 is read as no label. If it is a class, give it another name.")
    if diagnosis.class_names[:3] == ("-1", "0", "1") and len(diagnosis.class_names) > 3:
        warnings.append("The label -1 is read as a class. If it marks a missing label, leave those cells empty.")
    return warnings
