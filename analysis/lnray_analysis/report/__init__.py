"""The report of a sweep: one page that works offline, and its figures and tables as files."""

import base64
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from lnray_analysis.cautions import rule_note
from lnray_analysis.comparison import compare_methods, compares_methods
from lnray_analysis.figures.canvas import image_files
from lnray_analysis.figures.fonts import MissingFontWarning
from lnray_analysis.frames import checked, groups, metric_name
from lnray_analysis.labels import labelled
from lnray_analysis.render import text
from lnray_analysis.render.files import Disk, OwnFiles, Storage
from lnray_analysis.render.page import render
from lnray_analysis.render.text import counted
from lnray_analysis.report.findings import findings
from lnray_analysis.report.gallery import sections
from lnray_analysis.report.gaps import find_gaps
from lnray_analysis.report.listings import listings
from lnray_analysis.report.study import Study
from lnray_analysis.selection import Rule, choose
from lnray_analysis.specs import parsed
from lnray_analysis.tables import rendered_tables

__all__ = ["write_report"]

_DPI = 130
_MOST_PANELS = 12
_SUFFIXES = {"markdown": "md", "latex": "tex", "csv": "csv"}


def write_report(
    folder: Path | Storage,
    results: pd.DataFrame,
    *,
    history: pd.DataFrame,
    matrices: pd.DataFrame,
    points: pd.DataFrame,
    failures: pd.DataFrame,
    plan: pd.DataFrame,
    skipped: Mapping[str, int],
    title: str,
    rerun: Sequence[str],
    metric: str = "clean_accuracy",
    notes: Sequence[str] = (),
    description: str = "",
    epoch: Rule | None = None,
    code: Sequence[str] = (),
) -> str:
    """Write `index.html`, `tipping_points.csv`, `comparison.*`, `figures/` and `tables/` into `folder`.

    Returns the name of the page. What an earlier report left there goes, and the user's own files stay.

    The tables are those of a results folder, and any may be empty. `plan` lists all the trials that the sweep asks for,
    `skipped` counts impossible cells by reason, `rerun` holds command lines and `notes` warnings to show.
    `description` is the sweep's own note, `epoch` the rule of `choose`, and `code` has the copies of the user's code.
    """
    study = Study(
        labelled(choose(results, metric, history=history, epoch=epoch), metric),
        labelled(results, metric),
        history,
        matrices,
        points,
        metric,
    )
    gaps = find_gaps(checked(results, all_draws=True), failures, plan)
    study.tipping = _noting_unfinished(study.tipping, gaps.unfinished)

    tables = listings(study)
    numbers = {"tipping_points.csv": study.tipping} | {block.file: table for block, table in tables}
    contents = {name: text.csv(table).encode() for name, table in numbers.items()}
    with _font_warnings() as font_notes:
        comparison = _add_comparison(study, contents)
        drawn = list(_add_figures(study, contents))
    paper_tables = list(_add_paper_tables(study, contents))
    own = OwnFiles(Disk(folder) if isinstance(folder, str | Path) else folder)
    places = own.write(contents)
    values = {
        "title": title,
        "metric": metric_name(metric),
        "curves": len(study.tipping),
        "description": description,
        "notes": notes,
        "findings": findings(study),
        "comparison": comparison,
        "sections": drawn,
        "font_notes": font_notes,
        "listings": [block for block, _ in tables],
        "paper_tables": paper_tables,
        "places": places,
        "gaps": gaps,
        "skipped": skipped,
        "rerun": rerun,
        "rule": rule_note(study.results),
        "code": code,
        "versions": _versions(results),
    }
    page = render(__name__, "page.html", {"counted": counted}, values)
    places |= own.write({"index.html": page.encode()})
    own.remove_all_but(places.values())
    if own.note:
        warnings.warn(own.note, stacklevel=2)
    return places["index.html"]


def _versions(results: pd.DataFrame) -> list[str]:
    """Each library, with every version of it that made some of the results."""
    used = pd.DataFrame(list(map(parsed, results["versions"].unique() if "versions" in results else ())))
    return [f"{name} {' and '.join(own.dropna().unique())}" for name, own in used.items() if own.notna().any()]


def _noting_unfinished(tipping: pd.DataFrame, unfinished: pd.Series) -> pd.DataFrame:
    """Only the plan knows of a level or a seed that is missing altogether."""
    counts = [unfinished.get(curve_id, 0) for curve_id in tipping["curve_id"]]
    remarks = [f"{counted(count, 'planned trial')} unfinished" if count else "" for count in counts]
    return tipping.assign(note=["; ".join(filter(None, both)) for both in zip(remarks, tipping["note"], strict=True)])


@contextmanager
def _font_warnings() -> Iterator[list[str]]:
    """Collect each different warning of a missing font for the page, and pass all warnings on."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MissingFontWarning)
        yield messages
    for message, warning in {str(warning.message): warning for warning in caught}.items():
        if warning.category is MissingFontWarning:
            messages.append(message)
        warnings.warn(warning.message, stacklevel=4)


def _add_comparison(study: Study, contents: dict[str, bytes]) -> dict[str, Any] | None:
    """The table of the datasets that compare methods, and the figure of as many of them as it can hold."""
    datasets = [dataset for dataset, own in groups(study.results, "dataset_label") if compares_methods(own)]
    if not datasets:
        return None
    compared = study.results[study.results["dataset_label"].isin(datasets)]
    comparison = compare_methods(compared, study.metric)
    cells = comparison.cells
    contents |= comparison.table_files()
    panels = cells.groupby("dataset_label", sort=False)["noise_label"].nunique().cumsum()
    fitting = panels.index[panels <= max(_MOST_PANELS, panels.iloc[0])]
    figure = replace(comparison, cells=cells[cells["dataset_label"].isin(fitting)]).figure()
    image = _add_image(figure, contents, "comparison", dpi=300)
    return image | {"html": comparison.table("html"), "cells": len(cells), "left_out": len(panels) - len(fitting)}


def _add_image(figure: Figure, contents: dict[str, bytes], stem: str, dpi: int) -> dict[str, Any]:
    contents |= image_files(figure, stem, dpi)
    png = base64.b64encode(contents[f"{stem}.png"]).decode()
    return {"stem": stem, "png": png, "width": round(92 * figure.get_figwidth())}


def _add_figures(study: Study, contents: dict[str, bytes]) -> Iterator[tuple[Any, list[dict[str, Any]]]]:
    number = 0
    for section in sections(study):
        images = []
        for exhibit in section.exhibits:
            number += 1
            stem = f"figures/{number:02}-{text.file_stem(f'{section.heading} {exhibit.name}')}"
            images.append(_add_image(exhibit.draw(), contents, stem, _DPI) | {"name": exhibit.name})
        yield section, images


def _add_paper_tables(study: Study, contents: dict[str, bytes]) -> Iterator[dict[str, str]]:
    tables = rendered_tables(study.results, study.metric, ["html", "markdown", "latex", "csv"])
    for number, (dataset, forms) in enumerate(tables, 1):
        stem = f"tables/{number:02}-{text.file_stem(dataset) or 'dataset'}"
        for name, suffix in _SUFFIXES.items():
            contents[f"{stem}.{suffix}"] = forms[name].encode()
        yield {"dataset": dataset, "stem": stem, "html": forms["html"]}
