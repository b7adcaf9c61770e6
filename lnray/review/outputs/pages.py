"""The diagnosis as HTML pages that need no network: the summary, the further suspects, and an audit's pictures."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lnray.diagnosis.checks.answers import UNCHECKED, UNSURE, in_words, is_decided
from lnray.diagnosis.checks.rate import FEWEST_CHECKS
from lnray.diagnosis.result import Diagnosis
from lnray.diagnosis.shape import flips_of, transition_matrix
from lnray.review.display import DatasetDisplay
from lnray.review.outputs.findings import NEARLY_OUTVOTED, all_findings, confusion_findings, disputes
from lnray_analysis.render.page import render
from lnray_output.text import printable, screen_width

SUSPECTS_IN_SUMMARY = 30
MOST_FOUND_WRONG = 200
"""The summary lists no more of the rows that a person has found wrong."""
PICTURES_A_PAGE = 300
TABLE_ROWS_A_PAGE = 3_000
MOST_LISTED = 40
"""The summary lists no more classes than this, and no more annotators."""
MOST_CONFUSIONS = 6
MOST_DISPUTES = 10
MOST_SETS_OF_COPIES = 8
MOST_OUTLIERS = 12
LARGEST_GRID = 20
"""With more classes, the summary has no transition matrix."""
LONGEST_HEADING = 12
"""With a longer name of a class, the columns of the transition matrix go by number."""
MOST_CELLS = 12
"""A suspect shows no more of its cells."""
SUSPECT_PIXELS = 320
LONGEST_TEXT = 500
LONGEST_EXCERPT = 90


def summary_page(
    diagnosis: Diagnosis,
    display: DatasetDisplay,
    predictions: pd.DataFrame,
    warnings: list[str],
    places: Mapping[str, str],
) -> str:
    """Return index.html: the findings, what to do next, what went wrong, and the rows that show it.

    `places` has the name that each file got, by its usual name. The corrected table's is under "corrected".
    """
    classes = diagnosis.classes.join(diagnosis.class_counts).set_axis(diagnosis.class_names)
    classes = classes.sort_values("distance_from_tipping", kind="stable")
    annotators = []
    if diagnosis.annotators is not None:
        annotators = list(diagnosis.annotators.head(MOST_LISTED).itertuples())
    confusions = []
    for confusion in confusion_findings(diagnosis, display, MOST_CONFUSIONS):
        examples = pd.DataFrame({"index": confusion.examples})
        confusions.append((confusion, _listed_rows(examples, display, with_numbers=True)))
    found_wrong = _found_wrong(diagnosis)
    return render_page(
        "diagnosis.html",
        diagnosis=diagnosis,
        display=display,
        warnings=warnings,
        findings=all_findings(diagnosis, display, predictions),
        confusions=confusions,
        disputes=list(disputes(diagnosis).head(MOST_DISPUTES).itertuples()),
        grid=_transition_grid(diagnosis),
        classes=list(classes.head(MOST_LISTED).itertuples()),
        annotators=annotators,
        nearly_outvoted=NEARLY_OUTVOTED,
        suspects=_listed_rows(_suspects(diagnosis).head(SUSPECTS_IN_SUMMARY), display, with_numbers=True),
        found_wrong=_listed_rows(found_wrong.head(MOST_FOUND_WRONG), display, with_numbers=True),
        found_wrong_count=len(found_wrong),
        copies=_listed_rows(_first_copies(diagnosis), display, with_numbers=True),
        outliers=_listed_rows(_first_outliers(diagnosis), display, with_numbers=True),
        decided_count=int(is_decided(diagnosis.answers).sum()),
        unsure_count=int(np.sum(diagnosis.answers == UNSURE)),
        unanswered_count=int(np.sum(diagnosis.answers == UNCHECKED)),
        audit_left=int(np.sum(diagnosis.answers[diagnosis.to_check] == UNCHECKED)),
        fewest_checks=FEWEST_CHECKS,
        has_short_names=max(map(screen_width, diagnosis.class_names)) <= LONGEST_HEADING,
        notes=[note for note in display.rows.notes if note not in warnings],
        places=places,
    )


def suspects_pages(diagnosis: Diagnosis, display: DatasetDisplay) -> dict[str, bytes]:
    """Return, by name, the pages of the suspects that the summary has no room for. The summary counts as page 1."""
    rows = _suspects(diagnosis).iloc[SUSPECTS_IN_SUMMARY:]
    page_size = PICTURES_A_PAGE if display.pictures else TABLE_ROWS_A_PAGE
    starts = range(0, len(rows), page_size)
    last_number = 1 + len(starts)
    pages = {}
    for number, start in enumerate(starts, start=2):
        suspects = _listed_rows(rows.iloc[start : start + page_size], display, with_numbers=False)
        page = render_page("suspects.html", display=display, number=number, last_number=last_number, suspects=suspects)
        pages[f"suspects-page{number}.html"] = page.encode()
    return pages


def pictures_page(
    display: DatasetDisplay, class_names: Sequence[str], picture_of_row: Mapping[int, str], sheet_name: str
) -> str:
    """Return audit.html, which shows the picture files of the audit's rows."""
    return render_page(
        "pictures.html", display=display, picture_of_row=picture_of_row, class_names=class_names, sheet_name=sheet_name
    )


