"""`lnray compare` and `lnray report` on a real results folder."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from lnray.cli import app
from support import run_here

pytestmark = pytest.mark.slow


def test_titles_and_the_note_reach_the_table_and_the_report(tmp_path):
    grid = {
        "dataset": {"name": "gaussian", "classes": 3, "validation_size": 0.2, "title": "Blobs"},
        "noise": {"name": "uniform", "title": "Slips"},
        "epsilon": 0.2,
        "method": ["ce", {"name": "gce", "title": "Ours"}],
        "seed": [0, 1],
    }
    train = {"epochs": 4, "eval_every": 2, "lr": 0.05}
    results = run_here({"note": "Why <we> ran it", "grid": grid, "train": train}, tmp_path / "out")
    arguments = ["compare", str(tmp_path / "out"), "--format", "markdown", "--out", str(tmp_path / "paper")]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    assert printed == (tmp_path / "paper/comparison.md").read_text(encoding="utf-8")
    assert "on Blobs" in printed
    assert "| Method | Slips, ε = 0.2 |" in printed
    cells = pd.read_csv(tmp_path / "paper/comparison.csv").set_index("method_label")["mean"]
    assert list(cells.index) == ["ce", "early-stopped ce", "Ours"]
    assert cells["Ours"] == pytest.approx(results.query("method == 'gce'")["clean_accuracy"].mean())
    assert {path.suffix for path in (tmp_path / "paper").iterdir()} == {".tex", ".md", ".csv", ".pdf", ".png"}

    CliRunner().invoke(app, ["report", str(tmp_path / "out")], catch_exceptions=False)
    assert "Why &lt;we&gt; ran it" in (tmp_path / "out/report/index.html").read_text(encoding="utf-8")
    assert (tmp_path / "out/report/comparison.md").read_text(encoding="utf-8") == printed
