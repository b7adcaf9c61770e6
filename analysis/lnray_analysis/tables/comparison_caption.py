"""Word the caption of a comparison: what its table shows, and what it doesn't.

Each function that ends in `_note` returns a sentence or a few, or "" if it has nothing to say.
"""

import pandas as pd

from lnray_analysis.methods.best_method import marks_note
from lnray_analysis.methods.ranked_levels import Limits, is_past_limit
from lnray_analysis.render.phrases import capitalized, join_nonempty, listed, range_text
from lnray_analysis.results.cautions import rule_note, split_note
from lnray_analysis.results.completeness import gap_note
from lnray_analysis.results.curve_names import display_name
from lnray_analysis.results.draws import BEST, is_stopped
from lnray_analysis.results.grouping import groups, records
from lnray_analysis.results.labels import help_note
from lnray_analysis.results.schema import IMBALANCED, ORACLE, PLAIN_ACCURACIES, SETTING, is_share, metric_name
from lnray_analysis.tables.cell_text import uncertainty_note
from lnray_output.text import printable

_DETECTION_NOTES = {
    "detection_ap": "That is the average precision with which a method's suspicion finds the flipped training labels. "
    "A random order gets about the share that flipped.",
    "detection_auroc": "That is how often a method suspects a flipped training label more than a right one. "
    "A random order gets half.",
}


def comparison_caption(
    cells: pd.DataFrame,
    planned: pd.DataFrame,
    trials: pd.DataFrame,
    limits: Limits,
    metric: str,
    against: str | None,
    deviation: bool,
) -> str:
    """Word the caption for these `cells`. `planned` has the `mean_cells` of all `trials`, a baseline's too."""
    sentences = [f"{_subject(cells, trials, metric, against)}: {uncertainty_note(cells, deviation)}."]
    sentences += [_DETECTION_NOTES.get(metric, ""), rule_note(trials), _draws_note(trials)]
    if against:
        sentences.append(_paired_test_note(cells, trials, against))
    else:
        sentences.append(marks_note(cells))
    sentences += [gap_note(planned), help_note(cells["method_label"])]
    sentences += [_chance_note(planned), _imbalance_note(trials, metric)]
    if not cells["at_chance"].all():
        sentences.append(_misleading_labels_note(trials, limits))
    sentences.append(split_note(trials))
    return join_nonempty(" ", sentences)


def unpaired_note(planned: pd.DataFrame, pairs: pd.DataFrame, baseline: str) -> str:
    """Name the methods that a table of differences leaves out, because no baseline among `pairs` is like them.

    Return "" if none is left out.
    """
    planned = planned.drop_duplicates("curve_id")
    others = planned[~_is_baseline(planned, baseline) & (planned["method"] != ORACLE)]
    is_paired = others["curve_id"].isin(pairs["curve_id"])
    paired = others.loc[is_paired, ["dataset_label", "method_label"]].drop_duplicates()
    paired_somewhere = set(paired.itertuples(index=False, name=None))
    dataset_count = planned["dataset_label"].nunique()
    cases = []
    for (dataset, method), unpaired in groups(others[~is_paired], ["dataset_label", "method_label"]):
        case = _on_dataset(method, dataset, dataset_count)
        if (dataset, method) in paired_somewhere:
            case += _under_noises(unpaired)
        cases.append(case)
    if not cases:
        return ""
    reason = f"{printable(baseline)} did not run with the same labels, model and training"
    return f"Left out, since {reason}: {listed(cases)}."


def baseline_name(trials: pd.DataFrame, baseline: str) -> str:
    """Name the baseline in a sentence. It is "early-stopped ce" if validation chose its epoch everywhere."""
    if _is_stopped_everywhere(trials, baseline):
        return f"early-stopped {printable(baseline)}"
    return printable(baseline)


def _is_baseline(rows: pd.DataFrame, baseline: str) -> pd.Series:
    return (rows["method"] == baseline) | (rows["method_label"] == baseline)


def _is_stopped_everywhere(trials: pd.DataFrame, baseline: str) -> bool:
    """Tell whether the baseline has trials, and all of them are read at an epoch that validation chose."""
    baseline_trials = trials[_is_baseline(trials, baseline)]
    return not baseline_trials.empty and bool(is_stopped(baseline_trials).all())


def _on_dataset(name: str, dataset: str, dataset_count: int) -> str:
    """Add the dataset to a name, if there are several."""
    return f"{name} on {dataset}" if dataset_count > 1 else name


def _under_noises(cells: pd.DataFrame) -> str:
    return f" under {' and '.join(cells['noise_label'].unique())}"


