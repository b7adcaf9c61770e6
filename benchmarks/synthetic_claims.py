"""Compute the tables and the plot of docs/studies/synthetic-study.md from its three sweeps, and write them there.

python benchmarks/synthetic_claims.py runs/synthetic runs/synthetic-mitigation runs/synthetic-choices
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import lnray
from lnray_analysis import figures, label_curves, theory, tipping_points
from lnray_analysis.tipping.wording import crossing_text
from study_pages import DOCS, STUDIES, Row, estimate, signed, table_of, write_tables

CLASS = "class s=1"
PAPER_SHAPES = ["uniform", CLASS, "uniform_x", "resampling", "inverse_resampling", "gap_min", "gap_max"]
MITIGATIONS = ["CleanLab", "Co-teaching, ramp 0.05", "Co-teaching, ramp 0.5"]
LOW = [0.1, 0.2, 0.3, 0.4]
MIDDLE = [0.5, 0.6, 0.7]
HIGH = [*MIDDLE, 0.8, 0.9, 1.0]
OUR_CHOICES = {"extent": 10, "seed": 0, "train_per_class": 100, "steps": 5000}


def named(results: pd.DataFrame) -> pd.DataFrame:
    """With the names that the page uses: `shape`, `treatment`, and `choice` for what differs from our choices."""

    def names(spec: dict) -> Row:
        noise, method = spec["noise"], spec["method"]
        shape = noise["name"] + (f" s={spec['spread']}" if spec["spread"] else "")
        shape += "".join(f", {option}" for option in ("balance", "shuffle") if noise[option])
        treatments = {"cl_conf_joint": "CleanLab", "coteaching": f"Co-teaching, ramp {method.get('ramp')}"}
        options = spec["dataset"] | {"steps": (spec["train"] or {}).get("steps")}
        changed = [
            f"`{key}` {options[key]:,g}" for key, ours in OUR_CHOICES.items() if options[key] not in (ours, None)
        ]
        treatment = treatments.get(method["name"], method["name"])
        return {"shape": shape, "treatment": treatment, "choice": ", ".join(changed) or "None"}

    specs = results.drop_duplicates("curve_id").set_index("curve_id")["spec"]
    curves = pd.DataFrame([names(json.loads(spec)) for spec in specs], index=specs.index)
    return label_curves(results).join(curves, on="curve_id")


def by_seed(trials: pd.DataFrame, shape: str, metric: str = "clean_accuracy", treatment: str = "ce") -> pd.DataFrame:
    """One curve as [seed, ε]. Shapes share a seed's weights and random numbers, so they pair by seed."""
    curve = trials[(trials["shape"] == shape) & (trials["treatment"] == treatment)]
    return curve.pivot(index="seed", columns="epsilon", values=metric)


def point(trials: pd.DataFrame, shape: str, prefix: str, treatment: str = "ce") -> str | None:
    """A curve's `noisy_minimum` or its `tipping` point by halving, with the interval."""
    curve = trials[(trials["shape"] == shape) & (trials["treatment"] == treatment)]
    return crossing_text(tipping_points(curve).iloc[0], prefix) if len(curve) else None


def change(trials: pd.DataFrame, shape: str, epsilon: float) -> pd.Series:
    curve = by_seed(trials, shape)
    return curve[epsilon] - curve[0]


def gap(trials: pd.DataFrame, shape: str, other: str, levels: list[float]) -> pd.Series:
    return (by_seed(trials, shape)[levels] - by_seed(trials, other)[levels]).mean(axis=1, skipna=False)


def gain(trials: pd.DataFrame, treatment: str, shapes: list[str], levels: list[float]) -> pd.Series:
    """For each seed, the mean of a treatment's accuracy minus that of `ce`."""
    gains = [by_seed(trials, shape, treatment=treatment)[levels] - by_seed(trials, shape)[levels] for shape in shapes]
    return pd.concat(gains, axis=1).mean(axis=1, skipna=False)


def headroom(trials: pd.DataFrame, shapes: list[str]) -> str:
    """How far `ce` at ε = 0.1 lies below the Bayes accuracy: about the most that a method can gain."""
    accuracy = pd.concat([by_seed(trials, shape)[0.1] for shape in shapes]).mean()
    return signed(trials["bayes_accuracy"].iloc[0] - accuracy)


def uniform(trials: pd.DataFrame) -> Row:
    classes, bayes = trials[["classes", "bayes_accuracy"]].iloc[0]
    return {
        "Clean / Bayes": f"{by_seed(trials, 'uniform')[0].mean():.3f} / {bayes:.3f}",
        "(c − 1)/c": f"{theory.tipping_point(classes - 1):.2f}",
        "Noisy minimum": point(trials, "uniform", "noisy_minimum"),
        "Halving": point(trials, "uniform", "tipping"),
        "Halving, oracle": (point(trials, "uniform", "tipping", "bayes") or "–").partition(" ")[0],
    }


def class_noise(trials: pd.DataFrame) -> Row:
    return {
        f"{name}, s = {spread}": point(trials, f"class s={spread}", prefix)
        for name, prefix in {"Noisy minimum": "noisy_minimum", "Halving": "tipping"}.items()
        for spread in (1, 2, 5)
    }


def equation_6(trials: pd.DataFrame) -> Row:
    classes, mean_posterior = trials[["classes", "mean_posterior"]].iloc[0]
    predicted = float(theory.uniform_noisy_accuracy(0.4, classes, mean_posterior))
    accuracy, likelihood = (by_seed(trials, "uniform", name) for name in ("noisy_accuracy", "noisy_likelihood"))
    return {
        "Eq. 6 at ε = 0.4": f"{predicted:.3f}",
        "Accuracy − Eq. 6": estimate(accuracy[0.4] - predicted),
        "Likelihood − Eq. 6": estimate(likelihood[0.4] - predicted),
        "Lowest accuracy": f"{accuracy.mean().min():.3f}",
        "1/c": f"{1 / classes:.3f}",
    }


