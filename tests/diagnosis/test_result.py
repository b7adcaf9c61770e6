import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score

import lnray
from support import reference


def answers(diagnosis, true):
    return {row: true[row] for row in diagnosis.to_check}


def true_joint(true, given):
    return pd.crosstab(true, given, normalize=True).to_numpy()


def test_rows_and_joint_are_in_the_users_own_labels(blobs):
    inputs, true, given = blobs()
    names = np.array(["oak", "elm", "ash", "yew"])
    diagnosis = lnray.diagnose(pd.Series(names[given], index=range(5, 1205)), pd.DataFrame(inputs))
    rows = diagnosis.rows
    assert rows.p_wrong.is_monotonic_decreasing
    assert (rows.given_label == names[given][rows["index"]]).all()
    assert np.mean(rows.suggested_label == names[true][rows["index"]]) > 0.99
    np.testing.assert_allclose(diagnosis.joint, true_joint(names[true], names[given]), atol=0.005)
    assert diagnosis.classes.mistaken_for.to_dict() == {"oak": "elm", "elm": "ash", "ash": "yew", "yew": "oak"}
    assert diagnosis.effective_spread == pytest.approx(1, abs=0.05)
    assert (diagnosis.rate_low, diagnosis.errors_lie, diagnosis.warnings) == (None, None, [])


def test_clean_digits_are_hardly_suspected():
    inputs, labels = load_digits(return_X_y=True)
    assert np.mean(lnray.diagnose(labels, inputs).p_wrong > 0.5) < 0.02


def test_probabilities_alone_are_matched_to_classes_by_name():
    random = np.random.default_rng(0)
    true = random.integers(3, size=900)
    given = np.where(random.random(900) < 0.2, (true + 1) % 3, true)
    probabilities = pd.DataFrame(np.exp(3 * np.eye(3)[true] + random.normal(size=(900, 3))), columns=["c", "a", "b"])
    probabilities = probabilities.div(probabilities.sum(axis=1), axis=0)
    diagnosis = lnray.diagnose(np.array(["c", "a", "b"])[given], probabilities=probabilities)
    assert average_precision_score(true != given, diagnosis.p_wrong) > 0.95


def test_an_audit_shows_a_class_that_has_tipped(blobs):
    inputs, true, given = blobs(rate=0.7)
    before = lnray.diagnose(given, inputs)
    after = before.audited(answers(before, true))
    assert before.rate < 0.35
    assert after.rate_low < np.mean(true != given) < after.rate_high
    assert (after.classes.distance_from_tipping < -0.2).all()
    assert np.abs(after.joint.to_numpy() - true_joint(true, given)).sum() / 2 < 0.05
    assert average_precision_score(true != given, after.p_wrong) > 0.98
    assert 1 - np.trace(after.joint) == pytest.approx(after.rate)
    assert after.joint.sum().tolist() == pytest.approx(np.bincount(given) / len(given))
    assert (after.p_wrong[before.to_check] == (true != given)[before.to_check]).all()


@pytest.mark.parametrize(("noise", "place"), [("gap_min", "near"), ("gap_max", "far"), ("uniform", "neither")])
def test_an_audit_says_where_the_errors_lie(blobs, noise, place):
    inputs, true, _ = blobs(rows=2000, apart=0.35)
    diagnosis = lnray.diagnose(lnray.add_noise(true, noise, 0.2, inputs=inputs), inputs)
    assert diagnosis.audited(answers(diagnosis, true)).errors_lie == place


def test_an_audit_of_clean_labels_keeps_an_upper_bound_and_an_order(blobs):
    inputs, true, _ = blobs(rate=0)
    before = lnray.diagnose(true, inputs)
    after = before.audited(answers(before, true))
    assert (after.rate, after.rate_low, after.effective_spread, after.errors_lie) == (0, 0, None, None)
    assert 0.005 < after.rate_high < 0.05
    assert after.rows.p_wrong.nunique() > 100


def test_checking_every_row_gives_the_exact_answer(blobs):
    inputs, true, given = blobs(rows=120)
    after = lnray.diagnose(given, inputs).audited(pd.Series(true))
    assert after.rate_low == after.rate == after.rate_high == np.mean(true != given)
    np.testing.assert_allclose(after.joint, true_joint(true, given))


def test_weak_inputs_give_no_rate_until_an_audit(blobs):
    inputs, true, given = blobs(apart=0)
    before = lnray.diagnose(given, inputs)
    assert before.rate is None
    assert "barely predict" in before.warnings[0]
    assert (before.rows.suggested_label == before.rows.given_label).all()
    after = before.audited(answers(before, true))
    assert after.rate_low < np.mean(true != given) < after.rate_high
    assert after.errors_lie is None


def test_answering_only_the_wrong_rows_gets_a_warning(blobs):
    inputs, true, given = blobs(rows=400)
    before = lnray.diagnose(given, inputs)
    after = before.audited({row: true[row] for row in before.to_check if true[row] != given[row]})
    assert "If you left the right labels empty" in after.warnings[0]


def test_a_sheet_that_is_sorted_and_then_half_filled_gets_a_warning(blobs):
    inputs, true, given = blobs()
    before = lnray.diagnose(given, inputs)

    def warnings(rows):
        return " ".join(before.audited({row: true[row] for row in rows[:100]}).warnings)

    assert not warnings(before.to_check)
    assert "sorted" in warnings(sorted(before.to_check))
    assert "sorted" in warnings(sorted(before.to_check, key=given.__getitem__))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give inputs, probabilities or both"),
        ({"inputs": np.ones((5, 2))}, "a row for each of 6 labels"),
        ({"inputs": np.full((6, 2), np.nan)}, "NaN"),
        ({"probabilities": np.ones((6, 2))}, "sum to 1"),
        ({"inputs": np.eye(6), "groups": [1, 1, 2, 2, 3, None]}, "none may be missing"),
        ({"inputs": np.eye(6), "groups": ["a"] * 6}, "one group"),
        ({"inputs": np.eye(6), "checks": 0}, "checks must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(lnray.InputError, match=message):
        lnray.diagnose([0, 1] * 3, **options)


def test_crowd_workers_errors_on_news_are_found_better_than_by_cleanlab():
    table = pd.read_parquet(reference("data/noisy-ag-news/train.parquet"))
    diagnosis = lnray.diagnose(table.label, np.load(reference("data/noisy-ag-news/minilm.npz"))["train"])
    assert average_precision_score(table.label != table.true_label, diagnosis.p_wrong) > 0.68  # cleanlab: 0.56
