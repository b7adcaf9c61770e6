"""The table and the figure for a paper: methods by noise and rate."""

import os
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from lnray_analysis.comparison.caption import caption
from lnray_analysis.comparison.cells import comparison_cells
from lnray_analysis.comparison.layout import panels
from lnray_analysis.frames import ORACLE, SETTING, is_share
from lnray_analysis.labels import labelled
from lnray_analysis.render import text
from lnray_analysis.render.files import Disk, OwnFiles
from lnray_analysis.render.table import WRITERS
from lnray_analysis.selection import Rule, choose
from lnray_analysis.tipping import tipping_points

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FILES = {"latex": "comparison.tex", "markdown": "comparison.md", "csv": "comparison.csv"}


class NothingToCompareError(ValueError):
    """No trial has finished."""


@dataclass(frozen=True)
class Comparison:
    """`cells` has a row for each dataset, noise, ε and method: its `mean`, from `low` to `high` with 95% confidence."""

    cells: pd.DataFrame
    metric: str
    caption: str

    def table(self, format: str = "markdown") -> str:
        """The table as "latex", "markdown", "csv", "html" or "text". The LaTeX needs `booktabs` and `graphicx`."""
        if format == "csv":
            return text.csv(self.cells)
        if format not in WRITERS:
            raise ValueError(f'unknown format "{format}". Choose from: csv, {", ".join(WRITERS)}')
        return WRITERS[format](panels(self.cells, is_share(self.metric)), self.caption)

    def figure(self, width: float = 3.15) -> "Figure":
        """A panel for each dataset and noise, `width` inches wide in all. The default fits a journal's column."""
        from lnray_analysis.figures.comparison import plot_comparison

        return plot_comparison(self.cells, self.metric, width)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write comparison.tex, .md, .csv, .pdf and .png into the local `folder`. Your own files there stay."""
        from lnray_analysis.figures.canvas import image_files

        own = OwnFiles(Disk(folder))
        own.write(self.table_files() | image_files(self.figure(), "comparison", dpi=300))
        if own.note:
            warnings.warn(own.note, stacklevel=2)

    def table_files(self) -> dict[str, bytes]:
        return {name: self.table(format).encode() for format, name in _FILES.items()}


def compare_methods(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    history: pd.DataFrame | None = None,
    epoch: Rule | None = None,
) -> Comparison:
    """Each method's `metric` by noise and rate, with paired tests. `history` and `epoch` are those of `choose`."""
    trials = labelled(choose(results, metric, history=history, epoch=epoch), metric).dropna(subset=metric)
    if trials.empty:
        raise NothingToCompareError(f"there is nothing to compare: no trial with a {metric} has finished")
    tipping = tipping_points(trials, metric, resamples=1)
    cells = comparison_cells(trials, tipping, metric)
    return Comparison(cells, metric, caption(cells, trials, metric))


def compares_methods(results: pd.DataFrame) -> bool:
    """Whether the labelled `results` train two methods, models or sets of options under the same noise."""
    trained = results[results["method"] != ORACLE]
    return bool((trained.groupby(SETTING)["curve_id"].nunique() > 1).any())
