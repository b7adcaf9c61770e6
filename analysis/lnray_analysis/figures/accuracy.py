"""Plot a metric against ε: the paper's Figs. 4 to 7 and S8 to S11."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lnray_analysis.figures.canvas import (
    EPSILON_AXIS,
    GREY,
    intervals_note,
    label_axes,
    panel_grid,
    split_panels,
    styled,
)
from lnray_analysis.figures.palette import Style, line_styles
from lnray_analysis.methods.differences import baseline_pairs
from lnray_analysis.render.phrases import join_nonempty
from lnray_analysis.results.cautions import rule_note
from lnray_analysis.results.completeness import completeness, gap_note
from lnray_analysis.results.grouping import groups
from lnray_analysis.results.labels import labelled
from lnray_analysis.results.recipes import is_method
from lnray_analysis.results.schema import CELL, LABELS, Row, metric_name
from lnray_analysis.statistics.means import with_means
from lnray_analysis.theory import class_noisy_accuracy
from lnray_analysis.tipping.break_even import flipped_share, theory_spread
from lnray_analysis.tipping.estimates import reaches_chance_first, tipping_points

_TIPPING: Style = {"marker": "D", "markersize": 5.5, "markerfacecolor": "white", "linestyle": "none", "zorder": 4}
_REFERENCE: Style = {"marker": "", "linestyle": (0, (3, 2)), "linewidth": 1.0}
_THEORY: Style = {"marker": "", "linestyle": (0, (1, 1.5)), "linewidth": 1.2}
_CHANCE: Style = {"marker": "", "linestyle": (0, (6, 2, 1, 2)), "linewidth": 0.8}
_NOISY_METRICS = ("noisy_accuracy", "noisy_likelihood")


@dataclass(frozen=True)
class _Overlays:
    """What is drawn beside the curves themselves. All are by the ids of their curves.

    `references` has the id of the curve that lies dashed beneath each, `tipping` the rows of the tipping points that
    are marked, and `chance` the levels of chance that are drawn. `theory` says whether Eqs. 6 and 10 are.
    """

    references: dict[str, str]
    tipping: pd.DataFrame
    chance: pd.Series
    theory: bool


@styled()
def plot_curves(
    results: pd.DataFrame,
    metrics: str | Sequence[str] = "clean_accuracy",
    *,
    lines: str = "noise",
    against: str | None = None,
    theory: bool = False,
) -> Figure:
    """Plot each curve's mean over seeds against ε, with 95% intervals and the first metric's tipping points.

    If there are real labels, they appear as points, and the axis is the share of labels that really flipped.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metrics : str or sequence of str, default="clean_accuracy"
        The columns to plot. Each gets a column of panels.
    lines : {"noise", "dataset", "method"}, default="noise"
        What the lines of a panel differ in. The other two make the panels. "noise" gives the paper's Fig. 6, and
        "dataset" its Figs. 4 and 5.
    against : str, optional
        A method to draw dashed beneath the others: "ce" gives Figs. S10 and S11, and "bayes" the oracle.
    theory : bool, default=False
        Whether to add Eqs. 6 and 10 to noisy accuracy and likelihood, where the mean posterior m̄ is known.

    Returns
    -------
    matplotlib.figure.Figure
        A figure that you can change and save.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis.figures import plot_curves
    >>> results = pd.DataFrame({"epsilon": [0, 0.4, 0.8], "clean_accuracy": [0.9, 0.8, 0.1]})
    >>> figure = plot_curves(results.assign(curve_id="c", noise="uniform", seed=0))
    >>> figure.axes[0].get_ylabel()
    'clean accuracy'
    """
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    if against is not None and lines == "method":
        raise ValueError('with lines="method" every method has its own line: leave out `against`')
    results = labelled(results, *metrics)
    planned = completeness(results, metrics[0])
    results = results.dropna(subset=metrics, how="all")
    has_real_labels = results["epsilon"].isna().any()
    results["x"] = results["realized_epsilon" if has_real_labels else "epsilon"]
    if theory:  # each seed may have a split of its own
        results["mean_posterior"] = results.groupby("curve_id")["mean_posterior"].transform("mean")

    line_trials = _without_method(results, against)
    heading, panels = split_panels(line_trials, lines)
    estimates = tipping_points(line_trials, metrics[0]).set_index("curve_id")
    has_noisy_metric = any(metric in _NOISY_METRICS for metric in metrics)
    draws_theory = theory and has_noisy_metric and bool(line_trials["mean_posterior"].notna().any())
    overlays = _overlays(results, planned, estimates, metrics[0], against, draws_theory)
    styles = _styles(line_trials, lines, has_overlays=draws_theory or against is not None)

    seeds = line_trials.groupby(CELL, dropna=False).size()
    notes = [intervals_note("bars", seeds), rule_note(results), _gaps_in_panels(planned, line_trials, lines)]
    if estimates["at_chance"].any():
        notes.append("A curve that doesn't start clearly above chance has no tipping point.")
    figure, all_axes = panel_grid(
        [title for title, _ in panels for _ in metrics],
        columns=len(metrics) if len(metrics) > 1 else None,
        heading=heading,
        legend=styles | _overlay_keys(overlays, against),
        footnote=join_nonempty(" ", notes),
    )

    x_label = "share of labels flipped" if has_real_labels else EPSILON_AXIS
    for column, metric in enumerate(metrics):
        means = _means_by_curve(results, metric)
        is_share = bool(results[metric].dropna().between(0, 1).all())
        for (_, trials), axes in zip(panels, all_axes[column :: len(metrics)], strict=True):
            for curve in trials.drop_duplicates("curve_id").to_dict("records"):
                style = styles[curve[f"{lines}_label"]]
                _draw_curve(axes, curve, means, style, overlays, metric, marks_tipping=column == 0)
            if column == 0:
                _draw_chance(axes, trials, overlays)
            label_axes(axes, x_label, metric_name(metric), share=is_share)
            axes.set_xlim(_x_range(results["x"]))
    return figure


def _without_method(results: pd.DataFrame, method: str | None) -> pd.DataFrame:
    """Leave out the trials of the method that is drawn beneath the others."""
    if method is None:
        return results
    curves = results.drop_duplicates("curve_id").to_dict("records")
    curve_ids = [curve["curve_id"] for curve in curves if is_method(curve, method)]
    if not curve_ids:
        raise ValueError(f'no trial has the method "{method}"')
    return results[~results["curve_id"].isin(curve_ids)]


def _overlays(
    results: pd.DataFrame,
    planned: pd.DataFrame,
    estimates: pd.DataFrame,
    metric: str,
    against: str | None,
    theory: bool,
) -> _Overlays:
    """Decide what is drawn beside the curves. `estimates` are their tipping points in the first `metric`."""
    references = {}
    if against is not None:
        pairs = baseline_pairs(planned, results, against).drop_duplicates("curve_id")
        references = dict(zip(pairs["curve_id"], pairs["baseline_id"], strict=True))
    tipping = estimates.dropna(subset="tipping_point")
    if theory and metric in _NOISY_METRICS:
        # The break-even rate is the bottom of these curves, not where they halve.
        tipping = tipping.iloc[:0]
    # Chance is drawn where it is the first thing to know.
    chance = estimates.loc[estimates["at_chance"] | reaches_chance_first(estimates), "chance_value"].dropna()
    return _Overlays(references, tipping, chance, theory)


def _styles(results: pd.DataFrame, lines: str, has_overlays: bool) -> dict[str, Style]:
    """Return each line's style by its label. Real labels are single large points."""
    styles = line_styles(results, lines)
    with_epsilon = set(results.loc[results["epsilon"].notna(), f"{lines}_label"])
    for label, style in styles.items():
        if label not in with_epsilon:
            style |= {"linestyle": "none", "markersize": 12 if style["marker"] == "*" else 7, "zorder": 5}
        elif has_overlays:
            # Dashes now mean an overlay, so namesakes differ in their markers alone.
            style["linestyle"] = "-"
    return styles


