"""Plot methods by noise and rate, or against an option, small enough for one column of a journal."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lnray_analysis.figures.canvas import EPSILON_AXIS, GREY, figure_text, line_count, longest_line, styled
from lnray_analysis.figures.palette import MARKERS, Style, line_styles, ordered_colours
from lnray_analysis.figures.ticks import set_named_ticks, set_spaced_ticks
from lnray_analysis.render.phrases import join_nonempty, level_text, real_rate_text, shortened
from lnray_analysis.results.cautions import rule_note
from lnray_analysis.results.completeness import gap_note
from lnray_analysis.results.grouping import groups
from lnray_analysis.results.labels import help_note
from lnray_analysis.results.schema import BASELINE, is_share, metric_name

_TICK_SIZE = 7
_SMALL_PRINT = {"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7}
_SMALL_TICKS = {"xtick.labelsize": _TICK_SIZE, "ytick.labelsize": _TICK_SIZE}
_TIGHT = {"figure.constrained_layout.h_pad": 0.03, "figure.constrained_layout.w_pad": 0.03, "axes.titlepad": 3}
_LEGEND_SPACING = {"handlelength": 2.2, "columnspacing": 1, "handletextpad": 0.4, "labelspacing": 0.3, "borderpad": 0}
_NARROWEST_PANEL_INCHES = 1.5
_LINE_INCHES = 0.14
_LEGEND_KEY_INCHES = 0.45
_Y_AXIS_INCHES = 0.45
_CHARACTERS_PER_INCH = 16
_MOST_TICKS = 5
_LONGEST_TICK = 24


class _OptionAxis(NamedTuple):
    """An x-axis for the values of an option."""

    positions: dict[str, float]
    """Where each value stands, by its text."""
    scale: str
    """That is "linear" or "log" for numbers, and otherwise "names"."""
    upright_inches: float = 0
    """The height that names take if they must stand on end, and otherwise 0."""


@styled(_SMALL_PRINT | _SMALL_TICKS | _TIGHT)
def plot_comparison(
    cells: pd.DataFrame,
    metric: str,
    width: float,
    against: str | None = None,
    *,
    x: str | None = None,
    deviation: bool = False,
) -> Figure:
    """Plot the means in a comparison's `cells` against ε, or the option `x`. A dataset's panels share a y-axis.

    The bars are 95% intervals, or with `deviation` one standard deviation each way.
    """
    cells = _in_plotted_units(cells, metric, deviation)
    cells["level_label"] = cells["epsilon"].map(level_text)
    lines = _line_kind(cells) if x else "method"
    cells["line"] = cells[f"{lines}_label"]
    styles = _level_styles(cells) if lines == "level" else line_styles(cells, lines)
    panel_labels = _panel_labels(cells, lines, has_levels=x is not None)
    panels = list(groups(cells, panel_labels))
    columns = max(min(len(panels), int(width / _NARROWEST_PANEL_INCHES)), 1)
    rows = math.ceil(len(panels) / columns)
    panel_characters = _CHARACTERS_PER_INCH * (width / columns - _Y_AXIS_INCHES)
    option_axis = _option_axis(list(cells["x"].unique()), panel_characters) if x else None

    titles = [figure_text(join_nonempty(" · ", names), panel_characters) for names, _ in panels]
    labels = [figure_text(label, _CHARACTERS_PER_INCH * (width - _LEGEND_KEY_INCHES)) for label in styles]
    legend_columns = max(int(width / (_LEGEND_KEY_INCHES + longest_line(labels) / _CHARACTERS_PER_INCH)), 1)
    legend_lines = math.ceil(sum(map(line_count, labels)) / legend_columns)
    note = figure_text(_note(cells, against, deviation), 1.1 * _CHARACTERS_PER_INCH * width)

    panel_height = 2.1 if len(panels) == 1 else 1.45
    panel_height += _LINE_INCHES * (max(map(line_count, titles)) - 1)
    if option_axis:
        panel_height += option_axis.upright_inches
    text_height = _LINE_INCHES * (legend_lines + len(note.splitlines()) + 1) + 0.25
    figure = Figure(figsize=(width, rows * panel_height + text_height), layout="constrained")
    figure.suptitle(note, fontsize=7, color=GREY)
    grid = figure.add_gridspec(rows, columns)

    for place, (_, panel_cells) in enumerate(panels):
        axes = figure.add_subplot(grid[place], title=titles[place])
        if option_axis:
            _draw_against_option(axes, panel_cells, styles, option_axis)
        else:
            _draw_against_epsilon(axes, panel_cells, styles)
        on_dataset = cells[cells["dataset_label"] == panel_cells["dataset_label"].iloc[0]].dropna(subset="mean")
        if not on_dataset.empty:
            axes.set_ylim(_y_range(on_dataset))
        is_leftmost = place % columns == 0
        is_lowest = place + columns >= len(panels)
        if is_leftmost:
            axes.set_ylabel(figure_text(_y_label(metric, against), 22))
        elif "dataset_label" not in panel_labels:
            axes.tick_params(labelleft=False)
        if is_lowest and x:
            axes.set_xlabel(figure_text(x, panel_characters))
        elif is_lowest and panel_cells["epsilon"].notna().any():
            axes.set_xlabel(EPSILON_AXIS)
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=legend_columns, **_LEGEND_SPACING)
    return figure


def _in_plotted_units(cells: pd.DataFrame, metric: str, deviation: bool) -> pd.DataFrame:
    """Return a copy of the cells whose `low` and `high` are the ends of the bars. Shares are in percent."""
    if deviation:
        cells = cells.assign(low=cells["mean"] - cells["std"], high=cells["mean"] + cells["std"])
    factor = 100 if is_share(metric) else 1
    return cells.assign(**{name: factor * cells[name] for name in ("mean", "low", "high")})


def _line_kind(cells: pd.DataFrame) -> str:
    """Say what the lines against an option differ in: the first of method, noise and level that varies."""
    for kind in ("method", "noise", "level"):
        if cells[f"{kind}_label"].nunique() > 1:
            return kind
    return "method"


def _level_styles(cells: pd.DataFrame) -> dict[str, Style]:
    labels = list(cells.sort_values("epsilon")["level_label"].unique())
    looks = zip(labels, ordered_colours(len(labels)), itertools.cycle(MARKERS))
    return {label: {"color": colour, "marker": marker, "linestyle": "-"} for label, colour, marker in looks}


def _panel_labels(cells: pd.DataFrame, lines: str, has_levels: bool) -> list[str]:
    """Return the columns that make the panels and their titles. `has_levels` says that a panel is of one ε."""
    kinds = ["noise", "level", "method", "recipe"] if has_levels else ["noise", "recipe"]
    if cells["dataset_label"].nunique() > 1:
        kinds.insert(0, "dataset")
    return [f"{kind}_label" for kind in kinds if kind != lines]


def _option_axis(texts: list[str], panel_characters: float) -> _OptionAxis:
    """Choose the axis for an option's values, which are in order. Numbers get the scale that spaces them best."""
    numbers = pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy(float)
    if np.isfinite(numbers).all():
        is_log = numbers.min() > 0 and _evenness(np.log(numbers)) > _evenness(numbers)
        return _OptionAxis(dict(zip(texts, numbers.tolist(), strict=True)), "log" if is_log else "linear")
    positions = {text: float(place) for place, text in enumerate(texts)}
    longest = min(max(map(len, texts)), _LONGEST_TICK)
    if len(texts) * (longest + 1) <= panel_characters:
        return _OptionAxis(positions, "names")
    return _OptionAxis(positions, "names", upright_inches=longest / _CHARACTERS_PER_INCH)


