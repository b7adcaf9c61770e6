"""Random histories of a folder, against a plain model: a dict in which the latest answer for each row stands.

LNRAY_TEST_HISTORIES=500 runs so many.
"""

import os
import random
from operator import attrgetter
from pathlib import Path

import pytest

import lnray.review.folder
from lnray.diagnosis.checks.answers import NO_CLASS, UNCHECKED, UNSURE, WORDS
from lnray.review.arguments import DiagnoseArguments
from lnray.review.folder import diagnose_to_folder
from review_support import killed_at, open_review, read_text, standing, type_into, write_animals

HISTORIES = int(os.environ.get("LNRAY_TEST_HISTORIES", 6))
STEPS = 14
ANSWERS = [0, 1, 2, 0, 1, 2, UNSURE, NO_CLASS]


class History:
    """A person who works on one folder. The classes are 0, 1 and 2 to them, whatever their names."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.table = write_animals(rows=24)
        self.names = ["cat", "dog", "fox"]
        self.class_of_id = dict(zip(self.table.id, map(self.names.index, self.table.label), strict=True))
        self.model = {}
        self.checks = 6
        self.review = None
        self.undo_stack = []
        self.opened = {}  # what the spreadsheet holds of each file
        self.unread = {}  # the ids that were edited in each file since lnray last looked
        self.later_confidences = []  # of the corrected tables since the spreadsheet opened one
        self.diagnose()
        self.favourites = [*read_text("diagnosis/audit.csv").id[:4], *self.random.sample(list(self.table.id), 2)]

    def say(self, row_id, answer):
        self.model[row_id] = answer

    def check(self):
        words = dict(enumerate(self.names)) | WORDS
        assert standing() == {row_id: words[answer] for row_id, answer in self.model.items() if answer != UNCHECKED}
        assert read_text("diagnosis/corrected.csv").iloc[:, :-4].equals(read_text("animals.csv"))
        assert [path.name for path in Path("diagnosis").glob("corrected*")] == ["corrected.csv"]
        assert [path.name for path in Path("diagnosis").glob("index*")] == ["index.html"]
        self.later_confidences.append(confidences(read_text("diagnosis/corrected.csv")))
        self.unread = {}

    # Commands

    def diagnose(self):
        folder = self.run_diagnose()
        assert not folder.edited_files.warnings
        self.check()

    def run_diagnose(self):
        arguments = DiagnoseArguments("animals.csv", Path("diagnosis").absolute(), checks=self.checks)
        return diagnose_to_folder(arguments, embed=None, say=print)

    def ask_for_more_checks(self):
        self.checks += 3
        self.diagnose()

    def kill_a_diagnosis(self):
        killed_at(self.random.randint(1, 30), self.run_diagnose)
        self.opened.pop("corrected.csv", None)

    def kill_the_review(self):
        if self.review:
            killed_at(self.random.randint(1, 10), self.review.write_all)
            self.review = None
            self.opened.pop("corrected.csv", None)

    def stop_the_review(self):
        if self.review:
            self.review.write_all()
            self.review = None
            self.check()

    def wait_for_the_review(self):
        if self.review:
            self.review.current_table()
            self.note_the_tab()
            self.check()

    def rename_and_shuffle(self):
        first, second = self.random.sample(range(3), 2)
        new_name = f"{self.random.choice('aez')}{self.random.getrandbits(30)}"
        self.names[first], self.names[second] = self.random.choice(
            [(new_name, self.names[second]), (new_name, self.names[first]), (self.names[second], self.names[first])]
        )
        if self.random.random() < 0.5:
            self.table = self.table.sample(frac=1, random_state=self.random.getrandbits(30))
        self.table["label"] = [self.names[self.class_of_id[row_id]] for row_id in self.table.id]
        self.table.to_csv("animals.csv", index=False)
        self.diagnose()

    # The page

    def note_the_tab(self):
        """Remember how the page numbers the rows and the classes. It goes on so after the data has changed."""
        version = self.review.folder.history.version
        self.tab = version.id, list(self.table.id), [list(version.classes).index(name) for name in self.names]

    def post(self, tab, row_id, answer):
        version_id, ids, numbers = tab
        previous = self.review.record_answer(ids.index(row_id), numbers[answer] if answer >= 0 else answer, version_id)
        previous = numbers.index(previous) if previous >= 0 else previous
        assert previous == self.model.get(row_id, UNCHECKED)
        self.say(row_id, answer)
        self.unread = {}
        return previous

    def answer_on_the_page(self):
        if not self.review:
            self.review, self.undo_stack = open_review(), []
            self.note_the_tab()
            self.check()
        row_id = self.random.choice(self.favourites)
        self.undo_stack.append((self.tab, row_id, self.post(self.tab, row_id, self.random.choice(ANSWERS))))

    def undo(self):
        if self.review and self.undo_stack:
            self.post(*self.undo_stack.pop())

    # The spreadsheet

    def edit_a_sheet(self):
        self.edit(self.random.choice(sorted(path.name for path in Path("diagnosis").glob("audit*.csv"))))

    def edit_the_corrected_table(self):
        name = "corrected.csv"
        # Two tables with the very same confidences can't be told apart, and the newer one is taken.
        if name in self.opened and confidences(self.opened[name]) in self.later_confidences:
            del self.opened[name]
        if name in self.opened or Path("diagnosis", name).exists():
            self.edit(name)

    def edit(self, name):
        # A file has one time for all its cells. So saving it again would make its unread edits the latest.
        own_edits = self.unread.get(name, set())
        if any(own_edits & edits for other_name, edits in self.unread.items() if other_name != name):
            return
        if name not in self.opened or self.random.random() < 0.4:
            self.opened[name] = read_text(Path("diagnosis", name))
            if name == "corrected.csv":
                self.later_confidences = []
        table = self.opened[name]
        is_sheet = "true_label" in table
        ids = [row_id for row_id in self.favourites if row_id in set(table.id) - own_edits]
        if not ids:
            return
        row_id = self.random.choice(ids)
        given_labels = table.given_label if is_sheet else table.label
        words = dict(zip(table.id.map(self.class_of_id), given_labels, strict=True)) | WORDS | {UNCHECKED: ""}
        cell = table.set_index("id").loc[row_id, "true_label" if is_sheet else "corrected_label"]
        answer = self.random.choice([answer for answer in words if words[answer] != cell])
        if self.random.random() < 0.3:
            table = self.opened[name] = table.sample(frac=1, random_state=self.random.getrandbits(30))
        type_into(Path("diagnosis", name), {row_id: words[answer]}, table)
        self.unread[name] = own_edits | {row_id}
        self.say(row_id, answer)


def confidences(table):
    return table.set_index("id").confidence.to_dict()


WEIGHTS = {
    History.answer_on_the_page: 6,
    History.undo: 2,
    History.edit_a_sheet: 6,
    History.edit_the_corrected_table: 4,
    History.diagnose: 1,
    History.ask_for_more_checks: 1,
    History.rename_and_shuffle: 1.5,
    History.wait_for_the_review: 1.5,
    History.stop_the_review: 0.5,
    History.kill_a_diagnosis: 1,
    History.kill_the_review: 1,
}


@pytest.fixture(autouse=True)
def no_repeated_work(monkeypatch):
    """The data is read and judged once for each of its states, and only the files that take answers are made."""

    def once_for_each_table(function):
        results = {}

        def cached(*arguments, **options):
            table = Path("animals.csv").read_bytes()
            if table not in results:
                results[table] = function(*arguments, **options)
            return results[table]

        return cached

    for name in ("all_rows", "diagnose_labels", "version_of", "CorrectedTable.of"):
        path = f"lnray.review.folder.{name}"
        monkeypatch.setattr(path, once_for_each_table(attrgetter(name)(lnray.review.folder)))
    monkeypatch.setattr("lnray.review.outputs.pages.summary_page", lambda diagnosis, *_: str(diagnosis.answers))
    monkeypatch.setattr("lnray.review.outputs.writer.result_tables", lambda *_: {})
    monkeypatch.setattr("lnray.diagnosis.models.forest.TREES", 2)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_the_latest_answer_stands_whatever_happens(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history = History(seed)
    for action in history.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        action(history)
        print(action.__name__, history.model)
    history.wait_for_the_review()
    history.diagnose()
