"""The one rule for which method is best. Every bold number, rank and recommendation comes from `standings`.

A *contest* is a set of curves or cells that are compared, and each of those is an *entrant*.
"""

import pandas as pd

from lnray_analysis.methods.differences import difference_statistics
from lnray_analysis.render.phrases import listed, range_text
from lnray_analysis.results.completeness import needed_seeds
from lnray_analysis.results.schema import CELL, CONTEST, ORACLE, direction, is_share
from lnray_analysis.statistics.means import seed_scores
from lnray_analysis.statistics.seeds import are_clear


def standings(scores: pd.DataFrame, metric: str, by: str | None = None) -> pd.DataFrame:
    """Rank the entrants of each contest by their means, and test each against the leader.

    `scores` has a `contest`, an `entrant`, a `seed`, a `score` and `one_row`, on seeds that a whole contest shares.
    If `by` names another metric, its values in the column `criterion` give the ranks, and the tests stay the score's.

    The result has a row for each entrant: its `rank`, its `mean`, and `difference_statistics` from the leader.
    `tied` marks those that rank lower and are not clearly behind. The leader was picked for its score, so that test
    allows for every pair of entrants.
    """
    entrants = scores.groupby("entrant").agg(contest=("contest", "first"), mean=("score", "mean"))
    contests = entrants["contest"]
    criterion = entrants["mean"] if by is None else scores.groupby("entrant")["criterion"].mean()
    ranked_by = by or metric
    merits = direction(ranked_by) * _as_displayed(criterion, ranked_by)
    entrants["rank"] = merits.groupby(contests).rank(method="min", ascending=False)
    leaders = (direction(ranked_by) * criterion).groupby(contests).idxmax()
    entrants = entrants.join(differences_from(scores, leaders))

    size = contests.groupby(contests).transform("size")
    pair_count = size * (size - 1) / 2
    # A leader that another metric chose can itself be clearly behind.
    is_worse = direction(metric) * entrants["difference"] < 0
    is_behind = is_worse & are_clear(entrants["p_value"], contests, pair_count)
    return entrants.assign(tied=(entrants["rank"] > 1) & entrants["p_value"].notna() & ~is_behind)


def differences_from(scores: pd.DataFrame, references: pd.Series) -> pd.DataFrame:
    """Return each entrant's `difference_statistics` from the one of `references` that is in its contest."""
    is_reference = scores["entrant"].isin(references)
    reference_scores = scores.loc[is_reference, ["contest", "seed", "score"]]
    pairs = scores[~is_reference].merge(reference_scores, on=["contest", "seed"], suffixes=("", "_of_reference"))
    pairs["difference"] = pairs["score"] - pairs["score_of_reference"]
    return difference_statistics(pairs, ["entrant"]).set_index("entrant")


def with_best_marked(cells: pd.DataFrame, trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Add to `mean_cells` who is `best`, and who is `tied` with it by its `p_value`, on `paired_seeds` that all have.

    A method with too few seeds takes no part, and nor does the oracle. A score at chance is neither best nor tied.
    """
    entrants = cells.loc[cells["method"] != ORACLE, [*CELL, *CONTEST, "seeds", "planned_seeds"]]
    entrants = entrants.assign(needed=needed_seeds(entrants), entrant=entrants.index)
    entrants = entrants[entrants["seeds"] >= entrants["needed"]]
    entrants = entrants.assign(contest=entrants.groupby([*CONTEST, "epsilon"], dropna=False).ngroup())
    scores = seed_scores(trials, metric).dropna(subset="score")
    scores = scores.merge(entrants[[*CELL, "entrant", "contest", "seeds", "needed"]], on=CELL)
    scores = _on_shared_seeds(scores)

    places = standings(scores, metric).reindex(cells.index)
    is_best = (places["rank"] == 1) & ~cells["at_chance"]
    contest_has_best = places["contest"].isin(places.loc[is_best, "contest"])
    is_close = places["tied"].isin([True]) & ~cells["at_chance"]
    return cells.assign(
        best=is_best,
        tied=contest_has_best & is_close,
        p_value=places["p_value"].astype(float),
        paired_seeds=scores.groupby("entrant").size().reindex(cells.index, fill_value=0),
    )


def marks_note(cells: pd.DataFrame) -> str:
    """Say what the marks of `with_best_marked` mean."""
    compared = cells.loc[cells["paired_seeds"] > 0, [*CONTEST, "epsilon", "at_chance", "paired_seeds"]]
    sentences = []
    if cells["best"].any():
        sentences += _bold_sentences(cells, compared)
    if compared["at_chance"].any():
        sentences.append("A score that is not clearly above chance is never marked, and nor are those that it leads.")
    recipes = [label for label in cells["recipe_label"].unique() if label]
    if recipes:
        sentences.append(f"Methods are compared only with the same model and training ({listed(recipes)}).")
    return " ".join(sentences)


def _as_displayed(means: pd.Series, metric: str) -> pd.Series:
    """Round means as a table does, so that those which read the same share a rank."""
    return (100 * means).round(1) if is_share(metric) else means.round(9)


def _on_shared_seeds(scores: pd.DataFrame) -> pd.DataFrame:
    """Keep each contest's scores on the seeds that all in it have. While those are too few, the least complete go."""
    while True:
        entrant_count = scores.groupby("contest")["entrant"].transform("nunique")
        is_shared = scores.groupby(["contest", "seed"])["entrant"].transform("size") == entrant_count
        shares_too_few = is_shared.groupby(scores["entrant"]).transform("sum") < scores["needed"]
        if not shares_too_few.any():
            return scores[is_shared & (entrant_count > 1)]
        is_least_complete = scores["seeds"] == scores.groupby("contest")["seeds"].transform("min")
        scores = scores[~(shares_too_few & is_least_complete)]


def _bold_sentences(cells: pd.DataFrame, compared: pd.DataFrame) -> list[str]:
    """Say what bold and underlined mean, and which cells are not compared.

    With one seed, say only that bold is the best and is not tested.
    """
    if compared["paired_seeds"].max() == 1:
        return ["Bold is the best, which one seed cannot test."]
    has_gap = cells["gap"] != ""
    bold = "Bold is the best mean"
    if has_gap.any() or (compared["paired_seeds"] != cells["planned_seeds"].max()).any():
        bold += f" on the {range_text(compared['paired_seeds'])} seeds that the compared methods share"
    underlined = "underlined are those that a paired t-test cannot tell from it at the 5% level"
    if compared.groupby([*CONTEST, "epsilon"], dropna=False).size().max() > 2:
        underlined += ", allowing for the number of methods"
    sentences = [f"{bold}, and {underlined}."]
    if ((cells["seeds"] > 0) & has_gap & (cells["paired_seeds"] == 0)).any():
        sentences.append("A cell that shares fewer than two seeds with the rest is not compared.")
    return sentences
