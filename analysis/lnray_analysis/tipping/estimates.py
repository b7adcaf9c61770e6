"""Sum up each curve in four values of ε: its tipping point, tolerance, chance point and noisy minimum."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lnray_analysis.render.phrases import join_nonempty
from lnray_analysis.results.completeness import CURVE, completeness, curve_completeness
from lnray_analysis.results.grouping import grouped_rows, records, seed_matrix
from lnray_analysis.results.labels import in_order
from lnray_analysis.results.schema import (
    GRID,
    HELP,
    IMBALANCED,
    LABELS,
    LOWER_IS_BETTER,
    PLAIN_ACCURACIES,
    SPLIT_FACTS,
    Row,
)
from lnray_analysis.results.selection import EpochRule, chosen_trials
from lnray_analysis.statistics.chance import METRICS_WITH_CHANCE, chance_of, is_at_chance, judging_metric
from lnray_analysis.tipping.break_even import break_even_rate, theory_spread
from lnray_analysis.tipping.crossings import Crossing, Target, fall_intervals, fall_points, rises_again
from lnray_analysis.tipping.noisy_minimum import minimum, minimum_interval

TIPPING_FRACTION = 0.5
TOLERANCE_FRACTION = 0.95

# Each estimate's column, by the prefix of the columns that go with it.
ESTIMATES = {
    "tipping": "tipping_point",
    "tolerance": "tolerance",
    "chance": "chance_point",
    "noisy_minimum": "noisy_minimum",
}
_NUMBERS = [
    *("tipping_point", "tipping_low", "tipping_high", "tolerance", "tolerance_low", "tolerance_high"),
    *("chance_point", "chance_low", "chance_high", "noisy_minimum", "noisy_minimum_low", "noisy_minimum_high"),
    *("theory", "tipping_below", "tipping_above", "tolerance_below", "tolerance_above"),
    *("chance_below", "chance_above", "noisy_minimum_below", "noisy_minimum_above"),
    *("reference_epsilon", "reference_value", "chance_value", "largest_epsilon", "unreached"),
]
_FLAGS = ["at_chance", "rises_again", *HELP]
_TEXTS = [f"{prefix}_text" for prefix in ESTIMATES]
_COLUMNS = [
    *("curve_id", *GRID, "metric", *_NUMBERS, "seeds", "fewest_seeds", "planned_seeds", "levels"),
    *(*_FLAGS, *_TEXTS, "gap", "note", "chosen_by", *LABELS),
]
_DTYPES = dict.fromkeys(_NUMBERS, "float") | dict.fromkeys(_FLAGS, "bool") | {"classes": "Int64", "spread": "Int64"}
_CLEAN_ACCURACIES = ("clean_accuracy", "balanced_accuracy")
# Where the test set's size is unknown, a start below this multiple of chance gets a warning.
_NEAR_CHANCE = 1.2
# The resamples of so many curves are held at a time.
_CURVES_AT_ONCE = 50

# Trials, as an array for each column. With thousands of curves that is much faster than a DataFrame for each.
Trials = dict[str, np.ndarray]


@dataclass
class _Curve:
    """One curve's `trials`, the metric's `values` [seed, level] on the grid `epsilon`, and its growing `row`."""

    row: Row
    trials: Trials
    epsilon: np.ndarray
    values: np.ndarray
    remarks: list[str] = field(default_factory=list)
    may_fall: bool = False

    @property
    def targets(self) -> dict[str, Target]:
        """What the curve may fall to, by the prefixes of the estimates."""
        targets = {"tipping": Target(fraction=TIPPING_FRACTION), "tolerance": Target(fraction=TOLERANCE_FRACTION)}
        if math.isfinite(self.row["chance_value"]):
            targets["chance"] = Target(level=self.row["chance_value"])
        return targets

    def layout(self) -> tuple:
        """Return a key that is equal for curves which can be estimated together."""
        return self.epsilon.tobytes(), len(self.values), *self.targets.values()


def tipping_points(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    resamples: int = 2000,
    seed: int = 0,
    history: pd.DataFrame | None = None,
    epoch: EpochRule | None = None,
) -> pd.DataFrame:
    """Estimate for each curve the noise levels at which its mean over seeds breaks.

    The *tipping point* is the ε at which `metric` has halved, the *tolerance* where it has lost 5%, and the *chance
    point* where it is no better than ignoring the inputs. At the *noisy minimum*, noisy test accuracy is lowest.
    Intervals are 95%, and allow for the seeds and for what the curve may do between two levels.

    An unfinished curve is read only below `unreached`, its first planned ε that has no result. A curve's row depends
    only on its own trials and on `seed`, but for its labels.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metric : str, default="clean_accuracy"
        The column of the results to read.
    resamples : int, default=2000
        How often whole seeds are drawn for the intervals.
    seed : int, default=0
        The seed of those draws.
    history : DataFrame, optional
        The metrics by epoch, from which validation chooses each trial's epoch. See `choose`.
    epoch : {"validation", "last"}, optional
        The epoch at which trials are read. See `choose`.

    Returns
    -------
    DataFrame
        A row for each curve, with `tipping_point`, `tolerance`, `chance_point` and `noisy_minimum`. Each has an
        interval, such as `tipping_low` to `tipping_high`, the grid's values around it (`tipping_below` and
        `tipping_above`) and a text (`tipping_text`). `theory` is the break-even rate. A number that the trials don't
        support is NaN, and `note` says why.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import tipping_points
    >>> results = pd.DataFrame({"epsilon": [0, 0.4, 0.8], "clean_accuracy": [0.9, 0.8, 0.1]})
    >>> tipping_points(results.assign(curve_id="c", seed=0))[["tolerance", "tipping_point", "note"]].round(2)
       tolerance  tipping_point                      note
    0       0.18            0.6  one seed, so no interval
    """
    results = chosen_trials(results, metric, history, epoch)
    return tipping_table(results, completeness(results, metric), metric, resamples, seed)


def tipping_table(
    results: pd.DataFrame, cells: pd.DataFrame, metric: str, resamples: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """Make the table of `tipping_points` from the `chosen_trials` and the `completeness` of their cells."""
    all_trials = _as_arrays(results, metric)
    positions_by_curve = results.groupby("curve_id", sort=False).indices
    curves = []
    for planned in _planned_curves(results, cells):
        positions = positions_by_curve.get(planned["curve_id"], np.empty(0, dtype=int))
        is_unreached = all_trials["epsilon"][positions] >= planned["unreached"]
        positions = positions[~is_unreached]
        trials = {name: column[positions] for name, column in all_trials.items()}
        curves.append(_read_curve(planned, trials, metric))

    _add_chance(curves, metric)
    falling = [curve for curve in curves if curve.may_fall and not curve.row["at_chance"]]
    for alike in grouped_rows(falling, _Curve.layout).values():
        for start in range(0, len(alike), _CURVES_AT_ONCE):
            _add_falls(alike[start : start + _CURVES_AT_ONCE], resamples, seed)
    for curve in falling:
        _add_rise_and_remarks(curve)

    rows = [curve.row | {"note": _note(curve)} for curve in curves]
    table = in_order(pd.DataFrame(rows, columns=_COLUMNS))
    return table.replace({"unreached": {np.inf: np.nan}}).astype(_DTYPES)


def reaches_chance_first(tipping: pd.DataFrame) -> pd.Series:
    """Mark the rows of `tipping_points` that fall to chance before they have halved. Halving understates their harm."""
    return tipping["chance_point"] < tipping["tipping_point"].fillna(np.inf)


def _as_arrays(results: pd.DataFrame, metric: str) -> Trials:
    """Return the columns that the estimates need as arrays, with NaN for a metric's gaps."""
    metrics = [name for name in (metric, "noisy_accuracy", *METRICS_WITH_CHANCE) if name in results]
    arrays = {name: results[name].to_numpy(float, na_value=np.nan) for name in metrics}
    return arrays | {name: results[name].to_numpy() for name in ("epsilon", "seed", "told_noise")}


