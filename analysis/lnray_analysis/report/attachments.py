"""Make the files beside the page: figures, and tables for a paper.

Each `add_` function adds some files to `contents`, and returns what the page's template needs to show them.
"""

import base64
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from lnray_analysis.figures import plot_curves
from lnray_analysis.figures.canvas import image_files
from lnray_analysis.figures.fonts import MissingFontWarning
from lnray_analysis.render import escaping
from lnray_analysis.render.phrases import capitalized
from lnray_analysis.render.table import FILE_SUFFIXES, table_files
from lnray_analysis.report.first_screen import FirstScreen
from lnray_analysis.report.gallery import Section, sections
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.results.completeness import HOW_TO_GET_DETECTION, is_before_detection
from lnray_analysis.results.schema import BASELINE, CONTEST, DETECTION, metric_name
from lnray_analysis.statistics.means import mean_cells
from lnray_analysis.tables.comparison import (
    PRINT_DPI,
    Comparison,
    NothingToCompareError,
    comparison_of,
    datasets_that_compare_methods,
    rendered,
    stem_of,
)
from lnray_analysis.tables.paper_layout import rendered_tables

# The contents of files, by their names.
Contents = dict[str, bytes]

_SCREEN_DPI = 130
_PIXELS_PER_INCH = 92
# A figure in small print for a journal is drawn this wide, and enlarged on the page.
_OPTION_FIGURE_INCHES = 5
_OPTION_FIGURE_ZOOM = 1.7
_MOST_PANELS = 12
# More cells than this in one kind of table would make the page slow to open. The files have them all.
_MOST_CELLS = 4000


@contextmanager
def font_warnings() -> Iterator[list[str]]:
    """Collect each different warning of a missing font for the page, and pass all warnings on."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MissingFontWarning)
        yield messages
    distinct = {str(warning.message): warning for warning in caught}
    for message, warning in distinct.items():
        if warning.category is MissingFontWarning:
            messages.append(message)
        warnings.warn(warning.message, stacklevel=6)


def add_main_figure(sweep: SweepAnalysis, opening: FirstScreen, contents: Contents, with_pdf: bool) -> dict[str, Any]:
    """Add the figure that stands in for the page's own plot where no script runs. It has the same axes."""
    trials = sweep.results[sweep.results["curve_id"].isin(opening.cells["curve_id"])]
    figure = plot_curves(trials, sweep.metric, lines=opening.view["lines"])
    for axes in figure.axes:
        axes.set_xlabel(sweep.x_name)
        axes.autoscale(axis="y")
    return _add_image(figure, contents, "figures/main", with_pdf)


def add_comparisons(sweep: SweepAnalysis, contents: Contents) -> dict[str, dict[str, Any]]:
    """Add the tables of the datasets that compare methods, and one figure. Return their values by their stems."""
    values = {}
    for comparison in _comparisons(sweep):
        table = _add_table(comparison, contents, stem_of(comparison))
        if comparison.against is None:
            table["left_out"] = _add_comparison_figure(comparison, contents)
            table["forms"] += ["png", "pdf"]
        values[stem_of(comparison)] = table
    return values


def add_detection(sweep: SweepAnalysis, contents: Contents) -> dict[str, Any]:
    """Add a table of the methods as detectors for each metric of detection. Without any scores, a note may say why."""
    trials = sweep.at_last_epoch
    tables = {}
    note = ""
    for metric in DETECTION:
        if metric not in trials:
            continue
        if trials[metric].notna().any():
            cells = mean_cells(trials, metric)
            comparison = comparison_of(trials, cells, sweep.limits, metric, deviation=sweep.deviation)
            tables[metric] = _add_table(comparison, contents, metric) | {"name": capitalized(metric_name(metric))}
        elif is_before_detection(trials, metric).any():
            note = f"These trials are from before lnray scored detection. {HOW_TO_GET_DETECTION}"
    return {"tables": tables, "note": note}


def add_option_axis(sweep: SweepAnalysis, option: str, contents: Contents) -> dict[str, Any]:
    """Add the table and the figure that have an option in place of ε."""
    comparison = comparison_of(
        sweep.results, sweep.cells, sweep.limits, sweep.metric, deviation=sweep.deviation, x=option
    )
    stem = f"by_{escaping.file_stem(option)}".replace("-", "_")
    image = _add_image(
        comparison.figure(_OPTION_FIGURE_INCHES), contents, stem, with_pdf=True, zoom=_OPTION_FIGURE_ZOOM
    )
    return _add_table(comparison, contents, stem) | {"option": option, "image": image}