def _evenness(positions: np.ndarray) -> float:
    """Return the smallest step between positions over the largest."""
    steps = np.diff(np.sort(positions))
    return float(steps.min() / steps.max()) if len(steps) else 1


def _note(cells: pd.DataFrame, against: str | None, deviation: bool) -> str:
    notes = [rule_note(cells), gap_note(cells)]
    if against and (cells["baseline_gap"] != "").any():
        notes.append(f"{against} is incomplete.")
    if deviation:
        notes.append("Bars: one standard deviation each way.")
    return join_nonempty(" ", [*notes, help_note(cells["method_label"])])


def _y_label(metric: str, against: str | None) -> str:
    label = metric_name(metric)
    if against:
        label += f" − {against}"
    if is_share(metric):
        label += " (%)"
    return label


def _draw_against_epsilon(axes: Axes, cells: pd.DataFrame, styles: dict[str, Style]) -> None:
    cells = cells.assign(position=cells["epsilon"].fillna(0))
    _draw_lines(axes, cells, styles)
    levels = np.unique(cells["position"])
    if len(levels) == 1:
        axes.set_xlim(levels[0] - 0.5, levels[0] + 0.5)
    if cells["epsilon"].isna().all():
        axes.set_xticks(levels, [real_rate_text(cells["realized_epsilon"].mean())])
    elif len(levels) <= _MOST_TICKS:
        set_spaced_ticks(axes, {level: f"{level:g}" for level in levels}, _TICK_SIZE)
    else:
        axes.xaxis.set_major_formatter("{x:g}")