def render_page(template: str, **values: Any) -> str:
    """Fill one of the templates in lnray/review/templates."""
    filters = {"percent": _percent, "text": _one_line, "number": "{:,}".format}
    return render("lnray.review", template, filters, values)


def _transition_grid(diagnosis: Diagnosis) -> list[list[tuple[float, float]]] | None:
    """Return each entry of the transition matrix with a shade from 0 to 1, or None if it is untested or too large."""
    if not diagnosis.has_verdict or len(diagnosis.class_names) > LARGEST_GRID:
        return None
    transitions = transition_matrix(diagnosis.joint.to_numpy())
    flips = flips_of(transitions)
    shades = flips / max(flips.max(), 0.1)  # so that slight noise looks slight
    grid = []
    for row_of_shares, row_of_shades in zip(transitions, shades, strict=True):
        grid.append(list(zip(row_of_shares, row_of_shades, strict=True)))
    return grid


def _suspects(diagnosis: Diagnosis) -> pd.DataFrame:
    """Return the disputed rows that have no answer, ranked from the most suspect."""
    rows = np.flatnonzero(diagnosis.is_disputed & (diagnosis.answers == UNCHECKED))
    rows = rows[np.argsort(-diagnosis.p_wrong[rows], kind="stable")]
    return pd.DataFrame(
        {
            "index": rows,
            "rank": np.arange(1, len(rows) + 1),
            "chance": [_chance_in_words(chance) for chance in diagnosis.p_wrong[rows]],
            "given_label": _names_of(diagnosis.labels[rows], diagnosis),
            "suggested_label": _names_of(diagnosis.likeliest[rows], diagnosis),
        }
    )


def _found_wrong(diagnosis: Diagnosis) -> pd.DataFrame:
    """Return the labelled rows whose answer is not their label, in the order of the data."""
    rows = np.flatnonzero(is_decided(diagnosis.answers) & diagnosis.is_changed)
    given_labels = _names_of(diagnosis.labels[rows], diagnosis)
    answers = _names_of(diagnosis.answers[rows], diagnosis)
    return pd.DataFrame({"index": rows, "given_label": given_labels, "answer": answers})


def _first_copies(diagnosis: Diagnosis) -> pd.DataFrame:
    """Return the first sets of copies that have different labels, with one row for each label in a set."""
    oddities = diagnosis.oddities
    given_labels = _names_of(diagnosis.labels[oddities.copy_rows], diagnosis)
    copies = pd.DataFrame({"index": oddities.copy_rows, "set": oddities.copy_sets, "given_label": given_labels})
    return copies[copies["set"] < MOST_SETS_OF_COPIES].drop_duplicates(["set", "given_label"])


