"""Two checks of the methods from after the paper, on one core and without Ray.

python benchmarks/later_methods.py {accuracy,selection} [--dataset YAML]
"""

import argparse
import tempfile
from typing import Any

import pandas as pd
import torch
import yaml

import lnray
from lnray_analysis import label_curves

LATER = ["dividemix", "sop", "jocor", "anl_ce", {"name": "forward", "matrix": "estimated"}]
SEEDS = [0, 1, 2, 3, 4]


def run(sweep: Any, overrides: dict[str, Any] | None = None) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        return lnray.run(sweep, folder, overrides=overrides, in_process=True, quiet=True)


def accuracy(dataset: Any) -> pd.DataFrame:
    """Last-epoch accuracy at 40% uniform noise, with each method's defaults and the recipe of the sweep `methods`."""
    results = run("methods", {"grid.dataset": dataset, "grid.epsilon": 0.4, "grid.method": ["ce", *LATER]})
    by_seed = results.pivot(index="seed", columns="method", values="clean_accuracy")
    gains = by_seed.sub(by_seed["ce"], axis=0)
    return pd.DataFrame({"accuracy": by_seed.mean(), "gain": gains.mean(), "smallest gain": gains.min()})


def selection(dataset: Any) -> pd.DataFrame:
    """The share of right labels among the samples that small-loss selection keeps, at ε = 0.3."""
    controls = [{"name": "bad_label", "balance": "class"}, {"name": "bad_label", "shuffle": True}]
    grid = {
        "dataset": dataset,
        "noise": ["uniform", "bad_label", *controls],
        "epsilon": 0.3,
        "method": ["coteaching", {"name": "dividemix", "warm_up": 0.1}],
        "model": {"name": "mlp", "hidden": 32, "activation": "relu"},
        "seed": SEEDS,
    }
    results = run({"grid": grid, "train": {"epochs": 50, "lr": 0.01}})
    return label_curves(results).groupby(["method", "noise_label"])["selection_precision"].agg(["mean", "min", "max"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=["accuracy", "selection"])
    parser.add_argument("--dataset", type=yaml.safe_load, default="digits", help="as on a sweep's dataset axis")
    options = parser.parse_args()
    torch.set_num_threads(1)
    checks = {
        "accuracy": lambda: accuracy(options.dataset),
        "selection": lambda: selection(options.dataset),
    }
    for name in options.checks:
        print(checks[name]().round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
