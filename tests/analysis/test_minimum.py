import numpy as np
import pytest
from scipy.special import expit

from lnray_analysis import theory, tipping_points
from lnray_analysis.minimum import minimum, minimum_interval

GRID = np.linspace(0, 1, 11)


def noisy_accuracy(clean, epsilon):
    """Under uniform noise on four classes. It is lowest at 0.75 if `clean` passes chance there."""
    return clean * (1 - epsilon) + (1 - clean) * epsilon / 3


BOTTOMS = {
    "Eq. 6": lambda epsilon: theory.uniform_noisy_accuracy(epsilon, 4, 0.9),
    "Bayes classifier": lambda epsilon: noisy_accuracy(0.95 * (epsilon < 0.75), epsilon),
    "trained network": lambda epsilon: noisy_accuracy(0.95 * expit(20 * (0.75 - epsilon) - np.log(2.8)), epsilon),
}


@pytest.mark.parametrize("grid", [GRID, np.linspace(0, 1, 41), np.array([0, 0.25, 0.5, 0.65, 0.7, 0.8, 1])])
@pytest.mark.parametrize("bottom", BOTTOMS)
def test_round_and_sharp_bottoms_are_found_between_the_levels(bottom, grid):
    found = minimum(grid, BOTTOMS[bottom](grid))
    assert found.estimate == pytest.approx(0.75, abs=0.01 if bottom == "Eq. 6" else 0.04)
    assert found.below < 0.75 < found.above


@pytest.mark.parametrize("deviation", [0.004, 0.02])
@pytest.mark.parametrize("bottom", BOTTOMS)
def test_intervals_hold_the_truth_and_say_something(bottom, deviation):
    generator = np.random.default_rng(0)
    sweeps = BOTTOMS[bottom](GRID) + deviation * generator.standard_normal((60, 5, len(GRID)))
    low, high = np.transpose([minimum_interval(GRID, values, 200, generator) for values in sweeps])
    assert np.mean((low <= 0.75) & (high >= 0.75)) >= 0.9
    assert np.median(high - low) < 0.25


@pytest.mark.parametrize("values", [[0.9, 0.5, 0.2], [0.2, 0.5, 0.9], [0.9, 0.2, 0.2]])
def test_a_minimum_at_an_end_of_the_grid_is_no_estimate(values):
    assert minimum(GRID[:3], np.array(values)) == (None, None, None)


def test_the_table_reads_noisy_accuracy_whatever_the_metric(curve):
    results = curve(noisy_accuracy=lambda trial: (trial["epsilon"] - 0.65) ** 2 + 0.001 * trial["seed"])
    row = tipping_points(results, "balanced_accuracy").iloc[0]
    assert row.noisy_minimum_low <= row.noisy_minimum == pytest.approx(0.65, abs=0.02)
    assert tipping_points(results.query("epsilon < 0.55"))["noisy_minimum_text"].item() == "at the grid's end"
    assert tipping_points(results.drop(columns="noisy_accuracy"))["noisy_minimum"].isna().all()
