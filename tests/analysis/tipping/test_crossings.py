import numpy as np
import pytest
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression

from lnray_analysis.tipping.crossings import Target, crossing, fall_intervals

GRID = np.linspace(0, 1, 11)


def plain_crossing(epsilon, values, fraction):
    end = values.argmin() + 1
    fit = IsotonicRegression(increasing=False).fit_transform(epsilon[:end], values[:end])
    target = fraction * values[0]
    for i in range(1, end):
        if fit[i] <= target:
            share = (fit[i - 1] - target) / (fit[i - 1] - fit[i])
            return epsilon[i - 1] + share * (epsilon[i] - epsilon[i - 1]), epsilon[i - 1], epsilon[i]
    return None, None, None


@pytest.mark.parametrize("fraction", [0.5, 0.95])
def test_crossing_matches_a_plain_version_on_ragged_curves(fraction):
    generator = np.random.default_rng(0)
    for _ in range(200):
        epsilon = np.sort(generator.random(generator.integers(2, 15)))
        values = 1.2 - generator.random() * epsilon + 0.15 * generator.standard_normal(len(epsilon))
        assert crossing(epsilon, values, fraction) == pytest.approx(plain_crossing(epsilon, values, fraction))


def test_a_curve_that_touches_the_target_has_crossed():
    assert crossing(np.array([0, 0.3, 0.6]), np.array([0.3, 0.3, 0.1 + 0.05]), 0.5) == (0.6, 0.3, 0.6)


def test_what_follows_the_lowest_point_is_ignored():
    assert crossing(GRID[:5], np.array([1, 1, 0, 1, 1]), 0.5).estimate == pytest.approx(0.15)


@pytest.mark.parametrize("values", [[], [0.9], [0.9, 0.8, 0.5], [0, 0, 0], [np.nan, 0.4, np.nan], [0.1, 0.5, 0.9]])
def test_a_curve_that_never_halves_has_no_crossing(values):
    assert crossing(GRID[: len(values)], np.array(values), 0.5) == (None, None, None)


def test_unsorted_levels_are_refused():
    with pytest.raises(ValueError, match="increasing"):
        crossing(np.array([0.5, 0.1]), np.array([1.0, 0.0]), 0.5)


@pytest.mark.parametrize("fraction", [0.5, 0.95])
def test_intervals_cover_the_continuous_curves_crossing_and_say_something(fraction):
    generator = np.random.default_rng(1)

    def seeds(count, grid):
        centre = 0.63 + 0.03 * generator.standard_normal((count, 1))
        return 0.9 * expit(12 * (centre - grid)) + 0.02 * generator.standard_normal((count, len(grid)))

    fine = np.linspace(0, 1, 101)
    truth, _, _ = plain_crossing(fine, seeds(50_000, fine).mean(axis=0), fraction)
    low, high = np.transpose(
        [fall_intervals(GRID, seeds(5, GRID)[None], [Target(fraction)], 500, generator)[0, 0] for _ in range(600)]
    )
    assert np.mean((low <= truth) & (truth <= high)) > 0.92
    assert np.median(high - low) < {0.5: 0.15, 0.95: 0.35}[fraction]
