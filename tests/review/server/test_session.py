"""The order of a review, and what its answers teach the next run."""

import numpy as np
import pandas as pd
import pytest

from review_support import diagnose, open_review


@pytest.fixture
def true(tmp_path, monkeypatch, blobs):
    """Diagnoses a table in which one of the two kinds of class 2 is always labelled 0."""
    monkeypatch.chdir(tmp_path)
    inputs, kinds, _ = blobs(rows=400, width=6, apart=3)
    pd.DataFrame(inputs.round(2)).add_prefix("x").assign(label=np.take([0, 1, 2, 0], kinds)).to_csv(
        "a.csv", index=False
    )
    diagnose("a.csv")
    return np.take([0, 1, 2, 2], kinds)


def answer(session, true, count):
    questions = []
    for _ in range(count):
        questions.append(session.question("tab"))
        session.record_answer(questions[-1]["row"], int(true[questions[-1]["row"]]))
    session.current_table()
    return questions


@pytest.mark.slow
def test_the_page_asks_what_next_rows_names_and_the_next_run_has_the_same_findings(true):
    session = open_review()
    in_python = session.folder.diagnosis
    for count in (30, 25, 25):
        rows = in_python.next_rows(count)
        questions = answer(session, true, count)
        in_python = in_python.audited({row: true[row] for row in rows})
        assert [question["row"] for question in questions] == rows.tolist()
        assert all(question["in_audit"] != bool(question["suggestions"]) for question in questions)
    assert not session.folder.edited_files.unread_names()  # or the next answer would wait for the table to be read
    assert 30 < session.status()["audited"] < 60
    assert session.status()["changed_by_model"] > 40

    reopened = open_review().folder.diagnosis
    np.testing.assert_allclose(reopened.confidence, in_python.confidence)
    assert reopened.rate == pytest.approx(in_python.rate, abs=0.01)


@pytest.mark.slow
def test_answers_still_teach_after_they_were_written_into_the_data(true):
    session = open_review()
    rows = [question["row"] for count in (30, 30) for question in answer(session, true, count)]
    table = pd.read_csv("a.csv")
    table.loc[rows, "label"] = true[rows]
    table.to_csv("a.csv", index=False)
    diagnosis = open_review().folder.diagnosis
    assert np.sum(diagnosis.corrected != true) < 0.2 * np.sum(table.label != true)
    assert diagnosis.rate_low < np.mean(table.label != true) < diagnosis.rate_high
