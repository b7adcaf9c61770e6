"""Compute the tables and the plot of docs/synthetic-study.md from the two finished sweeps, and write them there.

python benchmarks/synthetic_claims.py runs/synthetic runs/synthetic-mitigation
"""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import lnray
from lnray_analysis import figures, label_curves, theory, tipping_points
from lnray_analysis.report.wording import signed
from lnray_analysis.seeds import mean_interval
from lnray_analysis.tipping import crossing_text

DOCS = Path(__file__).parents[1] / "docs"
CLASS = "class s=1"
PAPER_SHAPES = ["uniform", CLASS, "uniform_x", "resampling", "inverse_resampling", "gap_min", "gap_max"]
LOW = [0.1, 0.2, 0.3, 0.4]
NOISY = [step / 10 for step in range(1, 11)]

Row = dict[str, str]


def by_seed(trials: pd.DataFrame, noise: str, metric: str = "clean_accuracy", method: str = "ce") -> pd.DataFrame:
    """One curve as [seed, ε]. Shapes share a seed's weights and random numbers, so they pair by seed."""
    curve = trials[(trials["noise_label"] == noise) & (trials["method"] == method)]
    return curve.pivot(index="seed", columns="epsilon", values=metric)


def estimate(values: pd.Series) -> str:
    """The mean over seeds ± half its 95% interval, in bold if that leaves out 0."""
    mean, low, high, _ = mean_interval(values.to_numpy())
    text = f"{signed(mean)} ± {high - mean:.3f}"
    return f"**{text}**" if round(low, 9) > 0 or round(high, 9) < 0 else text


def change(trials: pd.DataFrame, noise: str, epsilon: float) -> pd.Series:
    curve = by_seed(trials, noise)
    return curve[epsilon] - curve[0]


def gap(trials: pd.DataFrame, noise: str, other: str, levels: list[float]) -> pd.Series:
    return (by_seed(trials, noise)[levels] - by_seed(trials, other)[levels]).mean(axis=1, skipna=False)


def tipping(trials: pd.DataFrame) -> Row:
    table = tipping_points(trials).set_index(["method", "noise_label"])
    shapes = [name for name in ("uniform", CLASS, "class s=2", "class s=5") if ("ce", name) in table.index]
    start = table.loc["ce", "uniform"]
    return {
        "Clean / Bayes": f"{start['reference_value']:.3f} / {trials['bayes_accuracy'].iloc[0]:.3f}",
        "(c − 1)/c": f"{start['theory']:.2f}",
    } | {name: crossing_text(table.loc["ce", name], "tipping") for name in shapes}


def oracle(trials: pd.DataFrame) -> Row:
    table = tipping_points(trials[trials["method"] == "bayes"]).set_index("noise_label")
    return table["tipping_text"].filter(regex="^(uniform|uniform_x|class.*)$").to_dict()


def equation_6(trials: pd.DataFrame) -> Row:
    classes, mean_posterior = trials[["classes", "mean_posterior"]].iloc[0]
    predicted = float(theory.uniform_noisy_accuracy(0.4, classes, mean_posterior))
    accuracy, likelihood = (by_seed(trials, "uniform", name) for name in ("noisy_accuracy", "noisy_likelihood"))
    return {
        "Eq. 6 at ε = 0.4": f"{predicted:.3f}",
        "Accuracy − Eq. 6": estimate(accuracy[0.4] - predicted),
        "Likelihood − Eq. 6": estimate(likelihood[0.4] - predicted),
        "Lowest accuracy": f"{accuracy.mean().min():.3f} at ε = {accuracy.mean().idxmin():g}",
        "1/c": f"{1 / classes:.3f}",
    }


def gap_max(trials: pd.DataFrame) -> Row:
    others = {noise: change(trials, noise, 0.2).mean() for noise in PAPER_SHAPES[:-1]}
    return {
        "gap_max, ε = 0.1": estimate(change(trials, "gap_max", 0.1)),
        "gap_max, ε = 0.2": estimate(change(trials, "gap_max", 0.2)),
        "Worst other shape, ε = 0.2": signed(min(others.values())),
        "uniform, ε = 0.4": estimate(change(trials, "uniform", 0.4)),
        "gap_max − class, ε ≤ 0.4": estimate(gap(trials, "gap_max", CLASS, LOW)),
    }


