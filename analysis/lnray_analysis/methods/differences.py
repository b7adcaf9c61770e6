"""Subtract a baseline's score from each method's, on the same seeds and the same noisy labels."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
import pandas as pd

from lnray_analysis.render.phrases import join_nonempty
from lnray_analysis.results.completeness import completeness, curve_completeness
from lnray_analysis.results.grouping import grouped_rows, is_among, records
from lnray_analysis.results.recipes import is_method, like_baselines, recipe_difference
from lnray_analysis.results.schema import BASELINE, CELL, HELP, LABELS, SETTING
from lnray_analysis.results.selection import EpochRule, chosen_trials
from lnray_analysis.statistics.chance import one_row
from lnray_analysis.statistics.means import with_values_of_two_seeds
from lnray_analysis.statistics.seeds import SPAN, means_over_levels, seed_statistics

# The columns that name a method's curve in tables of differences and of ranks, and those of a difference itself.
METHOD_COLUMNS = ["curve_id", *LABELS, "recipe_label", "noise", "method", *HELP, "chosen_by"]
DIFFERENCE_COLUMNS = ["difference", "low", "high", "p_value", "lowest", "highest"]

_PAIR = ["curve_id", "baseline_id"]
_FIRST_COLUMNS = [*METHOD_COLUMNS, "baseline_label", "baseline_id"]
_LAST_COLUMNS = [*DIFFERENCE_COLUMNS, "recipe_difference", "gap"]


def paired_differences(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    baseline: str = BASELINE,
    average: bool = False,
    history: pd.DataFrame | None = None,
    epoch: EpochRule | None = None,
) -> pd.DataFrame:
    """Compare each method with a baseline by a paired t-test, on trials with the same seed and labels.

    Where a grid varies the model or its training, a method meets only the baseline that has the same values.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metric : str, default="clean_accuracy"
        The column of the results to read.
    baseline : str, default="ce"
        The name or the label of the method that is subtracted.
    average : bool, default=False
        Whether to give each curve one row: its mean difference over the ε above 0 that both methods ran.
    history : DataFrame, optional
        The metrics by epoch, from which validation chooses each trial's epoch. See `choose`.
    epoch : {"validation", "last"}, optional
        The epoch at which trials are read. See `choose`.

    Returns
    -------
    DataFrame
        A row for each curve and ε, with the mean `difference`, its 95% interval from `low` to `high`, its `p_value`,
        and the `lowest` and `highest` of its `seeds`. `recipe_difference` lists options of the model and the
        training that still differ, and `gap` says what is missing.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import paired_differences
    >>> ce = pd.DataFrame({"curve_id": "a", "method": "ce", "seed": [0, 1, 2], "clean_accuracy": [0.70, 0.72, 0.74]})
    >>> gce = ce.assign(curve_id="b", method="gce", clean_accuracy=[0.80, 0.81, 0.85])
    >>> results = pd.concat([ce, gce]).assign(dataset="digits", noise="uniform", epsilon=0.4)
    >>> paired_differences(results)[["method", "difference", "low", "high", "p_value"]].round(3)
      method  difference    low   high  p_value
    0    gce         0.1  0.075  0.125    0.003
    """
    trials = chosen_trials(results, metric, history, epoch)
    cells = completeness(trials, metric)
    if average:
        return averaged_differences(trials, cells, metric, baseline)
    return level_differences(trials, cells, metric, baseline)


def level_differences(trials: pd.DataFrame, cells: pd.DataFrame, metric: str, baseline: str) -> pd.DataFrame:
    """Make the table of `paired_differences` at each ε, from the `chosen_trials` and their planned `cells`."""
    table = differences_by_level(trials, cells, baseline_pairs(cells, trials, baseline), metric)
    return table[[*_FIRST_COLUMNS, "seeds", "planned_seeds", "epsilon", *_LAST_COLUMNS]]


def baseline_pairs(cells: pd.DataFrame, trials: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Set each curve of `cells` beside the baseline that it is measured against, if it has one that is like it."""
    specs = trials.drop_duplicates("curve_id")[["curve_id", "spec"]]
    curves = cells.drop_duplicates("curve_id")[["curve_id", *LABELS, "recipe_label", "method", "model"]]
    curves = curves.merge(specs, how="left")
    rows = []
    for in_setting in grouped_rows(records(curves), itemgetter(*SETTING)).values():
        baselines = [curve for curve in in_setting if is_method(curve, baseline)]
        methods = [curve for curve in in_setting if not is_method(curve, baseline)]
        for curve in methods:
            for partner in like_baselines(curve, baselines):
                difference = recipe_difference(curve["spec"], partner["spec"])
                rows.append((curve["curve_id"], partner["curve_id"], partner["method_label"], difference))
    return pd.DataFrame(rows, columns=[*_PAIR, "baseline_label", "recipe_difference"])


