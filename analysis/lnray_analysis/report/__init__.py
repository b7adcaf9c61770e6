"""Write the report of a sweep: one page that works offline, and its figures and tables as files."""

import datetime
import gc
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd

from lnray_analysis.figures.palette import sharing_styles
from lnray_analysis.render.page import render
from lnray_analysis.report import attachments
from lnray_analysis.report.explorer import explorer_numbers
from lnray_analysis.report.findings import findings
from lnray_analysis.report.first_screen import FirstScreen, first_screen
from lnray_analysis.report.glossary import WORDS, line_terms
from lnray_analysis.report.listings import listings
from lnray_analysis.report.missing_trials import list_missing_trials
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.results.draws import LAST
from lnray_analysis.results.labels import labelled
from lnray_analysis.results.schema import metric_name
from lnray_analysis.results.selection import EpochRule, chosen_trials
from lnray_analysis.results.specifications import parse_json
from lnray_output import text
from lnray_output.files import Disk, OwnFiles, Storage

__all__ = ["About", "write_report"]


@dataclass(frozen=True)
class About:
    """Where a report comes from, as its page tells the reader.

    Attributes
    ----------
    title : str
        The sweep's name.
    version : str
        The version of lnray.
    command : str
        The command that writes this report again.
    resume : str
        The command that runs the missing trials.
    description : str, default=""
        A paragraph about the sweep.
    skipped : mapping of str to int, optional
        The number of impossible cells for each reason.
    code : sequence of str, optional
        The paths of the user's files, relative to the folder above the report's.

    Examples
    --------
    >>> from lnray_analysis.report import About
    >>> About("digits", "1.0", command="lnray report runs/digits", resume="lnray resume runs/digits").title
    'digits'
    """

    title: str
    version: str
    command: str
    resume: str
    description: str = ""
    skipped: Mapping[str, int] = field(default_factory=dict)
    code: Sequence[str] = ()


@contextmanager
def _collecting_garbage_rarely() -> Iterator[None]:
    """Have Python look for cycles less often meanwhile. Large tables are millions of objects, which form none."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_collecting_garbage_rarely()
def write_report(
    folder: Path | Storage,
    results: pd.DataFrame,
    about: About,
    *,
    history: pd.DataFrame,
    matrices: pd.DataFrame,
    points: pd.DataFrame,
    failures: pd.DataFrame,
    metric: str = "clean_accuracy",
    epoch: EpochRule | None = None,
    figures: bool = False,
    deviation: bool = False,
    x: str | None = None,
) -> str:
    """Write `index.html`, `tipping_points.csv`, `comparison.*`, `figures/` and `tables/` into a folder.

    What an earlier report left there goes, and your own files stay. `lnray report` calls this for a results folder.

    Parameters
    ----------
    folder : path
        Where to write.
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    about : About
        What the page says of its origin.
    history, matrices, points, failures : DataFrame
        The other tables of the results folder, as from `lnray.load_results(DIR, table=...)`. Any may be empty.
    metric : str, default="clean_accuracy"
        The column of the results to read.
    epoch : {"validation", "last", "last10", "best"}, optional
        The epoch at which trials are read. See `choose`.
    figures : bool, default=False
        Whether to draw the whole gallery of figures too, as PNG and PDF.
    deviation : bool, default=False
        Whether the tables for a paper give mean ± standard deviation, in place of the 95% interval.
    x : str, optional
        An option that the sweep varies. The page gets a figure and a table of the metric against it.

    Returns
    -------
    str
        The name of the page within the folder. It is "index.html", unless a file of your own has that name.

    Examples
    --------
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> from lnray_analysis import published_results
    >>> from lnray_analysis.report import About, write_report
    >>> about = About("The paper", "1.0", command="python report.py", resume="")
    >>> tables = dict.fromkeys(["history", "matrices", "points", "failures"], pd.DataFrame())
    >>> write_report(Path("report"), published_results().head(1).assign(trial_id="t"), about, **tables)
    'index.html'
    """
    chosen = chosen_trials(results, metric, history, epoch)
    at_last_epoch = chosen if chosen["chosen_by"].str.startswith(LAST).all() else labelled(results, metric)
    sweep = SweepAnalysis(chosen, at_last_epoch, history, matrices, points, metric, deviation)
    opening = first_screen(sweep)
    contents, attached = _attachments(sweep, opening, with_gallery=figures, x=x)

    # The page links to the other files, so they come first: one whose name is taken goes to another place.
    files = OwnFiles(Disk(folder) if isinstance(folder, str | Path) else folder)
    places = files.write(contents)
    values = attached | {
        "about": about,
        "date": datetime.date.today().isoformat(),
        "versions": _library_versions(results),
        "metric": metric_name(metric),
        "trials": len(results),
        "rule": sweep.rule,
        "has_unusual_rule": epoch in ("last10", "best"),
        "first_screen": opening,
        "findings": findings(sweep),
        "missing": list_missing_trials(sweep, failures),
        "terms": WORDS | line_terms(sweep.cells),
        "places": places,
    }
    if opening:
        values["explorer"] = explorer_numbers(sweep, opening.view)
        values["plotly"] = resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    page = render(__name__, "page.html", {"counted": text.counted}, values)
    places |= files.write({"index.html": page.encode()})

    files.remove_all_but(places.values())
    if files.note:
        warnings.warn(files.note, stacklevel=3)
    return places["index.html"]


def _attachments(
    sweep: SweepAnalysis, opening: FirstScreen | None, with_gallery: bool, x: str | None
) -> tuple[attachments.Contents, dict[str, Any]]:
    """Return the contents of the files beside the page, and the values with which the page shows them."""
    tables = listings(sweep)
    numbers = {"tipping_points.csv": sweep.tipping} | {passage.file: table for passage, table in tables}
    contents = {name: text.csv(table).encode() for name, table in numbers.items()}
    values: dict[str, Any] = {"listings": [passage for passage, _ in tables]}
    with attachments.font_warnings() as font_notes, sharing_styles(sweep.curves):
        if opening:
            values["main_figure"] = attachments.add_main_figure(sweep, opening, contents, with_pdf=with_gallery)
        values["comparisons"] = attachments.add_comparisons(sweep, contents)
        values["detection"] = attachments.add_detection(sweep, contents)
        has_option_axis = opening and x not in (None, "epsilon")
        values["option_axis"] = attachments.add_option_axis(sweep, str(x), contents) if has_option_axis else None
        values["gallery"] = attachments.add_gallery(sweep, contents) if with_gallery else []
    values["font_notes"] = font_notes
    values["paper_tables"] = attachments.add_paper_tables(sweep, contents)
    return contents, values


def _library_versions(results: pd.DataFrame) -> list[str]:
    """Name each library with every version of it that made some of the results, such as "torch 2.4 and 2.5"."""
    if "versions" not in results:
        return []
    versions = pd.DataFrame([parse_json(cell) for cell in results["versions"].unique()])
    texts = []
    for library, column in versions.items():
        if column.notna().any():
            texts.append(f"{library} {' and '.join(column.dropna().unique())}")
    return texts
