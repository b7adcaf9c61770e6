"""Work out the numbers of a comparison. `planned` always has the `mean_cells` of the labelled `trials`."""

from collections import Counter

import pandas as pd

from lnray_analysis.methods.best_method import with_best_marked
from lnray_analysis.methods.differences import as_cells, differences_by_level
from lnray_analysis.results.completeness import CAUSES, CELL
from lnray_analysis.results.schema import BASELINE, HELP, LABELS, ORACLE
from lnray_analysis.statistics.seeds import SIGNIFICANCE
from lnray_output.text import counted

_COLUMNS = [
    *(*LABELS, "dataset", "noise", "method", *HELP, "chosen_by", "at_chance", "epsilon", "realized_epsilon"),
    *("mean", "low", "high", "std", "seeds", "planned_seeds", *CAUSES, "gap", "draws", "chosen"),
    *("best", "tied", "p_value", "paired_seeds", "margin", "recipe_label"),
]


def comparison_cells(planned: pd.DataFrame, trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the cells of a comparison of means, with the best method of each contest marked."""
    cells = _with_rates_and_draws(with_best_marked(planned, trials, metric), trials, metric)
    return cells.assign(method_label=_without_lone_baseline(cells))[_COLUMNS]


def difference_cells(planned: pd.DataFrame, trials: pd.DataFrame, pairs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the cells of a comparison whose `mean` is each method's difference from its baseline in `pairs`.

    `best` marks a difference with p < 0.05, unless both scores are `at_chance`.
    """
    cells = differences_by_level(trials, planned, pairs, metric)
    cells = cells[cells["method"] != ORACLE].merge(planned[[*CELL, *CAUSES, "at_chance"]], on=CELL)
    baselines = planned[[*CELL, "at_chance"]]
    baselines = baselines.rename(columns={"curve_id": "baseline_id", "at_chance": "baseline_at_chance"})
    cells = cells.merge(baselines, on=["baseline_id", "epsilon"])
    cells["at_chance"] &= cells["baseline_at_chance"]

    is_clear = (cells["p_value"] < SIGNIFICANCE) & ~cells["at_chance"]
    cells = as_cells(cells).assign(best=is_clear, tied=False, paired_seeds=cells["seeds"])
    cells["method_label"] = _with_baseline_if_ambiguous(cells)
    cells = _with_rates_and_draws(cells, trials, metric)
    return cells[[*_COLUMNS, "baseline_label", "baseline_gap", "recipe_difference"]]


def _with_rates_and_draws(cells: pd.DataFrame, trials: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Add each cell's `realized_epsilon`, its number of `draws`, and the options that its seeds have `chosen`."""
    trials = trials.loc[trials[metric].notna(), [*CELL, "realized_epsilon", "candidates", "chosen"]]
    by_cell = trials.groupby(CELL, sort=False, dropna=False)
    facts = by_cell.agg(realized_epsilon=("realized_epsilon", "mean"), draws=("candidates", "min"))
    chosen_by_cell: list[list[str]] = [[] for _ in range(by_cell.ngroups)]
    for cell, chosen in zip(by_cell.ngroup().tolist(), trials["chosen"].tolist(), strict=True):
        chosen_by_cell[cell].append(chosen if isinstance(chosen, str) and chosen else "defaults")
    facts["chosen"] = [_chosen_options_text(names) for names in chosen_by_cell]
    return cells.merge(facts.reset_index(), how="left", on=CELL)


def _chosen_options_text(names: list[str]) -> str:
    """Count the options that the seeds chose, as in "q=0.4 (2 seeds); q=0.7 (1 seed)"."""
    if len(set(names)) == 1:
        return names[0]
    return "; ".join(f"{name} ({counted(count, 'seed')})" for name, count in Counter(names).most_common())


def _with_baseline_if_ambiguous(cells: pd.DataFrame) -> pd.Series:
    """Return the methods' labels, which become "gce − ce, lr=0.1" where a table has several baselines."""
    has_several = cells.groupby(["dataset_label", "recipe_label"])["baseline_label"].transform("nunique") > 1
    labels = cells["method_label"].astype(str)
    return labels.mask(has_several, labels + " − " + cells["baseline_label"].astype(str))


def _without_lone_baseline(cells: pd.DataFrame) -> pd.Series:
    """Return the methods' labels. Where only models are compared, "ce, Trees" becomes "Trees"."""
    labels = cells["method_label"]
    prefix = f"{BASELINE}, "
    has_only_baseline = labels.str.startswith(prefix).groupby(cells["dataset_label"]).transform("all")
    return labels.mask(has_only_baseline, labels.str.removeprefix(prefix))
