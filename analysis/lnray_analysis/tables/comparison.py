"""Make the table and the figure for a paper: methods by noise and rate."""

import os
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from lnray_analysis.methods.differences import baseline_pairs
from lnray_analysis.methods.ranked_levels import Limits, ranking_limits
from lnray_analysis.render.phrases import join_nonempty
from lnray_analysis.render.table import FILE_SUFFIXES, WRITERS, TablePanel, check_format, table_files
from lnray_analysis.results.completeness import gap_note
from lnray_analysis.results.schema import ORACLE, SETTING, is_share
from lnray_analysis.results.selection import EpochRule, chosen_trials
from lnray_analysis.statistics.means import mean_cells
from lnray_analysis.tables.comparison_caption import comparison_caption, unpaired_note
from lnray_analysis.tables.comparison_cells import comparison_cells, difference_cells
from lnray_analysis.tables.comparison_layout import comparison_panels
from lnray_analysis.tables.option_axis import slices_along
from lnray_output import text
from lnray_output.files import Disk, OwnFiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PRINT_DPI = 300
_FEW_RATES = 4


class NothingToCompareError(ValueError):
    """No trial has finished, or none can be paired with the baseline."""


@dataclass(frozen=True)
class Comparison:
    """Methods by noise and rate, as `compare_methods` returns them: numbers, a table and a figure.

    Attributes
    ----------
    cells : DataFrame
        A row for each dataset, noise, ε and method, with its `mean` and a 95% interval from `low` to `high`. `best`
        and `tied` are the table's marks, and `gap` says what is missing.
    metric : str
        The column that is compared.
    caption : str
        What the table shows, and what a reader must know of it.
    against : str or None
        The method that is subtracted from the others, if the cells are differences.
    deviation : bool
        Whether the table and the figure show the cells' `std`, and not their intervals.
    x : str or None
        The option that stands in place of ε in the columns and on the x-axis. The cells have its values as `x`.

    Examples
    --------
    >>> from lnray_analysis import compare_methods, published_results
    >>> comparison = compare_methods(published_results().head(1))
    >>> comparison.cells[["noise_label", "epsilon", "mean"]]
      noise_label  epsilon    mean
    0   class s=1      0.2  0.8786
    """

    cells: pd.DataFrame
    metric: str
    caption: str
    against: str | None = None
    deviation: bool = False
    x: str | None = None

    def table(self, format: str = "markdown") -> str:
        """Write the table with its caption.

        Parameters
        ----------
        format : {"markdown", "latex", "html", "text", "csv"}, default="markdown"
            The LaTeX needs `booktabs` and `graphicx`. "text" is for a terminal, and "csv" has the `cells`.

        Returns
        -------
        str
            The table, in which ± is half of the 95% interval, or else the standard `deviation`.

        Examples
        --------
        >>> from lnray_analysis import compare_methods, published_results
        >>> print(compare_methods(published_results().head(1)).table())
        Clean accuracy (%) on cifar10 with resnet32: one seed, so no interval. Last epoch.
        <BLANKLINE>
        | Method | class s=1, ε = 0.2 |
        | --- | --: |
        | cl_argmax | 87.9 |
        """
        check_format(format)
        if format == "csv":
            return text.csv(self.cells)
        return WRITERS[format](_panels_of(self), self.caption)

    def figure(self, width: float = 3.15) -> "Figure":
        """Draw the means with their intervals, in a panel for each dataset and noise.

        Parameters
        ----------
        width : float, default=3.15
            The width of the whole figure in inches. The default fits a journal's column.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that you can change and save.

        Examples
        --------
        >>> from lnray_analysis import compare_methods, published_results
        >>> figure = compare_methods(published_results().head(1)).figure(width=5)
        >>> figure.savefig("methods.png")
        """
        from lnray_analysis.figures.comparison import plot_comparison

        return plot_comparison(self.cells, self.metric, width, self.against, x=self.x, deviation=self.deviation)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write comparison.tex, .md, .csv, .pdf and .png, or differences.* for a comparison against one method.

        Your own files stay, and so do those that you have edited: the new one then gets another name, with a warning.

        Parameters
        ----------
        folder : str or path
            A local folder, which is made if it doesn't exist.

        Examples
        --------
        >>> from pathlib import Path
        >>> from lnray_analysis import compare_methods, published_results
        >>> compare_methods(published_results().head(1)).write("paper")
        >>> sorted(path.suffix for path in Path("paper").glob("comparison.*"))
        ['.csv', '.md', '.pdf', '.png', '.tex']
        """
        from lnray_analysis.figures.canvas import image_files

        files = OwnFiles(Disk(folder))
        stem = stem_of(self)
        tables = table_files(rendered(self, list(FILE_SUFFIXES)), stem)
        files.write(tables | image_files(self.figure(), stem, dpi=PRINT_DPI))
        if files.note:
            warnings.warn(files.note, stacklevel=2)


def compare_methods(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    against: str | None = None,
    history: pd.DataFrame | None = None,
    epoch: EpochRule | None = None,
    deviation: bool = False,
    x: str | None = None,
) -> Comparison:
    """Compare methods by noise and rate, with paired tests, for a table and a figure in a paper.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metric : str, default="clean_accuracy"
        The column of the results to read. "detection_ap" and "detection_auroc" compare the methods as detectors.
    against : str, optional
        The name or the label of a method, such as "ce". The cells are then each method's difference from that one.
    history : DataFrame, optional
        The metrics by epoch, from which validation chooses each trial's epoch. See `choose`.
    epoch : {"validation", "last", "last10", "best"}, optional
        The epoch at which trials are read. See `choose`.
    deviation : bool, default=False
        Whether to give mean ± standard deviation over seeds, as most papers do, in place of the 95% interval.
    x : str, optional
        An option that the sweep varies, such as "train_size", "hidden" or "train.lr". The table gets a column for each
        of its values, and the figure has it on the x-axis.

    Returns
    -------
    Comparison
        It has the numbers as `cells`, and makes a `table`, a `figure`, or files of both with `write`.

    Raises
    ------
    ValueError
        If no trial has the metric, none can be paired with the method `against`, or the sweep doesn't vary `x`.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import compare_methods
    >>> ce = pd.DataFrame({"curve_id": "a", "method": "ce", "seed": [0, 1, 2], "clean_accuracy": [0.70, 0.72, 0.74]})
    >>> gce = ce.assign(curve_id="b", method="gce", clean_accuracy=[0.80, 0.81, 0.85])
    >>> results = pd.concat([ce, gce]).assign(dataset="digits", noise="uniform", epsilon=0.4)
    >>> print(compare_methods(results).table())
    Clean accuracy (%) on digits: mean ± 95% interval over 3 seeds. ...
    | Method | uniform, ε = 0.4 |
    | --- | --: |
    | ce | 72.0 ± 5.0 |
    | gce | **82.0 ± 6.6** |
    """
    trials = chosen_trials(results, metric, history, epoch)
    limits = ranking_limits(trials, metric)
    return comparison_of(trials, mean_cells(trials, metric), limits, metric, against, deviation=deviation, x=x)


def comparison_of(
    trials: pd.DataFrame,
    planned: pd.DataFrame,
    limits: Limits,
    metric: str,
    against: str | None = None,
    *,
    deviation: bool = False,
    x: str | None = None,
) -> Comparison:
    """Make the comparison of the `chosen_trials`, from their `mean_cells` and their `ranking_limits`."""
    if not planned["seeds"].any():
        message = f"there is nothing to compare: no trial has a {metric}."
        raise NothingToCompareError(join_nonempty(" ", [message, gap_note(planned)]))
    if x in (None, "epsilon"):
        x = None
        cells, notes = _cells_and_note(trials, planned, metric, against)
    else:
        cells, notes = _cells_along(str(x), trials, planned, metric, against)
    if cells.empty:
        raise NothingToCompareError(
            f'there is nothing to compare: no method shares its labels, model and training with "{against}"'
        )
    caption = comparison_caption(cells, planned, trials, limits, metric, against, deviation)
    return Comparison(cells, metric, join_nonempty(" ", [caption, notes]), against, deviation, x and text.printable(x))


def _cells_and_note(
    trials: pd.DataFrame, planned: pd.DataFrame, metric: str, against: str | None
) -> tuple[pd.DataFrame, str]:
    """Return the cells of means or of differences, and a note on the methods that they leave out."""
    if against is None:
        return comparison_cells(planned, trials, metric), ""
    pairs = baseline_pairs(planned, trials, against)
    return difference_cells(planned, trials, pairs, metric), unpaired_note(planned, pairs, against)


def _cells_along(
    option: str, trials: pd.DataFrame, planned: pd.DataFrame, metric: str, against: str | None
) -> tuple[pd.DataFrame, str]:
    """Compare the methods at each value of an option. Return the cells of all, with that value as `x`, and notes."""
    slices, axis_note = slices_along(option, trials, planned)
    parts = []
    notes = [axis_note]
    for at_value in slices:
        cells, note = _cells_and_note(at_value.trials, at_value.planned, metric, against)
        parts.append(cells.assign(x=at_value.value))
        notes.append(note and f"At {text.printable(option)} = {at_value.value}: {note}")
    return pd.concat(parts, ignore_index=True), join_nonempty(" ", notes)


def stem_of(comparison: Comparison) -> str:
    """Return the name of a comparison's files, without a suffix."""
    return "differences" if comparison.against else "comparison"


