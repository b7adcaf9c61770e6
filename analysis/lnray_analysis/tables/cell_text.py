"""Write one cell of a table: "74.0 ± 2.5", or with two seeds of five "74.0 (73.0, 75.0) [2/5 seeds]".

In every table, ± is half of the 95% interval, unless standard deviations were asked for. The caption says which.
"""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from lnray_analysis.render.phrases import range_text
from lnray_analysis.render.table import Entry
from lnray_analysis.results.completeness import CAUSES
from lnray_output.text import counted

# The columns that a cell's entry is written from. Only a table of differences shows the last three.
ENTRY_COLUMNS = (
    *("mean", "std", "margin", "low", "high", "best", "tied", "seeds", "planned_seeds", "paired_seeds", "gap", *CAUSES),
    *("p_value", "baseline_label", "baseline_gap"),
)

_ROUNDING = 1e-9
# What stands in a cell without a mean. Of several causes, the first is named.
_ABSENCES = {
    "failed": "failed",
    "lost_history": "history lost",
    "unfinished": "unfinished",
    "before_detection": "not scored",
}


def cell_entry(
    cell: Any, number_text: Callable[[float], str], margin_text: str, usual_seeds: int, deviation: bool
) -> Entry:
    """Return the entry for one of `mean_cells`. It counts its seeds if it has a gap, or fewer than the `usual_seeds`.

    Two seeds show their values in place of a margin, and an interval that was cut off at 0 or 1 shows its ends. With
    `deviation`, the `margin_text` is the standard deviation, which any two seeds have.
    """
    seeds = cell["seeds"]
    mean = number_text(cell["mean"]) if seeds else _absence(cell)
    margin = ""
    notes = []
    if deviation:
        margin = margin_text if seeds > 1 else ""
    elif seeds == 2:
        notes.append(f"({number_text(cell['low'])}, {number_text(cell['high'])})")
    elif seeds > 2 and _is_cut_off(cell):
        notes.append(f"({number_text(cell['low'])} to {number_text(cell['high'])})")
    elif seeds > 2:
        margin = margin_text
    shortfalls = _shortfalls(cell, usual_seeds)
    if shortfalls:
        notes.append(f"[{', '.join(shortfalls)}]")
    return Entry(mean, margin, cell["best"], cell["tied"], " ".join(notes))


def _is_cut_off(cell: Any) -> bool:
    """Tell whether a cell's interval is narrower than its mean ± its margin, so that ± would misstate it."""
    return cell["high"] - cell["low"] < 2 * cell["margin"] - _ROUNDING


def _shortfalls(cell: Any, usual_seeds: int) -> list[str]:
    """Say what a cell rests on, if that is less than usual. A difference says so when it is its baseline that lacks."""
    seeds = cell["seeds"]
    shortfalls = []
    lacks_trials = cell["gap"] != "" and any(cell[cause] for cause in CAUSES)
    has_all_seeds = seeds == cell["planned_seeds"]
    if lacks_trials or (cell["gap"] and not has_all_seeds):
        shortfalls.append(f"{seeds}/{counted(cell['planned_seeds'], 'seed')}")
    elif seeds < usual_seeds:
        shortfalls.append(counted(seeds, "seed"))
    if lacks_trials and has_all_seeds:
        shortfalls.append("fewer draws")
    if cell.get("baseline_gap"):
        shortfalls.append(f"{cell['baseline_label']} is incomplete")
    if (cell["best"] or cell["tied"]) and cell["paired_seeds"] < seeds:
        shortfalls.append(f"compared on {cell['paired_seeds']}")
    return shortfalls


def uncertainty_note(cells: pd.DataFrame, deviation: bool = False) -> str:
    """Say what the entries of these cells show, such as "mean ± 95% interval over 3 to 5 seeds".

    If no cell has a seed, say "no results".
    """
    seeds = cells.loc[cells["seeds"] > 0, "seeds"]
    if seeds.empty:
        return "no results"
    if seeds.max() == 1:
        return "one seed, so no interval"
    if deviation:
        return f"mean ± standard deviation over {range_text(seeds)} seeds"
    if seeds.max() == 2:
        return f"mean of {range_text(seeds)} seeds, with both values in brackets"
    note = f"mean ± 95% interval over {range_text(seeds)} seeds"
    if (seeds == 2).any():
        note += ", or for two seeds both values"
    return note


def p_text(p_value: float) -> str:
    """Write a p so that it never reads smaller than it is, and so that a significant one never reads 0.050."""
    if p_value < 0.001:
        return "p < 0.001"
    if 0.049 < p_value < 0.05:
        return "p < 0.05"
    return f"p = {rounded_up(p_value, 3)}"


def rounded_up(p_value: float, digits: int) -> str:
    """Write a p with this many digits, never as less than it is and never as 0."""
    steps = math.ceil(round(p_value * 10**digits, 9))
    return f"{max(steps, 1) / 10**digits:.{digits}f}"


def _absence(cell: Any) -> str:
    """Say why a cell has no mean. A difference can lack one although its own trials have all finished."""
    for cause, words in _ABSENCES.items():
        if cell.get(cause):
            return words
    return "unpaired"
