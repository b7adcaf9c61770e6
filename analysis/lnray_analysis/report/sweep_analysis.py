"""Hold a sweep's tables, and work out once each estimate that several parts of the report share."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from lnray_analysis.methods.differences import averaged_differences
from lnray_analysis.methods.ranked_levels import Limits, counting_cells, ranking_limits
from lnray_analysis.methods.ranks import Ranking, ranking
from lnray_analysis.methods.verdicts import Verdict, verdicts
from lnray_analysis.reference.published import published_differences
from lnray_analysis.reference.real_labels import real_label_matches
from lnray_analysis.results.cautions import rule_note
from lnray_analysis.results.completeness import CELL, CURVE
from lnray_analysis.results.grouping import is_among
from lnray_analysis.results.histories import returned_history
from lnray_analysis.results.schema import BASELINE, CONTEST, HELP, IMBALANCED, LABELS, ORACLE, SETTING
from lnray_analysis.results.specifications import is_control
from lnray_analysis.statistics.class_counts import add_minority_recall
from lnray_analysis.statistics.means import mean_cells
from lnray_analysis.tipping.estimates import tipping_table


@dataclass
class SweepAnalysis:
    """The tables of one results folder, and estimates of one `metric` that are made when they are first needed.

    `results` are at the epochs that the report's rule chose. They and those `at_last_epoch` are labelled.
    """

    results: pd.DataFrame
    at_last_epoch: pd.DataFrame
    history: pd.DataFrame
    matrices: pd.DataFrame
    points: pd.DataFrame
    metric: str
    deviation: bool = False
    """Whether the tables for a paper give standard deviations, and not intervals."""

    @cached_property
    def tipping(self) -> pd.DataFrame:
        """The table of `tipping_points`."""
        return tipping_table(self.results, self.cells, self.metric)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The mean of each curve at each planned ε."""
        return mean_cells(self.results, self.metric)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each curve, also for those without a result."""
        return pd.concat([self.cells[CURVE], self.results[CURVE]]).drop_duplicates("curve_id")

    @property
    def x_name(self) -> str:
        """What the page's plots call ε. Under symmetric noise, some of the labels that are drawn again stay right."""
        return "noise level ε" if (self.curves["noise"] == "symmetric").any() else "share of wrong training labels, ε"

    @cached_property
    def rule(self) -> str:
        """The `rule_note`, which says at which epochs and draws the results are."""
        return rule_note(self.results)

    @cached_property
    def limits(self) -> Limits:
        """For each dataset and noise, the ε below which methods are ranked."""
        return ranking_limits(self.results, self.metric, self.tipping)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each method minus the baseline, averaged over the rates that rank methods."""
        counting = counting_cells(self.cells, self.limits)
        return averaged_differences(self.results.merge(counting[CELL]), counting, self.metric, BASELINE)

    @cached_property
    def ranking(self) -> Ranking:
        """The ranks of all methods, also of those that had help."""
        return ranking(self.results, self.cells, self.limits, self.metric)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """What each contest shows. A method that had help takes part only if no contest is left without it."""
        trained = self.cells[self.cells["method"] != ORACLE]
        had_help = trained[HELP].any(axis=1)
        unhelped_ids = trained["curve_id"].mask(had_help)
        unhelped_count = unhelped_ids.groupby([trained[name] for name in CONTEST]).transform("nunique")
        usable = trained[~had_help | (unhelped_count < 2)]
        if len(usable) == len(trained):
            usable_ranking = self.ranking
        else:
            usable_ranking = ranking(self.results, usable, self.limits, self.metric)
        return verdicts(usable, usable_ranking, self.limits, self.metric)

    @cached_property
    def learning_history(self) -> pd.DataFrame:
        """The rows of the history that learning curves may show."""
        return returned_history(self.at_last_epoch, self.history)

    @cached_property
    def real_labels(self) -> pd.DataFrame:
        """The table of `real_label_matches`."""
        if self.results["epsilon"].notna().all():
            return pd.DataFrame(columns=["curve_id"])
        return real_label_matches(self.results, self.metric, matrices=self.matrices)

    @cached_property
    def published(self) -> pd.DataFrame:
        """The table of `published_differences`."""
        if "clean_accuracy" not in self.results:
            return pd.DataFrame()
        return published_differences(self.at_last_epoch, self.history)

    @cached_property
    def control_ids(self) -> set[str]:
        """The curves whose noise is a control for another shape."""
        curves = self.results.drop_duplicates("curve_id")
        return {curve_id for curve_id, spec in curves[["curve_id", "spec"]].to_numpy() if is_control(spec)}

    @cached_property
    def shape_trials(self) -> pd.DataFrame:
        """The trials on which shapes are compared: one method's for each dataset and shape, `ce` if it ran.

        The oracle stands in only for a dataset on which nothing was trained.
        """
        measured = self.results.dropna(subset=self.metric)
        return measured[is_among(measured["curve_id"], _one_curve_for_each_shape(measured))]

    @cached_property
    def imbalanced_trials(self) -> pd.DataFrame:
        """The `shape_trials` on imbalanced classes, with the recall of the rarest class. That is of the last epoch."""
        trials = self.at_last_epoch[is_among(self.at_last_epoch["curve_id"], self.shape_trials["curve_id"])]
        trials = trials[trials.groupby("dataset_label")["imbalance"].transform("mean") >= IMBALANCED]
        if trials.empty or self.matrices.empty:
            return trials.assign(minority_recall=float("nan"), minority_class="")
        return add_minority_recall(trials, self.matrices[is_among(self.matrices["trial_id"], trials["trial_id"])])


def _one_curve_for_each_shape(trials: pd.DataFrame) -> pd.Series:
    """Return for each dataset and shape the id of the baseline's curve, or else that of the method with most shapes."""
    curves = trials[["curve_id", *LABELS, "method"]].drop_duplicates("curve_id")
    is_trained = curves["method"] != ORACLE
    dataset_is_trained = is_trained.groupby(curves["dataset_label"]).transform("any")
    curves = curves[is_trained | ~dataset_is_trained]

    by_method = curves.groupby(["dataset_label", "method_label"], sort=False)
    curves = curves.assign(
        is_baseline=by_method["method"].transform("first") == BASELINE,
        shapes=by_method["noise_label"].transform("size"),
        place=by_method.ngroup(),
    )
    preferred_first = curves.sort_values(["is_baseline", "shapes", "place"], ascending=[False, False, True])
    return preferred_first.drop_duplicates(SETTING)["curve_id"]
