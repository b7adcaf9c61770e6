"""`Classifier.fit`, `Classifier.predict` and `add_noise`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import lnray
from cases import inputs
from cases.diagnoses import clean_learning_seconds
from cases.timing import Bench, Row, seconds_of

WORD_COUNTS = {"LNRAY_TEXT_ENCODER": "tfidf"}
"""So that text gets the same inputs from both checkouts."""


def _samples(data: str, kind: str, rows: int) -> tuple[Any, Any]:
    """Return the inputs and the labels of so many numbers, embeddings, texts or photos."""
    if kind == "texts":
        table = inputs.news(data, rows)
        return table[["text"]], table.label
    if kind == "photos":
        return inputs.cifar_photos(data, range(rows))
    return inputs.numbers(rows, 384 if kind == "embeddings" else 32, 10)


def _plain_classifier(kind: str) -> lnray.Classifier:
    return lnray.Classifier("ce", train={"epochs": 2} if kind == "photos" else None)


def default_fit_seconds(rows: int, columns: int, classes: int) -> float:
    features, labels = inputs.numbers(rows, columns, classes)
    return seconds_of(lambda: lnray.Classifier().fit(features, labels))


def fit_seconds(data: str, kind: str, rows: int) -> float:
    samples, labels = _samples(data, kind, rows)
    return seconds_of(lambda: _plain_classifier(kind).fit(samples, labels))


def plain_loop_seconds(data: str, kind: str, rows: int) -> float:
    """Train the network that lnray would choose, by its recipe."""
    import torch
    from torch import nn

    from lnray.data.samples import Description
    from lnray.train.models.defaults import suited_model
    from lnray.train.options import Train

    samples, labels = _samples(data, kind, rows)
    model, recipe = suited_model(None, Description.of(samples, 10))
    options, (hidden,) = Train.parse(recipe), model.hidden
    x, y = torch.tensor(samples, dtype=torch.float32), torch.tensor(labels)

    def train() -> None:
        network = nn.Sequential(nn.Linear(x.shape[1], hidden), nn.ReLU(), nn.Linear(hidden, 10))
        optimizer = torch.optim.Adam(network.parameters(), options.lr, weight_decay=options.weight_decay)
        for _ in range(options.epochs_for(rows)):
            for batch in torch.randperm(rows).split(options.batch_size):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
                optimizer.step()

    return seconds_of(train)


def fit(bench: Bench) -> Iterator[Row]:
    for shape in [(2_000, 10, 5), (20_000, 32, 10)]:
        what = "`Classifier().fit`, {:,} × {} numbers".format(*shape)
        yield bench.beside_peer(what, default_fit_seconds, "`CleanLearning`", clean_learning_seconds, *shape)
    what = "`fit` with `ce`, 10,000 × 384 numbers"
    yield bench.beside_peer(what, fit_seconds, "A plain loop", plain_loop_seconds, bench.data, "embeddings", 10_000)
    for kind, rows in [("texts", 3_000), ("texts", 50_000), ("photos", 512)]:
        what = f"`fit` with `ce`, {rows:,} {kind}"
        yield bench.beside_earlier(what, bench.call, fit_seconds, bench.data, kind, rows, **WORD_COUNTS)


def predict_seconds(data: str, kind: str, rows: int) -> float:
    training_rows = 128 if kind == "photos" else 3_000
    samples, labels = _samples(data, kind, training_rows + rows)
    model = _plain_classifier(kind).fit(samples[:training_rows], labels[:training_rows])
    new_samples = samples[training_rows:]
    return seconds_of(lambda: model.predict(new_samples))


def predict(bench: Bench) -> Iterator[Row]:
    for kind, many in [("rows of numbers", 200_000), ("texts", 100_000), ("photos", 1_000)]:
        for what, rows in [(f"`predict`, {many:,} {kind}", many), ("For one", 1)]:
            yield bench.beside_earlier(what, bench.call, predict_seconds, bench.data, kind, rows, **WORD_COUNTS)


def uniform_seconds(rows: int) -> float:
    labels = np.arange(rows) % 10
    return seconds_of(lambda: lnray.add_noise(labels, "uniform", 0.2))


def cleanlab_noise_seconds(rows: int) -> float:
    from cleanlab.benchmarking.noise_generation import generate_noisy_labels

    labels = np.arange(rows) % 10
    matrix = np.where(np.eye(10), 0.8, 0.2 / 9)
    return seconds_of(lambda: generate_noisy_labels(labels, matrix))


def feature_noise_seconds(rows: int) -> float:
    features, labels = inputs.numbers(rows, 128, 10)
    return seconds_of(lambda: lnray.add_noise(labels, "feature", 0.2, inputs=features))


def add_noise(bench: Bench) -> Iterator[Row]:
    for rows in (1_000, 1_000_000):
        what = f"`add_noise`, {rows:,} labels"
        yield bench.beside_peer(what, uniform_seconds, "cleanlab's noise", cleanlab_noise_seconds, rows)
    yield bench.beside_earlier("`feature` noise, 50,000 × 128", bench.call, feature_noise_seconds, 50_000)
