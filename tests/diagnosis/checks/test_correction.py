"""One check speaks for the rows like it."""

import numpy as np
import pandas as pd
import pytest

import lnray
from lnray.diagnosis.checks import regression
from lnray.diagnosis.checks.calibration import Term, calibrated


def reviewed(diagnosis, true, counts=(30, 30, 30)):
    for count in counts:
        diagnosis = diagnosis.audited({row: true[row] for row in diagnosis.next_rows(count)})
    return diagnosis


@pytest.fixture
def broken_rule(blobs):
    """Inputs, true classes and labels. Class 2 has two kinds of row, and one kind is always labelled 0."""
    inputs, kinds, _ = blobs(rows=900, classes=4)
    return inputs, np.array([0, 1, 2, 2])[kinds], np.array([0, 1, 2, 0])[kinds]


def test_checks_find_a_kind_of_row_that_is_always_mislabelled(broken_rule):
    inputs, true, given = broken_rule
    before = lnray.diagnose(given, inputs)
    after = reviewed(before, true)
    assert before.disputed < 0.02
    assert np.sum(after.corrected != true) < 0.1 * np.sum(given != true)
    assert after.errors_left_low <= np.sum(after.corrected != true) <= after.errors_left_high < 100

    confusion = after.confusions.iloc[0]
    assert (len(after.confusions), confusion.given_label, confusion.true_label) == (1, 0, 2)
    assert confusion.low <= np.sum(given != true) <= confusion.high
    assert confusion.rows == pytest.approx(np.sum(given != true), rel=0.15)
    assert sorted(confusion.examples) == np.flatnonzero((after.decided_by == "person") & (given != true)).tolist()
    assert after.class_counts.given.tolist() == np.bincount(given).tolist()
    assert after.class_counts.corrected.tolist() == np.bincount(after.corrected).tolist()
    assert after.class_counts.estimated.to_numpy() == pytest.approx(np.bincount(true), rel=0.15)


def test_checks_find_a_broken_rule_by_its_votes_alone():
    random = np.random.default_rng(0)
    rule = random.integers(6, size=900)
    true = np.array(["ham", "ham", "spam", "spam", "spam", "spam"])[rule]
    says = {"short": "ham", "polite": "ham", "asks": "ham", "link": "spam", "prize": "spam", "shouts": "spam"}
    votes = pd.DataFrame({name: np.where(rule == k, says[name], None) for k, name in enumerate(says)})
    after = reviewed(lnray.diagnose(votes=votes, inputs=random.normal(size=(900, 100))), true)
    assert np.mean(after.corrected == true) > 0.99
    assert (after.confusions.annotator[0], after.confusions.annotator_share[0] > 0.8) == ("asks", True)


def test_none_of_these_is_an_outcome_of_its_own(blobs):
    inputs, kinds, _ = blobs(rows=900, classes=4)
    is_junk = kinds == 3
    given = np.where(is_junk, np.arange(900) % 3, kinds)
    after = reviewed(lnray.diagnose(given, inputs), np.where(is_junk, "none of these", kinds))
    has_no_class = pd.isna(after.corrected)
    assert np.mean(has_no_class == is_junk) > 0.97
    assert np.sum(~has_no_class & (after.corrected != given)) <= 3
    assert after.confusions.true_label.isna().all()
    assert (after.classes.flip_rate < 0.1).all()
    assert after.beliefs.sum(axis=1)[is_junk].mean() < 0.25


def test_a_list_of_errors_beside_the_pages_checks_teaches_nothing(blobs):
    inputs, true, given = blobs(rows=900, apart=0.15, rate=0.15)
    asked = reviewed(lnray.diagnose(given, inputs), true, (30, 30))
    errors = np.flatnonzero((given != true) & (asked.decided_by != "person"))
    errors = errors[~np.isin(errors, asked.to_check)][:60]
    after = asked.audited({row: true[row] for row in errors})
    is_open = after.decided_by != "person"
    np.testing.assert_allclose(after.p_wrong[is_open], asked.p_wrong[is_open])
    assert after.rate == pytest.approx(asked.rate, abs=0.002)


def test_a_checked_rows_score_is_the_one_that_it_would_get_without_its_answer(broken_rule, monkeypatch):
    inputs, true, given = broken_rule
    diagnosis = lnray.diagnose(given, inputs)
    opinions = [diagnosis.beliefs, diagnosis.evidence.predicted]
    prior = regression.Prior(given, np.eye(3)[given], opinions, diagnosis.likeness.leanings)
    settings = regression._Settings(np.full((2, 5), 0.05), np.full(2, 0.02), np.full(4, 0.2))
    monkeypatch.setattr(regression, "_likeliest_settings", lambda *_: settings)
    monkeypatch.setattr(regression.Prior, "sizes", lambda *_: 1 + given.astype(np.float32))
    rows = np.arange(40)
    with_all = regression.held_out_scores(prior, diagnosis.likeness, rows, true[rows])
    without_first = regression.held_out_scores(prior, diagnosis.likeness, rows[1:], true[rows[1:]])
    np.testing.assert_allclose(with_all[0], without_first[0], atol=1e-4)


def test_answers_beyond_those_that_the_regression_takes_still_count(broken_rule, monkeypatch):
    monkeypatch.setattr(regression, "MOST_FOR_TUNING", 40)
    monkeypatch.setattr(regression, "MOST_FOR_SOLVING", 80)
    inputs, true, given = broken_rule
    after = lnray.diagnose(given, inputs).audited(dict(enumerate(true[:300])))
    assert np.mean(after.corrected == true) > 0.98


def test_scores_that_are_too_sure_are_calibrated():
    random = np.random.default_rng(0)
    logits = random.normal(size=(3000, 3))
    outcomes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    chances = calibrated([Term(4 * logits, usual_weight=1, deviation=1)], np.arange(3000), outcomes)
    np.testing.assert_allclose(chances, np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), atol=0.03)


@pytest.mark.parametrize("seed", range(12))
def test_any_small_data_and_any_answers_give_figures_that_fit_together(seed):
    random = np.random.default_rng(seed)
    rows, classes = random.integers(12, 70), random.integers(2, 6)
    labels = [None if random.random() < seed % 3 / 5 else "abcde"[row % classes] for row in range(rows)]
    inputs = random.normal(size=(rows, random.choice([1, 100]))).round(seed % 2)
    diagnosis = lnray.diagnose(labels, inputs, checks=int(random.integers(1, 50)))
    words = [*diagnosis.class_names, "can't tell", "none of these"][: 1 + seed]
    while len(asked := diagnosis.next_rows(20)):
        diagnosis = diagnosis.audited({row: random.choice(words) for row in asked})
        assert ((diagnosis.confidence >= 0) & (diagnosis.confidence <= 1)).all()
        if diagnosis.errors_left is not None:
            accuracy = diagnosis.accuracy_of([diagnosis.class_names[0]] * rows)
            assert 0 <= accuracy.low <= accuracy.estimate <= accuracy.high <= 1
            assert 0 <= diagnosis.rate_low <= diagnosis.rate <= diagnosis.rate_high <= 1
            assert 0 <= diagnosis.errors_left_low <= diagnosis.errors_left <= diagnosis.errors_left_high <= rows
            assert diagnosis.confusions.eval("low <= rows <= high").all()
    assert set(diagnosis.decided_by) <= {"person", "can't tell"}
