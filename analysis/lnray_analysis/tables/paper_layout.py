"""Lay out means as the paper's Tables 2, 3 and S4 to S7 do: a section of methods for each noise, by ε and spread."""

import math
from collections.abc import Iterator
from functools import cache
from operator import itemgetter
from typing import Literal, NamedTuple

import pandas as pd

from lnray_analysis.methods.best_method import marks_note, with_best_marked
from lnray_analysis.reference.published import credit, published_differences
from lnray_analysis.render.phrases import join_nonempty, level_text, with_minus_sign
from lnray_analysis.render.table import WRITERS, Entry, TableColumn, TablePanel, check_format
from lnray_analysis.results.cautions import rule_note
from lnray_analysis.results.completeness import gap_note
from lnray_analysis.results.draws import is_from_history
from lnray_analysis.results.grouping import grouped_rows, groups, records
from lnray_analysis.results.labels import help_note, without_spread
from lnray_analysis.results.recipes import without_recipe
from lnray_analysis.results.schema import CELL, Row, metric_name
from lnray_analysis.results.selection import EpochRule, chosen_trials
from lnray_analysis.statistics.means import mean_cells
from lnray_analysis.tables.cell_text import ENTRY_COLUMNS, cell_entry, uncertainty_note
from lnray_output import text

# What stands above a column, such as ("ε = 0.2", "s = 5").
Heading = tuple[str, str]

# What fits one page.
_MOST_COLUMNS = 12
_MOST_ROWS = 40
_LAYOUT_COLUMNS = ("section", "recipe_label", "method_label", "epsilon", "spread", "published", "difference", "note")
_CSV_STATISTICS = ("mean", "std", "seeds", "best", "published", "difference", "note")


class _MethodRow(NamedTuple):
    """One method's `cells` in one section of the table, by their headings."""

    section: str
    method: str
    cells: dict[Heading, Row]


class _TextRow(NamedTuple):
    """A finished row: the `names` of its section and its method, and an entry for each column."""

    names: tuple[str, ...]
    entries: list[Entry]


def summary(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    history: pd.DataFrame | None = None,
    epoch: EpochRule | None = None,
) -> pd.DataFrame:
    """Take the mean over seeds for each curve and ε, and mark the best method.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metric : str, default="clean_accuracy"
        The column of the results to read.
    history : DataFrame, optional
        The metrics by epoch, from which validation chooses each trial's epoch. See `choose`.
    epoch : {"validation", "last", "last10", "best"}, optional
        The epoch at which trials are read. See `choose`.

    Returns
    -------
    DataFrame
        A row for each curve and ε, with the `mean` and `std` over its `seeds`, and a 95% interval from `low` to
        `high`. One seed has neither `std` nor interval, and two give their values as `low` and `high`. `best` marks
        the best method for each noise and recipe, and `tied` those that a paired test cannot tell from it. A cell
        whose trials failed or are unfinished keeps its row, and `gap` says what it lacks.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import summary
    >>> ce = pd.DataFrame({"curve_id": "a", "method": "ce", "seed": [0, 1, 2], "clean_accuracy": [0.70, 0.72, 0.74]})
    >>> gce = ce.assign(curve_id="b", method="gce", clean_accuracy=[0.80, 0.81, 0.85])
    >>> results = pd.concat([ce, gce]).assign(dataset="digits", noise="uniform", epsilon=0.4)
    >>> summary(results)[["method", "epsilon", "mean", "std", "seeds", "best"]].round(3)
      method  epsilon  mean    std  seeds   best
    0     ce      0.4  0.72  0.020      3  False
    1    gce      0.4  0.82  0.026      3   True
    """
    trials = chosen_trials(results, metric, history, epoch)
    return with_best_marked(mean_cells(trials, metric), trials, metric)