def _overlay_keys(overlays: _Overlays, against: str | None) -> dict[str, Style]:
    """Return the legend's entries for the overlays."""
    keys = {}
    if against:
        keys[f"{against}, same noise"] = _REFERENCE
    if overlays.theory:
        keys["Eqs. 6 and 10"] = _THEORY
    if len(overlays.tipping):
        keys["tipping point"] = _TIPPING
    if len(overlays.chance):
        keys["chance"] = _CHANCE
    return {label: {"color": GREY} | style for label, style in keys.items()}


def _gaps_in_panels(planned: pd.DataFrame, trials: pd.DataFrame, lines: str) -> str:
    """Name the lines that lack trials in the panels that are drawn."""
    panel_labels = [name for name in LABELS if name != f"{lines}_label"]
    return gap_note(planned.merge(trials[panel_labels].drop_duplicates()), f"{lines}_label")


def _means_by_curve(results: pd.DataFrame, metric: str) -> dict[str, pd.DataFrame]:
    """Return for each curve the `x` and `mean` of its levels, with the interval from `low` to `high`."""
    trials = results.dropna(subset=metric)
    levels = trials.groupby(CELL, dropna=False)["x"].mean().reset_index()
    return dict(groups(with_means(levels, trials, metric), "curve_id"))


def _x_range(x: pd.Series) -> tuple[float, float]:
    low, high = x.min(), x.max()
    margin = 0.05 if low == high else 0.04 * (high - low)
    return low - margin, high + margin


