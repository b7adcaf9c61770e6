"""Real noisy labels beside synthetic ones: in what they cost, and in where the wrong labels go."""

import numpy as np
import pandas as pd

from lnray_analysis.classes import square
from lnray_analysis.frames import LABELS, first_row, groups
from lnray_analysis.labels import labelled
from lnray_analysis.seeds import mean_interval

_COLUMNS = [
    *("curve_id", *LABELS, "realized_epsilon", "real", "synthetic_id", "synthetic_label", "synthetic"),
    *("difference", "low", "high", "seeds", "below", "above", "matrix_distance"),
]


def real_label_matches(
    results: pd.DataFrame, metric: str = "clean_accuracy", *, matrices: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Each set of real labels beside each synthetic curve of its dataset and method, at the same realised rate.

    `difference` is real minus synthetic, paired by seed, and the smallest comes first. A curve is interpolated between
    the realised rates `below` and `above`; one that doesn't span the real rate is left out. With `matrices`,
    `matrix_distance` is the share of the wrong labels that would have to move to give both the same transition matrix.
    """
    results = labelled(results, metric).dropna(subset=[metric, "realized_epsilon"])
    results = results[results["dataset_label"].isin(results.loc[results["epsilon"].isna(), "dataset_label"])]
    transitions = {}
    if matrices is not None and not matrices.empty:
        transitions = dict(zip(matrices["trial_id"], matrices["transition"], strict=True))
    rows = []
    for _, setting in groups(results, ["dataset_label", "method_label"]):
        is_real = setting["epsilon"].isna()
        for _, real in groups(setting[is_real], "curve_id"):
            matches = []
            for _, synthetic in groups(setting[~is_real], "curve_id"):
                if match := _match(real, synthetic, metric):
                    matches.append(match | {"matrix_distance": _matrix_distance(real, synthetic, transitions)})
            rows += sorted(matches, key=lambda match: abs(match["difference"]))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _match(real: pd.DataFrame, synthetic: pd.DataFrame, metric: str) -> dict | None:
    by_seed = []
    for seed, rate, value in zip(real["seed"], real["realized_epsilon"], real[metric], strict=True):
        own = synthetic[synthetic["seed"] == seed].sort_values("realized_epsilon")
        rates = own["realized_epsilon"]
        if rates.min() <= rate <= rates.max():
            bracket = rates[rates <= rate].max(), rates[rates >= rate].min()
            by_seed.append((rate, value, np.interp(rate, rates, own[metric]), *bracket))
    if not by_seed:
        return None
    table = pd.DataFrame(by_seed, columns=["realized_epsilon", "real", "synthetic", "below", "above"])
    interval = mean_interval((table["real"] - table["synthetic"]).to_numpy())
    return (
        first_row(real, ["curve_id", *LABELS])
        | {"synthetic_id": synthetic["curve_id"].iloc[0], "synthetic_label": synthetic["noise_label"].iloc[0]}
        | table.mean().to_dict()
        | dict(zip(("difference", "low", "high", "seeds"), interval, strict=True))
    )


def _matrix_distance(real: pd.DataFrame, synthetic: pd.DataFrame, transitions: dict[str, np.ndarray]) -> float:
    """The total variation between the two kinds of wrong labels, over pairs of a true and a given class."""
    if not transitions:
        return np.nan
    real, synthetic = (trials[trials["trial_id"].isin(transitions)] for trials in (real, synthetic))
    if real.empty or synthetic.empty:
        return np.nan
    levels = synthetic.groupby("epsilon")
    rates = levels["realized_epsilon"].mean().to_numpy()
    order = rates.argsort()
    by_level = np.array([_wrong_labels(trials, transitions) for _, trials in levels])[order]
    # Linear interpolation at the real rate, as a weight for each level.
    weights = [np.interp(real["realized_epsilon"].mean(), rates[order], unit) for unit in np.eye(len(rates))]
    made, found = weights @ by_level, _wrong_labels(real, transitions)
    if made.sum() == 0 or found.sum() == 0:
        return np.nan
    return float(np.abs(made / made.sum() - found / found.sum()).sum() / 2)


def _wrong_labels(trials: pd.DataFrame, transitions: dict[str, np.ndarray]) -> np.ndarray:
    """The mean count [true class × given class] of the trials' wrong training labels."""
    counts = np.mean([square(transitions[trial_id]) for trial_id in trials["trial_id"]], axis=0)
    np.fill_diagonal(counts, 0)
    return counts.ravel()
