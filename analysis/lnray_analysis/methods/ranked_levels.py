"""Find the noise levels at which methods can be ranked.

Once a wrong label is commoner than the true one, the method that fits the labels worst scores best. So each dataset
and noise shape has a *limit*: the ε from which its results no longer count.
"""

from operator import itemgetter
from statistics import median_low

import numpy as np
import pandas as pd

from lnray_analysis.results.grouping import grouped_rows, records
from lnray_analysis.results.schema import BASELINE, CONTEST, ORACLE, SETTING, Row
from lnray_analysis.statistics.chance import METRICS_WITH_CHANCE
from lnray_analysis.tipping.break_even import break_even_rate
from lnray_analysis.tipping.estimates import tipping_points

_ROUNDING = 1e-9
# Below this rate most labels are right, whatever the shape of the noise.
_LEAST_LIMIT = 0.5

# The limits by the labels of their dataset and noise. A setting that is not among them has no limit.
Limits = dict[tuple[str, str], float]


def ranking_limits(results: pd.DataFrame, metric: str, tipping: pd.DataFrame | None = None) -> Limits:
    """Return for each dataset and noise shape of the labelled `results` the ε below which its methods are ranked.

    That is the break-even rate, where the noise says among how many classes it spreads its labels. For any other it
    is one half, or the baseline's first measured tipping or chance point if that is later. Without a baseline the
    median method stands in. `tipping` has the tipping points of `results`, if they are at hand.
    """
    spreads = results["spread"].mask(results["noise"].isin(["uniform", "symmetric"]), results["classes"] - 1)
    with_spread = results[[*SETTING, "noise"]].assign(spread=spreads).dropna().drop_duplicates(SETTING)
    limits = {}
    for setting in records(with_spread):
        limits[setting["dataset_label"], setting["noise_label"]] = break_even_rate(setting, setting["spread"])

    lacks_spread = spreads.isna() & (results["method"] != ORACLE)
    if not (lacks_spread & (results["epsilon"] >= _LEAST_LIMIT)).any():
        return limits
    judge = metric
    if metric not in METRICS_WITH_CHANCE and "clean_accuracy" in results:
        judge = "clean_accuracy"
    if tipping is None or judge != metric:
        tipping = _rough_tipping_points(results[lacks_spread], judge)
    tipping = tipping[tipping["method"] != ORACLE]
    first_falls = tipping[["tipping_point", "chance_point"]].min(axis=1).fillna(np.inf)
    falls = records(tipping[[*SETTING, "method", "tipping_text"]].assign(first_fall=first_falls))
    for setting, curves in grouped_rows(falls, itemgetter(*SETTING)).items():
        limits.setdefault(setting, max(_measured_limit(curves), _LEAST_LIMIT))
    return limits


def limit_of_rows(rows: pd.DataFrame, limits: Limits) -> np.ndarray:
    """Return the limit of each labelled row's setting, which is infinite if it has none."""
    settings = zip(rows["dataset_label"].tolist(), rows["noise_label"].tolist(), strict=True)
    return np.array([limits.get(setting, np.inf) for setting in settings])


def is_past_limit(rows: pd.DataFrame, limits: Limits) -> pd.Series:
    """Mark the rows whose ε is at or past the limit of their setting."""
    return rows["epsilon"] >= limit_of_rows(rows, limits) - _ROUNDING


def counting_cells(cells: pd.DataFrame, limits: Limits) -> pd.DataFrame:
    """Return the `mean_cells` that rank methods: noisy ones below the limit, where some method is above chance.

    Clean labels count only in a contest that has no others.
    """
    contests = [cells[name] for name in CONTEST]
    is_noisy = cells["epsilon"] != 0
    contest_has_noise = is_noisy.groupby(contests).transform("any")

    levels = [*contests, cells["epsilon"]]
    has_score = (cells["seeds"] > 0) & (cells["method"] != ORACLE)
    level_has_score = has_score.groupby(levels, dropna=False).transform("any")
    level_beats_chance = (has_score & ~cells["at_chance"]).groupby(levels, dropna=False).transform("any")
    level_is_at_chance = level_has_score & ~level_beats_chance
    return cells[(is_noisy | ~contest_has_noise) & ~is_past_limit(cells, limits) & ~level_is_at_chance]


def _rough_tipping_points(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Estimate tipping points without their intervals and the noisy minimum, which are most of the cost."""
    if metric != "noisy_accuracy":
        results = results.drop(columns="noisy_accuracy", errors="ignore")
    return tipping_points(results, metric, resamples=1)


def _measured_limit(curves: list[Row]) -> float:
    """Return where one setting's baseline, or else its median method, first halves or falls to chance.

    That is infinite if it never does, and 0 if no curve of the setting has an estimate.
    """
    estimated = [curve for curve in curves if curve["tipping_text"]]
    if not estimated:
        return 0
    baselines = [curve for curve in estimated if curve["method"] == BASELINE]
    return median_low(curve["first_fall"] for curve in baselines or estimated)
