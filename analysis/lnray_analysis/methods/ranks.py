"""Put the methods of each dataset and noise shape in order, by their means over the noisy levels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lnray_analysis.methods.best_method import standings
from lnray_analysis.methods.differences import DIFFERENCE_COLUMNS, METHOD_COLUMNS
from lnray_analysis.methods.ranked_levels import Limits, counting_cells, limit_of_rows, ranking_limits
from lnray_analysis.results.completeness import curve_completeness, needed_seeds
from lnray_analysis.results.labels import labelled
from lnray_analysis.results.recipes import recipe_difference
from lnray_analysis.results.schema import CELL, CONTEST, ORACLE
from lnray_analysis.results.selection import EpochRule, choose
from lnray_analysis.statistics.means import mean_cells, seed_scores
from lnray_analysis.statistics.seeds import SPAN

_TABLE_COLUMNS = [
    *(*METHOD_COLUMNS, "rank", "tied", "mean", *SPAN),
    *(*DIFFERENCE_COLUMNS, "recipe_difference", "ranked_by", "limit", "gap"),
]
# `score` is the metric, and `criterion` the column by which the user asked to rank.
_MEANS = ["score", "criterion", "one_row"]
_SCORE_COLUMNS = ["contest", "entrant", "seed", *_MEANS, *SPAN]


class Ranking(NamedTuple):
    """The `table` of `method_ranks`, and the `scores` behind it: each ranked curve's mean for each seed."""

    table: pd.DataFrame
    scores: pd.DataFrame


def method_ranks(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    by: str | None = None,
    history: pd.DataFrame | None = None,
    epoch: EpochRule | None = None,
) -> pd.DataFrame:
    """Rank the methods of each dataset, noise shape and recipe, on the noisy trials that all of them have finished.

    Only levels below `limit` count, and only those at which some method is above chance. The oracle takes no part.
    A method that lacks seeds at a level which another has finished comes last, with its `gap` and without a rank.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metric : str, default="clean_accuracy"
        The column of the results to read.
    by : str, optional
        Another column to rank by, such as "validation_accuracy", wherever all those trials have it.
    history : DataFrame, optional
        The metrics by epoch, from which validation chooses each trial's epoch. See `choose`.
    epoch : {"validation", "last"}, optional
        The epoch at which trials are read. See `choose`.

    Returns
    -------
    DataFrame
        A row for each curve, with its `rank` and its `mean` of `metric`. `difference`, `low` and `high` are its
        paired difference from the leader, and `tied` marks a method that is not clearly behind. `ranked_by` names
        the column that gave the ranks.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import method_ranks
    >>> ce = pd.DataFrame({"curve_id": "a", "method": "ce", "seed": [0, 1, 2], "clean_accuracy": [0.70, 0.72, 0.74]})
    >>> gce = ce.assign(curve_id="b", method="gce", clean_accuracy=[0.80, 0.81, 0.85])
    >>> results = pd.concat([ce, gce]).assign(dataset="digits", noise="uniform", epsilon=0.4)
    >>> method_ranks(results)[["method", "rank", "mean", "tied"]]
      method  rank  mean   tied
    0    gce     1  0.82  False
    1     ce     2  0.72  False
    """
    trials = labelled(choose(results, metric, history=history, epoch=epoch), metric, by or metric)
    return ranking(trials, mean_cells(trials, metric), ranking_limits(trials, metric), metric, by).table


def ranking(trials: pd.DataFrame, cells: pd.DataFrame, limits: Limits, metric: str, by: str | None = None) -> Ranking:
    """Rank those of the labelled `trials` that belong to `cells`, which are some of their `mean_cells`."""
    cells = cells[cells["method"] != ORACLE]
    cells = cells[cells.groupby(CONTEST)["curve_id"].transform("nunique") > 1]
    cells = cells.assign(contest=cells.groupby(CONTEST, sort=False).ngroup())
    scores = _scores_by_seed(trials, _entering_cells(cells, limits), metric, by or metric)

    places = _places(scores, metric, by)
    places["recipe_difference"] = _recipe_differences(places, trials)
    places = places.drop(columns=["contest", "seeds"]).join(scores.groupby("entrant")[SPAN].first())
    return Ranking(_ranks_table(cells, places, limits, metric), scores)


def _entering_cells(cells: pd.DataFrame, limits: Limits) -> pd.DataFrame:
    """Return the cells that count, of the methods that have kept up. A method that failed at a rate can't hide it."""
    cells = counting_cells(cells.assign(needed=needed_seeds(cells)), limits)
    has_enough = cells["seeds"] >= cells["needed"]
    rival_has_enough = has_enough.groupby([cells["contest"], cells["epsilon"]], dropna=False).transform("any")
    lagging_curves = cells.loc[rival_has_enough & ~has_enough & (cells["gap"] != ""), "curve_id"]
    return cells[has_enough & ~cells["curve_id"].isin(lagging_curves)]


