"""The numbers, texts and photos of the cases."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import make_classification


def numbers(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return inputs of which half say nothing, and labels of which a fifth are drawn anew."""
    informative = max(8, columns // 2)
    return make_classification(
        rows, columns, n_informative=informative, n_classes=classes, class_sep=2, flip_y=0.2, random_state=0
    )


def table_of_numbers(rows: int, columns: int, classes: int) -> pd.DataFrame:
    inputs, labels = numbers(rows, columns, classes)
    return pd.DataFrame(inputs.astype(np.float32)).add_prefix("x").assign(label=labels)


def news(data: str | Path, rows: int | None = None) -> pd.DataFrame:
    """Return the news items with their labels, or so many distinct texts that are made of their words."""
    table = pd.read_parquet(Path(data, "noisy-ag-news/train.parquet"))[["text", "label"]]
    if rows is None:
        return table
    random = np.random.default_rng(0)
    words = {label: np.array(" ".join(part.text).split(), object) for label, part in table.groupby("label")}
    labels = random.choice(table.label.to_numpy(), rows)
    return pd.DataFrame({"text": [" ".join(random.choice(words[label], 40)) for label in labels], "label": labels})


def decoded(cells: pd.Series) -> np.ndarray:
    """Return the pixels of a Parquet column of image files."""
    files = [io.BytesIO(cell["bytes"] if isinstance(cell, dict) else cell) for cell in cells]
    return np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])


def cifar_photos(data: str | Path, rows: range) -> tuple[np.ndarray, np.ndarray]:
    """Return some of CIFAR-10's training images, and their true classes."""
    table = pd.read_parquet(Path(data, "cifar10-jpeg/train.parquet")).iloc[rows]
    return decoded(table.img), table.label.to_numpy()