def _draw_against_option(axes: Axes, cells: pd.DataFrame, styles: dict[str, Style], axis: _OptionAxis) -> None:
    if axis.scale == "log":
        axes.set_xscale("log")
    _draw_lines(axes, cells.assign(position=cells["x"].map(axis.positions)), styles)
    if axis.scale == "names":
        names = [shortened(text, _LONGEST_TICK) for text in axis.positions]
        set_named_ticks(axes, names, upright=axis.upright_inches > 0)
        return
    # All panels show the whole axis, also those that lack some of its values.
    axes.update_datalim([(position, 0) for position in axis.positions.values()], updatey=False)
    axes.autoscale_view(scaley=False)
    set_spaced_ticks(axes, {position: text for text, position in axis.positions.items()}, _TICK_SIZE)


def _draw_lines(axes: Axes, cells: pd.DataFrame, styles: dict[str, Style]) -> None:
    """Draw each `line` through its cells' `position` and `mean`, with a bar from `low` to `high`."""
    scale = axes.xaxis.get_transform()
    cells = cells.assign(scaled=scale.transform(cells["position"].to_numpy(float))).sort_values("scaled", kind="stable")
    numbers = cells[["scaled", "mean", "low", "high"]].to_numpy(float)
    positions_by_line = cells.groupby("line").indices
    labels = [label for label in styles if label in positions_by_line]
    for label, offset in zip(labels, _offsets(np.unique(cells["scaled"]), len(labels)), strict=True):
        positions = positions_by_line[label]
        scaled, mean, low, high = numbers[positions].T
        x = scale.inverted().transform(scaled + offset)
        style = styles[label]
        is_baseline = cells["method"].iloc[positions[0]] == BASELINE
        axes.plot(x, mean, **style, linewidth=1, markersize=3, zorder=4 if is_baseline else 3)
        axes.vlines(x, low, high, color=style["color"], linewidth=0.6, alpha=0.7)
    axes.grid(True)
    axes.yaxis.set_major_locator(MaxNLocator(_MOST_TICKS, steps=[1, 2, 5, 10]))


def _offsets(levels: np.ndarray, count: int) -> np.ndarray:
    """Return how far each line stands beside its level, so that their bars don't hide each other."""
    room = 0.7 if len(levels) == 1 else min(0.25 * np.diff(levels).min(), 0.08 * np.ptp(levels))
    places_from_0_to_1 = (np.arange(count) + 0.5) / count
    return room * (places_from_0_to_1 - 0.5)


def _y_range(cells: pd.DataFrame) -> tuple[float, float]:
    """Return a range around the means and their bars. One wild interval may not flatten all the rest."""
    lowest, highest = cells["mean"].min(), cells["mean"].max()
    extent = highest - lowest
    if extent == 0:
        extent = 0.1 * abs(highest) if highest else 1
    low = max(cells["low"].fillna(lowest).min(), lowest - extent / 2)
    high = min(cells["high"].fillna(highest).max(), highest + extent / 2)
    return low - 0.05 * extent, high + 0.05 * extent
