"""The report of a sweep: one page that works offline, and its figures and tables as files."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd

from lnray_analysis import text
from lnray_analysis.frames import metric_name
from lnray_analysis.labels import labelled
from lnray_analysis.report.findings import findings
from lnray_analysis.report.gallery import sections
from lnray_analysis.report.gaps import find_gaps
from lnray_analysis.report.listings import listings
from lnray_analysis.report.study import Study
from lnray_analysis.report.wording import counted
from lnray_analysis.tables import rendered_tables

__all__ = ["write_report"]

_DPI = 130
_SUFFIXES = {"markdown": "md", "latex": "tex", "csv": "csv"}


def write_report(
    folder: Path,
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
) -> None:
    """Write `index.html`, `tipping_points.csv`, `figures/` and `tables/` into the empty local `folder`.

    The tables are those of a results folder, and any may be empty. `plan` lists all the trials that the sweep asks for,
    `skipped` counts impossible cells by reason, `rerun` holds command lines and `notes` sentences to show.
    """
    study = Study(labelled(results, metric), history, matrices, points, metric)
    gaps = find_gaps(study.results, failures, plan)
    study.tipping = _noting_unfinished(study.tipping, gaps.unfinished)
    for name in ("figures", "tables"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    tables = listings(study)
    numbers = {"tipping_points.csv": study.tipping} | {block.file: table for block, table in tables}
    for name, table in numbers.items():
        (folder / name).write_text(text.csv(table), encoding="utf-8")
    source = files(__name__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["counted"] = counted
    page = environment.from_string(source).render(
        title=title,
        metric=metric_name(metric),
        curves=len(study.tipping),
        notes=notes,
        findings=findings(study),
        sections=list(_write_figures(study, folder)),
        listings=[block for block, _ in tables],
        paper_tables=list(_write_paper_tables(study, folder)),
        gaps=gaps,
        skipped=skipped,
        rerun=rerun,
    )
    (folder / "index.html").write_text(page, encoding="utf-8")


def _noting_unfinished(tipping: pd.DataFrame, unfinished: pd.Series) -> pd.DataFrame:
    """Only the plan knows of a level or a seed that is missing altogether."""
    counts = [unfinished.get(curve_id, 0) for curve_id in tipping["curve_id"]]
    remarks = [f"{counted(count, 'planned trial')} unfinished" if count else "" for count in counts]
    return tipping.assign(note=["; ".join(filter(None, both)) for both in zip(remarks, tipping["note"], strict=True)])


def _write_figures(study: Study, folder: Path) -> Iterator[tuple[Any, list[dict[str, Any]]]]:
    number = 0
    for section in sections(study):
        images = []
        for exhibit in section.exhibits:
            number += 1
            stem = f"figures/{number:02}-{text.file_stem(f'{section.heading} {exhibit.name}')}"
            figure = exhibit.draw()
            # Laid out once and for all: otherwise each file would draw the figure twice.
            if layout := figure.get_layout_engine():
                layout.execute(figure)
            figure.set_layout_engine(None)
            figure.savefig(folder / f"{stem}.png", dpi=_DPI)
            # Journals refuse the default Type 3 fonts.
            with matplotlib.rc_context({"pdf.fonttype": 42}):
                figure.savefig(folder / f"{stem}.pdf", metadata={"CreationDate": None})
            png = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
            images.append({"stem": stem, "name": exhibit.name, "png": png, "width": round(92 * figure.get_figwidth())})
        yield section, images


def _write_paper_tables(study: Study, folder: Path) -> Iterator[dict[str, str]]:
    tables = rendered_tables(study.results, study.metric, ["html", "markdown", "latex", "csv"])
    for number, (dataset, forms) in enumerate(tables, 1):
        stem = f"tables/{number:02}-{text.file_stem(dataset) or 'dataset'}"
        for name, suffix in _SUFFIXES.items():
            (folder / f"{stem}.{suffix}").write_text(forms[name], encoding="utf-8")
        yield {"dataset": dataset, "stem": stem, "html": forms["html"]}