def paper_tables(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    format: Literal["markdown", "latex", "html", "csv"] = "markdown",
    *,
    history: pd.DataFrame | None = None,
    epoch: EpochRule | None = None,
    deviation: bool = False,
) -> dict[str, str]:
    """Write a table for each dataset in the paper's layout: methods under each noise, against ε and spread.

    A cell has the mean over seeds ± half its 95% interval. A run that matches a published one gets rows for the
    published figure and the difference.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metric : str, default="clean_accuracy"
        The column of the results to read.
    format : {"markdown", "latex", "html", "csv"}, default="markdown"
        The LaTeX needs `booktabs` and `graphicx`. The CSV has plain numbers, among them the standard deviation.
    history : DataFrame, optional
        The metrics by epoch, from which validation chooses each trial's epoch. See `choose`.
    epoch : {"validation", "last", "last10", "best"}, optional
        The epoch at which trials are read. See `choose`.
    deviation : bool, default=False
        Whether ± is the standard deviation over seeds, as in most papers, and not half of the interval.

    Returns
    -------
    dict of str to str
        Each dataset's table, by the dataset's label.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import paper_tables
    >>> ce = pd.DataFrame({"curve_id": "a", "method": "ce", "seed": [0, 1, 2], "clean_accuracy": [0.70, 0.72, 0.74]})
    >>> gce = ce.assign(curve_id="b", method="gce", clean_accuracy=[0.80, 0.81, 0.85])
    >>> results = pd.concat([ce, gce]).assign(dataset="digits", noise="uniform", epsilon=0.4)
    >>> print(paper_tables(results)["digits"])
    digits: clean accuracy (%), mean ± 95% interval over 3 seeds. ...
    | Noise | Method | ε = 0.4 |
    | --- | --- | --: |
    | uniform | ce | 72.00 ± 4.97 |
    |  | gce | **82.00 ± 6.57** |
    """
    check_format(format)
    trials = chosen_trials(results, metric, history, epoch)
    tables = rendered_tables(trials, mean_cells(trials, metric), metric, [format], deviation)
    return {dataset: texts[format] for dataset, texts in tables}