def _planned_curves(results: pd.DataFrame, cells: pd.DataFrame) -> list[Row]:
    """Describe each curve, with or without results: its names, the facts of its splits, and what it lacks."""
    planned = curve_completeness(cells)
    gaps = planned.set_index("curve_id")[["gap", "unreached", "planned_seeds"]].to_dict("index")
    no_gap = {"gap": "", "unreached": np.inf, "planned_seeds": 0}  # for a curve that doesn't measure this metric

    split_facts = results.groupby("curve_id")[SPLIT_FACTS].mean()
    with_results = results.drop_duplicates("curve_id")[CURVE].join(split_facts, on="curve_id")
    curves = [curve | gaps.get(curve["curve_id"], no_gap) for curve in records(with_results)]

    without_results = planned[~planned["curve_id"].isin(with_results["curve_id"])]
    return curves + records(without_results.assign(**dict.fromkeys(SPLIT_FACTS, np.nan)))


def _read_curve(planned: Row, trials: Trials, metric: str) -> _Curve:
    """Start a curve's row with its facts, its levels and its first value. Columns that it never gets become NaN."""
    epsilon, values = seed_matrix(trials["epsilon"], trials["seed"], trials[metric])
    curve = _Curve(planned | _facts(planned, trials, metric), trials, epsilon, values)
    if len(trials["seed"]) == 0:
        return curve
    if len(epsilon) == 0:
        has_axis = not np.isnan(trials["epsilon"]).all()
        curve.remarks.append(f"{metric} was not measured" if has_axis else "these labels have no ε axis")
        return curve

    is_present = np.isfinite(values)
    mean = values.mean(axis=0, where=is_present)
    curve.row |= {
        "levels": len(epsilon),
        "largest_epsilon": epsilon[-1],
        "fewest_seeds": is_present.sum(axis=0).min(),
        "reference_epsilon": epsilon[0],
        "reference_value": mean[0],
    }
    if math.isfinite(planned["unreached"]):
        curve.remarks.append(f"not read from ε = {planned['unreached']:g} on")
    obstacle = _obstacle(metric, mean)
    curve.remarks.append(obstacle)
    curve.may_fall = not obstacle
    return curve


