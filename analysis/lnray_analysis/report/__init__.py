"""The report of a sweep."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from lnray_analysis.tipping import tipping_points

__all__ = ["write_report"]


def write_report(
    folder: Path,
    results: pd.DataFrame,
    *,
    history: pd.DataFrame,
    matrices: pd.DataFrame,
    points: pd.DataFrame,
    failures: pd.DataFrame,
    plan: pd.DataFrame,
    skipped: Mapping[str, int],
    title: str,
    rerun: Sequence[str],
    metric: str = "clean_accuracy",
    notes: Sequence[str] = (),
) -> None:
    """Write `index.html` and `tipping_points.csv` into `folder`."""
    table = tipping_points(results, metric)
    table.to_csv(folder / "tipping_points.csv", index=False)
    (folder / "index.html").write_text(f"<h1>{html.escape(title)}</h1>{table.to_html()}", encoding="utf-8")
