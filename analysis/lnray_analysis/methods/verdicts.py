"""Judge what each contest among methods shows. The report's findings list these, and its advice counts them."""

from operator import itemgetter
from typing import Literal, NamedTuple

import pandas as pd

from lnray_analysis.methods.best_method import differences_from
from lnray_analysis.methods.ranked_levels import Limits, counting_cells, is_past_limit
from lnray_analysis.methods.ranks import Ranking
from lnray_analysis.results.grouping import grouped_rows, groups, records
from lnray_analysis.results.schema import BASELINE, CONTEST, SETTING, Row, direction
from lnray_analysis.statistics.seeds import are_clear


class Verdict(NamedTuple):
    """The methods of one dataset, noise and recipe. `obstacle` says why none is ranked, and is "" if some are.

    `ranked` has their rows of `method_ranks`, the best first. `gains` has, by label, the difference of each from the
    baseline on those same trials, and whether that is clearly `better` or `worse`. Where no baseline is ranked,
    `has_clear_lead` says whether the first is clearly ahead of all the others.
    """

    dataset: str
    noise: str
    recipe: str
    ranked: list[Row]
    unranked: list[str]
    gains: dict[str, Row]
    has_clear_lead: bool
    obstacle: str

    @property
    def best(self) -> list[str]:
        """The labels of the methods that share the first rank."""
        return [row["method_label"] for row in self.ranked if row["rank"] == 1]

    @property
    def seeds(self) -> int:
        """The number of seeds that the ranked methods share, or 0 if none is ranked."""
        return self.ranked[0]["seeds"] if self.ranked else 0

    def clearly(self, outcome: Literal["better", "worse"]) -> list[str]:
        """List the methods that are clearly "better" or "worse" than the baseline, in the order of their ranks."""
        return [method for method, gain in self.gains.items() if gain[outcome]]


def verdicts(cells: pd.DataFrame, ranking: Ranking, limits: Limits, metric: str) -> list[Verdict]:
    """Judge each contest of `cells` by its `ranking`. "Clearly" allows for all the comparisons that they make."""
    cells = cells[cells.groupby(SETTING)["curve_id"].transform("nunique") > 1]
    ranked = ranking.table.dropna(subset="rank")
    rows_by_contest = grouped_rows(records(ranked), itemgetter(*CONTEST))
    gains = _gains(ranked, ranking.scores, metric)
    clear_leads = _clear_leads(ranked)

    all_verdicts = []
    for contest, planned in groups(cells, CONTEST):
        dataset, noise, recipe = contest
        rows = rows_by_contest.get(contest, [])
        labels = [row["method_label"] for row in rows]
        verdict = Verdict(
            dataset=dataset,
            noise=noise,
            recipe=recipe,
            ranked=rows,
            unranked=[label for label in planned["method_label"].unique() if label not in labels],
            gains={row["method_label"]: gains[row["curve_id"]] for row in rows if row["curve_id"] in gains},
            has_clear_lead=contest in clear_leads,
            obstacle="" if rows else _obstacle(planned, limits),
        )
        all_verdicts.append(verdict)
    return all_verdicts


def _gains(ranked: pd.DataFrame, scores: pd.DataFrame, metric: str) -> dict[str, Row]:
    """Return each method's difference from its contest's best baseline, by the id of its curve."""
    is_baseline = ranked["method"] == BASELINE
    baselines = ranked[is_baseline].drop_duplicates(CONTEST)["curve_id"]
    gains = differences_from(scores, baselines)
    gains = gains[~gains.index.isin(ranked.loc[is_baseline, "curve_id"])]
    is_clear = _are_clear_together(gains["p_value"])
    is_ahead = direction(metric) * gains["difference"] > 0
    return gains.assign(better=is_clear & is_ahead, worse=is_clear & ~is_ahead).to_dict("index")


def _clear_leads(ranked: pd.DataFrame) -> set[tuple[str, ...]]:
    """Find the contests whose first is clearly ahead of all the others."""
    rivals = ranked.dropna(subset="p_value")
    is_level = rivals["tied"] | (rivals["rank"] == 1)
    p_values = rivals["p_value"].mask(is_level, 1)
    of_closest_rival = p_values.groupby([rivals[name] for name in CONTEST]).max()
    return set(of_closest_rival.index[_are_clear_together(of_closest_rival)])


def _are_clear_together(p_values: pd.Series) -> pd.Series:
    """Mark the `p_values` that stay significant when all of them are one family of tests."""
    one_family = pd.Series(0, p_values.index)
    return are_clear(p_values, one_family, sizes=pd.Series(len(p_values), p_values.index))


def _obstacle(planned: pd.DataFrame, limits: Limits) -> str:
    """Say why the contest that has these `planned` cells ranks no method."""
    if planned["curve_id"].nunique() == 1:
        return "no other method has this model and training"
    noisy = planned[planned["epsilon"] != 0]
    if not noisy.empty and is_past_limit(noisy, limits).all():
        return "most labels mislead at every noisy rate"
    if counting_cells(planned, limits).empty:
        return "no method is clearly above chance"
    return "too incomplete"
