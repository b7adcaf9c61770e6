import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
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
    assert (diagnosis.rate, diagnosis.rate_low, diagnosis.errors_lie, diagnosis.warnings) == (None, None, None, [])
    assert np.mean(diagnosis.suggested == names[true]) > 0.99
    assert diagnosis.disputed == np.mean(diagnosis.suggested != names[given])
    assert (diagnosis.corrected == names[given]).all()
    assert diagnosis.classes[["flip_rate", "mistaken_rate", "distance_from_tipping"]].isna().all(axis=None)
    assert (diagnosis.confusions.empty, diagnosis.gain_of_checks(), diagnosis.errors_left_high) == (True, None, None)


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


def test_an_audit_shows_a_class_that_is_outvoted(blobs):
    inputs, true, given = blobs(rate=0.7)
    before = lnray.diagnose(given, inputs)
    after = before.audited(answers(before, true))
    assert before.disputed < 0.35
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
    assert not after.has_verdict


def test_a_handful_of_checks_gives_a_wide_interval_and_no_verdict(blobs):
    inputs, true, given = blobs()
    before = lnray.diagnose(given, inputs)
    after = before.audited({row: true[row] for row in before.to_check[:3]})
    assert after.rate_high - after.rate_low > 0.3
    assert (after.errors_left, "too few checks" in repr(after)) == (None, True)
    assert np.mean(after.suggested == true) > 0.99
    assert "model" not in after.decided_by


def test_mending_adds_up_and_sharpens_the_rate_but_is_no_sample(blobs):
    inputs, true, given = blobs(apart=0.2)
    before = lnray.diagnose(given, inputs)
    assert before.audited({row: true[row] for row in before.rows["index"][1:80]}).errors_left is None
    audited = before.audited(answers(before, true))
    mended = audited.audited({row: true[row] for row in audited.to_fix[:200]})
    assert mended.audit.rate.checks == 200
    assert mended.rate_low < np.mean(true != given) < mended.rate_high
    assert mended.rate_high - mended.rate_low < 0.8 * (audited.rate_high - audited.rate_low)
    assert len(mended.to_fix) == 800
    assert np.sum(mended.corrected != true) < 0.6 * np.sum(audited.corrected != true)


def test_cant_tell_widens_the_interval_and_none_of_these_is_a_wrong_label(blobs):
    inputs, true, _ = blobs(rate=0)
    before = lnray.diagnose(true, inputs)
    sure = before.audited(answers(before, true))
    unsure = sure.audited(dict.fromkeys(before.to_check[::4], "Can't tell"))
    assert (unsure.rate, unsure.rate_high > sure.rate_high + 0.15) == (0, True)
    none = sure.audited({before.to_check[0]: "none of these"})
    assert (none.rate > 0, none.corrected[before.to_check[0]]) == (True, None)


@pytest.mark.parametrize("gap", [None, np.nan, "", -1])
@pytest.mark.parametrize("classes", [2, 4])
def test_rows_without_a_label_get_one_and_stay_out_of_the_rate(blobs, gap, classes):
    inputs, true, given = blobs(rows=600, classes=classes)
    before = lnray.diagnose([gap if row % 2 else label for row, label in enumerate(given.tolist())], inputs)
    assert before.beliefs.shape == (600, classes)
    assert np.mean(before.corrected[1::2] == true[1::2]) > 0.95
    assert not (before.to_check % 2).any()
    assert before.audited(pd.Series(true)).rate == pytest.approx(np.mean((true != given)[::2]))


def test_minus_one_is_a_class_where_the_inputs_show_one(blobs):
    inputs, true, given = blobs(rows=400, classes=3)
    assert np.mean(lnray.diagnose(given - 1, inputs).suggested == true - 1) > 0.97


def test_a_small_class_that_cannot_be_learnt_is_not_relabelled_away(blobs):
    inputs, true, given = blobs(rate=0.1)
    given[:12] = true[:12] = 4
    before = lnray.diagnose(given, inputs)
    assert (before.corrected[:12] == 4).all()
    assert (before.audited(answers(before, true)).corrected[:12] == 4).all()


def test_probabilities_that_would_mislead_are_refused(blobs):
    inputs, true, given = blobs()
    fair, seen = (0.05 + 0.8 * np.eye(4)[labels] for labels in (true, given))
    for own in (inputs, None):
        with pytest.raises(lnray.InputError, match="trained on these rows"):
            lnray.diagnose(given, own, probabilities=seen)
    with pytest.raises(lnray.InputError, match="in the order 2, 1, 0, 3"):
        lnray.diagnose(given, probabilities=fair[:, [2, 1, 0, 3]])
    assert lnray.diagnose(true, inputs, probabilities=fair).disputed == 0


@pytest.mark.parametrize("names", [None, list("abcd")])
def test_probabilities_may_have_a_class_that_no_row_is_given(blobs, names):
    _, true, _ = blobs()
    given = np.where(true == 1, np.arange(1200) % 2 * 2, true)
    probabilities = 0.05 + 0.8 * np.eye(4)[true]
    if names:
        true, given, probabilities = (
            np.take(names, true),
            np.take(names, given),
            pd.DataFrame(probabilities, columns=names),
        )
    before = lnray.diagnose(given, probabilities=probabilities)
    assert np.mean(before.audited(answers(before, true)).corrected == true) > 0.95


@pytest.mark.parametrize(("apart", "annotators", "gain"), [(0.4, 3, 0.1), (0, 20, -0.005)])
def test_the_consensus_beats_the_majority_and_finds_who_guesses(blobs, apart, annotators, gain):
    inputs, true, _ = blobs(apart=apart)
    random = np.random.default_rng(0)
    knows = random.random((1200, annotators)) < [0, *[0.55 if apart else 0.25] * (annotators - 1)]
    cast = np.array(list("abcd"), object)[np.where(knows, true[:, None], random.integers(4, size=knows.shape))]
    cast[random.random(cast.shape) < 0.1] = None
    found = lnray.diagnose(votes=pd.DataFrame(cast).add_prefix("w"), inputs=inputs)
    assert np.mean(found.likeliest == true) > np.mean(found.labels == true) + gain
    assert found.annotators.index[0] == "w0"
    assert found.annotators.quality["w0"] == pytest.approx(0.25, abs=0.04)


def test_the_default_classifier_learns_from_the_beliefs_and_from_checked_rows(blobs):
    inputs, true, given = blobs(rate=0.35)
    train, test = slice(900), (inputs[900:], true[900:])
    scores = [lnray.Classifier(*method).fit(inputs[train], given[train]).score(*test) for method in ([], ["ce"])]
    assert scores[0] > 0.95 > 0.85 > scores[1]
    assert lnray.Classifier(model=LogisticRegression()).fit(inputs[train], given[train]).score(*test) > 0.95
    outvoted = blobs(rate=0.7)[2][train]
    checked = dict(enumerate(true[:150]))
    assert lnray.Classifier().fit(inputs[train], outvoted, checked).score(*test) > 0.9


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


def test_answers_from_a_shuffled_table_are_not_put_on_other_rows():
    random = np.random.default_rng(0)
    labels = pd.Series(np.arange(300) % 3).sample(frac=1, random_state=0)
    diagnosis = lnray.diagnose(labels, labels.to_numpy()[:, None] + random.normal(0, 0.2, (300, 2)), checks=50)
    by_index = labels.iloc[diagnosis.to_check]
    with pytest.raises(lnray.InputError, match="an index of their own"):
        diagnosis.audited(by_index)
    by_position = by_index.set_axis(diagnosis.to_check)
    assert list(diagnosis.audited(by_position).corrected) == list(labels)
