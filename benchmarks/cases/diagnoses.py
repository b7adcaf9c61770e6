"""`lnray diagnose`, `lnray.diagnose` and `lnray review`."""

import json
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from cases import inputs
from cases.timing import EARLIER, THIS_CHECKOUT, Bench, Row, in_turns, seconds_of

CLEANLAB_SCRIPT = """
import pandas
from cleanlab.classification import CleanLearning
table = pandas.read_csv("numbers.csv")
labels = table.pop("label")
CleanLearning(seed=0).fit(table.to_numpy(), labels).label_issues_df.to_csv("issues.csv")
"""
ANSWERS = 20


def diagnose_seconds(rows: int, columns: int, classes: int) -> float:
    import lnray

    features, labels = inputs.numbers(rows, columns, classes)
    return seconds_of(lambda: lnray.diagnose(labels, features))


def clean_learning_seconds(rows: int, columns: int, classes: int) -> float:
    """With one process, which is the faster on inputs of these sizes."""
    from cleanlab.classification import CleanLearning

    features, labels = inputs.numbers(rows, columns, classes)
    return seconds_of(lambda: CleanLearning(seed=0, find_label_issues_kwargs={"n_jobs": 1}).fit(features, labels))


def command_seconds(bench: Bench, checkout: Path, dataset: str, **variables: str) -> float:
    """Time the whole command, with nothing in its cache. It writes to the folder `diagnosis`."""
    shutil.rmtree(bench.folder / "diagnosis", ignore_errors=True)
    return bench.lnray(checkout, "diagnose", dataset, LNRAY_DATA=str(bench.folder / uuid.uuid4().hex), **variables)


def diagnose(bench: Bench) -> Iterator[Row]:
    for shape in [(2_000, 10, 5), (20_000, 32, 10), (200_000, 50, 5)]:
        what = "`lnray.diagnose`, {:,} × {} numbers".format(*shape)
        yield bench.beside_peer(what, diagnose_seconds, "`CleanLearning`", clean_learning_seconds, *shape)

    seconds = partial(command_seconds, bench)
    inputs.table_of_numbers(20_000, 32, 10).to_csv(bench.folder / "numbers.csv", index=False)
    ours = partial(seconds, THIS_CHECKOUT, "numbers.csv")
    script = partial(bench.python, THIS_CHECKOUT, "-c", CLEANLAB_SCRIPT)
    yield in_turns("`diagnose`, a CSV file of 20,000 × 32", ours, "A script with `CleanLearning`", script)

    inputs.news(bench.data).to_parquet(bench.folder / "news.parquet")
    inputs.news(bench.data, 100_000).to_parquet(bench.folder / "many.parquet")
    for what, file in [("10,000", "news.parquet"), ("100,000", "many.parquet")]:
        yield bench.beside_earlier(
            f"`diagnose`, {what} texts by word counts", seconds, file, LNRAY_TEXT_ENCODER="tfidf"
        )
    yield bench.beside_earlier("`diagnose`, 10,000 texts with the pretrained encoder too", seconds, "news.parquet")


def _photo_sets(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each set's name, pixels, true classes and given labels."""
    import torch

    table = pd.read_parquet(data / "labelme/train.parquet")
    true, given = (pd.factorize(table[column], sort=True)[0] for column in ("true_label", "label"))
    yield "LabelMe", inputs.decoded(table.image), true, given
    rows = range(2_000, 4_000)  # the encoder was chosen on those before
    crowd = torch.load(data / "CIFAR-10_human.pt", weights_only=False)
    yield "CIFAR-10N", *inputs.cifar_photos(data, rows), crowd["random_label1"][rows]


def photos(bench: Bench) -> Iterator[Row]:
    precisions = {}

    def seconds(checkout: Path, is_wrong: np.ndarray) -> float:
        spent = command_seconds(bench, checkout, "{name: arrays, path: photos.npz}")
        p_wrong = pd.read_csv(bench.folder / "diagnosis/rows.csv").sort_values("index").p_wrong
        precisions[checkout] = f"average precision {average_precision_score(is_wrong, p_wrong):.3f}"
        return spent

    for name, images, true, given in _photo_sets(bench.data):
        np.savez(bench.folder / "photos.npz", x=images, y=given)
        row = bench.beside_earlier(f"`diagnose`, {len(images):,} photos of {name}", seconds, true != given)
        yield replace(
            row, what=f"{row.what}: {precisions[THIS_CHECKOUT]}", beside=f"{EARLIER}: {precisions[bench.earlier]}"
        )


def _ask(address: str, body: dict[str, int] | None = None) -> int:
    """Send a request as the page would, and return the row of the next question."""
    request = Request(address, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request) as reply:
        sent = json.load(reply)
    return (sent.get("question") or sent["shown"])["row"]  # the second is its name at commit 40ba198


def _review_seconds(bench: Bench, checkout: Path) -> tuple[float, float]:
    """Return the time from the command to its first question, and the median from an answer to the next."""
    command_seconds(bench, checkout, "numbers.parquet")
    started = time.perf_counter()
    with bench.start(checkout, "-u", "-m", "lnray", "review", "diagnosis", BROWSER="true") as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+/", line)))
            row = _ask(f"{address}next")
            until_first = time.perf_counter() - started
            waits = []
            for _ in range(ANSWERS):
                time.sleep(0.2)
                started = time.perf_counter()
                row = _ask(f"{address}answer", {"row": row, "answer": 0})
                waits.append(time.perf_counter() - started)
        finally:
            server.kill()
    return until_first, median(waits)


def review(bench: Bench) -> Iterator[Row]:
    for rows in (2_000, 100_000):
        inputs.table_of_numbers(rows, 32, 10).to_parquet(bench.folder / "numbers.parquet")
        ours, theirs = (_review_seconds(bench, checkout) for checkout in (THIS_CHECKOUT, bench.earlier))
        yield Row(f"`review` of {rows:,} rows, until its first question", ours[0], EARLIER, theirs[0])
        yield Row("From an answer to the next question", ours[1], EARLIER, theirs[1])
