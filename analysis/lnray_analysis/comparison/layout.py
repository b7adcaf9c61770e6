"""A comparison's cells as panels of text that are narrow enough for a page or a terminal."""

from collections.abc import Iterator
from itertools import groupby
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from lnray_analysis.frames import groups

# In characters.
_WIDEST = 110
_GAP = 2
_MOST_ROWS = 40
# Stands for the null ε of real labels.
_NO_EPSILON = -1.0


class Entry(NamedTuple):
    """One number as text. `margin` is half the width of its interval, or "" if it has none."""

    mean: str = "–"
    margin: str = ""
    best: bool = False

    def __str__(self) -> str:
        return f"{self.mean} ± {self.margin}" if self.margin else self.mean


class Column(NamedTuple):
    noise: str
    rate: str
    entries: list[Entry]


class Panel(NamedTuple):
    """Some columns of one dataset. `title` names the dataset if there are several."""

    title: str
    methods: list[str]
    columns: list[Column]

    def spans(self) -> list[tuple[str, int]]:
        """Each noise, and how many columns it heads."""
        return [(noise, len(list(same))) for noise, same in groupby(column.noise for column in self.columns)]

    def rows(self) -> Iterator[tuple[str, list[Entry]]]:
        for place, method in enumerate(self.methods):
            yield method, [column.entries[place] for column in self.columns]

    def width(self) -> int:
        """About how many characters wide it is."""
        total = max(map(len, self.methods))
        for noise, same in groupby(self.columns, key=lambda column: column.noise):
            widths = [max(len(column.rate), *(len(str(entry)) for entry in column.entries)) + _GAP for column in same]
            total += max(sum(widths), len(noise) + _GAP)
        return total


def panels(cells: pd.DataFrame, percent: bool) -> list[Panel]:
    found = []
    for dataset, own in groups(cells, "dataset_label"):
        title = dataset if cells["dataset_label"].nunique() > 1 else ""
        methods = list(own["method_label"].unique())
        for start in range(0, len(methods), _MOST_ROWS):
            some = methods[start : start + _MOST_ROWS]
            found += _wrapped(Panel(title, some, _with_one_clean_column(_columns(own, some, percent))))
    return found


def _columns(cells: pd.DataFrame, methods: list[str], percent: bool) -> list[Column]:
    shapes: dict[str, dict[float, dict[str, Any]]] = {}
    for cell in cells.fillna({"epsilon": _NO_EPSILON}).to_dict("records"):
        shapes.setdefault(cell["noise_label"], {}).setdefault(cell["epsilon"], {})[cell["method_label"]] = cell
    columns = []
    for noise, levels in shapes.items():
        for epsilon, level in sorted(levels.items()):
            entries = [_entry(level[method], percent) if method in level else Entry() for method in methods]
            columns.append(Column(noise, _rate(epsilon, list(level.values())), entries))
    return columns


def _rate(epsilon: float, cells: list[Any]) -> str:
    if epsilon != _NO_EPSILON:
        return f"ε = {epsilon:g}"
    wrong = fmean(cell["realized_epsilon"] for cell in cells)
    return "as given" if pd.isna(wrong) else f"{wrong:.0%} wrong"


def _entry(cell: Any, percent: bool) -> Entry:
    mean, margin = cell["mean"], cell["high"] - cell["mean"]
    texts = (f"{100 * mean:.1f}", f"{100 * margin:.1f}") if percent else (f"{mean:.3g}", f"{margin:.2g}")
    return Entry(texts[0].replace("-", "−"), "" if pd.isna(margin) else texts[1], cell["best"])


def _with_one_clean_column(columns: list[Column]) -> list[Column]:
    """At ε = 0 every shape leaves the labels alone. Columns that say the same there are shown once."""
    clean = [column for column in columns if column.rate == "ε = 0"]
    if len(clean) < 2 or any(column.entries != clean[0].entries for column in clean):
        return columns
    return [clean[0]._replace(noise="no noise"), *(column for column in columns if column not in clean)]


def _wrapped(whole: Panel) -> list[Panel]:
    """`whole` in as few panels as fit, of even widths. The rates of one noise stay together if they can."""
    blocks = []
    for _, same in groupby(whole.columns, key=lambda column: column.noise):
        own = list(same)
        blocks += [own] if whole._replace(columns=own).width() <= _WIDEST else [[column] for column in own]

    def packed(widest: int) -> list[Panel]:
        found = [whole._replace(columns=blocks[0])]
        for block in blocks[1:]:
            wider = whole._replace(columns=[*found[-1].columns, *block])
            if wider.width() <= widest:
                found[-1] = wider
            else:
                found.append(whole._replace(columns=block))
        return found

    fewest = len(packed(_WIDEST))
    return next(found for widest in range(_WIDEST // 2, _WIDEST + 1, 5) if len(found := packed(widest)) == fewest)