def differences_by_level(trials: pd.DataFrame, cells: pd.DataFrame, pairs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return those of `cells` that have a baseline, with their difference from it on the `seeds` that both have."""
    planned = cells[[*METHOD_COLUMNS, "dataset", "epsilon", "planned_seeds", "gap"]]
    (table,) = differences_of_metrics(trials, planned, pairs, [metric])
    return table


def differences_of_metrics(
    trials: pd.DataFrame, planned: pd.DataFrame, pairs: pd.DataFrame, metrics: Sequence[str]
) -> Iterator[pd.DataFrame]:
    """Yield for each metric the `planned` cells that have a baseline, with their `difference_statistics` from it.

    The cells keep their columns, among which must be a `gap`. The trials are paired only once.
    """
    table = _with_gaps_of_both(planned, pairs, also_on=["epsilon"])
    numbered_cells = table[[*_PAIR, "epsilon"]].reset_index(names="cell")
    paired = _paired_trials(trials, pairs).merge(numbered_cells)[["cell", "position", "baseline_position"]]
    for metric in metrics:
        statistics = difference_statistics(_with_differences(paired, trials, metric), ["cell"])
        yield _measured_or_missing(table.join(statistics.set_index("cell")))


def averaged_differences(trials: pd.DataFrame, cells: pd.DataFrame, metric: str, baseline: str) -> pd.DataFrame:
    """Return a row for each curve of `cells` that has a baseline: its mean difference over the noisy levels."""
    pairs = baseline_pairs(cells, trials, baseline)
    paired = _with_differences(_paired_trials(trials, pairs), trials, metric)
    epsilon, seed = paired["epsilon"].to_numpy(float), paired["seed"].to_numpy()
    values = paired[["difference", "one_row"]].to_numpy(float)
    span_rows, seed_rows = [], []
    for pair, positions in paired.groupby(_PAIR).indices.items():
        seed_means, span = means_over_levels(epsilon[positions], seed[positions], values[positions])
        span_rows.append((*pair, *span))
        seed_rows += [(*pair, *means) for means in seed_means.tolist()]
    spans = pd.DataFrame(span_rows, columns=[*_PAIR, *SPAN]).drop(columns="seeds")
    by_seed = pd.DataFrame(seed_rows, columns=[*_PAIR, "difference", "one_row"])
    by_seed = by_seed.astype({"difference": float, "one_row": float})
    statistics = difference_statistics(by_seed, _PAIR).merge(spans, on=_PAIR)

    table = _with_gaps_of_both(curve_completeness(cells), pairs, also_on=[])
    table = _measured_or_missing(table.merge(statistics, how="left", on=_PAIR))
    return table.astype({"levels": "Int64"})[[*_FIRST_COLUMNS, *SPAN, *_LAST_COLUMNS]]


def as_cells(differences: pd.DataFrame) -> pd.DataFrame:
    """Give differences the form of `mean_cells`: a `mean` from `low` to `high`, which are the values of two seeds."""
    return with_values_of_two_seeds(differences.assign(mean=differences["difference"]))


def difference_statistics(by_seed: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return for each group `by` the mean of the column `difference`, with its interval, its ends and its t-test."""
    return seed_statistics(by_seed, by, "difference", with_test=True).rename(columns={"mean": "difference"})


def _paired_trials(trials: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Set each trial's `position` beside the `baseline_position` of the trial with the same ε, seed and labels."""
    label_numbers, _ = pd.factorize(trials["labels_id"])
    keys = trials[[*CELL, "seed"]].assign(labels=label_numbers, position=np.arange(len(trials)))
    baseline_keys = keys[is_among(keys["curve_id"], pairs["baseline_id"])]
    baseline_keys = baseline_keys.rename(columns={"curve_id": "baseline_id", "position": "baseline_position"})
    return keys.merge(pairs[_PAIR].astype(keys["curve_id"].dtype)).merge(baseline_keys)


def _with_differences(paired: pd.DataFrame, trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return those of the `_paired_trials` that both have the metric, with their `difference` and its `one_row`."""
    scores = trials[metric].to_numpy(float, na_value=np.nan)
    differences = scores[paired["position"]] - scores[paired["baseline_position"]]
    one_rows = one_row(trials, metric).to_numpy()[paired["position"]]
    return paired.assign(difference=differences, one_row=one_rows).dropna(subset="difference")


def _with_gaps_of_both(planned: pd.DataFrame, pairs: pd.DataFrame, also_on: list[str]) -> pd.DataFrame:
    """Join the `planned` cells or curves to their baselines, and let each `gap` also say what the baseline lacks."""
    baselines = planned[["curve_id", *also_on, "gap"]]
    baselines = baselines.rename(columns={"curve_id": "baseline_id", "gap": "baseline_gap"})
    table = planned.merge(pairs, on="curve_id").merge(baselines, on=["baseline_id", *also_on])
    gaps = table["gap"].tolist()
    lacking = table.loc[table["baseline_gap"] != "", ["baseline_label", "baseline_gap"]]
    for position, baseline, baseline_gap in lacking.itertuples():
        gaps[position] = join_nonempty("; ", [gaps[position], f"{baseline} has {baseline_gap}"])
    return table.assign(gap=gaps)


def _measured_or_missing(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that have no paired seeds although nothing is missing: their labels or seeds simply differ."""
    table["seeds"] = table["seeds"].fillna(0).astype(int)
    return table[(table["seeds"] > 0) | (table["gap"] != "")].reset_index(drop=True)
