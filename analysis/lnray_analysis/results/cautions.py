"""Word what a reader must be told wherever results are shown: in the terminal, in the report and under a table."""

from collections import defaultdict
from operator import itemgetter
from typing import Any

import pandas as pd

from lnray_analysis.render.phrases import capitalized, joined, listed
from lnray_analysis.results.draws import AS_RETURNED, BEST, is_from_history
from lnray_analysis.results.grouping import grouped_rows, records
from lnray_analysis.results.schema import LABELS, Row
from lnray_analysis.results.specifications import options
from lnray_output.text import counted

_WITHOUT_TEST_ROWS = ("digits", "table", "frame", "pair")


def chance_warning(tipping: pd.DataFrame) -> str:
    """Say which curves in the table of `tipping_points` learnt nothing. Return "" if all learnt something."""
    curves = tipping[tipping["at_chance"]]
    if curves.empty:
        return ""
    if len(curves) == len(tipping):
        text = "No curve starts clearly above chance."
    else:
        varying_labels = [name for name in LABELS if tipping[name].nunique() > 1]
        names = [" · ".join(labels) for labels in curves[varying_labels].to_numpy()]
        verb = "does" if len(curves) == 1 else "do"
        text = f"{len(curves):,} of {counted(len(tipping), 'curve')} {verb} not start clearly above chance: "
        text += f"{listed(names, 3)}."
    text += " Even at the lowest noise level, such a model does no better than one that ignores its inputs."
    text += " It gets no tipping point, which doesn't make it robust."
    text += " Check the labels, the inputs, the length of training and the size of the test set."
    if curves["note"].str.contains("imbalanced").any():
        text += " On imbalanced classes, judge by balanced_accuracy."
    return text


def split_note(results: pd.DataFrame) -> str:
    """Say what the intervals of the labelled `results` leave out, if lnray drew one split for all seeds.

    Otherwise return "".
    """
    seeds = results.groupby("curve_id")["seed"].transform("nunique")
    datasets = results.loc[seeds > 1, ["dataset_label", "spec", "variant"]].drop_duplicates("dataset_label")
    is_shared = [_shares_a_drawn_split(spec, variant) for spec, variant in datasets[["spec", "variant"]].to_numpy()]
    if not any(is_shared):
        return ""
    where = ""
    if not all(is_shared):
        where = f" ({listed(list(datasets.loc[is_shared, 'dataset_label']), 3)})"
    return f"All seeds share one split of the data{where}, so the intervals leave out the luck of the split."


def _shares_a_drawn_split(spec: Any, variant: Any) -> bool:
    """Tell whether lnray drew one split for all seeds. `resplit` is also false for data that comes with its split."""
    dataset = options(spec, "dataset")
    if dataset.get("resplit") is not False:
        return False
    takes_subset = any(dataset.get(size) for size in ("train_size", "test_size", "validation_size"))
    lacks_test_rows = dataset.get("name") in _WITHOUT_TEST_ROWS and not dataset.get("test_path")
    # The specification has the value that took effect. Only `variant` shows that the user wrote it.
    was_asked_for = "resplit=false" in str(variant)
    return takes_subset or lacks_test_rows or was_asked_for


def rule_note(rows: pd.DataFrame) -> str:
    """Say which epoch and which draw the labelled `rows` are at, which labels chose them, and who is an exception."""
    curves = rows[["dataset_label", "method_label", "chosen_by"]].drop_duplicates()
    curves = curves[curves["chosen_by"] != ""]
    curves = curves.assign(is_from_history=is_from_history(curves))
    datasets_by_note = defaultdict(list)
    for dataset, methods in grouped_rows(records(curves), itemgetter("dataset_label")).items():
        datasets_by_note[_rule_on_one_dataset(methods)].append(dataset)
    if len(datasets_by_note) == 1:
        (note,) = datasets_by_note
        return capitalized(note)
    return " ".join(f"On {joined(datasets)}: {note}" for note, datasets in datasets_by_note.items())


def _rule_on_one_dataset(methods: list[Row]) -> str:
    """Say by which rule one dataset's epochs and options were chosen, and which methods are exceptions to it."""
    from_history = [method for method in methods if method["is_from_history"]]
    rules = [method["chosen_by"] for method in from_history or methods]
    # A method with nothing to tune follows the same rule with less to choose from, so the longest says it all.
    rule = max(rules, key=len)
    note = rule.replace(AS_RETURNED, "models are read as returned, with no choice of epoch")
    if "chosen" in rule:
        note += ", for each seed"
    exceptions = list(dict.fromkeys(method["method_label"] for method in methods if not method["is_from_history"]))
    if exceptions and from_history:
        verb = "is" if len(exceptions) == 1 else "are"
        note += f", but {joined(exceptions, len(exceptions))} {verb} read as returned, with no choice of epoch"
    if rule.startswith(BEST):
        return f"{note}. That overstates what a practitioner would get."
    return f"{note}."
