import numpy as np
import pytest

import lnray
from lnray.diagnosis.checks.agenda import Agenda
from lnray.diagnosis.checks.answers import UNCHECKED, UNSURE
from lnray.diagnosis.checks.queue import AuditQueue

AGENDA = Agenda(AuditQueue(np.zeros(1000, int), np.arange(200)), np.arange(1000)[::-1], audit_share=0.4)


def test_the_audit_opens_the_review_and_then_gets_its_share():
    questions = AGENDA.next_questions(np.full(1000, UNCHECKED), 200)
    assert list(questions)[:31] == [*range(30), 999]
    assert [row for row, is_for_audit in questions.items() if is_for_audit] == list(range(80))


def test_one_row_at_a_time_gives_the_same_order_as_many():
    answers, asked = np.full(1000, UNCHECKED), []
    at_once = list(AGENDA.next_questions(answers, 2000))
    for _ in range(300):
        asked += AGENDA.next_questions(answers, 1)
        answers[asked[-1]] = 0
    assert asked == at_once[:300]
    assert sorted(at_once) == list(range(1000))


def test_cant_tell_does_not_count_toward_the_first_rate():
    answers = np.full(1000, UNCHECKED)
    answers[:30] = [UNSURE, 0, 0] * 10
    assert list(AGENDA.next_questions(answers, 11)) == [*range(30, 40), 999]


def test_the_pages_order_mends_more_than_the_audit_and_gets_no_warning(blobs):
    inputs, true, given = blobs(rows=700, apart=0.15)
    before = diagnosis = lnray.diagnose(given, inputs)
    for count in (30, 70, 50):
        promised, wrong = diagnosis.gain_of_checks(count), diagnosis.corrected != true
        rows = diagnosis.next_rows(count)
        diagnosis = diagnosis.audited({row: true[row] for row in rows})
    audited = before.audited({row: true[row] for row in before.to_check[:150]})
    assert np.sum(diagnosis.corrected != true) < np.sum(audited.corrected != true)
    assert promised == pytest.approx(wrong[rows].sum(), abs=8)
    assert not [warning for warning in diagnosis.warnings if "answer" in warning]


@pytest.mark.parametrize("count", [-1, 2.5, "3", True])
def test_a_bad_count_is_refused(count):
    with pytest.raises(lnray.InputError, match="count must be a whole number"):
        lnray.diagnose([0, 1] * 5, np.eye(10)).next_rows(count)