def _note(curve: _Curve) -> str:
    """Say what a finished curve lacks, and what else a reader should know of its row."""
    return join_nonempty("; ", [curve.row["gap"], *curve.remarks, *_cautions(curve.row)])


def _facts(curve: Row, trials: Trials, metric: str) -> Row:
    """Return what can be said of a curve before any estimate."""
    spread = theory_spread(curve) if metric in _CLEAN_ACCURACIES else None
    return dict.fromkeys(_TEXTS, "") | {
        "metric": metric,
        "told_noise": curve["told_noise"] or trials["told_noise"].any(),
        "seeds": len(set(trials["seed"][np.isfinite(trials[metric])].tolist())),
        "fewest_seeds": 0,
        "levels": 0,
        "theory": break_even_rate(curve, spread) if spread else np.nan,
        "at_chance": False,
        "rises_again": False,
    }


def _add_chance(curves: list[_Curve], metric: str) -> None:
    """Add to each row its `chance_value`, and whether it is `at_chance`: it fails to start clearly above it.

    A metric that has no chance level, such as the worst class's recall, is judged by one that has.
    """
    for judge, judged in grouped_rows(curves, lambda curve: _judge_of(curve.trials, metric)).items():
        facts = {name: np.array([curve.row[name] for curve in judged], float) for name in ("classes", *SPLIT_FACTS)}
        levels = np.broadcast_to(chance_of(metric, facts).level, len(judged))
        at_chance = np.zeros(len(judged), bool)
        if judge is not None:
            mean, std, seeds = np.transpose([_start_of(curve.trials, judge) for curve in judged])
            at_chance = is_at_chance(mean, std, seeds, chance_of(judge, facts))
        for curve, level, is_at in zip(judged, levels.tolist(), at_chance.tolist(), strict=True):
            curve.row |= {"chance_value": level, "at_chance": is_at}


def _judge_of(trials: Trials, metric: str) -> str | None:
    """Return the `judging_metric` of one curve's trials."""
    measured = [name for name in METRICS_WITH_CHANCE if name in trials and np.isfinite(trials[name]).any()]
    return judging_metric(metric, measured)


def _start_of(trials: Trials, metric: str) -> tuple[float, float, int]:
    """Return the mean, the standard deviation and the number of a curve's values at its first level that has any."""
    is_measured = np.isfinite(trials[metric])
    epsilon = np.fmax(trials["epsilon"][is_measured], 0)  # real labels have no ε: all their trials are the start
    start = trials[metric][is_measured][epsilon == epsilon.min()]
    std = start.std(ddof=1) if len(start) > 1 else 0
    return start.mean(), std, len(start)


def _add_falls(curves: list[_Curve], resamples: int, seed: int) -> None:
    """Add the tipping point, the tolerance and the chance point to the rows of curves that have one `layout`."""
    epsilon = curves[0].epsilon
    prefixes, targets = zip(*curves[0].targets.items(), strict=True)
    values = np.stack([curve.values for curve in curves])
    all_points = fall_points(epsilon, np.nanmean(values, axis=1), targets)
    all_intervals = fall_intervals(epsilon, values, targets, resamples, np.random.default_rng(seed)).tolist()
    beyond_grid = f"> {epsilon[-1]:g}"
    for prefix, points, intervals in zip(prefixes, all_points, all_intervals, strict=True):
        for curve, point, interval in zip(curves, points, intervals, strict=True):
            curve.row |= _estimate_columns(prefix, point, interval, text_if_absent=beyond_grid)


def _add_rise_and_remarks(curve: _Curve) -> None:
    """Add to a curve whose falls are known its noisy minimum, whether it rises again, and remarks on all of that."""
    row = curve.row
    # The lowest point of a curve may lie in the part that it hasn't reached.
    if "noisy_accuracy" in curve.trials and math.isinf(row["unreached"]):
        row |= _noisy_minimum_columns(curve.trials, row["test_size"])
    row["rises_again"] = rises_again(curve.values)
    curve.remarks += _remarks(row, curve.values)