def _scores_by_seed(trials: pd.DataFrame, cells: pd.DataFrame, metric: str, criterion: str) -> pd.DataFrame:
    """Return the `_SCORE_COLUMNS` for each seed of each curve that can be ranked."""
    label_numbers, _ = pd.factorize(trials["labels_id"])
    scores = seed_scores(trials, metric).assign(labels=label_numbers, criterion=trials[criterion])
    scores = scores.dropna(subset="score").merge(cells[[*CELL, "contest", "needed"]], on=CELL)
    shared = _on_shared_trials(scores.rename(columns={"curve_id": "entrant"}))

    by_contest = shared.groupby("contest")
    spans = by_contest["epsilon"].agg(smallest_epsilon="min", largest_epsilon="max")
    spans["seeds"] = by_contest["seed"].nunique()
    spans["levels"] = by_contest["epsilon"].nunique(dropna=False)
    means = shared.groupby(["contest", "entrant", "seed"])[_MEANS].mean().reset_index()
    lacks_criterion = means["contest"].isin(shared.loc[shared["criterion"].isna(), "contest"])
    means["criterion"] = means["criterion"].mask(lacks_criterion)
    return means.join(spans, on="contest")[_SCORE_COLUMNS].astype(dict.fromkeys(_MEANS, float))


def _on_shared_trials(scores: pd.DataFrame) -> pd.DataFrame:
    """Keep the scores that `_is_shared`. While a contest's entrants share too few seeds, the least complete leaves.

    A contest keeps no scores if only one entrant is left.
    """
    settled = [scores[:0]]
    while not scores.empty:
        is_shared = _is_shared(scores)
        contests = scores["contest"]
        shared_seeds = scores["seed"].where(is_shared).groupby(contests).transform("nunique")
        has_enough = shared_seeds >= scores["needed"].groupby(contests).transform("max")
        settled.append(scores[is_shared & has_enough])

        scores = scores[~has_enough]
        trial_counts = scores.groupby("entrant")["entrant"].transform("size")
        least_complete = scores.loc[trial_counts.groupby(scores["contest"]).idxmin(), "entrant"]
        scores = scores[~scores["entrant"].isin(least_complete)]
    return pd.concat(settled)


def _is_shared(scores: pd.DataFrame) -> pd.Series:
    """Mark the scores at the levels that a whole contest has, on the seeds that all in it have at each of those.

    An entrant that is alone shares nothing.
    """
    contests = scores["contest"]
    entrant_count = scores.groupby("contest")["entrant"].transform("nunique")
    at_level = scores.groupby(["contest", "epsilon"], dropna=False)["entrant"].transform("nunique")
    is_first_of_level = ~scores.duplicated(["contest", "epsilon"])
    level_count = (is_first_of_level & (at_level == entrant_count)).groupby(contests).transform("sum")

    with_trial = scores.groupby(["contest", "epsilon", "seed", "labels"], dropna=False)["seed"].transform("size")
    is_had_by_all = (with_trial == entrant_count) & (entrant_count > 1)
    trials_of_seed = is_had_by_all.groupby([contests, scores["seed"]]).transform("sum")
    return is_had_by_all & (trials_of_seed == level_count * entrant_count)


def _places(scores: pd.DataFrame, metric: str, by: str | None) -> pd.DataFrame:
    """Return the `standings` under the metric `by` in each contest that has it throughout, and else under `metric`."""
    places = standings(scores, metric).assign(ranked_by=metric)
    if by is None:
        return places
    reranked = standings(scores.dropna(subset="criterion"), metric, by).assign(ranked_by=by)
    return pd.concat([places.drop(reranked.index), reranked])


def _recipe_differences(places: pd.DataFrame, trials: pd.DataFrame) -> list[str]:
    """Word how each entrant's model and training differ from those of its contest's leader."""
    specs = dict(trials.drop_duplicates("curve_id")[["curve_id", "spec"]].to_numpy())
    # The leader is the one entrant that has no difference from another.
    leading = places[places["difference"].isna()].drop_duplicates("contest")
    leader_specs = {contest: specs[leader] for leader, contest in leading["contest"].items()}
    return [recipe_difference(specs[entrant], leader_specs[contest]) for entrant, contest in places["contest"].items()]


def _ranks_table(cells: pd.DataFrame, places: pd.DataFrame, limits: Limits, metric: str) -> pd.DataFrame:
    """List every curve of a contest that ranks some, and elsewhere those that lack trials, the best first."""
    table = curve_completeness(cells).join(places, on="curve_id")
    table["contest"] = table.groupby(CONTEST, sort=False).ngroup()
    table["limit"] = limit_of_rows(table, limits)
    contest_is_ranked = table["rank"].notna().groupby(table["contest"]).transform("any")
    table = table[contest_is_ranked | (table["gap"] != "")]
    table = table.sort_values(["contest", "rank"], kind="stable").reset_index(drop=True)

    table["tied"] = table["tied"].isin([True])
    table["limit"] = table["limit"].replace(np.inf, np.nan)
    for name, default in {"recipe_difference": "", "ranked_by": metric}.items():
        table[name] = table[name].astype("string").fillna(default).astype(str)
    return table[_TABLE_COLUMNS].astype(dict.fromkeys(["rank", "seeds", "levels"], "Int64"))
