"""One colour and marker for each noise type and method, in every figure.

The colours come from the schemes of Okabe and Ito and of Paul Tol, which were designed for colour-blind readers. No
scheme keeps a dozen colours apart for everyone, so each name has a marker of its own too.
"""

import zlib
from collections import Counter
from typing import Any

import matplotlib
import numpy as np
import pandas as pd

Style = dict[str, Any]

NOISES = {
    "uniform": ("#000000", "o"),
    "class": ("#0072B2", "s"),
    "feature": ("#332288", "h"),
    "uniform_x": ("#56B4E9", "X"),
    "resampling": ("#009E73", "^"),
    "inverse_resampling": ("#CC79A7", "v"),
    "gap_min": ("#E69F00", "<"),
    "gap_max": ("#D55E00", ">"),
    "matrix": ("#999933", "P"),
    "part_dependent": ("#888888", "p"),
    "labels": ("#882255", "*"),
}
METHODS = {
    "ce": ("#000000", "o"),
    "cl_argmax": ("#88CCEE", "<"),
    "cl_both": ("#44AA99", ">"),
    "cl_pbc": ("#33BBEE", "p"),
    "cl_pbnr": ("#332288", "h"),
    "cl_conf_joint": ("#0077BB", "s"),
    "mixup": ("#117733", "^"),
    "sce": ("#DDAA33", "v"),
    "coteaching": ("#CC3311", "X"),
    "gce": ("#999933", "P"),
    "nce_rce": ("#AA4499", "d"),
    "elr": ("#EE7733", "8"),
    "forward": ("#882255", "H"),
    "bayes": ("#999999", "."),
}
CLASS_COLOURS = (
    *("#332288", "#88CCEE", "#44AA99", "#117733", "#999933"),
    *("#DDCC77", "#CC6677", "#882255", "#AA4499", "#777777"),
)
MARKERS = ("o", "s", "^", "v", "P", "X", "<", ">", "p", "h", "d")
_OTHERS = ("#EE3377", "#004488", "#997700", "#6699CC", "#994455", "#225555")
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (2.5, 2.5)))


def line_styles(curves: pd.DataFrame, lines: str) -> dict[str, Style]:
    """A style for each label of `lines` ("noise", "method" or "dataset"). Namesakes differ in dashes and markers."""
    named = curves.drop_duplicates(f"{lines}_label")
    if lines == "dataset":
        looks = zip(ordered_colours(len(named)), MARKERS * len(named), strict=False)
        return {
            label: {"color": colour, "marker": marker, "linestyle": "-"}
            for label, (colour, marker) in zip(named["dataset_label"], looks, strict=False)
        }
    styles = {}
    taken: Counter[str] = Counter()
    for name, label in zip(named[lines], named[f"{lines}_label"], strict=True):
        colour, marker = look(name, lines)
        turn = taken[colour]
        taken[colour] += 1
        spare = [other for other in MARKERS if other != marker]
        marker = spare[(turn - 1) % len(spare)] if turn else marker
        styles[label] = {"color": colour, "marker": marker, "linestyle": _DASHES[turn % len(_DASHES)]}
    return styles


def look(name: str, kind: str) -> tuple[str, str]:
    """The colour and marker of a noise type or a method. A user's own gets them from its name."""
    number = zlib.crc32(str(name).encode())
    own = _OTHERS[number % len(_OTHERS)], MARKERS[number % len(MARKERS)]
    return (NOISES if kind == "noise" else METHODS).get(name, own)


def ordered_colours(count: int) -> list[Any]:
    return [tuple(colour) for colour in matplotlib.colormaps["viridis"](np.linspace(0, 0.88, count))]