def _draw_curve(
    axes: Axes,
    curve: Row,
    means: dict[str, pd.DataFrame],
    style: Style,
    overlays: _Overlays,
    metric: str,
    marks_tipping: bool,
) -> None:
    """Draw one curve with its overlays, if it has any value of this metric."""
    curve_id = curve["curve_id"]
    if curve_id not in means:
        return
    cells = means[curve_id]
    x, mean, low, high = (cells[name].to_numpy(dtype=float) for name in ("x", "mean", "low", "high"))
    axes.plot(x, mean, **style)
    axes.vlines(x, low, high, color=style["color"], linewidth=0.8)
    reference_id = overlays.references.get(curve_id)
    if reference_id in means:
        _draw_reference(axes, means[reference_id], style)
    if overlays.theory and metric in _NOISY_METRICS:
        _draw_theory(axes, curve, cells, style, is_by_flipped_share=not np.allclose(cells["x"], cells["epsilon"]))
    if marks_tipping and curve_id in overlays.tipping.index:
        _draw_tipping(axes, overlays.tipping.loc[curve_id], cells, style)


def _draw_reference(axes: Axes, cells: pd.DataFrame, style: Style) -> None:
    style = style | _REFERENCE
    if len(cells) == 1:  # one point makes no line
        style |= {"marker": "_", "markersize": 9}
    axes.plot(cells["x"], cells["mean"], **style)


def _draw_theory(axes: Axes, curve: Row, cells: pd.DataFrame, style: Style, is_by_flipped_share: bool) -> None:
    spread = theory_spread(curve)
    if spread:
        epsilon = np.linspace(cells["epsilon"].min(), cells["epsilon"].max(), 101)
        flipped = epsilon * flipped_share(curve)
        accuracy = class_noisy_accuracy(flipped, spread, curve["mean_posterior"])
        axes.plot(flipped if is_by_flipped_share else epsilon, accuracy, **(style | _THEORY))


def _draw_tipping(axes: Axes, point: pd.Series, cells: pd.DataFrame, style: Style) -> None:
    """Mark a tipping point with its interval, which runs to the end of the grid if it has no upper end."""
    levels = point[["tipping_low", "tipping_point", "tipping_high"]].astype(float)
    levels = levels.fillna({"tipping_high": point["largest_epsilon"]})
    low, estimate, high = np.interp(levels, cells["epsilon"], cells["x"])
    height = point["reference_value"] / 2
    axes.plot([low, high], [height, height], color=style["color"], linewidth=1, zorder=3)
    axes.plot(estimate, height, **(style | _TIPPING))


def _draw_chance(axes: Axes, trials: pd.DataFrame, overlays: _Overlays) -> None:
    levels = overlays.chance[overlays.chance.index.isin(trials["curve_id"])]
    for level in levels.round(3).unique():
        axes.axhline(level, color=GREY, **_CHANCE)
