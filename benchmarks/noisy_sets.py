"""The sets with real noisy labels and known true ones, for corrected_labels.py. docs/studies/data.md describes them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

MOST_ROWS = 6_000
SYSTEMATIC = [
    "chemprot",
    "commits",
    "jira_types",
    "medical_cause",
    "products",
    "trec",
    "triage",
    "weather",
    "yelp",
    "youtube",
]
"""The sets in real-noise/, most of them labelled by rules or heuristics."""
CIFAR_10N = ["aggre_label", "random_label1", "worse_label"]
CROWDS = [*CIFAR_10N, "news", "labelme", "songs", "hausa"]
"""The sets on which the diagnosis's models were developed."""


@dataclass(frozen=True)
class NoisySet:
    """Inputs, given labels and true labels. Some sets have test rows, and some a table that the command can read."""

    inputs: np.ndarray
    given: np.ndarray
    true: np.ndarray
    test: tuple[np.ndarray, np.ndarray] | None = None
    table: pd.DataFrame | None = None
    votes: pd.DataFrame | None = None


def load(data: Path, name: str) -> NoisySet:
    """Return a set by its name."""
    if name in CIFAR_10N:
        return _cifar(data, name)
    loaders = {"news": _news, "labelme": _labelme, "songs": _songs, "hausa": _hausa}
    return loaders[name](data) if name in loaders else _systematic(data / "real-noise" / name)


def _systematic(folder: Path) -> NoisySet:
    """Take at most 6,000 of the labelled rows."""
    table = pd.read_parquet(folder / "train.parquet").dropna(subset="label")
    table = table.sample(min(MOST_ROWS, len(table)), random_state=0)
    cells = table.drop(columns=["label", "true_label"])
    test_table = pd.read_parquet(folder / "test.parquet") if (folder / "test.parquet").exists() else table[:0]
    all_inputs = _simple_inputs(pd.concat([cells, test_table[cells.columns]]), len(table))
    test = (all_inputs[len(table) :], test_table.label.to_numpy(str)) if len(test_table) else None

    votes = None
    if (folder / "votes.parquet").exists():
        votes = pd.read_parquet(folder / "votes.parquet")
        votes = votes.assign(item=table.index.get_indexer(votes.item)).query("item >= 0")
    return NoisySet(all_inputs[: len(table)], *_labels(table), test, table.drop(columns="true_label"), votes)


def _simple_inputs(cells: pd.DataFrame, training_rows: int) -> np.ndarray:
    """Return standardised columns, and the main axes of the text's word counts. The first rows decide the encoding."""
    blocks = []
    columns = cells.drop(columns="text", errors="ignore")
    if columns.shape[1]:
        numbers = pd.get_dummies(columns).astype(float)
        numbers = numbers.fillna(numbers[:training_rows].median())
        training = numbers[:training_rows]
        blocks.append(((numbers - training.mean()) / (training.std() + 1e-6)).clip(-4, 4).to_numpy())
    if "text" in cells:
        words = TfidfVectorizer(max_features=20_000, sublinear_tf=True).fit(cells.text[:training_rows])
        counts = words.transform(cells.text)
        topics = TruncatedSVD(32 if blocks else 256, random_state=0).fit(counts[:training_rows]).transform(counts)
        blocks.append((topics - topics[:training_rows].mean(axis=0)) / topics[:training_rows].std())
    return np.hstack(blocks).astype(np.float32)


def _labels(table: pd.DataFrame, true_column: str = "true_label") -> tuple[np.ndarray, np.ndarray]:
    return table.label.to_numpy(str), table[true_column].to_numpy(str)


def crowd_labels(data: Path) -> dict[str, np.ndarray]:
    """Return CIFAR-10N's sets of labels for the first 10,000 images."""
    import torch

    sets = torch.load(data / "CIFAR-10_human.pt", weights_only=False)
    return {name: labels[:10_000].astype(int) for name, labels in sets.items()}


def _cifar(data: Path, name: str) -> NoisySet:
    arrays = np.load(data / "cifar10-dinov2.npz")
    test = arrays["x_test"].astype(np.float32), arrays["y_test"].astype(int)
    return NoisySet(arrays["x"].astype(np.float32), crowd_labels(data)[name], arrays["y"].astype(int), test)


def _news(data: Path) -> NoisySet:
    train, test = (pd.read_parquet(data / f"noisy-ag-news/{part}.parquet") for part in ("train", "test"))
    arrays = np.load(data / "noisy-ag-news/minilm.npz")
    test_rows = arrays["test"].astype(np.float32), test.label.to_numpy(str)
    return NoisySet(arrays["train"].astype(np.float32), *_labels(train), test_rows)


def _labelme(data: Path) -> NoisySet:
    arrays = np.load(data / "labelme/resnet18.npz")
    given, true = _labels(pd.read_parquet(data / "labelme/train.parquet", columns=["label", "true_label"]))
    test_classes = np.unique(arrays["test_labels"], return_inverse=True)[1]
    test = arrays["test"].astype(np.float32), np.unique(true)[test_classes]
    return NoisySet(arrays["train"].astype(np.float32), given, true, test)


def _songs(data: Path) -> NoisySet:
    table = pd.read_parquet(data / "music-crowd.parquet")
    return NoisySet(StandardScaler().fit_transform(table.select_dtypes("float")), *_labels(table, "true"))


def _hausa(data: Path) -> NoisySet:
    train, test = (pd.read_parquet(data / f"hausa-news/{part}.parquet") for part in ("train", "test"))
    words = TfidfVectorizer(sublinear_tf=True).fit(train.text)
    axes = TruncatedSVD(128, random_state=0).fit(words.transform(train.text))
    inputs, test_inputs = (axes.transform(words.transform(part.text)) for part in (train, test))
    return NoisySet(inputs, *_labels(train), (test_inputs, test.label.to_numpy(str)))
