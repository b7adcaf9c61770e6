"""Measure how often the analysis is right on simulated sweeps, and how its cost grows.

python benchmarks/analysis.py [--curves 400] [--table docs/studies/tables/coverage.csv]
"""

import argparse
import itertools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from lnray_analysis import compare_methods, summary, tipping_points
from lnray_analysis.tipping.crossings import Target, fall_intervals
from lnray_analysis.tipping.noisy_minimum import minimum, minimum_interval

CLASSES = 4
BEST, WORST = 0.9, 0.05
CONTINUOUS = np.linspace(0, 1, 2001)
GRIDS = {"quarters": np.linspace(0, 1, 5), "tenths": np.linspace(0, 1, 11), "fortieths": np.linspace(0, 1, 41)}
# The share of its whole fall that a curve has left, at the rates `epsilon`, if half of it is gone at `middle`.
SHAPES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "step": lambda epsilon, middle: np.where(epsilon < middle, 1.0, 0.0),
    "steep sigmoid": lambda epsilon, middle: expit(60 * (middle - epsilon)),
    "sigmoid": lambda epsilon, middle: expit(20 * (middle - epsilon)),
    "gentle sigmoid": lambda epsilon, middle: expit(7 * (middle - epsilon)),
    "linear": lambda epsilon, middle: np.maximum(1 - epsilon / middle / 2, 0),
    "convex": lambda epsilon, middle: 0.5 ** (epsilon / middle),
    "concave": lambda epsilon, middle: np.maximum(1 - (epsilon / middle) ** 3 / 2, 0),
    "slope, then cliff": lambda epsilon, middle: np.where(epsilon < middle, 1 - epsilon / 2, 0.0),
    "two cliffs": lambda epsilon, middle: np.select([epsilon < middle - 0.2, epsilon < middle], [1.0, 0.6]),
}
# Each trial's own deviation, and how far a seed moves its whole curve along ε.
NOISES = {"small": (0.003, 0.0), "large": (0.04, 0.0), "shifting": (0.01, 0.03)}
# On a level of every grid, just past it, and at other places within their steps.
MIDDLES = (0.5, 0.51, 0.56, 0.69)
TARGETS = {
    "tipping point": Target(fraction=0.5),
    "tolerance": Target(fraction=0.95),
    "chance point": Target(level=1 / CLASSES),
}
ESTIMATES = [*TARGETS, "noisy minimum"]
RESAMPLES = 400


