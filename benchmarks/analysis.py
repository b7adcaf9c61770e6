"""Measure the estimators of tipping points: their coverage, and how their cost grows.

python benchmarks/analysis.py
"""

import argparse
import json
import time

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from lnray_analysis import tipping_points
from lnray_analysis.curves import crossing

GRID = np.linspace(0, 1, 11)
# Logistic curves: the centre, the steepness, how far a seed moves the centre, and each trial's own deviation.
SHAPES = {
    "steep": (0.53, 25, 0.02, 0.01),
    "steep, on a grid value": (0.5, 25, 0.03, 0.01),
    "gentle": (0.55, 6, 0.0, 0.03),
    "late cliff": (0.88, 40, 0.015, 0.02),
    "very noisy": (0.5, 8, 0.08, 0.06),
}
# Curves that pass chance: the classes, the clean accuracy without noise, the steepness, and each trial's deviation.
CHANCE_SHAPES = {
    "2 classes, weak": (2, 0.7, 12, 0.02),
    "2 classes, strong": (2, 0.95, 25, 0.02),
    "4 classes, gentle": (4, 0.9, 10, 0.02),
    "4 classes, steep": (4, 0.95, 20, 0.02),
    "4 classes, steep, precise": (4, 0.95, 20, 0.005),
    "6 classes": (6, 0.9, 15, 0.02),
}
# The seeds of a curve, and the share of its trials that are missing.
DESIGNS = [(5, 0.0), (5, 0.15), (2, 0.0), (3, 0.0), (10, 0.0)]
ESTIMATES = [("tipping_point", "tipping", 0.5), ("tolerance", "tolerance", 0.95)]


def accuracies(shape: str, seeds: int, grid: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    centre, steepness, shift, deviation = SHAPES[shape]
    centres = centre + shift * generator.standard_normal((seeds, 1))
    return 0.9 * expit(steepness * (centres - grid)) + deviation * generator.standard_normal((seeds, len(grid)))


def simulated(shape: str, curves: int, seeds: int, generator: np.random.Generator) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([range(curves), range(seeds), GRID], names=["curve_id", "seed", "epsilon"])
    results = index.to_frame(index=False).assign(dataset="simulated", classes=10, noise="uniform", method="ce")
    return results.assign(
        clean_accuracy=accuracies(shape, curves * seeds, GRID, generator).ravel(),
        spec=[json.dumps({"dataset": {"seed": curve}}) for curve in results["curve_id"]],
        curve_id=results["curve_id"].astype(str),
    )


def coverage(curves: int) -> pd.DataFrame:
    """The truth is the crossing of the mean of endless seeds: on the sweep's grid, and on a fine one."""
    generator, fine, rows = np.random.default_rng(0), np.linspace(0, 1, 201), []
    for shape in SHAPES:
        mean = accuracies(shape, 100_000, fine, generator).mean(axis=0)
        for seeds, missing in DESIGNS:
            results = simulated(shape, curves, seeds, generator)
            table = tipping_points(results[generator.random(len(results)) >= missing])
            row = {"seeds": seeds, "missing": missing, "shape": shape}
            for name, prefix, fraction in ESTIMATES:
                given = table.dropna(subset=f"{prefix}_low")
                low, high = given[f"{prefix}_low"], given[f"{prefix}_high"].fillna(np.inf)
                truth, exact = (crossing(fine[::step], mean[::step], fraction).estimate for step in (20, 1))
                row[f"{prefix} covered"] = ((low <= truth) & (truth <= high)).mean()
                row[f"{prefix} covered, fine grid"] = ((low <= exact) & (exact <= high)).mean()
                row[f"{prefix} bias"] = table[name].mean() - truth
            rows.append(row)
    return pd.DataFrame(rows).sort_values(["seeds", "missing"], kind="stable")


def noisy_accuracy(clean: np.ndarray, epsilon: np.ndarray, classes: int) -> np.ndarray:
    """Under uniform noise."""
    return clean * (1 - epsilon) + (1 - clean) * epsilon / (classes - 1)


def coverage_at_chance(curves: int) -> pd.DataFrame:
    """Of the chance point and the noisy minimum, against those of the continuous curve.

    Clean accuracy is logistic and passes chance at (c − 1)/c, which is then the noisy minimum too.
    """
    generator, rows = np.random.default_rng(0), []
    for shape, (classes, best, steepness, deviation) in CHANCE_SHAPES.items():
        truth = (classes - 1) / classes
        worst = (1 - best) / (classes - 1)
        at_chance = logit((1 / classes - worst) / (best - worst))
        for seeds in (3, 5, 10):
            results = simulated("steep", curves, seeds, generator).assign(classes=classes, test_size=1000)
            epsilon = results["epsilon"].to_numpy()
            clean = worst + (best - worst) * expit(steepness * (truth - epsilon) + at_chance)
            errors = deviation * generator.standard_normal((2, len(results)))
            results["clean_accuracy"] = clean + errors[0]
            results["noisy_accuracy"] = noisy_accuracy(clean, epsilon, classes) + errors[1]
            table = tipping_points(results)
            row = {"seeds": seeds, "shape": shape}
            for name, prefix in (("chance_point", "chance"), ("noisy_minimum", "noisy_minimum")):
                given = table.dropna(subset=f"{prefix}_low")
                low, high = given[f"{prefix}_low"], given[f"{prefix}_high"].fillna(np.inf)
                row[f"{prefix} given"] = len(given) / curves
                row[f"{prefix} covered"] = ((low <= truth) & (truth <= high)).mean()
                row[f"{prefix} bias"] = table[name].mean() - truth
            rows.append(row)
    return pd.DataFrame(rows).sort_values("seeds", kind="stable")


def false_findings(curves: int) -> None:
    """How often a model that guesses gets an estimate. Its seeds share their luck, the worst case."""
    generator = np.random.default_rng(0)
    results = simulated("steep", curves, 5, generator).assign(classes=2, test_size=200)
    luck = generator.binomial(200, 0.5, curves) / 200
    results["clean_accuracy"] = luck[results["curve_id"].astype(int)]
    passed = (~tipping_points(results, resamples=1)["at_chance"]).mean()
    print(f"a model that guesses is taken to have learnt something in {passed:.1%} of {curves:,} curves")


def cpu_seconds(results: pd.DataFrame) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        tipping_points(results)
        times.append(time.process_time() - start)
    return min(times)


def growth() -> None:
    generator = np.random.default_rng(0)
    small = simulated("steep", 200, 5, generator)
    base = cpu_seconds(small)
    print(f"{len(small):,} rows in 200 curves: {base:.2f} CPU s")
    for name, curves, seeds in (("curves", 2000, 5), ("seeds", 200, 50)):
        print(
            f"ten times the {name}: {cpu_seconds(simulated('steep', curves, seeds, generator)) / base:.1f} times that"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=int, default=1000, help="simulated curves for each row of the coverage table")
    curves = parser.parse_args().curves
    print(coverage(curves).to_string(index=False, float_format="%.3f"))
    print(coverage_at_chance(curves).to_string(index=False, float_format="%.3f"))
    false_findings(5 * curves)
    growth()