def gap_max(trials: pd.DataFrame) -> Row:
    others = {shape: change(trials, shape, 0.2).mean() for shape in PAPER_SHAPES[:-1]}
    worst = min(others, key=others.get)
    return {
        "gap_max, ε = 0.1": estimate(change(trials, "gap_max", 0.1)),
        "gap_max, ε = 0.2": estimate(change(trials, "gap_max", 0.2)),
        "Worst other shape, ε = 0.2": f"{signed(others[worst])} ({worst})",
        "gap_max − class, ε ≤ 0.4": estimate(gap(trials, "gap_max", CLASS, LOW)),
    }


def controls(trials: pd.DataFrame) -> Row:
    shapes = {"gap_max": "plain", "gap_max, balance": "balance", "gap_max, shuffle": "shuffle"}
    if not set(shapes) <= set(trials["shape"]):
        return {}
    return {
        f"{name}, ε = {epsilon}": estimate(change(trials, shape, epsilon))
        for epsilon in (0.1, 0.3)
        for shape, name in shapes.items()
    }


def uniform_x(trials: pd.DataFrame) -> Row:
    row = {
        "ε ≤ 0.4": estimate(gap(trials, "uniform_x", CLASS, LOW)),
        "ε = 0.5 to 0.7": estimate(gap(trials, "uniform_x", CLASS, MIDDLE)),
    }
    if "uniform_x, shuffle" in set(trials["shape"]):
        row["Minus its shuffle, ε = 0.5 to 0.7"] = estimate(gap(trials, "uniform_x", "uniform_x, shuffle", MIDDLE))
    return row


def mitigation(results: pd.DataFrame, levels: list[float]) -> pd.DataFrame:
    rows = {}
    for dataset, trials in results.groupby("dataset", sort=False):
        for shape in PAPER_SHAPES:
            row = {"Headroom": headroom(trials, [shape])} if levels == [0.1] else {}
            row |= {treatment: estimate(gain(trials, treatment, [shape], levels)) for treatment in MITIGATIONS}
            rows[f"{dataset.removeprefix('gaussian-')}, {shape}"] = row
    return table_of(rows, "Data, noise")


def choices_curves(trials: pd.DataFrame) -> Row:
    row = uniform(trials)
    return {
        "Clean / Bayes": row["Clean / Bayes"],
        "uniform: noisy minimum": row["Noisy minimum"],
        "uniform: halving": row["Halving"],
        "class: noisy minimum": point(trials, CLASS, "noisy_minimum"),
        "Accuracy − Eq. 6": equation_6(trials)["Accuracy − Eq. 6"],
        "gap_max, ε = 0.2": estimate(change(trials, "gap_max", 0.2)),
        "uniform_x − class, ε = 0.5 to 0.7": uniform_x(trials)["ε = 0.5 to 0.7"],
    }


def choices_mitigation(trials: pd.DataFrame) -> Row:
    shapes = ["uniform", CLASS, "uniform_x"]
    return {"Headroom, ε = 0.1": headroom(trials, shapes)} | {
        f"{treatment}, ε = {epsilon}": estimate(gain(trials, treatment, shapes, [epsilon]))
        for epsilon in (0.1, 0.3)
        for treatment in MITIGATIONS
    }


def each_dataset(results: pd.DataFrame, claim: Callable[[pd.DataFrame], Row]) -> pd.DataFrame:
    datasets = results.groupby("dataset", sort=False)
    return table_of({name.removeprefix("gaussian-"): claim(trials) for name, trials in datasets}, "Data")


def each_choice(results: pd.DataFrame, claim: Callable[[pd.DataFrame], Row]) -> pd.DataFrame:
    rows = {choice: claim(trials) for choice, trials in results.groupby("choice")}
    order = sorted(rows, key=lambda choice: (choice.partition(" ")[0], len(choice), choice))
    return table_of({choice: rows[choice] for choice in order}, "Change")


def plot(results: pd.DataFrame, path: Path) -> None:
    shapes = [*PAPER_SHAPES, "class s=2", "class s=5"]
    shown = results[results["dataset"].isin(["gaussian-2d-10c", "gaussian-5d-50c"]) & (results["method"] == "ce")]
    names = shown["dataset"].str.replace(r"gaussian-(\d+)d-(\d+)c", r"\1 dimensions, \2 classes", regex=True)
    shown = shown.assign(dataset_label=names, method_label="The paper's MLP on Gaussian data")
    figures.plot_curves(shown[shown["shape"].isin(shapes)]).savefig(path, dpi=115)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("study", "mitigation", "choices"):
        parser.add_argument(name, type=Path)
    study, mitigated, choices = (named(lnray.load_results(folder)) for folder in vars(parser.parse_args()).values())
    claims = (uniform, class_noise, equation_6, gap_max, controls, uniform_x)
    tables = {claim.__name__: each_dataset(study, claim) for claim in claims}
    tables |= {claim.__name__: each_choice(choices, claim) for claim in (choices_curves, choices_mitigation)}
    for name, levels in {"low": LOW[:1], "middle": LOW[1:], "high": HIGH}.items():
        tables[f"mitigation {name}"] = mitigation(mitigated, levels)
    write_tables(STUDIES / "synthetic-study.md", tables)
    plot(study, DOCS / "images" / "synthetic-study.png")