def clean_accuracy(shape: str, epsilon: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """Return the curves [..., level] that have fallen halfway at `middles` [...]."""
    return WORST + (BEST - WORST) * SHAPES[shape](epsilon, middles[..., None])


def noisy_accuracy(clean: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
    """Return the accuracy on test labels that have uniform noise."""
    return clean * (1 - epsilon) + (1 - clean) * epsilon / (CLASSES - 1)


def true_values(shape: str, middle: float, shift: float) -> dict[str, float]:
    """Read each estimate off the continuous mean curve of endless seeds. One that it lacks is left out."""
    deviations = np.linspace(-4, 4, 401)
    curves = clean_accuracy(shape, CONTINUOUS, middle + shift * deviations)
    mean = np.average(curves, axis=0, weights=np.exp(-(deviations**2) / 2))
    places = {name: np.argmax(mean <= target.of(mean[None])) for name, target in TARGETS.items()}
    places["noisy minimum"] = noisy_accuracy(mean, CONTINUOUS).argmin()
    return {name: CONTINUOUS[place] for name, place in places.items() if 0 < place < len(CONTINUOUS) - 1}


def coverage(
    shape: str, grid: str, noise: str, middle: float, seeds: int, curves: int, estimates: list[str]
) -> list[dict]:
    """Return how often each estimate's interval holds the true value, and its median width in steps of the grid."""
    generator, epsilon = np.random.default_rng(0), GRIDS[grid]
    deviation, shift = NOISES[noise]
    clean = clean_accuracy(shape, epsilon, middle + shift * generator.standard_normal((curves, seeds)))
    errors = deviation * generator.standard_normal(clean.shape)
    rows = []
    for name, truth in true_values(shape, middle, shift).items():
        if name not in estimates:
            continue
        if name in TARGETS:
            runs = (clean + errors)[:, None]  # each is estimated alone, with resamples of its own
            intervals = [fall_intervals(epsilon, run, [TARGETS[name]], RESAMPLES, generator)[0, 0] for run in runs]
        else:
            # A run that is lowest at an end of the grid gets no estimate, and so no interval.
            runs = noisy_accuracy(clean, epsilon) + errors
            runs = [run for run in runs if minimum(epsilon, run.mean(axis=0)).estimate is not None]
            if len(runs) < curves / 2:
                continue
            intervals = [minimum_interval(epsilon, run) for run in runs]
        low, high = np.transpose(intervals)
        is_held = (low <= truth) & (truth - CONTINUOUS[1] <= high)
        width = np.median(np.minimum(high, 1) - np.minimum(low, 1)) / epsilon[1]
        case = {"estimate": name, "shape": shape, "grid": grid, "noise": noise, "middle": middle, "seeds": seeds}
        rows.append(case | {"covered": is_held.mean(), "width": width})
    return rows


def coverage_table(cases: pd.DataFrame) -> pd.DataFrame:
    """Summarise the cases of `coverage` for each estimate and number of seeds."""
    table = cases.groupby(["estimate", "seeds"], sort=False).agg(
        cases=("covered", "size"),
        lowest_coverage=("covered", "min"),
        mean_coverage=("covered", "mean"),
        cases_below_92=("covered", lambda shares: (shares < 0.92).sum()),
    )
    widths = cases.pivot_table("width", ["estimate", "seeds"], "grid", "median")[list(GRIDS)]
    return table.join(widths.add_prefix("median_steps_on_")).loc[ESTIMATES].reset_index()


def paired_runs(runs: int, methods: int, seeds: int, rows: int, disagreement: float, gain: float = 0) -> pd.DataFrame:
    """Simulate a results table in which each ε is one run, on `rows` test rows that each seed draws anew.

    All methods get the same rows right, but for the share `disagreement`, on which each tosses a coin. `gain` is how
    much better than `ce` the others are.
    """
    generator = np.random.default_rng(0)
    tossed = generator.binomial(rows, disagreement, (runs, seeds, 1))
    right_for_all = generator.binomial(rows - tossed, 0.9)
    coins = np.where(np.arange(methods) == 0, 0.5, 0.5 + gain / disagreement)
    names = ["ce", *(f"method{number}" for number in range(1, methods))]
    axes = {"epsilon": np.arange(1, runs + 1) / (2 * runs + 2), "seed": range(seeds), "method": names}
    results = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    accuracy = (right_for_all + generator.binomial(tossed, coins)).ravel() / rows
    facts = {"dataset": "simulated", "noise": "uniform", "classes": 10, "test_size": rows}
    return results.assign(curve_id=results["method"], clean_accuracy=accuracy, **facts)


def called_different(results: pd.DataFrame) -> dict[str, float]:
    """Return the share of runs in which a table sets any method behind the best, and that of bold differences."""
    cells = summary(results)
    is_behind = ~(cells["best"] | cells["tied"]) & cells.groupby("epsilon")["best"].transform("any")
    differences = compare_methods(results, against="ce").cells
    return {"behind": is_behind.groupby(cells["epsilon"]).any().mean(), "bold": differences["best"].mean()}


def equal_methods(runs: int) -> pd.DataFrame:
    """Return how often methods that are equally good are called different, for sweeps of several sizes."""
    rows = []
    for case in itertools.product((2, 5), (2, 3, 5, 10), (40, 400), (0.02, 0.1, 0.4)):
        facts = dict(zip(("methods", "seeds", "rows", "disagreement"), case, strict=True))
        rows.append(facts | called_different(paired_runs(runs, *case)))
    return pd.DataFrame(rows)


def mean_coverage(runs: int, seeds: int, rows: int, accuracy: float) -> float:
    """Return how often a cell's interval holds the mean over all splits."""
    results = paired_runs(runs, 1, seeds, rows, 0.1)
    results["clean_accuracy"] = np.random.default_rng(0).binomial(rows, accuracy, len(results)) / rows
    cells = summary(results)
    return float(((cells["low"] <= accuracy) & (accuracy <= cells["high"])).mean())


def simulated(curves: int, seeds: int) -> pd.DataFrame:
    """Simulate a results table of sigmoid curves, each on a dataset of its own."""
    generator, epsilon = np.random.default_rng(0), GRIDS["tenths"]
    axes = {"curve_id": [f"curve {number}" for number in range(curves)], "seed": range(seeds), "epsilon": epsilon}
    results = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    accuracy = clean_accuracy("sigmoid", epsilon, generator.normal(0.53, 0.02, (curves, seeds))).ravel()
    return results.assign(dataset=results["curve_id"], noise="uniform", method="ce", clean_accuracy=accuracy)


def false_findings(curves: int) -> None:
    """Print how often a model that guesses gets an estimate. Its seeds share their luck, the worst case."""
    results = simulated(curves, 5).assign(classes=2, test_size=200)
    luck = np.random.default_rng(0).binomial(200, 0.5, curves) / 200
    results["clean_accuracy"] = luck[results.groupby("curve_id").ngroup()]
    passed = (~tipping_points(results, resamples=1)["at_chance"]).mean()
    print(f"a model that guesses is taken to have learnt something in {passed:.1%} of {curves:,} curves")


def cpu_seconds(results: pd.DataFrame) -> float:
    """Return the processor time that `tipping_points` takes."""
    start = time.process_time()
    tipping_points(results)
    return time.process_time() - start


def growth() -> None:
    """Print how the cost of `tipping_points` grows with the number of curves and of seeds."""
    small = simulated(200, 5)
    base = min(cpu_seconds(small) for _ in range(3))
    print(f"{len(small):,} rows in 200 curves: {base:.2f} CPU s")
    for name, curves, seeds in (("curves", 2000, 5), ("seeds", 200, 50)):
        print(f"ten times the {name}: {cpu_seconds(simulated(curves, seeds)) / base:.1f} times that")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--curves", type=int, default=400, help="curves a case for the tipping point; others get a quarter"
    )
    parser.add_argument("--table", type=Path, help="write the summary of the coverage here, as CSV")
    arguments = parser.parse_args()

    rows = []
    for case in itertools.product(SHAPES, GRIDS, NOISES, MIDDLES, (3, 5, 10)):
        rows += coverage(*case, arguments.curves, ESTIMATES[:1])
        rows += coverage(*case, arguments.curves // 4, ESTIMATES[1:])
    measured = pd.DataFrame(rows)
    table = coverage_table(measured)
    print(table.to_string(index=False, float_format="%.3f"))
    print(measured.sort_values("covered").groupby("estimate").head(5).to_string(index=False, float_format="%.3f"))
    if arguments.table:
        table.to_csv(arguments.table, index=False, float_format="%.3f")

    print(equal_methods(4000).groupby(["methods", "seeds"])[["behind", "bold"]].max().to_string(float_format="%.3f"))
    cases = itertools.product((50, 500), (0.6, 0.9, 0.97, 0.99, 0.998))
    held = [mean_coverage(4000, 5, test_rows, accuracy) for test_rows, accuracy in cases]
    print(f"a five-seed mean's interval holds the true mean in {min(held):.1%} to {max(held):.1%} of 4,000 runs")
    false_findings(5000)
    growth()


if __name__ == "__main__":
    main()
