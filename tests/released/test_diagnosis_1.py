"""A released diagnosis's folder opens with every answer on its row, and with the rate that it had."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import lnray
from lnray.review.arguments import DiagnoseArguments
from lnray.review.folder import diagnose_to_folder
from review_support import files_under, killed_at, type_into
from support import command


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("diagnosis1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "project")


def answers_by_id():
    return pd.read_csv("answered.csv").set_index("id").answer


def test_the_saved_arguments_open_it_with_every_answer():
    arguments, typed_in = DiagnoseArguments.load(Path("diagnosis"))
    assert (typed_in, arguments.label, arguments.checks) == (Path.cwd(), "tree", 40)
    log = Path("diagnosis/records/answers.jsonl").read_bytes()
    diagnosis = diagnose_to_folder(arguments, embed=None, say=print, corrected_only=True).diagnosis
    words = {0: "ash", 1: "elm", 2: "oak", -2: "can't tell", -3: "none of these"}
    answers = pd.Series(diagnosis.answers, pd.read_csv("trees.csv").id).map(words).dropna()
    assert answers.to_dict() == answers_by_id().to_dict()
    assert Path("diagnosis/records/answers.jsonl").read_bytes() == log


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_diagnosing_again_keeps_the_answers_the_rate_and_the_edited_sheet(is_shuffled):
    if is_shuffled:
        pd.read_csv("trees.csv").sample(frac=1, random_state=0).to_csv("trees.csv", index=False)
    sheet = Path("diagnosis/audit.csv").read_bytes()
    code, output, _ = command("diagnose", "trees.csv", "--label", "tree", "--json")
    assert code == 0
    findings, released = json.loads(output), json.loads(Path("findings.json").read_text())
    for key in ("rate", "checked", "warnings", "page", "corrected"):
        assert findings[key] == pytest.approx(released[key])

    corrected = pd.read_csv("diagnosis/corrected.csv").set_index("id")
    by_person = corrected.query("decided_by == 'person'").corrected_label.fillna("none of these")
    assert by_person.to_dict() == answers_by_id().loc[lambda answers: answers != "can't tell"].to_dict()
    assert Path("diagnosis/audit.csv").read_bytes() == sheet


def standing_answers():
    assert command("diagnose", "trees.csv", "--label", "tree")[0] == 0
    corrected = pd.read_csv("diagnosis/corrected.csv").set_index("id")
    by_person = corrected.query("decided_by == 'person'").corrected_label.fillna("none of these")
    return by_person.to_dict() | corrected.decided_by[corrected.decided_by == "can't tell"].to_dict()


@pytest.mark.slow
def test_a_kill_at_any_step_of_the_migration_loses_no_answer():
    shutil.copytree("diagnosis", "released")
    assert standing_answers() == answers_by_id().to_dict()
    for step in (1, 4, 8, 30, 62, 63, 66, 72):  # the first transaction has 60 statements or so
        shutil.rmtree("diagnosis")
        shutil.copytree("released", "diagnosis")
        assert killed_at(step, standing_answers)
        assert standing_answers() == answers_by_id().to_dict()


def test_edits_that_the_release_had_not_read_are_answers():
    corrected = pd.read_csv("diagnosis/corrected.csv").set_index("id")
    as_given = corrected.query("decided_by == 'given' and tree == 'ash'").index[-1]
    type_into("diagnosis/corrected.csv", {as_given: "oak", "t007": "elm"})
    type_into("diagnosis/audit.csv", {"t006": "oak"})
    assert standing_answers() == answers_by_id().to_dict() | {as_given: "oak", "t007": "elm", "t006": "oak"}


def test_load_diagnosis_has_every_answer_and_leaves_the_folder_unmigrated():
    type_into("diagnosis/audit.csv", {"t006": "oak"})
    before = files_under("diagnosis")
    diagnosis = lnray.load_diagnosis("diagnosis")
    table = diagnosis.table.set_index("id")
    by_person = table.query("decided_by == 'person'").corrected_label.fillna("none of these").to_dict()
    assert by_person == answers_by_id().loc[lambda answers: answers != "can't tell"].to_dict() | {"t006": "oak"}
    assert files_under("diagnosis") == before