def add_gallery(sweep: SweepAnalysis, contents: Contents) -> list[tuple[Section, list[dict[str, Any]]]]:
    """Add all the gallery's figures, numbered. Return each section with its images."""
    gallery = []
    number = 0
    for section in sections(sweep):
        images = []
        for exhibit in section.exhibits:
            number += 1
            name = escaping.file_stem(f"{section.heading} {exhibit.name}")
            image = _add_image(exhibit.draw(), contents, f"figures/{number:02}-{name}", with_pdf=True)
            images.append(image | {"name": exhibit.name})
        gallery.append((section, images))
    return gallery


def add_paper_tables(sweep: SweepAnalysis, contents: Contents) -> list[dict[str, str]]:
    """Add each dataset's table in the paper's layout, numbered."""
    tables = []
    texts_by_dataset = rendered_tables(sweep.results, sweep.cells, sweep.metric, _formats(sweep.cells), sweep.deviation)
    for number, (dataset, texts) in enumerate(texts_by_dataset, start=1):
        stem = f"tables/{number:02}-{escaping.file_stem(dataset) or 'dataset'}"
        contents |= table_files(texts, stem)
        tables.append({"dataset": dataset, "stem": stem, "html": texts.get("html", "")})
    return tables


def _comparisons(sweep: SweepAnalysis) -> list[Comparison]:
    """Return the comparison of means and then that against the baseline, as far as there is anything to compare.

    The list is empty if no dataset compares methods.
    """
    datasets = datasets_that_compare_methods(sweep.cells)
    if not datasets:
        return []
    trials = sweep.results[sweep.results["dataset_label"].isin(datasets)]
    cells = sweep.cells[sweep.cells["dataset_label"].isin(datasets)]
    comparisons = []
    with suppress(NothingToCompareError):
        for against in (None, BASELINE):
            comparison = comparison_of(trials, cells, sweep.limits, sweep.metric, against, deviation=sweep.deviation)
            comparisons.append(comparison)
    return comparisons


def _formats(cells: pd.DataFrame) -> list[str]:
    """Return the formats of a table's files, and "html" too if the page can show so many cells."""
    return [*FILE_SUFFIXES, "html"] if len(cells) <= _MOST_CELLS else list(FILE_SUFFIXES)


def _add_table(comparison: Comparison, contents: Contents, stem: str) -> dict[str, Any]:
    """Add a comparison's files to `contents`, and return what the page needs to show it.

    The "html" is empty for a table that has too many cells to show.
    """
    texts = rendered(comparison, _formats(comparison.cells))
    contents |= table_files(texts, stem)
    return {
        "stem": stem,
        "html": texts.get("html", ""),
        "cells": len(comparison.cells),
        "caption": comparison.caption,
        "forms": list(FILE_SUFFIXES.values()),
    }


def _add_comparison_figure(comparison: Comparison, contents: Contents) -> int:
    """Add a figure of the first dataset and as many others as it can hold. Return how many it leaves out."""
    cells = comparison.cells
    panels_so_far = cells.drop_duplicates(CONTEST).groupby("dataset_label", sort=False).size().cumsum()
    datasets = panels_so_far.index[panels_so_far <= max(_MOST_PANELS, panels_so_far.iloc[0])]
    figure = replace(comparison, cells=cells[cells["dataset_label"].isin(datasets)]).figure()
    contents |= image_files(figure, stem_of(comparison), dpi=PRINT_DPI)
    return len(panels_so_far) - len(datasets)


def _add_image(figure: Figure, contents: Contents, stem: str, with_pdf: bool, zoom: float = 1) -> dict[str, Any]:
    """Add a figure's files to `contents`, and return what the page needs to show it."""
    contents |= image_files(figure, stem, round(zoom * _SCREEN_DPI), with_pdf=with_pdf)
    return {
        "stem": stem,
        "forms": ["png", "pdf"] if with_pdf else ["png"],
        "png": base64.b64encode(contents[f"{stem}.png"]).decode(),
        "width": round(zoom * _PIXELS_PER_INCH * figure.get_figwidth()),
    }
