"""Give a results table its label columns, and sort it as tables and legends list its curves."""

import re
from typing import Any

import numpy as np
import pandas as pd

from lnray_analysis.results.checking import checked
from lnray_analysis.results.curve_names import curve_names
from lnray_analysis.results.grouping import records
from lnray_analysis.results.schema import GRID, LABELS

# The mark that follows a method's name for each kind of `HELP`, and what the mark says of the method.
HELP_MARKS = {"told_noise": "†", "outside_knowledge": "‡"}
MARK_MEANINGS = {
    "†": "is told the true noise, which a practitioner would not know",
    "‡": "has outside knowledge that its model lacks, such as a pretrained network's features",
}
NOISE_ORDER = (
    *("uniform", "symmetric", "class", "feature", "uniform_x", "resampling", "inverse_resampling", "gap_min"),
    *("gap_max", "matrix", "part_dependent", "pmd", "bad_label", "labels"),
)
METHOD_ORDER = (
    *("ce", "cl_argmax", "cl_both", "cl_pbc", "cl_pbnr", "cl_conf_joint", "mixup", "sce", "coteaching"),
    *("gce", "nce_rce", "anl_ce", "elr", "jocor", "sop", "dividemix", "promix", "aum", "relabel", "forward", "bayes"),
)

_SORT_COLUMNS = ["dataset_label", "noise", "noise_label", "method", "method_label", "epsilon", "seed"]
_FIXED_ORDERS = {"noise": NOISE_ORDER, "method": METHOD_ORDER}


def label_curves(results: pd.DataFrame) -> pd.DataFrame:
    """Add `dataset_label`, `noise_label` and `method_label`, which together tell all curves apart.

    A label is a title or a name, followed by the options that tell it from its namesakes. Labels that are already
    there and tell the curves apart are kept, so a subset keeps its names, and you can write your own.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.

    Returns
    -------
    DataFrame
        The same trials with their labels, in the order of tables and legends. No draw or epoch is chosen yet.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import label_curves
    >>> specs = ['{"method": {"q": 0.4}}', '{"method": {"q": 0.7}}']
    >>> results = pd.DataFrame({"curve_id": ["a", "b"], "method": "gce", "spec": specs, "epsilon": 0.2, "seed": 0})
    >>> label_curves(results)["method_label"].tolist()
    ['gce, q=0.4', 'gce, q=0.7']
    """
    curves = labelled(results).drop_duplicates("curve_id").set_index("curve_id")
    every_draw = checked(results, all_draws=True).drop(columns=LABELS, errors="ignore")
    labels = {label: every_draw["curve_id"].map(curves[label]) for label in LABELS}
    return in_order(every_draw.assign(**labels))


def labelled(results: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    """Return the `checked` results with their labels, in the order in which tables and legends list them."""
    results = checked(results, *metrics)
    if _has_labels(results):
        return in_order(results)

    results = results.drop(columns=LABELS, errors="ignore")
    return in_order(results.assign(**fresh_labels(results)))


def fresh_labels(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Name the curves of these trials or cells, whatever labels they have. Return a column for each of the `LABELS`."""
    # Of two launches of one curve, the later has the titles that its author wants.
    curves = rows.drop_duplicates("curve_id", keep="last").sort_values("curve_id")
    names = curve_names(records(curves[["curve_id", *GRID, "spec", "titles"]]))
    for column, mark in HELP_MARKS.items():
        for curve_id in set(rows.loc[rows[column], "curve_id"]):
            names["method_label"][curve_id] += f" {mark}"
    return {label: rows["curve_id"].map(names[label]) for label in LABELS}


def help_note(labels: list[str] | pd.Series) -> str:
    """Explain the marks that these labels have, or return "" if they have none."""
    characters = set("".join(pd.Series(labels).unique()))
    return " ".join(f"{mark} marks a method that {text}." for mark, text in MARK_MEANINGS.items() if mark in characters)


def without_spread(noise_label: str, spread: float) -> str:
    """Remove the spread from a noise's label: "class s=2" becomes "class"."""
    return noise_label.replace(f" s={spread:g}", "", 1)


def in_order(table: pd.DataFrame) -> pd.DataFrame:
    """Sort a labelled table by dataset, noise, method, ε and seed, as far as it has those columns."""
    keys = [_sort_key(table[name]) for name in _SORT_COLUMNS if name in table]
    order = np.lexsort(keys[::-1])  # NumPy sorts by the last key first
    if not np.array_equal(order, np.arange(len(order))):
        table = table.iloc[order]
    return table.reset_index(drop=True)


def _has_labels(results: pd.DataFrame) -> bool:
    """Tell whether each curve already has one set of labels, which no other curve has."""
    if not set(LABELS) <= set(results) or results[LABELS].isna().any(axis=None):
        return False
    curves = results[["curve_id", *LABELS]].drop_duplicates()
    return curves["curve_id"].is_unique and not curves.duplicated(LABELS).any()


def _sort_key(column: pd.Series) -> np.ndarray:
    """Return a number for each row, by which it is sorted. Users' noises and methods follow the built-in ones."""
    if column.name in ("epsilon", "seed"):
        return column.to_numpy(float, na_value=np.nan)
    codes, names = pd.factorize(column, use_na_sentinel=False)
    ordered_names = _FIXED_ORDERS.get(str(column.name)) or sorted(names, key=natural_key)
    places = {name: place for place, name in enumerate(ordered_names)}
    return np.array([places.get(name, len(ordered_names)) for name in names])[codes]


def natural_key(text: str) -> list[Any]:
    """Return a key under which "s=2" comes before "s=10"."""
    pieces: list[Any] = re.split(r"(\d+(?:\.\d+)?)", text)
    pieces[1::2] = [float(number) for number in pieces[1::2]]  # text and numbers alternate
    return pieces
