"""Tables in the layout of the paper's Tables 2, 3 and S4 to S7: methods in blocks of noise, against ε and spread."""

import html
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from lnray_analysis import text
from lnray_analysis.frames import GRID, LABELS, ORACLE, direction, groups, metric_name
from lnray_analysis.labels import TOLD_MARK, TOLD_NOTE, labelled
from lnray_analysis.published import credit, published_differences

Format = Literal["markdown", "latex", "html", "csv"]

_MOST_COLUMNS = 12
_MOST_ROWS = 40


class _Part(NamedTuple):
    """As much of a dataset's table as fits a page. A row is noise, method, then each column's text and mark."""

    caption: str
    columns: list[tuple[str, str]]
    rows: list[tuple[str, str, list[tuple[str, bool]]]]


def summary(results: pd.DataFrame, metric: str = "clean_accuracy") -> pd.DataFrame:
    """One row for each curve and ε: the `mean` and `std` of `metric` over its `seeds`. One seed has no `std`.

    `best` marks the best of several methods under the same noise, the oracle aside.
    """
    results = labelled(results, metric).dropna(subset=metric)
    cells = results.groupby(["curve_id", "epsilon"], sort=False, dropna=False)[metric]
    cells = cells.agg(mean="mean", std="std", seeds="count").reset_index()
    cells = results.drop_duplicates("curve_id")[["curve_id", *GRID, *LABELS, "told_noise"]].merge(cells, on="curve_id")
    cells["score"] = (direction(metric) * cells["mean"]).where(cells["method"] != ORACLE).round(9)
    rivals = cells.groupby(["dataset_label", "noise_label", "epsilon"], dropna=False)["score"]
    best = (cells["score"] == rivals.transform("max")) & (rivals.transform("count") > 1)
    return cells.drop(columns="score").assign(best=best)


def paper_tables(results: pd.DataFrame, metric: str = "clean_accuracy", format: Format = "markdown") -> dict[str, str]:
    """Each dataset's label, and its table of `metric` as text. The LaTeX needs `booktabs` and `graphicx`."""
    return {dataset: forms[format] for dataset, forms in rendered_tables(results, metric, [format])}


def rendered_tables(results: pd.DataFrame, metric: str, formats: list[Format]) -> Iterator[tuple[str, dict[str, str]]]:
    if unknown := set(formats) - {"csv", *_WRITERS}:
        raise ValueError(f'unknown format "{unknown.pop()}". Choose from: csv, {", ".join(_WRITERS)}')
    results = labelled(results, metric)
    cells = summary(results, metric)
    paper = published_differences(results) if metric == "clean_accuracy" else pd.DataFrame()
    if not paper.empty:
        cells = cells.merge(paper[["curve_id", "epsilon", "published", "difference", "note", "source"]], how="left")
    # The spread heads a column, so it leaves the name of the block.
    names = zip(cells["noise_label"], cells["spread"], strict=True)
    cells["block"] = [label.replace(f" s={spread:g}", "", 1) for label, spread in names]
    percent = metric not in ("train_loss", "seconds") and bool(cells["mean"].between(0, 1).all())
    for dataset, own in groups(cells, "dataset_label"):
        parts = list(_parts(own, f"{dataset}: {metric_name(metric)}{' (%)' if percent else ''}", percent))
        yield dataset, {name: _csv(own) if name == "csv" else "\n".join(map(_WRITERS[name], parts)) for name in formats}


