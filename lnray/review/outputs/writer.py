"""Write a diagnosis's files for people. A file that the user has edited stays, and the new one gets another name.

Only the corrected table always has its own name, since programs read it. An edited one moves to the folder edited/.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from lnray.data.files.writing import sheet_file
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError
from lnray.review.answers.edited_files import SHEET_NAME, EditedFiles, WatchfulDisk, is_edited_table
from lnray.review.answers.filled_sheets import new_sheet_state, read_filled_sheet
from lnray.review.answers.history import AnswerHistory
from lnray.review.answers.records import RECORDS
from lnray.review.display import DatasetDisplay
from lnray.review.outputs import pages
from lnray.review.outputs.corrected import CorrectedTable, table_state
from lnray.review.outputs.tables import audit_sheet, result_tables
from lnray_output.files import OwnFiles

OWN_FILES = f"{RECORDS}/written.json"
"""The list of the files that lnray has written."""
SHEET_PIXELS = 320
"""The longest side of a picture that goes with the audit sheet."""
EDITED = "edited"
"""The folder that keeps each corrected table as a person saved it."""


@dataclass
class OutputWriter:
    """The writer of one folder's corrected table, pages, tables and audit sheet.

    Its caller holds the folder's lock, and has recorded the answers in the edited files.
    """

    display: DatasetDisplay
    history: AnswerHistory
    corrected: CorrectedTable
    predictions: pd.DataFrame
    """A column for each of the user's models."""
    tell: Callable[[str], None]
    """It gets a sentence on each file that has moved, or has got another name."""
    corrected_name: str = ""
    """The name that the corrected table got when it was last written."""
    page_name: str = ""
    """The name that index.html got when it was last written."""

    @property
    def _folder(self) -> Path:
        return self.history.records.folder

    def write_corrected(self, diagnosis: Diagnosis, edited_files: EditedFiles) -> None:
        """Write the corrected table. Raise SavedMeanwhile if that would cost an edit which has not been read."""
        content = self.corrected.content(diagnosis)
        state = table_state(self.corrected.name, diagnosis, self.history.version)
        own_files = OwnFiles(WatchfulDisk(edited_files, state), OWN_FILES)
        for path in sorted(self._folder.glob("corrected*")):
            if is_edited_table(path.name, own_files):
                edited_files.refuse_unread()
                self._move_aside(path)
        name = own_files.write({self.corrected.name: content})[self.corrected.name]
        if name not in (self.corrected.name, self.corrected_name):
            self.tell(f"{self.corrected.name} is a file of yours, so the corrected table is {name}.")
        self.corrected_name = name

    def _move_aside(self, path: Path) -> None:
        places = (self._folder / EDITED / f"{path.stem}-{number}{path.suffix}" for number in count(1))
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(exist_ok=True)
        path.rename(place)
        self.tell(f"{path.name} is up to date again. The file as you saved it is now {EDITED}/{place.name}.")

    def write_others(self, own_files: OwnFiles, diagnosis: Diagnosis, warnings: list[str]) -> None:
        """Write every file but the corrected table, and remove those that an earlier run wrote and this one doesn't."""
        sheet_name, other_names = self._write_audit(own_files, diagnosis)
        tables = result_tables(diagnosis, self.display)
        places = own_files.write({name: sheet_file(table) for name, table in tables.items()})
        places |= own_files.write(pages.suspects_pages(diagnosis, self.display))
        places |= {"corrected": self.corrected_name, "audit.csv": sheet_name} | other_names

        summary = pages.summary_page(diagnosis, self.display, self.predictions, warnings, places)
        self.page_name = own_files.write({"index.html": summary.encode()})["index.html"]
        own_files.remove_all_but([self.page_name, *places.values()])
        if own_files.note:
            self.tell(own_files.note)

    def _write_audit(self, own_files: OwnFiles, diagnosis: Diagnosis) -> tuple[str, dict[str, str]]:
        """Write the audit sheet and any pictures of its rows. Return the sheet's name, and where the rest went."""
        pictures = self.display.pictures
        if pictures is None:
            return self._write_sheet(own_files, diagnosis, []), {}
        rows = diagnosis.to_check.tolist()
        places = own_files.write({f"pictures/{row}.png": pictures.draw(row, SHEET_PIXELS) for row in rows})
        sheet_name = self._write_sheet(own_files, diagnosis, list(places.values()))
        picture_of_row = dict(zip(rows, places.values(), strict=True))
        gallery = pages.pictures_page(self.display, diagnosis.class_names, picture_of_row, sheet_name)
        return sheet_name, places | own_files.write({"audit.html": gallery.encode()})

    def _write_sheet(self, own_files: OwnFiles, diagnosis: Diagnosis, picture_names: list[str]) -> str:
        """Write the audit sheet, unless a person is filling in one that has all its rows. Return the sheet's name."""
        for path in sorted(self._folder.glob("audit*.csv"), key=lambda path: (len(path.name), path.name), reverse=True):
            if SHEET_NAME.fullmatch(path.name) and own_files.is_users(path.name) and self._serves(path, diagnosis):
                return path.name
        state = new_sheet_state("audit.csv", diagnosis, self.history.version)
        content = sheet_file(audit_sheet(diagnosis, self.display, picture_names, state.stamp))
        self.history.records.add(file_states=[replace(state, name=own_files.place("audit.csv", content))])
        return own_files.write({"audit.csv": content})["audit.csv"]

    def _serves(self, path: Path, diagnosis: Diagnosis) -> bool:
        """Tell whether a sheet lists every row of the audit, and numbers the rows and names the classes as they are."""
        try:
            sheet = read_filled_sheet(path)
        except InputError:
            return False
        states = self.history.records.file_states(sheet.stamp)
        version = next((state.version for state in states if state.name == path.name), None)
        if version is None or version.classes.tolist() != self.history.version.classes.tolist():
            return False
        rows, classes = self.history.renumbering(version)
        is_as_now = np.array_equal(rows, np.arange(len(rows))) and np.array_equal(classes, np.arange(len(classes)))
        return is_as_now and set(map(str, diagnosis.to_check)) <= set(map(str, sheet.table["index"]))
