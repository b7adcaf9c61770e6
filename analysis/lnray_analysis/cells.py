"""A metric's mean over seeds, for each curve and ε. Every table of means shows these, as the report's plots do."""

import numpy as np
import pandas as pd

from lnray_analysis.completeness import CELL, completeness
from lnray_analysis.frames import is_share
from lnray_analysis.seeds import seed_statistics


def mean_cells(trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The `completeness` of the labelled `trials`, with each cell's `mean` and `std`, and a range from `low` to `high`.

    The range is Student's 95% interval, which for a share stops at 0 and 1. Two seeds give their two values instead.
    """
    return with_means(completeness(trials, metric), trials, metric)


def with_means(planned: pd.DataFrame, trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    statistics = seed_statistics(trials, CELL, metric)
    is_pair = statistics.pop("seeds") == 2
    bounds = (0, 1) if is_share(metric) and trials[metric].dropna().between(0, 1).all() else (-np.inf, np.inf)
    statistics["low"] = statistics["low"].clip(*bounds).mask(is_pair, statistics.pop("lowest"))
    statistics["high"] = statistics["high"].clip(*bounds).mask(is_pair, statistics.pop("highest"))
    return planned.merge(statistics, how="left", on=CELL)