def rendered(comparison: Comparison, formats: list[str]) -> dict[str, str]:
    """Return a comparison's table in each of the `formats`. It is laid out only once."""
    panels = _panels_of(comparison)
    texts = {}
    for name in formats:
        texts[name] = text.csv(comparison.cells) if name == "csv" else WRITERS[name](panels, comparison.caption)
    return texts


def _panels_of(comparison: Comparison) -> list[TablePanel]:
    return comparison_panels(
        comparison.cells,
        in_percent=is_share(comparison.metric),
        are_differences=bool(comparison.against),
        deviation=comparison.deviation,
        x=comparison.x,
    )


def compares_methods(cells: pd.DataFrame) -> bool:
    """Tell whether these planned `cells` have two methods, models or sets of options under the same noise."""
    return bool(datasets_that_compare_methods(cells))


def datasets_that_compare_methods(cells: pd.DataFrame) -> list[str]:
    """List the labels of the datasets on which the planned `cells` have two trained curves under the same noise."""
    curves = cells.loc[cells["method"] != ORACLE, ["curve_id", *SETTING]].drop_duplicates()
    return list(curves.loc[curves.duplicated(SETTING), "dataset_label"].unique())


def has_few_rates(cells: pd.DataFrame) -> bool:
    """Tell whether each curve has few noisy rates, which compare methods well but place a tipping point badly."""
    rate_counts = cells[cells["epsilon"] > 0].groupby("curve_id").size()
    return bool((rate_counts <= _FEW_RATES).all())