def _subject(cells: pd.DataFrame, trials: pd.DataFrame, metric: str, against: str | None) -> str:
    """Say what the numbers are, and name the dataset and the model if all cells share them."""
    text = capitalized(metric_name(metric))
    if against:
        text += f" minus that of {baseline_name(trials, against)}"
    if is_share(metric):
        text += " (percentage points)" if against else " (%)"
    if cells["dataset_label"].nunique() == 1:
        text += f" on {cells['dataset_label'].iloc[0]}"
    curves = records(trials[["curve_id", "model", "titles", "spec"]].drop_duplicates("curve_id"))
    models = {display_name(curve, "model") for curve in curves} - {""}
    if len(models) == 1:
        text += f" with {models.pop()}"
    return text


def _paired_test_note(cells: pd.DataFrame, trials: pd.DataFrame, against: str) -> str:
    """Explain the p-values and the marks of a table of differences, and say where the pairs are not alike."""
    sentences = []
    if cells["p_value"].notna().any():
        sentences.append("p is that of a t-test paired by seed and labels, not corrected for the number of cells.")
        unless = ", unless neither score is clearly above chance" if cells["at_chance"].any() else ""
        sentences.append(f"Bold is a difference with p < 0.05{unless}.")
    if (cells["recipe_label"] != "").any():
        sentences.append(f"Each method stands against the {printable(against)} of the same model and training.")
    is_at_best_epoch = trials["chosen_by"].str.startswith(BEST).any()
    if not _is_stopped_everywhere(trials, against) and not is_at_best_epoch:
        sentences.append(f"{printable(against)} is not stopped early everywhere, which can flatter the others.")
    unlike_methods = list(cells.loc[cells["recipe_difference"] != "", "method_label"].unique())
    if unlike_methods:
        sentences.append(f"The model or the training differs too for {listed(unlike_methods)}.")
    return " ".join(sentences)


def _draws_note(trials: pd.DataFrame) -> str:
    """Say how much each method was tuned. Return "" if none was."""
    is_tuned = trials["draw"].notna() & (trials.groupby("curve_id")["candidates"].transform("max") > 1)
    if not is_tuned.any():
        return ""
    draw_counts = range_text(trials.loc[is_tuned, "candidates"])
    text = f"Each method had {draw_counts} random draws of its options, the first being its defaults"
    untuned = list(trials.loc[~is_tuned, "method_label"].unique())
    if untuned:
        text += f", but these were not tuned: {listed(untuned, len(untuned))}"
    return f"{text}."


def _chance_note(planned: pd.DataFrame) -> str:
    """Name the methods that learnt nothing, even at their lowest noise level."""
    starts = planned[planned["seeds"] > 0].drop_duplicates("curve_id")
    if starts["at_chance"].all():
        return "No method starts clearly above chance."
    dataset_count = starts["dataset_label"].nunique()
    cases = []
    is_affected = starts.groupby(["dataset_label", "method_label"])["at_chance"].transform("any")
    for (dataset, method), of_method in groups(starts[is_affected], ["dataset_label", "method_label"]):
        at_chance = of_method[of_method["at_chance"]]
        case = _on_dataset(method, dataset, dataset_count)
        if len(at_chance) < len(of_method):
            case += _under_noises(at_chance)
        cases.append(case)
    return f"Not clearly above chance even at the lowest noise level: {listed(cases)}." if cases else ""


def _imbalance_note(trials: pd.DataFrame, metric: str) -> str:
    """Warn that plain accuracy can hide the loss of a class. Return "" for another metric, or for balanced classes."""
    if metric not in PLAIN_ACCURACIES:
        return ""
    ratios = trials.groupby("dataset_label", sort=False)["imbalance"].mean()
    cases = []
    for dataset, ratio in ratios[ratios >= IMBALANCED].items():
        where = f" in {dataset}" if len(ratios) > 1 else ""
        cases.append(f"{ratio:.3g} to 1{where}")
    if not cases:
        return ""
    return f"Classes are imbalanced ({listed(cases)}), so accuracy can hide the loss of one: prefer balanced accuracy."


def _misleading_labels_note(trials: pd.DataFrame, limits: Limits) -> str:
    """Name the rates that lie past the limit below which methods are ranked."""
    dataset_count = trials["dataset_label"].nunique()
    levels = trials[[*SETTING, "epsilon"]].drop_duplicates()
    first_levels = levels[is_past_limit(levels, limits)].groupby(SETTING, sort=False, as_index=False).min()
    cases = []
    for dataset, noise, epsilon in first_levels.itertuples(index=False):
        cases.append(f"{_on_dataset(noise, dataset, dataset_count)} from ε = {epsilon:g}")
    return f"Where most labels mislead ({listed(cases, 3)}), fitting them worse can score better." if cases else ""
