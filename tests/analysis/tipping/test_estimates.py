import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lnray_analysis import tipping_points

ESTIMATES = ["tipping_point", "tipping_low", "tipping_high"]


def only(results, metric="clean_accuracy"):
    table = tipping_points(results, metric)
    assert len(table) == 1
    return table.iloc[0]


def test_a_straight_line_halves_in_the_middle(curve):
    row = only(curve(lambda epsilon: 0.8 * (1 - 0.8 * epsilon)))
    assert (row.tipping_point, row.tolerance) == pytest.approx((0.625, 0.0625))
    assert (row.tipping_below, row.tipping_above, row.tolerance_below, row.tolerance_above) == (0.6, 0.7, 0, 0.1)
    assert (row.reference_epsilon, row.reference_value, row.seeds) == pytest.approx((0, 0.8, 5))


@pytest.mark.parametrize("truth", [0.35, 0.5, 2 / 3, 0.83])
def test_known_tipping_points_are_recovered(curve, truth):
    row = only(curve(lambda epsilon: 0.9 * expit(20 * (truth - epsilon)), jitter=0.02))
    assert row.tipping_point == pytest.approx(truth, abs=0.015)
    assert row.tipping_low < row.tipping_point < row.tipping_high


def test_theory_stands_beside_the_noise_that_it_covers(curve):
    results = pd.concat([curve(classes=10), curve(noise="class", spread=2), curve(noise="feature", spread=2)])
    np.testing.assert_allclose(tipping_points(results)["theory"], [0.9, 2 / 3, np.nan])
    assert tipping_points(results, "noisy_accuracy")["theory"].isna().all()


def test_a_curve_that_never_halves_gets_a_bound(curve):
    row = only(curve(lambda epsilon: 0.9 - 0.2 * epsilon, epsilon=[0.2, 0.4, 0.8], jitter=0.01))
    assert row[ESTIMATES].isna().all()
    assert row.tipping_text == "> 0.8"
    assert "relative to ε = 0.2" in row.note


def test_an_interval_that_leaves_the_grid_has_no_upper_end(curve):
    last = dict(enumerate([0.3, 0.4, 0.45, 0.5, 0.7]))
    row = only(curve(epsilon=[0, 0.5], clean_accuracy=lambda trial: last[trial["seed"]] if trial["epsilon"] else 1))
    assert row.tipping_low < row.tipping_point
    assert np.isnan(row.tipping_high)
    assert "past ε = 0.5" in row.note


def test_a_curve_that_rises_again_is_flagged(curve):
    row = only(curve(lambda epsilon: 0.1 + 1.6 * abs(epsilon - 0.5), jitter=0.005))
    assert row.tipping_point == pytest.approx(0.28, abs=0.01)
    assert row.rises_again
    assert not only(curve(jitter=0.05)).rises_again


def test_one_seed_has_no_interval(curve):
    row = only(curve(seeds=[3]))
    assert row.tipping_point == pytest.approx(0.5)
    assert row[["tipping_low", "tipping_high", "tolerance_low", "tolerance_high"]].isna().all()


@pytest.mark.parametrize(
    ("arguments", "metric", "note"),
    [
        ({"epsilon": [0.4]}, "clean_accuracy", "only one ε"),
        ({"epsilon": [None], "shape": lambda _: 0.7}, "clean_accuracy", "no ε axis"),
        ({"shape": lambda _: 0.0}, "clean_accuracy", "nothing to lose"),
        ({}, "validation_accuracy", "not measured"),
        ({}, "train_loss", "is better"),
    ],
)
def test_nothing_is_said_where_nothing_can_be(curve, arguments, metric, note):
    row = only(curve(**arguments), metric)
    assert row[[*ESTIMATES, "tolerance"]].isna().all()
    assert row.tipping_text == ""
    assert note in row.note


def test_missing_trials_are_named_and_widen_the_interval(curve):
    results = curve(seeds=range(9))
    results["clean_accuracy"] += 0.05 * results["epsilon"] * (results["seed"] % 3 - 1)
    whole, partial = only(results), only(results.query("seed < 3 or epsilon < 0.25"))
    assert "3 to 9 of 9 seeds" in partial.note
    assert partial.tipping_high - partial.tipping_low > 2 * (whole.tipping_high - whole.tipping_low)


def test_no_interval_rests_on_a_level_with_one_seed(curve):
    row = only(curve(jitter=0.01).query("seed == 0 or epsilon < 0.35"))
    assert row.tipping_point == pytest.approx(0.5, abs=0.03)
    assert row[["tipping_low", "tipping_high"]].isna().all()
    assert row.tolerance_low < row.tolerance_high


def test_plain_accuracy_on_imbalanced_classes_is_warned_of(curve):
    assert "imbalanced" in only(curve(imbalance=19)).note
    assert "imbalanced" not in only(curve(imbalance=19), "balanced_accuracy").note


def test_a_row_depends_neither_on_order_nor_on_other_curves_nor_on_repeated_trials(curve):
    own = curve(jitter=0.03)
    mixed = pd.concat([curve(dataset="a", jitter=0.1), own, own]).sample(frac=1, random_state=0)
    pd.testing.assert_series_equal(tipping_points(mixed).iloc[1], only(own), check_names=False)


def test_curves_that_are_estimated_together_get_exactly_their_own_rows(curve):
    generator = np.random.default_rng(0)
    curves = []
    for number in range(12):
        cliff, jitter = generator.uniform(0.1, 1.2), generator.choice([0, 0.02, 0.2])
        trials = curve(
            lambda epsilon, cliff=cliff: 0.9 if epsilon < cliff else 0.1,
            dataset=f"set {number}",
            classes=[2, 4][number % 2],
            jitter=jitter,
        )
        curves.append(trials.sample(frac=[1, 0.9, 0.6][number % 3], random_state=number))
    alone = pd.concat([tipping_points(trials, resamples=200) for trials in curves], ignore_index=True)
    assert 0 < alone["tipping_low"].count() < len(alone)
    pd.testing.assert_frame_equal(tipping_points(pd.concat(curves), resamples=200), alone, check_exact=True)


def test_rival_trials_for_one_cell_are_refused(curve):
    with pytest.raises(ValueError, match="same curve_id"):
        tipping_points(pd.concat([curve(), curve().assign(trial_id=lambda table: table["trial_id"] + "x")]))


@pytest.mark.parametrize("metric", ["accuracy", "method", "seed"])
def test_a_bad_metric_is_refused_with_the_choices(curve, metric):
    with pytest.raises(ValueError, match=f'"{metric}".*clean_accuracy'):
        tipping_points(curve(), metric)


def test_no_results_give_no_rows(curve):
    for empty in (pd.DataFrame(), curve().iloc[:0]):
        assert tipping_points(empty).shape == (0, tipping_points(curve()).shape[1])


def test_estimates_load_no_plotting():
    code = "import sys, lnray_analysis.tipping.crossings; "
    code += "print({'matplotlib', 'jinja2', 'scipy.stats'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
