"""Decide which figures a sweep gets. Nothing is drawn until an exhibit's `draw` is called."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from lnray_analysis import figures
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.results.curve_names import CLASS_COUNT_IN_NAME
from lnray_analysis.results.grouping import groups, is_among
from lnray_analysis.results.schema import BASELINE, ORACLE, metric_name

# What one figure holds and stays legible, and what one section holds and keeps a large report quick.
_MOST_LINES = 14
_MOST_PANELS = 12
_SECTION_PANELS = 36
# Learning curves have many lines of many epochs, so a figure of them counts as at least this many panels.
_LEARNING_PANELS = 9


class Exhibit(NamedTuple):
    """One figure that can be drawn, and the number of `panels` that it costs."""

    name: str
    panels: int
    draw: Callable[[], Figure]


class Section(NamedTuple):
    """Figures of one kind. `left_out` counts those that didn't fit, which the public `function` can draw."""

    heading: str
    caption: str
    function: str
    exhibits: list[Exhibit]
    left_out: int


def sections(sweep: SweepAnalysis) -> list[Section]:
    """Return the sections that have something to show. Of a large sweep, each draws the richest datasets first."""
    if sweep.shape_trials.empty:
        return []
    metric = metric_name(sweep.metric)
    kinds = [
        (_shapes, "Noise shapes", f"How {metric} falls under each shape of noise.", "plot_curves"),
        (_minority, "The rarest class", "What plain accuracy hides on imbalanced classes.", "plot_curves"),
        (_controls, "Controls", "balance=class flips every class at ε; shuffle flips random samples.", "plot_curves"),
        (_classes, "Number of classes", "The paper's Figs. 4, 5 and S8.", "plot_curves"),
        (_mitigation, "Mitigation against the baseline", "The paper's Figs. 7, S10 and S11.", "plot_curves"),
        (_methods, "Methods", f"All on the same labels. The oracle, {ORACLE}, has unlimited data.", "plot_curves"),
        (_detection, "Detection", "How well each method's suspicion finds the flipped labels.", "plot_curves"),
        (_theory, "Theory", "Eqs. 6 and 10 hold for noisy likelihood rather than noisy accuracy.", "plot_curves"),
        (_learning, "Learning curves", "A network that fits its flipped labels loses clean accuracy.", "plot_learning"),
        (_labels, "Noisy labels in feature space", "The paper's Fig. 2.", "plot_labels"),
        (_transitions, "Transition matrices", "Where the training labels really went.", "plot_transitions"),
    ]
    all_sections = []
    for exhibits_of, heading, caption, function in kinds:
        exhibits = list(exhibits_of(sweep))
        fitting = _first_that_fit(exhibits)
        if fitting:
            all_sections.append(Section(heading, caption, function, fitting, left_out=len(exhibits) - len(fitting)))
    return all_sections


def _first_that_fit(exhibits: list[Exhibit]) -> list[Exhibit]:
    """Return the exhibits from the start of the list whose panels together fit into one section."""
    panels = 0
    for count, exhibit in enumerate(exhibits):
        panels += exhibit.panels
        if panels > _SECTION_PANELS:
            return exhibits[:count]
    return exhibits


