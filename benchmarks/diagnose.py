"""`lnray.diagnose` beside cleanlab: finding wrong labels, the joint, the audit's interval, and time.

    python benchmarks/diagnose.py DATA [accuracy] [others] [clean] [time]

DATA is the folder that docs/studies/data.md describes. Set OMP_NUM_THREADS=1, since times are those of the processor.
`time` takes about two minutes.
"""

import argparse
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.classification import CleanLearning
from cleanlab.count import estimate_joint
from cleanlab.rank import get_label_quality_scores
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lnray
from lnray.diagnosis.checks.answers import UNCHECKED
from lnray.diagnosis.checks.queue import draw_queue
from lnray.diagnosis.checks.rate import audited_rate

AUDITS, CHECKS = 300, 200
SHAPES = [
    *[(rows, width, 5) for rows in (2_000, 20_000) for width in (10, 50, 500)],
    (200_000, 10, 5),
    (200_000, 50, 5),
    (20_000, 32, 10),
    *[(10_000, 32, classes) for classes in (10, 100, 1_000)],
]
"""The rows, columns and classes of the tables that are timed."""

Problem = tuple[str, np.ndarray, np.ndarray, np.ndarray]
"""A name, the inputs, the true classes and the given labels."""


def synthetic(name: str, inputs: np.ndarray, true: np.ndarray, noise: str, epsilon: float) -> Problem:
    return f"{name}, {noise} {epsilon}", inputs, true, lnray.add_noise(true, noise, epsilon, inputs=inputs)


def cifar(data: Path) -> tuple[np.ndarray, np.ndarray]:
    arrays = np.load(data / "cifar10-dinov2.npz")
    return arrays["x"].astype(np.float32), arrays["y"].astype(int)


def news(data: Path) -> Problem:
    table = pd.read_parquet(data / "noisy-ag-news/train.parquet")
    true, given = (pd.factorize(table[column], sort=True)[0] for column in ("true_label", "label"))
    return "AG News, crowd workers", np.load(data / "noisy-ag-news/minilm.npz")["train"].astype(np.float32), true, given


def nine_problems(data: Path) -> Iterator[Problem]:
    import torch

    inputs, true = cifar(data)
    crowd = torch.load(data / "CIFAR-10_human.pt", weights_only=False)
    for key in ("aggre_label", "random_label1", "worse_label"):
        yield f"CIFAR-10N {key}", inputs, true, crowd[key][: len(true)].astype(int)
    for noise, epsilon in (("uniform", 0.6), ("class", 0.4), ("gap_max", 0.2)):
        yield synthetic("CIFAR-10", inputs, true, noise, epsilon)
    yield news(data)
    for noise in ("uniform", "class"):
        yield synthetic("Digits", *datasets.load_digits(return_X_y=True), noise, 0.3)


def other_problems(data: Path) -> Iterator[Problem]:
    """Few rows, two classes, mixed scales, many classes, imbalance, and the kinds of noise that lnray finds worst."""
    yield synthetic("Wine", *datasets.load_wine(return_X_y=True), "class", 0.2)
    yield synthetic("Breast cancer", *datasets.load_breast_cancer(return_X_y=True), "uniform", 0.1)
    inputs, target = datasets.make_friedman1(3_000, 20, noise=0.5, random_state=0)
    scales = 10.0 ** np.random.default_rng(0).integers(-3, 6, 20)
    yield synthetic("Mixed scales", inputs * scales, np.digitize(target, [12, 17]), "uniform", 0.15)
    many = datasets.make_blobs(4_000, 128, centers=200, cluster_std=14, random_state=0)
    yield synthetic("200 classes", *many, "uniform", 0.2)
    inputs, true = cifar(data)
    kept = np.random.default_rng(0).random(len(true)) < 0.02 ** (true / 9)
    yield synthetic("CIFAR-10 at 50 to 1", inputs[kept], true[kept], "feature", 0.2)
    yield synthetic("CIFAR-10", inputs, true, "gap_min", 0.2)
    yield synthetic("AG News", *news(data)[1:3], "uniform", 0.05)


def cleanlab_probabilities(inputs: np.ndarray, given: np.ndarray) -> np.ndarray:
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1_000))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, inputs, given, cv=folds, method="predict_proba")


def simulated_audits(p_wrong: np.ndarray, true: np.ndarray, given: np.ndarray) -> tuple[float, float]:
    """How often the interval holds the true rate, and how many times narrower it is than that of random checks."""
    random, rate = np.random.default_rng(0), np.mean(true != given)
    held, widths, random_widths = [], [], []
    for _ in range(AUDITS):
        queue = draw_queue(p_wrong, CHECKS, random)
        answers = np.full(len(true), UNCHECKED)
        answers[queue.rows] = true[queue.rows]
        found = audited_rate(queue, given, answers, p_wrong, random)
        held.append(found.low <= rate <= found.high)
        widths.append(found.high - found.low)
        # The normal interval of a simple random sample, with the correction for a finite population.
        share = np.mean(random.choice(true != given, CHECKS, replace=False))
        random_widths.append(2 * 1.96 * np.sqrt(share * (1 - share) / CHECKS * (1 - CHECKS / len(true))))
    return float(np.mean(held)), float(np.mean(random_widths) / np.mean(widths))


