"""A label changes only when checks show that such changes are right."""

import numpy as np
import pytest

import lnray
from lnray.diagnosis.checks.answers import UNCHECKED
from lnray.diagnosis.checks.changes import outcomes_without_own_answer


def outcomes(p_other, is_wrong, checked):
    """Two classes take turns, and each row has this chance of being the other."""
    labels = np.arange(len(p_other)) % 2
    chances = np.zeros((len(labels), 3))
    chances[np.arange(len(labels)), labels] = 1 - p_other
    chances[np.arange(len(labels)), 1 - labels] = p_other
    answers = np.full(len(labels), UNCHECKED)
    answers[checked] = (labels ^ is_wrong)[checked]
    return labels, outcomes_without_own_answer(chances, labels, answers, checked, np.zeros(2, bool))


@pytest.mark.parametrize(("truly_right", "fewest", "most"), [(0.3, 0, 0), (0.5, 0, 8), (0.9, 90, 100)])
def test_changes_that_claim_the_same_are_made_only_if_the_checks_bear_them_out(truly_right, fewest, most):
    random, reviews_with_changes = np.random.default_rng(0), 0
    for _ in range(100):
        p_other = random.uniform(0.6, 1, 500).repeat(2)
        labels, changed = outcomes(p_other, random.random(1000) < truly_right, np.arange(30))
        reviews_with_changes += (changed != labels).any()
    assert fewest <= reviews_with_changes <= most


def test_checks_of_the_surest_changes_do_not_vouch_for_the_close_calls():
    p_other = np.linspace(0.99, 0.51, 500).repeat(2)
    labels, changed = outcomes(p_other, p_other > 0.9, checked=np.arange(0, 150, 5))
    assert (changed != labels)[:150].all()
    assert not (changed != labels)[500:].any()


def test_grades_that_the_inputs_only_partly_tell_get_no_worse():
    random = np.random.default_rng(1)
    inputs = random.normal(size=(800, 4))
    score = inputs[:, :2].sum(axis=1) + random.normal(0, 1, 800)
    true = np.digitize(score, [-2, -0.5, 1])
    given = np.where(random.random(800) < 0.05, (true + random.choice([-1, 1], 800)).clip(0, 3), true)
    diagnosis = lnray.diagnose(given, inputs)
    assert np.sum(diagnosis.suggested != true) > 1.5 * np.sum(given != true)
    for count in (30, 20, 50):
        diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.next_rows(count)})
        assert np.sum(diagnosis.corrected != true) <= np.sum((given != true) & (diagnosis.decided_by != "person"))


def test_a_class_that_the_labels_miss_does_not_shrink():
    random = np.random.default_rng(2)
    inputs = random.normal(size=(2000, 3))
    true = (random.random(2000) < 0.25).astype(int)
    given = (random.random(2000) < np.where(true, 0.25, 0.2) * 1.5 / (1 + np.exp(-inputs[:, 0]))).astype(int)
    before = lnray.diagnose(given, inputs, checks=300)
    after = before.audited({row: true[row] for row in before.to_check})
    is_open = after.decided_by != "person"
    assert after.suggested[is_open].sum() < given[is_open].sum() / 2
    assert after.corrected[is_open].sum() >= given[is_open].sum()


def test_a_small_class_keeps_its_labels_until_checks_find_them_wrong(blobs):
    inputs, true, given = blobs(rate=0.15)
    given[:40] = 4
    before = lnray.diagnose(given, inputs)
    assert before.evidence.is_rare[4]
    others = before.to_check[before.to_check >= 40][:100]
    audited = before.audited({row: true[row] for row in others})
    assert (audited.corrected[:40] == 4).all()
    for _ in range(3):
        audited = audited.audited({row: true[row] for row in audited.next_rows(10)})
    assert np.mean(audited.corrected[:40] == true[:40]) > 0.8