def _parts(cells: pd.DataFrame, title: str, percent: bool) -> Iterator[_Part]:
    for _, kind in cells.groupby([cells["epsilon"].isna(), cells["spread"].isna()]):
        level = kind["epsilon"].rank(method="dense").fillna(1) - 1
        pages = -(-(level.max() + 1) // max(_MOST_COLUMNS // kind["spread"].nunique(dropna=False), 1))
        for _, page in kind.groupby(level // -(-(level.max() + 1) // pages)):
            columns = _columns(page)
            rows = [row for key, own in _rows(page) for row in _text_rows(key, own, columns, percent)]
            for start in range(0, len(rows), _MOST_ROWS):
                yield _Part(_caption(page, title), columns, rows[start : start + _MOST_ROWS])


def _heading(epsilon: float, spread: float) -> tuple[str, str]:
    return "as given" if np.isnan(epsilon) else f"ε = {epsilon:g}", "" if np.isnan(spread) else f"s = {spread:g}"


def _columns(cells: pd.DataFrame) -> list[tuple[str, str]]:
    levels = cells[["epsilon", "spread"]].drop_duplicates().sort_values(["epsilon", "spread"])
    return [_heading(*level) for level in levels.to_numpy()]


def _rows(cells: pd.DataFrame) -> list[tuple[tuple[str, str], dict[tuple[str, str], Any]]]:
    """For each block and method, its cells by heading."""
    blocks: dict[str, dict[str, dict[tuple[str, str], Any]]] = {}
    for cell in cells.to_dict("records"):
        row = blocks.setdefault(cell["block"], {}).setdefault(cell["method_label"], {})
        row[_heading(cell["epsilon"], cell["spread"])] = cell
    return [((block, method), row) for block, methods in blocks.items() for method, row in methods.items()]


def _text_rows(
    key: tuple[str, str], cells: dict[tuple[str, str], Any], columns: list[tuple[str, str]], percent: bool
) -> Iterator[tuple[str, str, list[tuple[str, bool]]]]:
    def number(value: float, sign: str = "") -> str:
        if np.isnan(value):
            return "–"
        return (f"{100 * value:{sign}.2f}" if percent else f"{value:{sign}.4g}").replace("-", "−")

    def measured(cell: Any) -> tuple[str, bool]:
        return number(cell["mean"]) + (f" ± {number(cell['std'])}" if cell["seeds"] > 1 else ""), cell["best"]

    yield *key, [measured(cells[column]) if column in cells else ("–", False) for column in columns]
    for name, sign in (("published", ""), ("difference", "+")):
        values = [cells.get(column, {}).get(name, np.nan) for column in columns]
        if not np.isnan(values).all():
            yield key[0], f"{key[1]}: {name}", [(number(value, sign), False) for value in values]


def _caption(cells: pd.DataFrame, title: str) -> str:
    fewest, most = cells["seeds"].min(), cells["seeds"].max()
    seeds = f"{most}" if fewest == most else f"{fewest} to {most}"
    sentences = [f"{title}, " + (f"mean ± standard deviation of {seeds} seeds." if most > 1 else "one seed.")]
    if cells["best"].any():
        sentences.append("The best method for each noise setting is in bold.")
    if cells["method_label"].str.contains(TOLD_MARK).any():
        sentences.append(TOLD_NOTE)
    if "note" in cells:
        departures = cells.loc[cells["note"].fillna("") != "", ["method_label", "note"]].drop_duplicates()
        sentences += [f"{method} is not the published run: {note}." for method, note in departures.to_numpy()]
        sentences += [credit(cells["source"].dropna())] if cells["source"].notna().any() else []
    return " ".join(sentences)


def _csv(cells: pd.DataFrame) -> str:
    """The same layout in one piece, with plain numbers and a column for each statistic."""
    statistics = [name for name in ("mean", "std", "seeds", "best", "published", "difference", "note") if name in cells]
    names = {
        (column, name): " ".join(filter(None, (*column, name))).replace(" = ", "=").replace("ε", "epsilon")
        for column in _columns(cells)
        for name in statistics
    }
    rows = [
        {"noise": block, "method": method}
        | {names[column, name]: cell[name] for column, cell in own.items() for name in statistics}
        for (block, method), own in _rows(cells)
    ]
    return text.csv(pd.DataFrame(rows, columns=["noise", "method", *names.values()]))


def _body(part: _Part, escape: Callable[[str], str], bold: str) -> Iterator[list[list[str]]]:
    """Each block's rows as escaped texts. Only the first row names the noise."""
    for block, rows in groupby(part.rows, key=lambda row: row[0]):
        yield [
            [escape("" if place else block), escape(method)]
            + [bold % escape(value) if best else escape(value) for value, best in cells]
            for place, (_, method, cells) in enumerate(rows)
        ]


def _header(part: _Part) -> tuple[list[tuple[str, int]], list[str]]:
    """The headings of ε with the columns that each spans, and those of the spreads if there are any."""
    spans = [(level, len(list(same))) for level, same in groupby(level for level, _ in part.columns)]
    return spans, [spread for _, spread in part.columns if spread]


def _markdown(part: _Part) -> str:
    head = ["Noise", "Method", *(", ".join(filter(None, column)) for column in part.columns)]
    rule = ["---", "---", *["--:"] * len(part.columns)]
    rows = [head, rule, *(row for block in _body(part, text.markdown, "**%s**") for row in block)]
    return text.markdown(part.caption) + "\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _latex_cell(cell: str) -> str:
    """A small deviation keeps twelve columns legible."""
    mean, sign, deviation = map(text.latex, cell.partition("±"))
    return rf"{mean}{{\scriptsize{sign}{deviation}}}" if sign else mean


def _latex(part: _Part) -> str:
    spans, spreads = _header(part)
    head = [["Noise", "Method", *(rf"\multicolumn{{{span}}}{{c}}{{{text.latex(level)}}}" for level, span in spans)]]
    head += [["", "", *spreads]] if spreads else []
    blocks = [head, *_body(part, _latex_cell, r"\textbf{%s}")]
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\setlength{\tabcolsep}{3pt}\setlength{\belowcaptionskip}{4pt}",
        rf"\caption{{{text.latex(part.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{ll{'c' * len(part.columns)}}}",
        r"\toprule",
        "\\midrule\n".join("".join(" & ".join(row) + " \\\\\n" for row in block) for block in blocks) + r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _html(part: _Part) -> str:
    spans, spreads = _header(part)
    head = "<tr><th>Noise<th>Method" + "".join(f'<th colspan="{span}">{level}' for level, span in spans)
    head += "<tr><th><th>" + "".join(f"<th>{spread}" for spread in spreads) if spreads else ""
    # In a narrow window the deviation moves below its mean.
    blocks = _body(part, lambda cell: html.escape(cell).replace("± ", "±&nbsp;"), "<b>%s</b>")
    body = "".join("<tbody>" + "".join("<tr><td>" + "<td>".join(row) for row in block) for block in blocks)
    return f'<table class="paper"><caption>{html.escape(part.caption)}</caption><thead>{head}</thead>{body}</table>'


_WRITERS = {"markdown": _markdown, "latex": _latex, "html": _html}
