"""The tables of docs/benchmark.md, from the results of `lnray run benchmark`.

python benchmarks/benchmark_tables.py runs/benchmark
"""

import argparse

import numpy as np
import pandas as pd

import lnray
from lnray_analysis import select_epoch
from lnray_analysis.seeds import half_width
from lnray_analysis.specs import options

BASELINE = "early-stopped `ce`"
COLUMN = ["data", "epsilon", "shape"]


def trials_of(folder: str) -> pd.DataFrame:
    """Each trial's accuracy in points, and its gain over early-stopped `ce` on the same labels."""
    results = lnray.load_results(folder)
    results["data"] = np.where(results["dataset"] == "digits", "Digits", "CIFAR-10")
    results["shape"] = [options(spec, "noise").get("column") for spec in results["spec"]]
    results["shape"] = results["shape"].fillna(results["noise"]).mask(results["epsilon"] == 0, "no noise")
    results["epsilon"] = results["epsilon"].fillna(0)
    results["name"] = "`" + results["method"] + "`" + np.where(results["told_noise"], " †", "")

    stopped = select_epoch(results[results["method"] == "ce"], lnray.load_results(folder, table="history"))
    trials = pd.concat([stopped.assign(name=BASELINE), results], ignore_index=True)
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
        return f"{mean:.0f}±{half:.0f}"
    text = f"{round(mean):+d}±{half:.0f}".replace("-", "−")
    if abs(mean) <= half:
        return text
    return f"**{text}**" if mean > 0 else f"*{text}*"


def markdown(table: pd.DataFrame) -> str:
    rows = [["", *table.columns], ["---", *["---:"] * table.shape[1]], *table.reset_index().to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def overview(cells: pd.DataFrame) -> pd.DataFrame:
    """For each method, the best first: its gains over the synthetic noises of each dataset."""
    noisy = cells[(cells["epsilon"] > 0) & (cells["name"] != BASELINE)]
    noisy = noisy.assign(win=noisy["mean"] > noisy["half"], loss=noisy["mean"] < -noisy["half"])
    table = {}
    for data, own in noisy.groupby("data", sort=False):
        methods = own.groupby("name")
        table[f"{data}: mean gain"] = methods["mean"].mean().map("{:+.1f}".format).str.replace("-", "−")
        table[f"{data}: worst"] = methods["mean"].min().map("{:+.1f}".format).str.replace("-", "−")
        table[f"{data}: wins, losses"] = methods["win"].sum().astype(str) + ", " + methods["loss"].sum().astype(str)
    return pd.DataFrame(table).loc[noisy.groupby("name")["mean"].mean().sort_values(ascending=False).index]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    cells = cells_of(trials_of(parser.parse_args().folder))
    cells["text"] = list(map(cell_text, cells["name"], cells["mean"], cells["half"]))
    summary = overview(cells)
    print(markdown(summary))

    is_synthetic = cells["epsilon"] > 0
    cells["title"] = (cells["data"] + ", ε = " + cells["epsilon"].astype(str)).where(is_synthetic, "Real labels")
    cells["heading"] = ("`" + cells["shape"] + "`").mask(cells["shape"] == "no noise", cells["data"] + ", no noise")
    for title, own in cells.sort_values("epsilon", key=lambda e: e == 0, kind="stable").groupby("title", sort=False):
        table = own.pivot(index="name", columns="heading", values="text")
        print(f"\n### {title}\n\n{markdown(table.loc[[BASELINE, *summary.index], own['heading'].unique()])}")


if __name__ == "__main__":
    main()
