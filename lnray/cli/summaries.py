"""The text that commands print."""

import shlex
import textwrap
from typing import Any

import pandas as pd

from lnray.store.launches import Status

MAX_CURVES = 60
MAX_CAUSES = 10


def _counts(counts: dict[str, Any]) -> list[str]:
    parts = ", ".join(f"{counts[key]:,} {key}" for key in ("done", "failed", "missing", "skipped"))
    lines = [f"{counts['name']}: {counts['total']:,} trials: {parts}"]
    lines += [f"  {count:,} skipped: {reason}" for reason, count in counts["skipped_by_reason"].items()]
    return lines + [f"  damaged: {name}; `lnray resume` runs its trials again" for name in counts["damaged"]]


def status(found: Status, tracebacks: int) -> str:
    """The counts, then the commonest causes of failure, the first few with the end of a traceback."""
    counts = found.counts()
    lines, causes = _counts(counts), list(counts["failed_by_cause"].items())
    for position, (cause, count) in enumerate(causes[:MAX_CAUSES]):
        first = found.failures[found.failures["cause"] == cause].iloc[0]
        lines.append(f"  {count:,} failed: {cause}")
        lines.append(
            f"    such as {first.dataset}, {first.noise}, ε = {first.epsilon:g}, {first.method}, seed {first.seed}"
        )
        if position < tracebacks and not first.traceback.rstrip().rpartition("\n")[2].startswith("lnray."):
            lines.append(textwrap.indent("\n".join(first.traceback.rstrip().splitlines()[-8:]), "    | "))
    if len(causes) > MAX_CAUSES:
        lines.append(f"  and {len(causes) - MAX_CAUSES:,} more causes, which --json lists")
    return "\n".join(lines)


def next_step(found: Status, out: str) -> str:
    return f"Next: lnray {'resume' if found.done < found.total else 'report'} {shlex.quote(out)}"


def dry_run(counts: dict[str, Any]) -> str:
    lines = _counts(counts)
    lines.append("  by method: " + ", ".join(f"{name} {count:,}" for name, count in counts["by_method"].items()))
    for kind in counts["resources"]:
        shared = kind["cross_validation_packs"]
        line = f"  resources {kind['request']}: {kind['trials']:,} trials in {kind['packs']:,} packs"
        lines.append(line + f", after {shared:,} packs of cross-validation" * bool(shared))
    if counts["search"]:
        lines.append("  A search adds rounds to these as it goes.")
    return "\n".join([*lines, "  Default resources and pack sizes are those for this machine."])


def tipping_points(results: pd.DataFrame, metric: str) -> str:
    """One line for each curve, worded as in the report. What all curves share is said once."""
    import lnray_analysis
    from lnray_analysis.labels import TOLD_NOTE
    from lnray_analysis.tipping import crossing_text

    if results[metric].isna().all():
        return ""
    curves = lnray_analysis.tipping_points(results, metric)
    labels = {axis: curves[f"{axis}_label"] for axis in ("dataset", "noise", "method")}
    table = pd.DataFrame({axis: names for axis, names in labels.items() if axis == "noise" or names.nunique() > 1})
    table["tipping point"] = curves.apply(crossing_text, axis=1, prefix="tipping")
    table["theory"] = curves["theory"].map(lambda value: "–" if pd.isna(value) else f"{value:.2f}")
    table["tolerance"] = curves.apply(crossing_text, axis=1, prefix="tolerance")
    notes = [note.split("; ") for note in curves["note"]]
    common = [note for note in notes[0] if note and all(note in own for own in notes)]
    table[""] = ["; ".join(note for note in own if note not in common) for own in notes]
    rows = [list(table.columns), *table.head(MAX_CURVES).to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(table) > MAX_CURVES:
        lines.append(f"and {len(table) - MAX_CURVES:,} more curves, which the report lists")
    lines += [f"Note: {note}." for note in common]
    if "method" in table and curves["told_noise"].any():
        lines.append(TOLD_NOTE)
    heading = f"The ε at which {metric} has halved (tipping point) and lost 5% (tolerance), with 95% intervals:"
    return "\n".join(["", heading, "", *lines, "", ""])
