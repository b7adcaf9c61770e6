"""Compute the tables of docs/studies/benchmark.md from the results of `lnray run benchmark`, and write them there.

python benchmarks/benchmark_tables.py runs/benchmark
"""

import argparse

import pandas as pd

import lnray
from lnray_analysis import choose
from lnray_analysis.results.labels import HELP_MARKS
from lnray_analysis.results.specifications import options
from lnray_analysis.statistics.seeds import half_width
from study_pages import STUDIES, signed, table_of, write_tables

BASELINE = "`ce`"
COLUMN = ["data", "epsilon", "shape"]


def with_names(results: pd.DataFrame) -> pd.DataFrame:
    """Add the `data`, the `shape` and the method's `name`, as the page writes them."""
    results["data"] = results["dataset"].mask(results["dataset"].str.startswith("cifar"), "CIFAR-10")
    results["data"] = results["data"].replace("digits", "Digits")
    results["shape"] = [options(spec, "noise").get("column") for spec in results["spec"]]
    results["shape"] = results["shape"].fillna(results["noise"]).mask(results["epsilon"] == 0, "no noise")
    results["epsilon"] = results["epsilon"].fillna(0)
    results["name"] = "`" + results["method"] + "`"
    for column, mark in HELP_MARKS.items():
        results.loc[results[column], "name"] += f" {mark}"
    results["had_help"] = results[list(HELP_MARKS)].any(axis=1)
    return results


def trials_of(folder: str) -> pd.DataFrame:
    """Each trial's accuracy in points, and its gain over `ce` on the same labels, all at their best draw and epoch."""
    results = with_names(choose(lnray.load_results(folder), history=lnray.load_results(folder, table="history")))
    trials = results.sort_values("name", key=lambda names: names != BASELINE, kind="stable")
    trials["accuracy"] = 100 * trials["clean_accuracy"]
    baseline = trials.groupby([*COLUMN, "seed"])["accuracy"].transform("first")
    return trials.assign(gain=trials["accuracy"] - baseline)


def cells_of(trials: pd.DataFrame) -> pd.DataFrame:
    """The baseline's accuracy and every other method's gain, with half of the 95% interval over seeds."""
    values = trials["gain"].mask(trials["name"] == BASELINE, trials["accuracy"])
    cells = values.groupby([trials[name] for name in [*COLUMN, "name"]], sort=False).agg(["mean", "std", "count"])
    return cells.assign(half=half_width(cells["std"].to_numpy(), cells["count"].to_numpy())).reset_index()


def cell_text(name: str, mean: float, half: float) -> str:
    if name == BASELINE:
        return f"{mean:.1f}±{half:.1f}"
    text = f"{signed(mean, 1)}±{half:.1f}"
    if abs(mean) <= half:
        return text
    return f"**{text}**" if mean > 0 else f"*{text}*"


def overview(cells: pd.DataFrame) -> pd.DataFrame:
    """For each method, the best first: its gains over the synthetic noises of each dataset."""
    noisy = cells[(cells["epsilon"] > 0) & (cells["name"] != BASELINE)]
    noisy = noisy.assign(win=noisy["mean"] > noisy["half"], loss=noisy["mean"] < -noisy["half"])
    table = {}
    for data, own in noisy.groupby("data", sort=False):
        methods = own.groupby("name")
        table[f"{data}: mean gain"] = methods["mean"].mean().apply(signed, digits=1)
        table[f"{data}: worst"] = methods["mean"].min().apply(signed, digits=1)
        table[f"{data}: wins, losses"] = methods["win"].sum().astype(str) + ", " + methods["loss"].sum().astype(str)
    return pd.DataFrame(table).loc[noisy.groupby("name")["mean"].mean().sort_values(ascending=False).index]


def leaders(trials: pd.DataFrame) -> pd.DataFrame:
    """For each shape, the two methods that gain most over both rates, among those that had no help."""
    fair = trials[(trials["epsilon"] > 0) & ~trials["had_help"] & (trials["name"] != BASELINE)]
    rows = {}
    for (data, shape), own in fair.groupby(["data", "shape"], sort=False):
        gains = own.pivot_table(index="seed", columns="name", values="gain")
        means, halves = gains.mean(), half_width(gains.std(), len(gains))
        best = [f"{name} {cell_text(name, means[name], halves[name])}" for name in means.nlargest(2).index]
        rows.setdefault(f"`{shape}`", {})[data] = ", ".join(best)
    return table_of(rows, "Noise")


def detection_of(folder: str) -> pd.DataFrame:
    """Return each seed's detection AP in points, averaged over the rates of a shape, and what a random order gets.

    Validation accuracy chooses each draw, at its last epoch, which is the one that has suspicions.
    """
    trials = with_names(choose(lnray.load_results(folder), "detection_ap", epoch="last"))
    trials = trials[trials["shape"] != "no noise"]
    if trials["detection_ap"].isna().any():
        raise SystemExit(f"{folder} has trials without detection. Run the sweep again with another --out")
    by_seed = trials.groupby(["data", "shape", "name", "had_help", "seed"], sort=False)
    return (100 * by_seed[["detection_ap", "realized_epsilon"]].mean()).reset_index()


def detectors(detection: pd.DataFrame) -> pd.DataFrame:
    """Return for each shape the two best detectors that had no help, beside `ce` and a random order."""
    rows = {}
    for (data, shape), seeds in detection[~detection["had_help"]].groupby(["data", "shape"], sort=False):
        scores = seeds.pivot(index="seed", columns="name", values="detection_ap")
        means, halves = scores.mean(), half_width(scores.std(), len(scores))
        best = [f"{name} {means[name]:.1f}±{halves[name]:.1f}" for name in means.nlargest(2).index]
        row = rows.setdefault(f"`{shape}`", {})
        row[f"{data}: best"] = ", ".join(best)
        row[f"{data}: {BASELINE}"] = f"{means[BASELINE]:.1f}"
        row[f"{data}: random"] = f"{seeds['realized_epsilon'].mean():.1f}"
    return table_of(rows, "Noise")


def all_detectors(detection: pd.DataFrame) -> pd.DataFrame:
    """Return every method's detection AP on one dataset under each shape, the best on average first."""
    means = detection.pivot_table(index="name", columns="shape", values="detection_ap", sort=False)
    best_first = means.mean(axis=1).sort_values(ascending=False).index
    table = means.loc[best_first].map("{:.1f}".format, na_action="ignore")
    return table.rename(columns="`{}`".format).rename_axis(index="Method", columns=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    trials = trials_of(folder).sort_values("data", kind="stable")
    cells = cells_of(trials)
    cells["text"] = list(map(cell_text, cells["name"], cells["mean"], cells["half"]))
    tables = {"overview": overview(cells).rename_axis("Method"), "leaders": leaders(trials)}

    is_synthetic = cells["epsilon"] > 0
    cells["title"] = (cells["data"] + " " + cells["epsilon"].astype(str)).where(is_synthetic, "real")
    cells["heading"] = ("`" + cells["shape"] + "`").mask(cells["shape"] == "no noise", cells["data"] + ", no noise")
    methods = [BASELINE, *tables["overview"].index]
    for title, own in cells.groupby("title"):
        table = own.pivot(index="name", columns="heading", values="text")
        tables[title] = table.loc[methods, own["heading"].unique()].rename_axis("Method")

    detection = detection_of(folder).sort_values("data", kind="stable")
    tables["detectors"] = detectors(detection)
    for data, on_data in detection.groupby("data"):
        tables[f"detection {data}"] = all_detectors(on_data)
    write_tables(STUDIES / "benchmark.md", tables)


if __name__ == "__main__":
    main()
