"""The paper's image study, to plot and to compare with.

`published_cifar.csv` holds the 768 accuracies of Tables S4 to S7 of "Robustness to Label Noise Depends on the Shape of
the Noise Distribution in Feature Space". They are its authors' measurements, not lnray's.
"""

from importlib.resources import files
from typing import Any

import pandas as pd

from lnray_analysis.frames import LABELS
from lnray_analysis.labels import labelled
from lnray_analysis.specs import is_control, options

_CELL = ["dataset", "features", "noise", "epsilon", "spread", "method"]
_MODEL, _TRAIN_SIZE, _TEST_SIZE = "resnet32", 50_000, 10_000


def published_results() -> pd.DataFrame:
    """The paper's 768 CIFAR accuracies as a results table with one seed, which every function here accepts."""
    with files("lnray_analysis").joinpath("published_cifar.csv").open(encoding="utf-8") as file:
        table = pd.read_csv(file)
    curve = table[[name for name in _CELL if name != "epsilon"]].astype(str).agg("-".join, axis=1)
    return table.assign(
        curve_id="published-" + curve,
        classes=table["dataset"].map({"cifar10": 10, "cifar100": 100}),
        model=_MODEL,
        seed=0,
        variant="published",
        told_noise=table["method"] == "coteaching",
    )


def published_differences(results: pd.DataFrame) -> pd.DataFrame:
    """One row for each curve and ε that is one of the paper's 768 trials: our seed mean, its figure and the difference.

    That takes all of CIFAR, `resnet32` and no noise options. `note` says where the run still departs from the paper's.
    """
    results = labelled(results, "clean_accuracy")
    results = results[(results["model"] == _MODEL) & (results["train_size"] == _TRAIN_SIZE)]
    rows = []
    paper = published_results().set_index(_CELL)
    for _, trials in results.groupby(["curve_id", "epsilon"], sort=False):
        trial = trials.iloc[0]
        cell = tuple(trial[_CELL])
        if cell in paper.index and not is_control(trial["spec"]):
            ours, theirs = trials["clean_accuracy"], paper.loc[cell]
            row = {"seeds": ours.count(), "clean_accuracy": ours.mean(), "published": theirs["clean_accuracy"]}
            row |= {"difference": ours.mean() - row["published"], "table": theirs["table"], "note": _departures(trial)}
            rows.append(trial.to_dict() | row)
    columns = ["curve_id", *_CELL, *LABELS, "seeds", "clean_accuracy", "published", "difference", "table", "note"]
    return pd.DataFrame(rows, columns=columns)


def _paper_epochs(method: str, dataset: str) -> int:
    """The paper trains each method for as long as the method's own repository does."""
    if method == "sce":
        return 120 if dataset == "cifar10" else 150
    return 350 if method.startswith("cl_") else 200


def _departures(trial: Any) -> str:
    notes = []
    train, expected = options(trial["spec"], "train"), _paper_epochs(trial["method"], trial["dataset"])
    if train.get("steps"):
        notes.append(f"{train['steps']} steps in place of the paper's {expected} epochs")
    elif train.get("epochs") not in (None, expected):
        notes.append(f"{train['epochs']} epochs, not the paper's {expected}")
    if trial["test_size"] < _TEST_SIZE:
        notes.append(f"{trial['test_size']:g} test images, not {_TEST_SIZE}")
    return "; ".join(notes)
