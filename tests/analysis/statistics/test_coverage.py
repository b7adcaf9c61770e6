"""How often intervals hold the truth, and how often equal methods are called different, on seeded simulations."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lnray_analysis import compare_methods, summary, tipping_points
from lnray_analysis.tables.cell_text import p_text
from lnray_analysis.tipping.crossings import Target, fall_intervals

# Each curve starts at 0.9, and has halved at exactly `tipping`.
SHAPES = {
    "cliff": lambda epsilon, tipping: np.where(epsilon < tipping, 0.9, 0.05),
    "steep": lambda epsilon, tipping: 0.9 * expit(60 * (tipping - epsilon)),
    "sigmoid": lambda epsilon, tipping: 0.9 * expit(20 * (tipping - epsilon)),
    "straight": lambda epsilon, tipping: 0.9 * (1 - epsilon / tipping / 2),
    "convex": lambda epsilon, tipping: 0.9 * 0.5 ** (epsilon / tipping),
    "concave": lambda epsilon, tipping: 0.9 * np.maximum(1 - (epsilon / tipping) ** 3 / 2, 0),
}


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_interval_holds_the_continuous_curves_tipping_point(shape, seeds):
    generator = np.random.default_rng(0)
    for levels, tipping in itertools.product([5, 11], [0.52, 0.68]):
        grid = np.linspace(0, 1, levels)
        sweeps = SHAPES[shape](grid, tipping) + 0.01 * generator.standard_normal((100, seeds, levels))
        low, high = fall_intervals(grid, sweeps, [Target(0.5)], 200, generator)[0].T
        assert np.mean((low <= tipping) & (tipping <= high)) >= 0.92
        assert np.median(np.minimum(high, 1) - low) < 2.5 * grid[1]


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interval_holds_the_tolerance_of_a_cliff_that_moves_with_the_seed(seeds):
    grid, generator = np.linspace(0, 1, 41), np.random.default_rng(0)
    cliffs = generator.normal(0.51, 0.03, (200, seeds, 1))
    sweeps = np.where(grid < cliffs, 0.9, 0) + 0.01 * generator.standard_normal((200, seeds, len(grid)))
    tolerance = 0.51 - 1.645 * 0.03  # where 5% of endless seeds have fallen
    low, high = fall_intervals(grid, sweeps, [Target(0.95)], 200, generator)[0].T
    assert np.mean((low <= tolerance) & (tolerance <= high)) >= 0.92


def test_a_cliff_may_lie_anywhere_in_its_step_of_the_grid(curve):
    (row,) = tipping_points(curve(lambda epsilon: 0.9 if epsilon < 0.71 else 0.05, jitter=0.002)).itertuples()
    assert (row.tipping_low, row.tipping_high) == pytest.approx((0.7, 0.8), abs=0.005)


def equal_methods(runs, methods, seeds, rows=40):
    """Each ε is one run. The methods agree on nine test rows in ten, and each tosses a coin on the others."""
    generator = np.random.default_rng(0)
    tossed = generator.binomial(rows, 0.1, (runs, seeds, 1))
    right = generator.binomial(rows - tossed, 0.9) + generator.binomial(tossed, np.full(len(methods), 0.5))
    axes = {"epsilon": np.linspace(0.01, 0.49, runs), "seed": range(seeds), "method": methods}
    results = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    facts = {"dataset": "toy", "noise": "uniform", "classes": 10, "test_size": rows}
    return results.assign(curve_id=results["method"], clean_accuracy=right.ravel() / rows, **facts)


@pytest.mark.parametrize("seeds", [2, 5])
@pytest.mark.parametrize("methods", [["ce", "gce"], ["ce", "gce", "sce", "elr", "sop"]], ids=["two", "five"])
def test_equal_methods_are_seldom_called_different(methods, seeds):
    results = equal_methods(1000, methods, seeds)
    cells = summary(results)
    is_behind = ~(cells["best"] | cells["tied"])
    assert is_behind.groupby(cells["epsilon"]).any().mean() <= 0.06
    assert compare_methods(results, against="ce").cells["best"].mean() <= 0.06


def test_two_seeds_that_each_differ_by_one_test_row_prove_nothing(curve):
    small = {"epsilon": [0.2], "seeds": [0, 1], "test_size": 40}
    results = pd.concat([curve(clean_accuracy=0.8, **small), curve(method="gce", clean_accuracy=0.825, **small)])
    (cell,) = compare_methods(results, against="ce").cells.itertuples()
    assert cell.p_value > 0.3
    assert not cell.best


def test_p_never_reads_smaller_than_it_is():
    for p_value in np.random.default_rng(0).random(2000) ** 3:
        text = p_text(p_value)
        assert float(text.split()[-1]) >= p_value
        assert (p_value < 0.05) == (text == "p < 0.05" or float(text.split()[-1]) < 0.05)