def _richest_datasets_first(results: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return each dataset's label and trials: those with more methods first, else each family's largest in turn."""
    sizes = results.groupby("dataset_label", sort=False).agg(
        methods=("method_label", "nunique"), classes=("classes", "first"), family=("dataset", "first")
    )
    sizes["turn"] = sizes.groupby(_family(sizes["family"]))["classes"].rank(ascending=False, method="first")
    order = sizes.sort_values(["methods", "turn"], ascending=[False, True], kind="stable").index
    return [(label, results[results["dataset_label"] == label]) for label in order]


def _family(datasets: pd.Series) -> pd.Series:
    """Drop the number of classes from the datasets' names: "gaussian-10c" is of the family "gaussian"."""
    return datasets.str.replace(CLASS_COUNT_IN_NAME, "", regex=True)


def _pages(trials: pd.DataFrame, by: list[str], most: int) -> Iterator[tuple[pd.DataFrame, int]]:
    """Yield `trials` in even parts with at most `most` values of `by`, each with its number of values."""
    value_numbers = trials.groupby(by, sort=False).ngroup()
    value_count = value_numbers.nunique()
    if value_count == 0:
        return
    page_count = math.ceil(value_count / most)
    page_numbers = value_numbers * page_count // value_count
    for _, page in value_numbers.groupby(page_numbers):
        yield trials.loc[page.index], page.nunique()


def _curve_exhibits(
    name: str, trials: pd.DataFrame, metrics: list[str], lines: str = "noise", theory: bool = False
) -> Iterator[Exhibit]:
    """Yield as many figures of `plot_curves` as these trials need, for those of the `metrics` that they have."""
    metrics = [metric for metric in dict.fromkeys(metrics) if metric in trials and trials[metric].notna().any()]
    panel_labels = [f"{kind}_label" for kind in ("dataset", "noise", "method") if kind != lines]
    if not metrics:
        return
    trials = trials.dropna(subset=metrics[0])
    baseline = trials.loc[trials["method"] == BASELINE, "method_label"].iloc[:1]
    for some_lines, _ in _pages(trials, [f"{lines}_label"], _MOST_LINES):
        if lines == "method":  # the baseline belongs on every page of methods
            some_lines = trials[trials.index.isin(some_lines.index) | trials["method_label"].isin(baseline)]
        for page, panels in _pages(some_lines, panel_labels, _MOST_PANELS // len(metrics)):
            draw = partial(figures.plot_curves, page, metrics, lines=lines, theory=theory)
            yield Exhibit(name, panels * len(metrics), draw)


def _without_controls(sweep: SweepAnalysis, trials: pd.DataFrame) -> pd.DataFrame:
    """Leave out the trials whose noise is a control, unless there are no others."""
    is_control = trials["curve_id"].isin(sweep.control_ids)
    return trials if is_control.all() else trials[~is_control]


def _shapes(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures that compare the noise shapes, for each dataset and feature source."""
    metrics = [sweep.metric, "noisy_accuracy"]
    for dataset, trials in _richest_datasets_first(sweep.shape_trials):
        trials = _without_controls(sweep, trials)
        has_no_features = trials["features"].isna()
        if has_no_features.all():
            yield from _curve_exhibits(dataset, trials, metrics)
        # Noise that looks at no features belongs beside every source.
        for source in trials["features"].dropna().unique():
            yield from _curve_exhibits(dataset, trials[(trials["features"] == source) | has_no_features], metrics)


def _minority(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield, for each imbalanced dataset, the recall of its rarest (or else its worst) class beside the accuracies."""
    for dataset, trials in groups(sweep.imbalanced_trials, "dataset_label"):
        recall = "minority_recall" if trials["minority_recall"].notna().any() else "worst_class_recall"
        yield from _curve_exhibits(dataset, trials, [recall, "balanced_accuracy", "clean_accuracy"])


def _controls(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures that set a noise beside its controls, for each dataset that has not only controls."""
    for dataset, trials in _richest_datasets_first(sweep.shape_trials):
        is_control = trials["curve_id"].isin(sweep.control_ids)
        if is_control.all():
            continue  # the section on shapes shows them
        for noise in trials.loc[is_control, "noise"].unique():
            yield from _curve_exhibits(f"{dataset} {noise}", trials[trials["noise"] == noise], [sweep.metric])


def _classes(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures that compare the numbers of classes in a family of datasets, under uniform and class noise."""
    all_trials = _without_controls(sweep, sweep.shape_trials)
    metrics_by_noise = {"uniform": [sweep.metric, "noisy_accuracy"], "class": [sweep.metric]}
    for (family, noise), trials in all_trials.groupby([_family(all_trials["dataset"]), "noise"], sort=False):
        if noise in metrics_by_noise and trials["classes"].nunique() > 1:
            yield from _curve_exhibits(f"{family} {noise}", trials, metrics_by_noise[str(noise)], lines="dataset")


def _mitigation(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures of each method against the baseline, for the datasets on which they share several noises."""
    for dataset, trials in _richest_datasets_first(sweep.results.dropna(subset=sweep.metric)):
        baseline = trials[trials["method"] == BASELINE]
        has_baseline = trials["noise_label"].isin(baseline["noise_label"])
        others = trials[has_baseline & ~trials["method"].isin([BASELINE, ORACLE])]
        if others["noise_label"].nunique() < 2:
            continue  # the section on methods shows it all in one panel
        # Each noise has two lines: the method's and the baseline's.
        for some_noises, _ in _pages(others, ["noise_label"], _MOST_LINES // 2):
            for page, panels in _pages(some_noises, ["method_label"], _MOST_PANELS):
                both = pd.concat([baseline[baseline["noise_label"].isin(page["noise_label"])], page])
                yield Exhibit(dataset, panels, partial(figures.plot_curves, both, sweep.metric, against=BASELINE))


def _methods(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures with a line for each method, under the noises that have more than one method."""
    for dataset, trials in _richest_datasets_first(sweep.results):
        compared = trials[trials.groupby("noise_label")["method_label"].transform("nunique") > 1]
        yield from _curve_exhibits(dataset, compared, [sweep.metric], lines="method")


def _detection(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures of how well the flipped labels are found at the last epoch, for each dataset."""
    for dataset, trials in _richest_datasets_first(sweep.at_last_epoch):
        lines = "method" if trials["method_label"].nunique() > 1 else "noise"
        yield from _curve_exhibits(dataset, trials, ["detection_ap"], lines=lines)


def _theory(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures that set tipping points and measured curves beside the theory, and one of its equations."""
    predicted = sweep.tipping.dropna(subset="theory")
    predicted = predicted[predicted["curve_id"].isin(sweep.shape_trials["curve_id"]) | (predicted["method"] == ORACLE)]
    for page, _ in _pages(predicted, ["noise_label"], _MOST_LINES):
        if page["tipping_point"].notna().any():
            panels = min(page["method_label"].nunique(), _MOST_PANELS)
            yield Exhibit("tipping points", panels, partial(figures.plot_tipping_points, page))
    covered = sweep.shape_trials[sweep.shape_trials["noise"].isin(["uniform", "symmetric", "class"])]
    if not covered.empty:
        yield Exhibit("equations", 2, figures.plot_theory)
    two_richest = _richest_datasets_first(covered.dropna(subset="mean_posterior"))[:2]
    for dataset, trials in two_richest:
        trials = _without_controls(sweep, trials)
        yield from _curve_exhibits(dataset, trials, ["noisy_likelihood", "noisy_accuracy"], theory=True)


def _learning(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield learning curves for each dataset, if the history has at least two epochs."""
    history = sweep.learning_history
    if history.empty or history["epoch"].nunique() < 2:
        return
    first_metric = sweep.metric if sweep.metric in history else "clean_accuracy"
    metrics = [name for name in dict.fromkeys([first_metric, "train_accuracy", "memorized"]) if name in history]
    with_history = sweep.results[is_among(sweep.results["trial_id"], history["trial_id"])]
    for dataset, trials in _richest_datasets_first(with_history):
        if trials["method_label"].nunique() > 1:
            lines, row_label = "method", "noise_label"
        else:
            lines, row_label = "noise", "method_label"
        for some_lines, _ in _pages(_without_controls(sweep, trials), [f"{lines}_label"], _MOST_LINES):
            for page, rows in _pages(some_lines, [row_label], _MOST_PANELS // len(metrics)):
                draw = partial(figures.plot_learning, page, history, metrics, lines=lines)
                yield Exhibit(dataset, max(rows * len(metrics), _LEARNING_PANELS), draw)


def _panel_for_each_shape(sweep: SweepAnalysis, table: pd.DataFrame, plot: Callable[..., Figure]) -> Iterator[Exhibit]:
    """Yield the figures that `plot` makes of a side `table`. Each has room for one more panel, such as "no noise"."""
    if table.empty:
        return
    in_table = sweep.results[is_among(sweep.results["trial_id"], table["trial_id"])]
    for dataset, trials in _richest_datasets_first(in_table):
        for page, shapes in _pages(trials, ["noise_label"], _MOST_PANELS - 1):
            yield Exhibit(dataset, shapes + 1, partial(plot, page, table))


def _labels(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures of the noisy labels in feature space, with a panel for each shape."""
    return _panel_for_each_shape(sweep, sweep.points, figures.plot_labels)


def _transitions(sweep: SweepAnalysis) -> Iterator[Exhibit]:
    """Yield figures of the transition matrices, with a panel for each shape."""
    return _panel_for_each_shape(sweep, sweep.matrices, figures.plot_transitions)
