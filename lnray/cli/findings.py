"""What a finished run prints of its results."""

import pandas as pd

MAX_CURVES = 60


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
