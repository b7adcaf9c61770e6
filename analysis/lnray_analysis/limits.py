"""The noise levels at which methods can be compared.

Once plain training has broken down, most labels mislead, so the method that fits them worst scores best.
"""

from statistics import median_low

import numpy as np
import pandas as pd

from lnray_analysis.chance import METRICS_WITH_CHANCE
from lnray_analysis.frames import BASELINE, ORACLE, SETTING, groups
from lnray_analysis.tipping import tipping_points

_ROUNDING = 1e-9

Limits = dict[tuple[str, str], float]


def ranking_limits(results: pd.DataFrame, metric: str, tipping: pd.DataFrame | None = None) -> Limits:
    """For each dataset and noise shape of the labelled `results`, the ε below which its methods are ranked.

    That is the first of the break-even rate and the baseline's measured tipping and chance points. Without a
    baseline the median method stands in. The break-even rate alone counts if the others would leave no noisy level.
    `tipping` has the tipping points of `results`, if they are at hand.
    """
    judge = metric if metric in METRICS_WITH_CHANCE or "clean_accuracy" not in results else "clean_accuracy"
    trained = results[results["method"] != ORACLE]
    if tipping is None or judge != metric:
        # Neither intervals nor the noisy minimum are needed, and they are most of the cost.
        without_minimum = trained.drop(columns=list({"noisy_accuracy"} - {judge}), errors="ignore")
        tipping = tipping_points(without_minimum, judge, resamples=1)
    lowest = trained[trained["epsilon"] > 0].groupby(SETTING)["epsilon"].min()

    limits = {}
    for setting, curves in groups(tipping[tipping["method"] != ORACLE], SETTING):
        theory = curves["theory"].fillna(np.inf).min()
        limit = min(theory, _measured(curves))
        leaves_no_level = limit <= lowest.get(setting, 0) + _ROUNDING
        limits[setting] = theory if leaves_no_level and np.isfinite(theory) else limit
    return limits


def below_limits(results: pd.DataFrame, limits: Limits) -> pd.DataFrame:
    """The trials below their setting's limit, and all those on real labels. Clean labels alone compare nothing."""
    settings = zip(results["dataset_label"], results["noise_label"], strict=True)
    limit = np.array([limits.get(setting, np.inf) for setting in settings])
    is_past = results["epsilon"] >= limit - _ROUNDING
    flags = results[SETTING].assign(past=is_past, noisy=~is_past & (results["epsilon"] != 0))
    has = flags.groupby(SETTING).transform("any")
    return results[~is_past & (has["noisy"] | ~has["past"])]


def _measured(curves: pd.DataFrame) -> float:
    estimated = curves[curves["tipping_text"] != ""]
    baselines = estimated[estimated["method"] == BASELINE]
    judged = estimated if baselines.empty else baselines
    firsts = judged[["tipping_point", "chance_point"]].min(axis=1).fillna(np.inf)
    return median_low(firsts) if len(firsts) else np.inf
