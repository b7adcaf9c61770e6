"""Set real noisy labels beside synthetic ones: in what they cost, and in where the wrong labels go."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from lnray_analysis.results.completeness import completeness, curve_completeness
from lnray_analysis.results.grouping import first_row, groups, is_among
from lnray_analysis.results.labels import labelled
from lnray_analysis.results.schema import LABELS, Row
from lnray_analysis.statistics.chance import one_row
from lnray_analysis.statistics.class_counts import as_matrix
from lnray_analysis.statistics.seeds import mean_interval

_COLUMNS = [
    *("curve_id", *LABELS, "realized_epsilon", "real", "synthetic_id", "synthetic_label", "synthetic"),
    *("difference", "low", "high", "lowest", "highest", "seeds", "below", "above", "matrix_distance"),
]


class _Level(NamedTuple):
    """One level of a curve, as means over its seeds: its realised `rate`, and its counts [true class × given class]."""

    rate: float
    wrong_labels: np.ndarray


class _Curve(NamedTuple):
    """One curve's trials, in the order of their realised rates.

    `by_seed` has each seed's rates [level] and scores [level]. `levels` are those that have transition matrices.
    """

    names: Row
    is_real: bool
    by_seed: dict[float, tuple[np.ndarray, np.ndarray]]
    levels: list[_Level]
    one_row: float


def real_label_matches(
    results: pd.DataFrame, metric: str = "clean_accuracy", *, matrices: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Compare each set of real labels with each synthetic curve of its dataset and method, at the same rate.

    A synthetic curve is interpolated at the share of the real labels that are wrong. One that hasn't reached that
    rate is left out.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metric : str, default="clean_accuracy"
        The column of the results to read.
    matrices : DataFrame, optional
        The trials' counts, as from `lnray.load_results(DIR, table="matrices")`. They give `matrix_distance`: the
        share of the wrong labels that would have to move to give both the same transition matrix.

    Returns
    -------
    DataFrame
        A row for each pair, the most alike first. `difference` is `real` minus `synthetic`, paired by seed, with a
        95% interval from `low` to `high`. `below` and `above` are the rates between which the curve is interpolated.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import real_label_matches
    >>> results = pd.DataFrame({"noise": ["uniform", "uniform", "labels"], "epsilon": [0, 0.4, None], "seed": 0})
    >>> results["curve_id"] = results["noise"]
    >>> results = results.assign(realized_epsilon=[0, 0.4, 0.2], clean_accuracy=[0.9, 0.7, 0.75])
    >>> real_label_matches(results)[["synthetic_label", "real", "synthetic", "difference"]]
      synthetic_label  real  synthetic  difference
    0         uniform  0.75        0.8       -0.05
    """
    trials = _comparable_trials(labelled(results, metric), metric)
    transitions = {}
    if matrices is not None and not matrices.empty and "trial_id" in trials:
        transitions = dict(zip(matrices["trial_id"].tolist(), matrices["transition"], strict=True))

    rows = []
    for _, of_method in groups(trials, ["dataset_label", "method_label"]):
        curves = [_curve(curve_trials, metric, transitions) for _, curve_trials in groups(of_method, "curve_id")]
        real_curves = [curve for curve in curves if curve.is_real]
        synthetic_curves = [curve for curve in curves if not curve.is_real]
        for real in real_curves:
            matches = [_match(real, synthetic) for synthetic in synthetic_curves]
            rows += sorted([match for match in matches if match], key=lambda match: abs(match["difference"]))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _comparable_trials(trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Keep the measured trials on datasets that have real labels, as far as each curve has come without a hole."""
    unreached = curve_completeness(completeness(trials, metric)).set_index("curve_id")["unreached"]
    is_unreached = trials["epsilon"] >= trials["curve_id"].map(unreached).astype(float)
    trials = trials[~is_unreached].dropna(subset=[metric, "realized_epsilon"])
    datasets_with_real_labels = trials.loc[trials["epsilon"].isna(), "dataset_label"]
    return trials[is_among(trials["dataset_label"], datasets_with_real_labels)]


def _curve(trials: pd.DataFrame, metric: str, transitions: dict[str, np.ndarray]) -> _Curve:
    """Gather one curve's trials into each seed's realised rates and scores, in the order of the rates."""
    seeds, rates, scores = (trials[name].to_numpy(float) for name in ("seed", "realized_epsilon", metric))
    by_seed = {}
    for seed in np.unique(seeds):
        seed_rates, seed_scores = rates[seeds == seed], scores[seeds == seed]
        order = seed_rates.argsort(kind="stable")
        by_seed[seed] = (seed_rates[order], seed_scores[order])
    return _Curve(
        names=first_row(trials, ["curve_id", *LABELS]),
        is_real=bool(trials["epsilon"].isna().all()),
        by_seed=by_seed,
        levels=_levels(trials, transitions) if transitions else [],
        one_row=one_row(trials, metric).mean(),
    )


def _levels(trials: pd.DataFrame, transitions: dict[str, np.ndarray]) -> list[_Level]:
    """Average the rates and the wrong labels over the seeds of each ε, for the trials that have a matrix."""
    rates, counts = defaultdict(list), defaultdict(list)
    epsilons = trials["epsilon"].fillna(0)  # real labels are one level
    for trial_id, epsilon, rate in zip(trials["trial_id"].tolist(), epsilons, trials["realized_epsilon"], strict=True):
        if trial_id in transitions:
            rates[epsilon].append(rate)
            counts[epsilon].append(_wrong_labels(transitions[trial_id]))
    levels = [_Level(float(np.mean(rates[epsilon])), np.mean(counts[epsilon], axis=0)) for epsilon in rates]
    return sorted(levels, key=lambda level: level.rate)


def _wrong_labels(transition: np.ndarray) -> np.ndarray:
    """Return the counts [true class × given class] of a trial's wrong training labels."""
    counts = as_matrix(transition).copy()
    np.fill_diagonal(counts, 0)
    return counts.ravel()


def _match(real: _Curve, synthetic: _Curve) -> Row:
    """Return the row that compares two curves. It is empty if no seed of the synthetic one spans the real rate."""
    seed_rows = []
    for seed in real.by_seed.keys() & synthetic.by_seed.keys():
        real_rates, real_scores = real.by_seed[seed]
        rate = real_rates[0]
        rates, scores = synthetic.by_seed[seed]
        if rates[0] <= rate <= rates[-1]:
            below, above = rates[rates <= rate].max(), rates[rates >= rate].min()
            seed_rows.append((rate, real_scores[0], np.interp(rate, rates, scores), below, above))
    if not seed_rows:
        return {}

    names = ["realized_epsilon", "real", "synthetic", "below", "above"]
    by_seed = dict(zip(names, np.transpose(seed_rows), strict=True))
    differences = by_seed["real"] - by_seed["synthetic"]
    interval = mean_interval(differences, real.one_row)
    return {
        **real.names,
        **{name: values.mean() for name, values in by_seed.items()},
        "synthetic_id": synthetic.names["curve_id"],
        "synthetic_label": synthetic.names["noise_label"],
        "difference": interval.mean,
        "low": interval.low,
        "high": interval.high,
        "seeds": interval.seeds,
        "lowest": differences.min(),
        "highest": differences.max(),
        "matrix_distance": _matrix_distance(real, synthetic),
    }


def _matrix_distance(real: _Curve, synthetic: _Curve) -> float:
    """Return the total variation between the two kinds of wrong labels, over pairs of a true and a given class.

    Return NaN if either has no transition counts, or no wrong labels.
    """
    if not real.levels or not synthetic.levels:
        return np.nan
    real_rate, real_counts = real.levels[0]
    rates = [level.rate for level in synthetic.levels]
    # Interpolating each unit vector at the real rate gives the weight of its level.
    weights = np.array([np.interp(real_rate, rates, unit) for unit in np.eye(len(rates))])
    synthetic_counts = weights @ np.array([level.wrong_labels for level in synthetic.levels])
    if synthetic_counts.sum() == 0 or real_counts.sum() == 0:
        return np.nan
    return float(np.abs(synthetic_counts / synthetic_counts.sum() - real_counts / real_counts.sum()).sum() / 2)