def _obstacle(metric: str, mean: np.ndarray) -> str:
    """Say why the curve `mean` [level] has no fall to speak of. Return "" if it may have one."""
    if len(mean) == 1:
        return "only one ε"
    if metric in LOWER_IS_BETTER:
        return f"less {metric} is better, so a fall is no loss"
    if mean[0] <= 0:
        return f"{metric} starts at {mean[0]:g}, so it has nothing to lose"
    return ""


def _noisy_minimum_columns(trials: Trials, test_size: float) -> Row:
    """Return the columns of a curve's noisy minimum and its interval. A curve with fewer than three levels has none."""
    epsilon, values = seed_matrix(trials["epsilon"], trials["seed"], trials["noisy_accuracy"])
    if len(epsilon) < 3:
        return {}
    point = minimum(epsilon, np.nanmean(values, axis=0))
    interval = np.nan, np.nan
    if point.estimate is not None:
        one_test_row = 1 / test_size if test_size > 0 else 0
        interval = minimum_interval(epsilon, values, least_std=one_test_row)
    return _estimate_columns("noisy_minimum", point, interval, text_if_absent="at the grid's end")


def _estimate_columns(prefix: str, point: Crossing, interval: tuple[float, float], text_if_absent: str) -> Row:
    """Return the columns of one estimate, such as `tipping_point`, `tipping_low` and `tipping_text`."""
    low, high = interval
    if point.estimate is None:
        columns: Row = {f"{prefix}_text": text_if_absent}
        # The mean has not got there, but the seeds may leave open that the true curve has.
        if math.isfinite(low):
            columns[f"{prefix}_low"] = low
        return columns

    columns = {
        ESTIMATES[prefix]: point.estimate,
        f"{prefix}_text": f"{point.estimate:.2f}",
        f"{prefix}_below": point.below,
        f"{prefix}_above": point.above,
    }
    # On a kinked curve the resamples can all fall to one side of the estimate.
    if not math.isnan(low):
        columns[f"{prefix}_low"] = min(low, point.estimate)
    if math.isfinite(high):
        columns[f"{prefix}_high"] = max(high, point.estimate)
    return columns


def _remarks(columns: Row, values: np.ndarray) -> list[str]:
    """List what a reader should know of the estimates in `columns`, which come from `values` [seed, level]."""
    seeds, seeds_by_level = len(values), np.isfinite(values).sum(axis=0)
    end = columns["largest_epsilon"]
    remarks = []
    if "tipping_point" not in columns:
        remarks.append(f"not halved by ε = {end:g}")
    if columns["rises_again"]:
        remarks.append("rises again")
    if columns["reference_epsilon"] > 0:
        remarks.append(f"relative to ε = {columns['reference_epsilon']:g}")
    if seeds == 1:
        remarks.append("one seed, so no interval")
    if seeds_by_level.min() < seeds and not columns["gap"]:  # a gap says this already
        remarks.append(f"missing trials: each ε has {seeds_by_level.min()} to {seeds_by_level.max()} of {seeds} seeds")
    if seeds_by_level.max() > 1 and np.array_equal(np.nanmin(values, axis=0), np.nanmax(values, axis=0)):
        remarks.append("all seeds agree exactly")

    for prefix in ("tipping", "tolerance"):
        if ESTIMATES[prefix] not in columns:
            continue
        has_interval = f"{prefix}_low" in columns
        if not has_interval and seeds > 1:
            remarks.append(f"no {prefix} interval: an ε that it needs has one seed")
        if has_interval and f"{prefix}_high" not in columns:
            remarks.append(f"the {prefix} interval reaches past ε = {end:g}")
    return remarks


def _cautions(row: Row) -> list[str]:
    """List the warnings about chance and imbalance that apply to a curve's row."""
    cautions = []
    if row["at_chance"]:
        cautions.append("does not start clearly above chance")
    # Without the test set's size, its sampling error is unknown.
    elif np.isnan(row["test_size"]) and row.get("reference_value", np.nan) < _NEAR_CHANCE * row["chance_value"]:
        cautions.append("starts near chance")

    if row["imbalance"] >= IMBALANCED:
        if row["metric"] in PLAIN_ACCURACIES:
            cautions.append(f"classes are imbalanced ({row['imbalance']:.3g} to 1): prefer balanced_accuracy")
        if row["metric"] == "clean_accuracy" and np.isnan(row["chance_accuracy"]) and row["classes"] > 2:
            cautions.append("the results lack chance_accuracy, so chance_value may be too low")
    return cautions
