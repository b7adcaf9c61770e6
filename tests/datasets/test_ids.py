"""A file that the first release read right keeps its id, and one that it misread gets a new one."""

import numpy as np
import pandas as pd
import pytest

from lnray.components.identity import digest
from lnray.datasets import DATASETS
from lnray.noise import NOISES

TREES = pd.DataFrame({"height": np.arange(12) / 4, "site": ["north", "south", None] * 4, "label": ["ash", "elm"] * 6})


@pytest.mark.parametrize(
    ("registry", "entry", "content", "released"),
    [
        (DATASETS, {"name": "table"}, "x,label\n1,a\n", "b3fe640eafd0a7086890"),
        (DATASETS, {"name": "table", "header": True, "quotes": True}, "x,label\n1,a\n", "b3fe640eafd0a7086890"),
        (NOISES, {"name": "labels"}, ",vote\n1,a\n0,b\n", "884d85b18d95fc78cf94"),
        (NOISES, {"name": "labels", "align": "position"}, ",vote\n1,a\n0,b\n", "884d85b18d95fc78cf94"),
        (NOISES, {"name": "matrix"}, "0.9,0.1\n0,1\n", "7076bea8832d98e8f36f"),
    ],
    ids=range(5),
)
def test_options_added_since_the_release_leave_its_specifications_alone(tmp_path, registry, entry, content, released):
    (tmp_path / "a.csv").write_bytes(content.encode())
    assert digest(registry.resolve(entry | {"path": tmp_path / "a.csv"}).spec()) == released


def save(table, path, **how):
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, **how)
    return path


@pytest.mark.parametrize(
    ("table", "name", "options", "corrections"),
    [
        (TREES, "a.csv", {}, ["saved index"]),
        (TREES, "a.csv", {"ignore": "Unnamed: 0"}, None),
        (TREES, "a.parquet", {}, None),
        (TREES[::-1], "a.parquet", {}, None),
        (TREES.fillna(""), "a.parquet", {}, None),
        (TREES.rename_axis("key"), "a.parquet", {}, ["saved index"]),
        (TREES, "a.parquet", {"missing": "0.25"}, ["missing marks"]),
        (TREES, "a.parquet", {"missing": "0.25", "ignore": "height"}, None),
        (TREES.assign(site=["1", "1.0", "2"] * 4), "a.parquet", {"categorical": "site"}, ["1 and 1.0"]),
        (TREES.assign(site=["1.0", "2.0", "2.5"] * 4), "a.parquet", {"categorical": "site"}, None),
    ],
    ids=range(10),
)
def test_only_misread_tables_are_marked(tmp_path, table, name, options, corrections):
    dataset = DATASETS.resolve({"name": "table", "path": save(table, tmp_path / name), **options})
    assert dataset.corrections(dataset.load()).get("_corrections") == corrections