def rendered_tables(
    trials: pd.DataFrame, planned: pd.DataFrame, metric: str, formats: list[str], deviation: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each dataset's label, and its table in each of the `formats`. `planned` has the trials' `mean_cells`."""
    cells = with_best_marked(planned, trials, metric)
    if metric == "clean_accuracy":
        cells = _with_published(cells, trials)
    # The spread heads a column, so it leaves the name of the section.
    cells["section"] = list(map(without_spread, cells["noise_label"].tolist(), cells["spread"].tolist()))
    in_percent = metric not in ("train_loss", "seconds") and bool(cells["mean"].dropna().between(0, 1).all())
    unit = " (%)" if in_percent else ""

    for dataset, on_dataset in groups(cells, "dataset_label"):
        rows = _with_headings(records(on_dataset.filter([*_LAYOUT_COLUMNS, *ENTRY_COLUMNS])))
        panels = _panels(rows, in_percent, deviation)
        caption = _caption(on_dataset, f"{dataset}: {metric_name(metric)}{unit}", deviation)
        texts = {}
        for name in formats:
            texts[name] = _csv(rows) if name == "csv" else WRITERS[name](panels, caption)
        yield dataset, texts


def _with_published(cells: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Add the published figures to the cells that have one. Those are of the last epoch, so other cells get none."""
    published = published_differences(results[~is_from_history(results)])
    if published.empty:
        return cells
    return cells.merge(published[[*CELL, "published", "difference", "note", "source"]], how="left")


def _with_headings(cells: list[Row]) -> list[Row]:
    """Give each cell the `place` by which its column is sorted, and that column's `heading`."""
    heading_of = cache(_heading)
    for cell in cells:
        epsilon = math.inf if math.isnan(cell["epsilon"]) else cell["epsilon"]
        spread = math.inf if math.isnan(cell["spread"]) else cell["spread"]
        cell["place"] = epsilon, spread
        cell["heading"] = heading_of(epsilon, spread)
    return cells


def _panels(cells: list[Row], in_percent: bool, deviation: bool) -> list[TablePanel]:
    """Lay out one dataset's cells in panels that each fit a page."""
    usual_seeds = max(cell["seeds"] for cell in cells)
    panels = []
    for page in _pages_of_columns(cells):
        headings = _headings(page)
        rows = []
        # Each recipe is a section of its own, with its own best.
        for (section, recipe), of_recipe in grouped_rows(page, itemgetter("section", "recipe_label")).items():
            method_rows = _method_rows(of_recipe)
            names = without_recipe([row.method for row in method_rows], recipe)
            for row, name in zip(method_rows, names, strict=True):
                named_row = _MethodRow(join_nonempty(" · ", [section, recipe]), name, row.cells)
                rows += _text_rows(named_row, headings, in_percent, usual_seeds, deviation)
        for start in range(0, len(rows), _MOST_ROWS):
            panels.append(_panel(rows[start : start + _MOST_ROWS], headings))
    return panels


def _pages_of_columns(cells: list[Row]) -> Iterator[list[Row]]:
    """Split the cells by ε into even parts that are narrow enough.

    Noise with a spread, noise without one and real labels have different columns, so they never share a part.
    """
    cells_by_kind = grouped_rows(cells, lambda cell: (math.isnan(cell["epsilon"]), math.isnan(cell["spread"])))
    for _, alike in sorted(cells_by_kind.items()):
        places = {cell["place"] for cell in alike}
        levels = sorted({epsilon for epsilon, _ in places})
        columns_per_level = len({spread for _, spread in places})
        most_levels = max(_MOST_COLUMNS // columns_per_level, 1)
        page_count = math.ceil(len(levels) / most_levels)
        levels_per_page = math.ceil(len(levels) / page_count)
        for start in range(0, len(levels), levels_per_page):
            on_page = set(levels[start : start + levels_per_page])
            yield [cell for cell in alike if cell["place"][0] in on_page]


def _panel(rows: list[_TextRow], headings: list[Heading]) -> TablePanel:
    columns = []
    for number, (level, spread) in enumerate(headings):
        columns.append(TableColumn(level, spread, [row.entries[number] for row in rows]))
    return TablePanel("", ("Noise", "Method"), [row.names for row in rows], columns)


def _heading(epsilon: float, spread: float) -> Heading:
    """Word a column's `place`, in which a missing ε or spread is infinite."""
    spread_text = "" if math.isinf(spread) else f"s = {spread:g}"
    return level_text(math.nan if math.isinf(epsilon) else epsilon), spread_text


def _headings(cells: list[Row]) -> list[Heading]:
    return [_heading(*place) for place in sorted({cell["place"] for cell in cells})]


def _method_rows(cells: list[Row]) -> list[_MethodRow]:
    """Collect each method's cells into a row. The rows of one section follow each other."""
    rows = []
    for section, in_section in grouped_rows(cells, itemgetter("section")).items():
        for method, of_method in grouped_rows(in_section, itemgetter("method_label")).items():
            by_heading = {cell["heading"]: cell for cell in of_method}
            rows.append(_MethodRow(section, method, by_heading))
    return rows


def _text_rows(
    row: _MethodRow, headings: list[Heading], in_percent: bool, usual_seeds: int, deviation: bool
) -> list[_TextRow]:
    """Write a method's row, and below it the published figures and the differences from them, if it has any."""

    def number_text(value: float, sign: str = "") -> str:
        if math.isnan(value):
            return "–"
        return with_minus_sign(f"{100 * value:{sign}.2f}" if in_percent else f"{value:{sign}.4g}")

    def entry(cell: Row) -> Entry:
        if not cell:
            return Entry()
        margin = cell["std"] if deviation else cell["margin"]
        return cell_entry(cell, number_text, number_text(margin), usual_seeds, deviation)

    cells = [row.cells.get(heading, {}) for heading in headings]
    text_rows = [_TextRow((row.section, row.method), [entry(cell) for cell in cells])]
    for column, sign in {"published": "", "difference": "+"}.items():
        values = [cell.get(column, math.nan) for cell in cells]
        if not all(map(math.isnan, values)):
            entries = [Entry(number_text(value, sign)) for value in values]
            text_rows.append(_TextRow((row.section, f"{row.method}: {column}"), entries))
    return text_rows


def _caption(cells: pd.DataFrame, title: str, deviation: bool) -> str:
    """Return the caption: what the entries show, how they were chosen, and any notes on published figures."""
    sentences = [f"{title}, {uncertainty_note(cells, deviation)}.", rule_note(cells), marks_note(cells)]
    sentences += [gap_note(cells), help_note(cells["method_label"])]
    if "published" in cells:
        departures = cells.loc[cells["note"].fillna("") != "", ["method_label", "note"]].drop_duplicates()
        sentences += [f"{method} is not the published run: {note}." for method, note in departures.to_numpy()]
        if cells["source"].notna().any():
            sentences.append(credit(cells["source"].dropna()))
    return join_nonempty(" ", sentences)


def _csv(cells: list[Row]) -> str:
    """Write the same layout in one piece, with plain numbers and a column for each statistic."""
    statistics = [name for name in _CSV_STATISTICS if name in cells[0]]
    if any(cell["gap"] for cell in cells):
        statistics.append("gap")
    rows = _method_rows(cells)
    columns = {"noise": [row.section for row in rows], "method": [row.method for row in rows]}
    for heading in _headings(cells):
        under_heading = [row.cells.get(heading, {}) for row in rows]
        for name in statistics:
            columns[_csv_column(heading, name)] = [cell.get(name, math.nan) for cell in under_heading]
    return text.csv(pd.DataFrame(columns))


def _csv_column(heading: Heading, statistic: str) -> str:
    """Name a column of the CSV, such as "epsilon=0.2 s=5 mean"."""
    return join_nonempty(" ", [*heading, statistic]).replace(" = ", "=").replace("ε", "epsilon")
