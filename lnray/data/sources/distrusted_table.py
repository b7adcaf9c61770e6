"""A table as a diagnosis reads it. Its labels may be missing, or be several annotators' votes."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from lnray.data.files import SheetOptions, read_sheet
from lnray.data.sources.table import Table, TableFile
from lnray.data.splits.derived_columns import RULE, derived_columns
from lnray.data.splits.leaking_columns import RESTATES, other_labels
from lnray.data.tables.layout import Cells
from lnray.data.votes.counting import long_votes, majority
from lnray.data.votes.labelled_sheet import LabelledSheet
from lnray.data.votes.votes_file import VotesFile, tidy_votes
from lnray.errors import listing

DIAGNOSIS_COLUMNS = ("corrected_label", "confidence", "decided_by")
"""The columns that a corrected table has besides the user's."""


class DistrustedTable(Table):
    """A table whose labels are in question. No column that holds someone's opinion of a row's class is an input."""

    voters: tuple[str, ...] = ()
    """Columns that each hold one annotator's votes."""
    votes_file: VotesFile | None = None
    """A file with the item, the annotator and the label of each vote."""

    @classmethod
    def of(cls, table: Table, voters: tuple[str, ...], votes_file: VotesFile | None) -> Self:
        """Return a dataset with the options, name and title of a table, and with these votes."""
        distrusted = cls.model_construct(table.model_fields_set, **dict(table), voters=voters, votes_file=votes_file)
        distrusted._name = table.name
        distrusted._given_title = table.given_title
        return distrusted

    @property
    def votes_path(self) -> Path | None:
        """The path of the file of votes, if there is one."""
        return self.votes_file.path if self.votes_file else None

    def _read_sheet(self, path: Path, options: SheetOptions, named_columns: dict[str, str]) -> LabelledSheet:
        """Read a sheet as a table does. If the main one has votes, their majority becomes its column of labels."""
        has_votes = self.voters or self.votes_file
        if path != self.path or not has_votes:
            return super()._read_sheet(path, options, named_columns)
        voter_columns = dict.fromkeys(self.voters, "--votes")
        other_columns = {name: option for name, option in named_columns.items() if option != "label"}
        sheet = read_sheet(path, options, other_columns | voter_columns, self.voters)
        sheet.require(voter_columns)
        if self.votes_file:
            votes = self.votes_file.read(sheet.frame, self.merge_spellings)
        else:
            votes = tidy_votes(long_votes(sheet.frame[list(self.voters)]), self, self.merge_spellings)
        frame = sheet.frame.assign(**{str(self.label): self._majority_labels(sheet.frame, votes)})
        return LabelledSheet(replace(sheet, frame=frame), votes)

    def _refuse_several_labels(self, labels: Any, votes: pd.DataFrame | None) -> None:
        """Leave a file of votes to its own options."""
        if not self.votes_file:
            super()._refuse_several_labels(labels, votes)

    def _majority_labels(self, frame: pd.DataFrame, votes: pd.DataFrame) -> pd.Series:
        """Return the majority's label for each row. A row without a vote keeps any label that it has."""
        labels, _ = majority(votes)
        labels = labels.reindex(frame.index).astype(object)
        if self.label in frame and self.label not in self.voters:
            labels = labels.where(labels.notna(), frame[self.label].astype(object))
        return labels

    def _inputs_of(self, main: TableFile, unused_columns: dict[str, str]) -> tuple[Cells, list[str]]:
        """Return the inputs without the columns that were derived from the labels, and notes that name those."""
        inputs, notes = super()._inputs_of(main, unused_columns)
        reasons = derived_columns(inputs, main.labels, exempt=set(self._named_columns))
        if reasons:
            inputs, notes = super()._inputs_of(main, unused_columns | reasons)
        reasons |= {name: reason for name, reason in unused_columns.items() if reason == RESTATES}
        if not reasons:
            return inputs, notes
        # A column that the label can be read from may be a fact all the same, which a person needs for a check.
        opinions = tuple(name for name, reason in reasons.items() if reason != RULE)
        inputs = replace(inputs, layout=inputs.layout.model_copy(update={"opinions": opinions}))
        names = listing(f'"{name}"' for name in reasons)
        warning = (
            f"Warning: the labels are judged without {names}. What follows from the given label would hide the wrong "
            "ones. If a column owes nothing to the label, list it under keep"
        )
        return inputs, [*notes, warning]

    def _unused_columns(self, main: TableFile) -> dict[str, str]:
        """Return the columns that a table would not use, and those that hold opinions, each with the reason."""
        candidates = main.sheet.frame.drop(columns=list(self._named_columns), errors="ignore")
        opinions = dict.fromkeys(other_labels(candidates, main.labels), "another label")
        opinions |= dict.fromkeys(self.voters, "votes")
        if set(DIAGNOSIS_COLUMNS) <= set(main.sheet.frame):
            opinions |= {name: "from a diagnosis" for name in DIAGNOSIS_COLUMNS if name in candidates}
        return super()._unused_columns(main) | opinions