def _first_outliers(diagnosis: Diagnosis) -> pd.DataFrame:
    """Return the most remote rows."""
    rows = diagnosis.oddities.outlier_rows[:MOST_OUTLIERS]
    return pd.DataFrame({"index": rows, "given_label": _names_of(diagnosis.labels[rows], diagnosis)})


def _names_of(classes: np.ndarray, diagnosis: Diagnosis) -> list[str]:
    """Return class numbers or answers as printable words."""
    name_of = {number: _one_line(in_words(number, diagnosis.class_names)) for number in np.unique(classes).tolist()}
    return [name_of[number] for number in classes.tolist()]


def _listed_rows(rows: pd.DataFrame, display: DatasetDisplay, *, with_numbers: bool) -> list[dict[str, Any]]:
    """Return what row_list.html shows of each row: its own fields, and its id, its cells and its picture."""
    if rows.empty:
        return []
    cells = display.cells(rows["index"].to_numpy())
    id_name = next((name for name in display.id_columns if name in cells), None)
    ids = [None] * len(rows) if id_name is None else map(_one_line, cells.pop(id_name).array)
    cells = _most_telling_columns(cells, with_numbers)
    column_names = list(cells)
    texts = [[_one_line(cell) for cell in column.array] for _, column in cells.items()]
    listed_rows = rows.to_dict("records")
    for position, (row, row_id) in enumerate(zip(listed_rows, ids, strict=True)):
        row.update(id=row_id, id_name=id_name, columns=column_names, cells=[column[position] for column in texts])
        if display.pictures:
            picture = display.pictures.draw(row["index"], SUSPECT_PIXELS, "JPEG")
            row["picture"] = f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
    return listed_rows


def excerpt(display: DatasetDisplay, row: int) -> str:
    """Return one short line that shows a row: its text if it has one, or else its first cells."""
    cells = {name: column.iloc[0] for name, column in display.cells(np.array([row])).items()}
    longest_text = max((cell for cell in cells.values() if isinstance(cell, str)), key=len, default="")
    if len(cells) == 1 or len(longest_text.split()) > 2:
        return _one_line(longest_text or next(iter(cells.values())), LONGEST_EXCERPT)
    return _one_line(", ".join(f"{name} {cell_text(cell)}" for name, cell in cells.items()), LONGEST_EXCERPT)


def _most_telling_columns(cells: pd.DataFrame, with_numbers: bool) -> pd.DataFrame:
    """Keep the columns with the longest texts, in their order, since text says most about a row.

    Unless `with_numbers`, a table that has too many columns keeps none of its numbers.
    """
    if not with_numbers and cells.shape[1] > MOST_CELLS:
        cells = cells.select_dtypes(exclude="number")
    lengths = np.array([_mean_text_length(cells[name].head(30)) for name in cells])
    longest_first = np.argsort(-lengths, kind="stable")
    return cells.iloc[:, np.sort(longest_first[:MOST_CELLS])]


def _mean_text_length(column: pd.Series) -> float:
    return float(np.mean([len(cell) if isinstance(cell, str) else 0 for cell in column]))


def cell_text(cell: Any) -> str:
    """Return a cell as a page shows it: a gap as a dash, and a number with the 15 digits that a spreadsheet shows."""
    if pd.isna(cell):
        return "–"
    if isinstance(cell, float | np.floating) and (cell == 0 or 1e-9 <= abs(float(cell)) < 1e21):
        digits = 15 if cell % 1 else None
        return np.format_float_positional(cell, precision=digits, fractional=False, trim="-")
    return str(cell)


def _one_line(cell: Any, longest: int = LONGEST_TEXT) -> str:
    """Return a cell as one printable line, which is cut if it is too long."""
    text = printable(" ".join(cell_text(cell).split()))
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _percent(share: float, decimals: int = 1) -> str:
    return "–" if pd.isna(share) else f"{share:.{decimals}%}"


def _chance_in_words(probability: float) -> str:
    """Return a probability as a percentage that never claims certainty."""
    if probability > 0.99:
        return "over 99%"
    if probability < 0.01:
        return "under 1%"
    return f"{probability:.0%}"