def uniform_x(trials: pd.DataFrame) -> Row:
    row = {
        "ε ≤ 0.4": estimate(gap(trials, "uniform_x", CLASS, LOW)),
        "ε = 0.5 to 0.7": estimate(gap(trials, "uniform_x", CLASS, [0.5, 0.6, 0.7])),
        "Tipping point": crossing_text(tipping_points(trials.query("noise_label == 'uniform_x'")).iloc[0], "tipping"),
    }
    if "uniform_x, shuffle" in set(trials["noise_label"]):
        row["Minus its shuffle, ε = 0.5 to 0.7"] = estimate(
            gap(trials, "uniform_x", "uniform_x, shuffle", [0.5, 0.6, 0.7])
        )
    return row


def controls(trials: pd.DataFrame) -> Row:
    shapes = {"gap_max": "plain", "gap_max, balance=class": "balance", "gap_max, shuffle": "shuffle"}
    if not set(shapes) <= set(trials["noise_label"]):
        return {}
    return {
        f"{name}, ε = {epsilon}": estimate(change(trials, noise, epsilon))
        for epsilon in (0.1, 0.3)
        for noise, name in shapes.items()
    }


def mitigation(trials: pd.DataFrame) -> pd.DataFrame:
    spans = {"ε = 0.1": [0.1], "0.2 to 0.4": LOW[1:], "0.5 to 1": NOISY[4:]}
    methods = {"CleanLab": "cl_conf_joint", "Co-teaching": "coteaching"}
    rows = {
        noise: {
            f"{name}, {span}": estimate(
                (by_seed(trials, noise, method=method) - by_seed(trials, noise))[levels].mean(axis=1)
            )
            for name, method in methods.items()
            for span, levels in spans.items()
        }
        for noise in PAPER_SHAPES
    }
    return pd.DataFrame(rows).T.rename_axis("Noise")


def each_dataset(results: pd.DataFrame, claim: Callable[[pd.DataFrame], Row]) -> pd.DataFrame:
    rows = {
        name.removeprefix("gaussian-"): claim(trials) for name, trials in results.groupby("dataset_label", sort=False)
    }
    return pd.DataFrame(rows.values(), index=pd.Index(rows, name="Data")).dropna(how="all")


def markdown(table: pd.DataFrame) -> str:
    table = table.fillna("–").reset_index()
    rows = [table.columns, np.repeat("---", table.shape[1]), *table.to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def write_tables(page: Path, study: pd.DataFrame, mitigated: pd.DataFrame) -> None:
    """Each table follows a comment that names it."""
    claims = (tipping, oracle, equation_6, gap_max, uniform_x, controls)
    tables = {claim.__name__: each_dataset(study, claim) for claim in claims}
    tables |= {f"mitigation {dataset}": mitigation(trials) for dataset, trials in mitigated.groupby("dataset_label")}
    text = page.read_text(encoding="utf-8")
    text = re.sub(r"(<!-- (.+) -->\n\n)(?:\|.*\n)+", lambda found: found[1] + markdown(tables[found[2]]), text)
    page.write_text(text, encoding="utf-8")


def plot(results: pd.DataFrame, path: Path) -> None:
    shapes = [*PAPER_SHAPES, "class s=2", "class s=5"]
    shown = results[results["dataset"].isin(["gaussian-2d-10c", "gaussian-5d-50c"]) & (results["method"] == "ce")]
    names = shown["dataset"].str.replace(r"gaussian-(\d+)d-(\d+)c", r"\1 dimensions, \2 classes", regex=True)
    shown = shown.assign(dataset_label=names, method_label="The paper's MLP on Gaussian data")
    figures.plot_curves(shown[shown["noise_label"].isin(shapes)]).savefig(path, dpi=115)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("mitigation", type=Path)
    study, mitigated = (label_curves(lnray.load_results(folder)) for folder in vars(parser.parse_args()).values())
    write_tables(DOCS / "synthetic-study.md", study, mitigated)
    plot(study, DOCS / "images" / "synthetic-study.png")
