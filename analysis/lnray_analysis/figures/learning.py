"""Plot metrics against the epoch, which shows a network memorising flipped labels."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lnray_analysis.figures.canvas import intervals_note, label_axes, panel_grid, split_panels, styled
from lnray_analysis.figures.palette import Style, line_styles
from lnray_analysis.render.phrases import join_nonempty, level_text, listed
from lnray_analysis.results.grouping import groups, is_among, near_epsilon
from lnray_analysis.results.histories import returned_history
from lnray_analysis.results.labels import labelled
from lnray_analysis.results.schema import CELL, metric_name
from lnray_analysis.statistics.means import with_means


@styled()
def plot_learning(
    results: pd.DataFrame,
    history: pd.DataFrame,
    metrics: Sequence[str] = ("clean_accuracy", "train_accuracy", "memorized"),
    *,
    epsilon: float = 0.4,
    lines: str = "method",
) -> Figure:
    """Plot means over seeds by epoch, with 95% intervals, at one noise level.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    history : DataFrame
        The metrics by epoch, as from `lnray.load_results(DIR, table="history")`.
    metrics : sequence of str, default=("clean_accuracy", "train_accuracy", "memorized")
        The columns of the history to plot. Each gets a column of panels.
    epsilon : float, default=0.4
        Each row of panels is at its level that is nearest to this.
    lines : {"method", "noise", "dataset"}, default="method"
        What the lines of a panel differ in. The other two make the rows.

    Returns
    -------
    matplotlib.figure.Figure
        A figure that you can change and save.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis.figures import plot_learning
    >>> history = pd.DataFrame({"trial_id": "t", "epoch": [1, 2, 3], "clean_accuracy": [0.6, 0.9, 0.8]})
    >>> results = pd.DataFrame([{"trial_id": "t", "curve_id": "c", "method": "ce", "epsilon": 0.4, "seed": 0}])
    >>> plot_learning(results, history, ["clean_accuracy"]).axes[0].get_title()
    'ε = 0.4'
    """
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    absent = [name for name in metrics if name not in history]
    if absent:
        raise ValueError(f"the history has no column {', '.join(absent)}")
    results = labelled(results)
    history = returned_history(results, history)
    with_history = results[is_among(results["trial_id"], history["trial_id"])]
    heading, panels = split_panels(with_history, lines)

    rows, titles = [], []
    for title, trials in panels:
        at_level = near_epsilon(trials, epsilon)
        rows.append(at_level)
        titles.append(join_nonempty(" · ", [title, level_text(at_level["epsilon"].min())]))
    drawn_trials = pd.concat(rows).sort_index() if rows else with_history
    styles = line_styles(drawn_trials, lines)
    figure, all_axes = panel_grid(
        [title for title in titles for _ in metrics],
        columns=len(metrics),
        heading=heading,
        legend=styles,
        footnote=_footnote(results, with_history, drawn_trials),
    )

    label_column = f"{lines}_label"
    for row, trials in enumerate(rows):
        epochs = trials.drop(columns=[*metrics, "epoch"], errors="ignore")
        epochs = epochs.merge(history[["trial_id", "epoch", *dict.fromkeys(metrics)]], on="trial_id")
        epochs = epochs.drop_duplicates(["trial_id", "epoch"])
        for column, metric in enumerate(metrics):
            axes = all_axes[row * len(metrics) + column]
            for label, line in groups(epochs, label_column):
                _draw_line(axes, line, metric, styles[label])
            label_axes(axes, "epoch", metric_name(metric), share=metric != "train_loss")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def _draw_line(axes: Axes, epochs: pd.DataFrame, metric: str, style: Style) -> None:
    """Draw the mean of a line's trials at each of their `epochs`, in the band of its interval."""
    # Each epoch stands in for a level, so that the interval is that of every other figure and table.
    trials = epochs.assign(curve_id="", epsilon=epochs["epoch"]).astype({metric: float})
    cells = with_means(trials[CELL].drop_duplicates().sort_values("epsilon"), trials, metric)
    x, mean, low, high = (cells[name].to_numpy(dtype=float) for name in ("epsilon", "mean", "low", "high"))
    axes.plot(x, mean, **style, markevery=max(len(cells) // 6, 1))
    if len(cells) == 1:
        axes.vlines(x, low, high, color=style["color"], linewidth=1)
    else:
        axes.fill_between(x, low, high, color=style["color"], alpha=0.14, linewidth=0)


def _footnote(results: pd.DataFrame, with_history: pd.DataFrame, drawn_trials: pd.DataFrame) -> str:
    note = intervals_note("bands", drawn_trials.groupby(CELL, dropna=False).size())
    left_out = results.loc[~results["curve_id"].isin(with_history["curve_id"]), "method_label"]
    if left_out.empty:
        return note
    return f"{note} Not drawn, for want of a history: {listed(list(left_out.unique()))}."
