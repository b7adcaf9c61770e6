import numpy as np
import pandas as pd
import pytest

import lnray

NAMES = np.array(["ash", "elm", "oak"])


def audit(seed):
    """A diagnosis, its true labels and its given ones. Three in ten labels are wrong, and the inputs tell nothing."""
    random = np.random.default_rng(0)
    true = random.integers(3, size=900)
    given = np.where(random.random(900) < 0.3, (true + 1) % 3, true)
    labels = pd.Series(NAMES[given], index=np.arange(900)[::-1])
    before = lnray.diagnose(labels, random.normal(size=(900, 100)), seed=seed)
    return before.audited({row: NAMES[true[row]] for row in before.to_check}), NAMES[true], NAMES[given]


@pytest.fixture(scope="module")
def audited():
    return audit(seed=0)


def test_the_interval_nearly_always_holds_the_accuracy_of_a_model_that_repeats_the_labels():
    held = []
    for seed in range(6):
        diagnosis, true, given = audit(seed)
        parrot = diagnosis.accuracy_of(given)
        assert parrot.high - parrot.low < 0.15
        held.append(parrot.low < np.mean(given == true) < parrot.high)
    assert sum(held) >= 5


@pytest.mark.filterwarnings("error")
def test_a_fit_that_oversteps_on_useless_inputs_stays_finite():
    diagnosis, _, _ = audit(seed=80)
    assert np.isfinite(diagnosis.p_wrong).all()


def test_a_model_is_scored_on_the_true_labels_also_if_it_knows_more_than_the_diagnosis(audited):
    diagnosis, true, given = audited
    parrot, oracle = diagnosis.accuracy_of(given), diagnosis.accuracy_of(list(true))
    assert (parrot.on_given_labels, oracle.on_given_labels) == (1, np.mean(given == true))
    assert 0.55 < parrot.low < parrot.high < 0.85
    assert (oracle.low > 0.94, oracle.high) == (True, 1)


def test_the_difference_of_two_similar_models_is_sharper_than_their_accuracies(audited):
    diagnosis, true, given = audited
    better = np.where(np.arange(900) % 5 == 0, true, given)
    difference, alone = diagnosis.accuracy_difference(better, given), diagnosis.accuracy_of(better)
    assert difference.on_given_labels < 0 < difference.low < np.mean(better != given) <= difference.high
    assert difference.high - difference.low < (alone.high - alone.low) / 2
    assert diagnosis.accuracy_difference(given, better).high == pytest.approx(-difference.low)
    assert vars(diagnosis.accuracy_difference(given, given)) == dict.fromkeys(vars(alone), 0)


def test_with_every_row_checked_the_accuracy_is_exact():
    true, predictions = np.arange(20) % 2, np.arange(20) // 15
    accuracy = lnray.diagnose(true, np.eye(20)).audited(dict(enumerate(true))).accuracy_of(predictions.astype(float))
    assert accuracy.low == accuracy.estimate == accuracy.high == np.mean(true == predictions)


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (["ash"] * 899, "one class for each of 900 rows"),
        (np.ones((900, 3)), "one class for each"),
        (["ash"] * 899 + [None], "index 899 is missing"),
        (["ash", "elms"] * 450, 'index 1: .*"elms"'),
        (pd.Series("ash", index=np.roll(np.arange(900), 1)), "another index"),
        (pd.Series("ash", index=np.arange(900)), "another index"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(audited, predictions, message):
    with pytest.raises(lnray.InputError, match=message):
        audited[0].accuracy_of(predictions)


def test_without_checks_there_is_no_accuracy():
    with pytest.raises(lnray.InputError, match="takes 30 checks of the audit, which has 0"):
        lnray.diagnose([0, 1] * 5, np.eye(10)).accuracy_of([0] * 10)
