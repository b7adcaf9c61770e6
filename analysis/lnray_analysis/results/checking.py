"""Check a results table, and bring it into the form that the rest of the analysis relies on."""

import numpy as np
import pandas as pd

from lnray_analysis.results.draws import best_draws
from lnray_analysis.results.schema import GRID, HELP, recorded_metrics
from lnray_output.text import printable

_REQUIRED = ["curve_id", "epsilon", "seed"]
_OPTIONAL = [
    *GRID,
    *HELP,
    *("labels_id", "realized_epsilon", "imbalance", "mean_posterior", "train_size", "test_size", "spec"),
    *("chance_accuracy", "titles", "draw", "search", "chosen_by", "lost_history"),
]
_NUMBERS = ["epsilon", "realized_epsilon", "classes", "spread", "imbalance", "chance_accuracy", "test_size"]
_NEVER_METRICS = (*GRID, *_REQUIRED, "draw", "search", "chosen_by", "lost_history")


def checked(results: pd.DataFrame, *metrics: str, all_draws: bool = False) -> pd.DataFrame:
    """Return `results` with each trial once, `metrics` as floats, and null for the descriptive columns that it lacks.

    Of a tuned curve, only each seed's chosen draw is left, so that no function can take draws for seeds. With
    `all_draws`, they all stay.
    """
    if results.columns.empty:
        results = pd.DataFrame(columns=[*_REQUIRED, *metrics], dtype=float)
    absent = [name for name in _REQUIRED if name not in results]
    if absent:
        raise ValueError(f"the results lack the columns {', '.join(absent)}")
    for metric in metrics:
        results = _with_recorded_metric(results, metric)
        _check_metric(results, metric)

    results = _each_trial_once(results)
    results = results.assign(**{name: np.nan for name in _OPTIONAL if name not in results})
    results[HELP] = results[HELP].isin([True]).astype(bool)
    results = results.astype(dict.fromkeys([*metrics, *_NUMBERS], float))
    return results if all_draws else best_draws(results)


def _with_recorded_metric(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Give `metric` a column, if it has none and a method recorded it in `extra`."""
    if metric in results:
        return results
    recorded = recorded_metrics(results)
    if metric not in recorded:
        return results
    return results.assign(**{metric: recorded[metric].to_numpy()})


def _check_metric(results: pd.DataFrame, metric: str) -> None:
    """Refuse a metric that is not a numeric measurement of the results, and list those that are."""
    if metric in results and _can_be_metric(results, metric):
        return
    choices = [name for name in results if _can_be_metric(results, name) and results[name].dtype.kind == "f"]
    choices += list(recorded_metrics(results))
    problem = "is not a numeric measurement" if metric in results else "is not a column of the results"
    raise ValueError(f'metric "{metric}" {problem}. Choose from: {printable(", ".join(choices))}')


def _can_be_metric(results: pd.DataFrame, name: str) -> bool:
    """Tell whether a column may be the metric: it is numeric or wholly empty, and its name is not ruled out."""
    column = results[name]
    is_numeric = column.dtype.kind in "fiu" or (column.dtype == object and column.isna().all())
    return is_numeric and name not in _NEVER_METRICS


def _each_trial_once(results: pd.DataFrame) -> pd.DataFrame:
    """Drop the repeats of a trial. Refuse different trials that have the same curve, ε, seed and draw."""
    if "trial_id" in results and not results["trial_id"].is_unique:
        # Two results folders can hold the same trial, and it must not count as two seeds.
        results = results.drop_duplicates(["trial_id", *_REQUIRED])
    key = [*_REQUIRED, "draw"] if "draw" in results else _REQUIRED
    if results.duplicated(key).any():
        raise ValueError("the results hold different trials with the same curve_id, epsilon and seed")
    return results.reset_index(drop=True)
