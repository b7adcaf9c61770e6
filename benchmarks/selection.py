"""The share of right labels among the samples that small-loss selection keeps, at ε = 0.3.

python benchmarks/selection.py [--dataset YAML]
"""

import argparse
import tempfile

import yaml

import lnray
from lnray_analysis import label_curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", type=yaml.safe_load, default="digits", help="as on a sweep's dataset axis")
    controls = [{"name": "bad_label", "balance": "class"}, {"name": "bad_label", "shuffle": True}]
    grid = {
        "dataset": parser.parse_args().dataset,
        "noise": ["uniform", "bad_label", *controls],
        "epsilon": 0.3,
        "method": ["coteaching", {"name": "dividemix", "warm_up": 0.1}],
        "model": {"name": "mlp", "hidden": 32, "activation": "relu"},
        "seed": [0, 1, 2, 3, 4],
    }
    with tempfile.TemporaryDirectory() as folder:
        results = lnray.run({"grid": grid, "train": {"epochs": 50, "lr": 0.01}}, folder, in_process=True, quiet=True)
    precisions = label_curves(results).groupby(["method", "noise_label"])["selection_precision"]
    print(precisions.agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
