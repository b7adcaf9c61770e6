"""Lay out a comparison's cells as panels of text that are narrow enough for a page or a terminal."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter

import pandas as pd

from lnray_analysis.render.phrases import join_nonempty, level_text, real_rate_text, with_minus_sign
from lnray_analysis.render.table import TERMINAL_WIDTH, Entry, TableColumn, TablePanel
from lnray_analysis.results.grouping import grouped_rows, records
from lnray_analysis.results.recipes import without_recipe
from lnray_analysis.results.schema import LABELS, Row
from lnray_analysis.tables.cell_text import ENTRY_COLUMNS, cell_entry, p_text

_LAYOUT_COLUMNS = (*LABELS, "recipe_label", "epsilon", "realized_epsilon", "x")
_MOST_ROWS = 40
_LONGEST_NAME = 40
# The widths at which a panel may be wrapped.
_LIMITS = (*range(TERMINAL_WIDTH // 2, TERMINAL_WIDTH, 5), TERMINAL_WIDTH)
# This stands for the null ε of real labels, which could be neither a key nor sorted.
_NO_EPSILON = -1.0

_Columns = list[TableColumn]


def comparison_panels(
    cells: pd.DataFrame, *, in_percent: bool, are_differences: bool, deviation: bool, x: str | None
) -> list[TablePanel]:
    """Return panels with a row for each method, and a column for each noise and rate. Each recipe has its own.

    With an option `x`, each of its values has a column under each noise and rate.
    """
    usual_seeds = int(cells["seeds"].max())
    write_entry = partial(
        _entry, in_percent=in_percent, is_difference=are_differences, usual_seeds=usual_seeds, deviation=deviation
    )
    has_several_datasets = cells["dataset_label"].nunique() > 1
    panels = []
    rows = records(cells.filter([*_LAYOUT_COLUMNS, *ENTRY_COLUMNS]).fillna({"epsilon": _NO_EPSILON}))
    for (dataset, recipe), of_recipe in grouped_rows(rows, itemgetter("dataset_label", "recipe_label")).items():
        title = join_nonempty(" · ", [dataset, recipe]) if has_several_datasets else recipe
        all_methods = list(dict.fromkeys(cell["method_label"] for cell in of_recipe))
        row_names = dict(zip(all_methods, without_recipe(all_methods, recipe), strict=True))
        for start in range(0, len(all_methods), _MOST_ROWS):
            methods = all_methods[start : start + _MOST_ROWS]
            if x is None:
                columns = _with_one_clean_column(_columns(of_recipe, methods, write_entry))
            else:
                columns = _columns_along(x, of_recipe, methods, write_entry)
            panels += _wrapped(TablePanel(title, ("Method",), [(row_names[method],) for method in methods], columns))
    return panels


def _columns(cells: list[Row], methods: list[str], write_entry: Callable[[Row], Entry]) -> _Columns:
    """Return a column for each noise and level, with an entry for each method."""
    columns = []
    for noise, under_noise in grouped_rows(cells, itemgetter("noise_label")).items():
        cells_by_level = grouped_rows(under_noise, itemgetter("epsilon"))
        for epsilon in sorted(cells_by_level):
            entries = _entries(cells_by_level[epsilon], methods, write_entry)
            columns.append(TableColumn(noise, _column_name(epsilon, cells_by_level[epsilon]), entries))
    return columns


def _columns_along(x: str, cells: list[Row], methods: list[str], write_entry: Callable[[Row], Entry]) -> _Columns:
    """Return a column for each noise, rate and value of the option `x`. The cells come in the order of those values."""
    columns = []
    for noise, under_noise in grouped_rows(cells, itemgetter("noise_label")).items():
        cells_by_level = grouped_rows(under_noise, itemgetter("epsilon"))
        for epsilon in sorted(cells_by_level):
            group = f"{noise}, {_column_name(epsilon, cells_by_level[epsilon])}"
            for value, at_value in grouped_rows(cells_by_level[epsilon], itemgetter("x")).items():
                columns.append(TableColumn(group, f"{x} = {value}", _entries(at_value, methods, write_entry)))
    return columns


def _entries(cells: list[Row], methods: list[str], write_entry: Callable[[Row], Entry]) -> list[Entry]:
    """Write one column. A method that has none of these cells gets an empty entry."""
    by_method = {cell["method_label"]: cell for cell in cells}
    return [write_entry(by_method[method]) if method in by_method else Entry() for method in methods]


def _column_name(epsilon: float, cells: list[Row]) -> str:
    """Head a column with its ε, or for labels without one, with their mean share of wrong labels."""
    if epsilon != _NO_EPSILON:
        return level_text(epsilon)
    return real_rate_text(pd.Series([cell["realized_epsilon"] for cell in cells], dtype=float).mean())


def _entry(cell: Row, in_percent: bool, is_difference: bool, usual_seeds: int, deviation: bool) -> Entry:
    """Write one cell. A difference has a sign, and shows its p-value."""
    sign = "+" if is_difference else ""

    def number_text(value: float) -> str:
        return with_minus_sign(f"{100 * value:{sign}z.1f}" if in_percent else f"{value:{sign}.3g}")

    margin = cell["std"] if deviation else cell["margin"]
    margin_text = f"{100 * margin:.1f}" if in_percent else f"{margin:.2g}"
    entry = cell_entry(cell, number_text, margin_text, usual_seeds, deviation)
    if is_difference and cell["seeds"] > 1:
        return entry._replace(note=f"{entry.note} {p_text(cell['p_value'])}".lstrip())
    return entry


def _with_one_clean_column(columns: _Columns) -> _Columns:
    """Show the columns of ε = 0 once, if they all say the same. At that level every shape leaves the labels alone."""
    clean = [column for column in columns if column.name == level_text(0)]
    if len(clean) < 2 or any(column.entries != clean[0].entries for column in clean):
        return columns
    noisy = [column for column in columns if column.name != level_text(0)]
    return [replace(clean[0], group="no noise"), *noisy]


def _wrapped(panel: TablePanel) -> list[TablePanel]:
    """Split a panel into as few as fit, of even widths. The rates of one noise stay together if they can."""
    # A very long name must not leave each column a panel of its own.
    with_short_names = panel._replace(names=[(name[:_LONGEST_NAME],) for (name,) in panel.names])

    def width(columns: _Columns) -> int:
        return with_short_names._replace(columns=columns).width()

    bundles = []
    for _, same_noise in groupby(panel.columns, key=lambda column: column.group):
        columns = list(same_noise)
        if width(columns) <= TERMINAL_WIDTH:
            bundles.append(columns)
        else:
            bundles += [[column] for column in columns]

    # The narrowest limit that needs no more panels than the widest makes them even.
    fewest = len(_packed(bundles, width, TERMINAL_WIDTH))
    narrowest = bisect_left(_LIMITS, True, key=lambda limit: len(_packed(bundles, width, limit)) == fewest)
    return [panel._replace(columns=columns) for columns in _packed(bundles, width, _LIMITS[narrowest])]


def _packed(bundles: list[_Columns], width: Callable[[_Columns], int], limit: int) -> list[_Columns]:
    """Join neighbouring bundles of columns for as long as their `width` stays within `limit`."""
    parts = [bundles[0]]
    for bundle in bundles[1:]:
        if width(parts[-1] + bundle) <= limit:
            parts[-1] = parts[-1] + bundle
        else:
            parts.append(bundle)
    return parts
