"""Take a metric's mean over seeds, for each curve and ε. Every table of means shows these, as the report's plots do."""

import pandas as pd

from lnray_analysis.results.completeness import completeness
from lnray_analysis.results.schema import CELL, DETECTION, SPLIT_FACTS, is_share
from lnray_analysis.statistics.chance import (
    METRICS_WITH_CHANCE,
    chance_of,
    chance_of_detection,
    is_at_chance,
    judging_metric,
    one_row,
)
from lnray_analysis.statistics.seeds import seed_statistics


def mean_cells(trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the `completeness` of the labelled `trials`, with the columns of `with_means` and `at_chance`."""
    cells = with_means(completeness(trials, metric), trials, metric)
    cells = cells.merge(_cells_at_chance(trials, metric), how="left", on=CELL)
    return cells.assign(at_chance=cells["at_chance"].isin([True]))


def with_means(planned: pd.DataFrame, trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Add to each `planned` cell the `mean`, `std`, `margin`, `low` and `high` of its trials' `metric`.

    The range is Student's 95% interval, which for a share stops at 0 and 1. Two seeds give their two values instead.
    """
    statistics = seed_statistics(seed_scores(trials, metric), CELL, "score")
    if is_share(metric) and trials[metric].dropna().between(0, 1).all():
        statistics["low"] = statistics["low"].clip(0, 1)
        statistics["high"] = statistics["high"].clip(0, 1)
    statistics = with_values_of_two_seeds(statistics).drop(columns=["seeds", "lowest", "highest"])
    return planned.merge(statistics, how="left", on=CELL)


def seed_scores(trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return each trial's cell and seed, its `metric` as `score`, and what `one_row` of the test set adds to that."""
    return trials[[*CELL, "seed"]].assign(score=trials[metric], one_row=one_row(trials, metric))


def with_values_of_two_seeds(statistics: pd.DataFrame) -> pd.DataFrame:
    """Set `low` and `high` to the two values where there are two seeds, whose interval is too wide to say anything."""
    has_two = statistics["seeds"] == 2
    return statistics.assign(
        low=statistics["low"].mask(has_two, statistics["lowest"]),
        high=statistics["high"].mask(has_two, statistics["highest"]),
    )


def _cells_at_chance(trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Tell for each cell whether it is `at_chance`, which is to say not clearly above it."""
    measured = [name for name in METRICS_WITH_CHANCE if name in trials and trials[name].notna().any()]
    judge = judging_metric(metric, measured)
    if metric in DETECTION:  # a model that predicts nothing may yet have good suspicions, and the other way round
        judge = "detection_auroc" if "detection_auroc" in trials else None
    if judge is None:
        return trials[CELL].drop_duplicates().assign(at_chance=False)
    by_cell = trials.astype({judge: float, "train_size": float}).groupby(CELL, dropna=False)
    scores = by_cell[judge].agg(["mean", "std", "count"])
    facts = by_cell[["classes", "train_size", "realized_epsilon", *SPLIT_FACTS]].mean()
    chance = chance_of_detection(facts) if metric in DETECTION else chance_of(judge, facts)
    return is_at_chance(scores["mean"], scores["std"], scores["count"], chance).rename("at_chance").reset_index()
