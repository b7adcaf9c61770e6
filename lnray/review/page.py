"""The diagnosis as one HTML page that needs no network, and the pictures of an audit as another."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from lnray.diagnosis.audit import UNCHECKED
from lnray.diagnosis.result import Diagnosis
from lnray.review.findings import NEAR_TIPPING, confusions, findings
from lnray.review.source import Source
from lnray_analysis.render.page import render
from lnray_analysis.render.text import printable

SUSPECTS = 30
SHOWN_CLASSES = 40
LARGEST_GRID = 20
SHOWN_CELLS = 12
LONGEST_TEXT = 500


def _render(name: str, **values: Any) -> str:
    return render(__package__, name, {"percent": _percent, "text": _text, "number": "{:,}".format}, values)


def _percent(share: float, digits: int = 1) -> str:
    return "–" if pd.isna(share) else f"{share:.{digits}%}"


def _text(cell: Any, longest: int = LONGEST_TEXT) -> str:
    text = "–" if pd.isna(cell) else f"{cell:.6g}" if isinstance(cell, float) and cell % 1 else str(cell)
    text = printable(" ".join(text.split()))
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _picture(source: Source, row: int) -> str | None:
    return f"data:image/png;base64,{base64.b64encode(source.picture(row)).decode()}" if source.has_pictures else None


def diagnosis_page(diagnosis: Diagnosis, source: Source, warnings: list[str], commands: dict[str, str]) -> str:
    """`commands` are those that the page suggests: "audit", and "run" and "report" if there is a sweep."""
    classes = diagnosis.classes.set_axis(diagnosis.class_names).sort_values("distance_from_tipping", kind="stable")
    return _render(
        "diagnosis.html",
        diagnosis=diagnosis,
        source=source,
        warnings=warnings,
        findings=findings(diagnosis),
        grid=_grid(diagnosis),
        confusions=confusions(diagnosis, 15),
        classes=list(classes.head(SHOWN_CLASSES).itertuples()),
        near_tipping=NEAR_TIPPING,
        suspects=_suspects(diagnosis, source),
        likely_wrong=int((diagnosis.p_wrong > 0.5).sum()),
        notes=[note for note in source.rows.notes if note not in warnings],
        commands=commands,
    )


def _grid(diagnosis: Diagnosis) -> list[list[tuple[float, float]]] | None:
    """The transition matrix, with a shade from 0 to 1 for each flip. None if it is too large to read."""
    joint = diagnosis.joint.to_numpy()
    if len(joint) > LARGEST_GRID:
        return None
    transitions = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
    flips = transitions * (1 - np.eye(len(joint)))
    shades = flips / max(flips.max(), 0.1)
    return [list(zip(*row, strict=True)) for row in zip(transitions, shades, strict=True)]


def _suspects(diagnosis: Diagnosis, source: Source) -> list[dict[str, Any]]:
    """The most suspect rows that nobody has checked yet."""
    rows = diagnosis.rows
    if diagnosis.audit:
        rows = rows[diagnosis.audit.answers[rows["index"]] == UNCHECKED]
    suspects = rows.head(SUSPECTS).to_dict("records")
    if not suspects:
        return []
    cells = source.cells(rows["index"].to_numpy()[:SUSPECTS])
    if cells.shape[1] > SHOWN_CELLS:  # text says most about a row
        lengths = [np.mean([len(cell) if isinstance(cell, str) else 0 for cell in cells[name]]) for name in cells]
        cells = cells.iloc[:, np.sort(np.argsort(-np.array(lengths), kind="stable")[:SHOWN_CELLS])]
    for position, suspect in enumerate(suspects):
        suspect["cells"] = {name: column.iloc[position] for name, column in cells.items()}
        suspect["picture"] = _picture(source, suspect["index"])
    return suspects


def pictures_page(diagnosis: Diagnosis, source: Source) -> str:
    pictures = {int(row): _picture(source, row) for row in diagnosis.to_check}
    return _render("pictures.html", source=source, pictures=pictures, class_names=diagnosis.class_names)