def compare(problems: Iterator[Problem]) -> None:
    results = {}
    for name, inputs, true, given in problems:
        is_wrong = true != given
        joint = pd.crosstab(true, given, normalize=True).to_numpy()
        probabilities = cleanlab_probabilities(inputs, given)
        their_joint = estimate_joint(given, probabilities).T
        ours = lnray.diagnose(given, inputs)
        coverage, narrower = simulated_audits(ours.p_wrong, true, given) if len(true) > 2 * CHECKS else (np.nan, np.nan)
        audited = ours.audited({row: true[row] for row in ours.to_check})
        results[name] = {
            "true rate": is_wrong.mean(),
            "disputed": ours.disputed,
            "precision": average_precision_score(is_wrong, ours.p_wrong),
            "cleanlab's": average_precision_score(is_wrong, -get_label_quality_scores(given, probabilities)),
            "joint's error": np.abs(ours.joint.to_numpy() - joint).sum() / 2,
            "cleanlab's error": np.abs(their_joint - joint).sum() / 2,
            "audited error": np.abs(audited.joint.to_numpy() - joint).sum() / 2,
            "coverage": coverage,
            "times narrower": narrower,
        }
    table = pd.DataFrame(results).T
    table.loc["Mean"] = table.mean()
    print(table.round(3).to_string(), end="\n\n")


def clean(data: Path) -> None:
    for name, (inputs, labels) in {"digits": datasets.load_digits(return_X_y=True), "CIFAR-10": cifar(data)}.items():
        diagnosis = lnray.diagnose(labels, inputs)
        print(f"Clean {name}: {diagnosis.disputed:.2%} are disputed")


def clusters(rows: int, width: int, classes: int) -> Problem:
    """Half of the columns say nothing, and each class has two clusters. A fifth of the labels are drawn anew."""
    inputs, true = datasets.make_classification(
        rows, width, n_informative=max(8, width // 2), n_classes=classes, class_sep=2, flip_y=0, random_state=0
    )
    return f"{rows:,} × {width}, {classes:,} classes", inputs, true, lnray.add_noise(true, "uniform", 0.2)


def narrow_tables(data: Path) -> Iterator[Problem]:
    """Real tables, and made ones that only trees can learn."""
    for name in ("commits", "products", "triage"):
        table = pd.read_parquet(data / "real-noise" / name / "train.parquet").dropna(subset="label")
        numbers = pd.get_dummies(table.drop(columns=["label", "true_label", "text"], errors="ignore")).astype(float)
        classes = pd.Index(sorted(set(table.true_label)))
        inputs = numbers.fillna(numbers.median()).to_numpy()
        yield name, inputs, classes.get_indexer(table.true_label), classes.get_indexer(table.label)
    for rows in (2_000, 20_000):
        inputs = np.random.default_rng(0).random((rows, 10))
        squares = (3 * inputs[:, :2]).astype(int).sum(axis=1) % 2
        yield synthetic(f"Chessboard, {rows:,} × 10", inputs, squares, "uniform", 0.15)


def timed(problem: Problem, with_cleanlab: bool) -> dict[str, float]:
    """Print and return the processor's seconds, in turns where they are few, and the peak of lnray's arrays."""
    name, inputs, true, given = problem
    ours, theirs, precisions = [], [], {}
    while len(ours) < 5 and sum(ours) + sum(theirs) < 0.8:
        start = time.process_time()
        p_wrong = lnray.diagnose(given, inputs).p_wrong
        ours.append(time.process_time() - start)
        precisions["precision"] = average_precision_score(true != given, p_wrong)
        if with_cleanlab:
            start = time.process_time()
            issues = CleanLearning(seed=0, find_label_issues_kwargs={"n_jobs": 1}).fit(inputs, given).label_issues_df
            theirs.append(time.process_time() - start)
            precisions["cleanlab's"] = average_precision_score(true != given, -issues.label_quality)

    tracemalloc.start()
    lnray.diagnose(given, inputs)
    _, most_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    seconds = np.median(ours)
    figures = {"seconds": seconds, "MB": most_bytes / 1e6}
    if with_cleanlab:
        figures |= {"CleanLearning": np.median(theirs), "ratio": seconds / np.median(theirs)}
    columns = [f"{key} {value:8.3f}" for key, value in (figures | precisions).items()]
    print(f"{name:40}", *columns, sep="  ", flush=True)
    return figures


def timing(data: Path) -> None:
    """Beside `CleanLearning` with its own model, and then beside a table that is ten times smaller in one way."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    timed(clusters(300, 10, 3), with_cleanlab=True)  # which imports all that is needed
    by_shape = {}
    for problem in narrow_tables(data):
        timed(problem, with_cleanlab=True)
    for shape in SHAPES:
        by_shape[shape] = timed(clusters(*shape), with_cleanlab=shape[2] <= 10)

    for shape, costs in by_shape.items():
        for axis, name in enumerate(["rows", "columns", "classes"]):
            smaller = (*shape[:axis], shape[axis] / 10, *shape[axis + 1 :])
            if smaller in by_shape:
                seconds, memory = (costs[key] / by_shape[smaller][key] for key in ("seconds", "MB"))
                print(f"Ten times the {name}, to {shape}: {seconds:.1f} times the time, {memory:.1f} times the memory")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    arguments = parser.parse_args()
    parts: dict[str, Callable[[Path], None]] = {
        "accuracy": lambda data: compare(nine_problems(data)),
        "others": lambda data: compare(other_problems(data)),
        "clean": clean,
        "time": timing,
    }
    if not set(arguments.parts) <= set(parts):
        sys.exit(__doc__)
    for part in arguments.parts or parts:
        parts[part](arguments.data)
