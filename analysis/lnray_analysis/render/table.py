"""Write a table of numbers as LaTeX, Markdown, HTML or a terminal's text. Every name in it is escaped here.

A table is a list of panels, which stand one below the other. This panel has two groups of columns:

    digits  uniform                   gap_max       <- its title, and the groups
    method  ε = 0.2      ε = 0.4      ε = 0.2       <- its heading, and the columns' names
    ce      91.0 ± 0.4   80.1 ± 0.9   70.3 ± 1.2    <- a row's name, and its entries
"""

import html
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from lnray_analysis.render import escaping
from lnray_analysis.render.phrases import join_nonempty
from lnray_output.text import padded, screen_width

TERMINAL_WIDTH = 110
# The formats in which tables are saved, with the suffix of each.
FILE_SUFFIXES = {"latex": "tex", "markdown": "md", "csv": "csv"}

# Characters that fit one column of a two-column article, and lines that fit its page beside a caption.
_ARTICLE_COLUMN_WIDTH = 58
_PAGE_LINES = 44
_HEAD_LINES = 4
_GAP = "  "
_NEEDS_PACKAGES = "% Needs \\usepackage{booktabs,graphicx}\n"
_NEEDS_A_FONT = (
    "% Some names are in a script that needs XeLaTeX or LuaLaTeX, and a font from fontspec, xeCJK or ctex.\n"
    "% Without those they appear as code points.\n"
)


class Entry(NamedTuple):
    """One cell of a table, as text. The `margin` follows a ± if there is one, and the `note` comes last."""

    mean: str = "–"
    margin: str = ""
    best: bool = False
    tied: bool = False
    note: str = ""

    def marked(self, before: str = "", after: str = "") -> str:
        """Return the whole entry, with these marks around its number."""
        number = f"{self.mean} ± {self.margin}" if self.margin else self.mean
        return f"{before}{number}{after} {self.note}".rstrip()


@dataclass(frozen=True)
class TableColumn:
    """One column of entries. Neighbours with the same `group` share that heading, and `name` stands below it."""

    group: str
    name: str
    entries: list[Entry]

    @cached_property
    def width(self) -> int:
        """The number of characters of the longest entry, or of the name."""
        return max(map(len, [self.name, *map(Entry.marked, self.entries)]))


class TablePanel(NamedTuple):
    """A part of a table that has headings of its own.

    Each row starts with its `names`, one under each of the `headings`. Where there are two, the rows that share the
    first form a section, as the methods under one noise do.
    """

    title: str
    headings: tuple[str, ...]
    names: list[tuple[str, ...]]
    columns: list[TableColumn]

    def group_spans(self) -> list[tuple[str, int]]:
        """Return each group, with the number of columns that it heads."""
        return [(group, len(list(same))) for group, same in groupby(column.group for column in self.columns)]

    def sections(self, escape: Callable[[str], str], write_entry: Callable[[Entry], str]) -> Iterator[list[list[str]]]:
        """Yield each section's rows as finished cells. Only its first row names the section."""
        for _, row_numbers in groupby(range(len(self.names)), key=lambda number: self.names[number][:-1]):
            rows: list[list[str]] = []
            for number in row_numbers:
                *section_names, row_name = self.names[number]
                if rows:
                    section_names = ["" for _ in section_names]
                names = [escape(name) for name in (*section_names, row_name)]
                entries = [write_entry(column.entries[number]) for column in self.columns]
                rows.append(names + entries)
            yield rows

    def head(self) -> list[list[tuple[str, int]]]:
        """Return the one or two rows of headings. Each heading comes with the number of columns that it spans."""
        headings = [(heading, 1) for heading in self.headings]
        if not any(column.name for column in self.columns):
            return [headings + self.group_spans()]
        upper = [(self.title, len(headings)), *self.group_spans()]
        lower = headings + [(column.name, 1) for column in self.columns]
        return [upper, lower]

    def width(self) -> int:
        """Estimate how many characters wide the panel is."""
        total = max(map(len, map(_GAP.join, self.names)))
        for group, columns in groupby(self.columns, key=lambda column: column.group):
            widths = [column.width for column in columns]
            total += len(_GAP) + max(_joined_width(widths), len(group))
        return total


def _joined_width(widths: list[int]) -> int:
    """Return the width of neighbouring columns, with the gaps between them."""
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def latex(panels: list[TablePanel], caption: str) -> str:
    """Write one float, across both columns if it must be. What doesn't fit one page goes on in further floats."""
    fits_one_column = max(panel.width() for panel in panels) <= _ARTICLE_COLUMN_WIDTH
    environment = "table" if fits_one_column else "table*"
    lines = []
    for number, page in enumerate(_latex_pages(panels)):
        page_caption = escaping.latex(caption) if number == 0 else "The previous table, continued."
        lines += [
            rf"\begin{{{environment}}}[tp]",
            r"\centering\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{page_caption}}}",
            r"\small\setlength{\tabcolsep}{4pt}",
            "\n\\par\\medskip\n".join(_latex_tabular(panel) for panel in page),
            rf"\end{{{environment}}}",
        ]
    table = "\n".join(lines) + "\n"
    if not table.isascii():
        table = _NEEDS_A_FONT + table
    return _NEEDS_PACKAGES + table


def _latex_pages(panels: list[TablePanel]) -> list[list[TablePanel]]:
    """Deal the panels onto pages, as many on each as fit."""
    pages: list[list[TablePanel]] = [[]]
    for panel in panels:
        height = sum(len(each.names) + _HEAD_LINES for each in [*pages[-1], panel])
        if pages[-1] and height > _PAGE_LINES:
            pages.append([])
        pages[-1].append(panel)
    return pages


def _latex_tabular(panel: TablePanel) -> str:
    alignment = "l" * len(panel.headings) + "c" * len(panel.columns)
    lines = [
        # This shrinks the table only if it would run over.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
        r"\toprule",
    ]
    head = panel.head()
    if len(head) == 2:
        lines += _latex_groups(panel)
    lines.append(_latex_row([escaping.latex(heading) for heading, _ in head[-1]]))
    for rows in panel.sections(escaping.latex, _latex_entry):
        lines.append(r"\midrule")
        lines += [_latex_row(row) for row in rows]
    lines += [r"\bottomrule", r"\end{tabular}}"]
    return "\n".join(lines)


def _latex_groups(panel: TablePanel) -> list[str]:
    """Return the line with the title and the groups, and the line that draws a rule under each group."""
    cells = ["" for _ in panel.headings]
    if panel.title:
        cells[0] = rf"\textit{{{escaping.latex(panel.title)}}}"
    rules = []
    first_column = len(panel.headings) + 1
    for group, span in panel.group_spans():
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{escaping.latex(group)}}}")
        rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + span - 1}}}")
        first_column += span
    return [_latex_row(cells), " ".join(rules)]


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_entry(entry: Entry) -> str:
    text = escaping.latex(entry.mean)
    if entry.best:
        text = rf"\textbf{{{text}}}"
    if entry.tied:
        text = rf"\underline{{{text}}}"
    if entry.margin:
        text += rf"{{\scriptsize\,$\pm${entry.margin}}}"
    if entry.note:
        text += rf" {{\scriptsize {escaping.latex(entry.note)}}}"
    return text


def markdown(panels: list[TablePanel], caption: str) -> str:
    """Write the caption and a table for each panel. Markdown can't underline, so italics stand in."""
    caption = caption.replace(", and underlined are", ", and in italics are")
    tables = [_markdown_panel(panel) for panel in panels]
    return "\n".join([escaping.markdown(caption) + "\n", *tables])


def _markdown_panel(panel: TablePanel) -> str:
    column_names = [join_nonempty(", ", [column.group, column.name]) for column in panel.columns]
    head = [panel.title or panel.headings[0], *panel.headings[1:], *column_names]
    alignment = ["---"] * len(panel.headings) + ["--:"] * len(column_names)
    rows = [[escaping.markdown(heading) for heading in head], alignment]
    for section in panel.sections(escaping.markdown, _markdown_entry):
        rows += section
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _markdown_entry(entry: Entry) -> str:
    if entry.best:
        return entry.marked("**", "**")
    if entry.tied:
        return entry.marked("_", "_")
    return entry.marked()


def hypertext(panels: list[TablePanel], caption: str) -> str:
    """Write the caption and a table for each panel as HTML, with the classes that the report's style knows."""
    tables = [_hypertext_panel(panel) for panel in panels]
    return "\n".join([f'<p class="aside">{html.escape(caption)}</p>', *tables]) + "\n"


def _hypertext_panel(panel: TablePanel) -> str:
    head = ""
    for headings in panel.head():
        head += "<tr>" + "".join(_hypertext_heading(heading, span) for heading, span in headings)
    body = ""
    for rows in panel.sections(html.escape, _hypertext_entry):
        body += "<tbody>" + "".join("<tr><td>" + "<td>".join(row) for row in rows)
    # Rows that leave the name of their section to the first can't be sorted.
    classes = "numbers sortable" if len(panel.headings) == 1 else "numbers"
    table = f'<table class="{classes}"><thead>{head}</thead>{body}</tbody></table>'
    return f'<div class="scroll" tabindex="0">{table}</div>'


def _hypertext_heading(heading: str, span: int) -> str:
    tag = "th" if heading else "td"
    return f'<{tag} colspan="{span}">{html.escape(heading)}'


def _hypertext_entry(entry: Entry) -> str:
    if entry.note:
        entry = entry._replace(note=f"<small>{html.escape(entry.note)}</small>")
    if entry.best:
        return entry.marked("<b>", "</b>")
    if entry.tied:
        return entry.marked("<u>", "</u>")
    return entry.marked()


def terminal_text(panels: list[TablePanel], caption: str) -> str:
    """Write the table for a terminal, where * stands for bold and ~ for underlining."""
    caption = caption.replace("Bold is ", "* marks ").replace(", and underlined are", ", and ~")
    caption = textwrap.fill(caption, TERMINAL_WIDTH, break_on_hyphens=False)
    tables = [_terminal_panel(panel) for panel in panels]
    return "\n\n".join([caption, *tables]) + "\n"


def _terminal_panel(panel: TablePanel) -> str:
    head = [heading.lower() for heading in panel.headings] + [column.name for column in panel.columns]
    rows = [head]
    for section in panel.sections(str, _terminal_entry):
        rows += section
    widths = [max(map(screen_width, column)) for column in zip(*rows, strict=True)]

    groups = []
    start = 0
    for group, span in [(panel.title, len(panel.headings)), *panel.group_spans()]:
        end = start + span
        room = _joined_width(widths[start:end])
        # A heading that is wider than its columns widens the last of them.
        widths[end - 1] += max(screen_width(group) - room, 0)
        groups.append(padded(group, room))
        start = end

    lines = [_GAP.join(groups)]
    lines += [_GAP.join(map(padded, row, widths)) for row in rows]
    return "\n".join(line.rstrip() for line in lines)


def _terminal_entry(entry: Entry) -> str:
    if entry.best:
        return entry.marked(after="*")
    if entry.tied:
        return entry.marked(after="~")
    return entry.marked()


WRITERS: dict[str, Callable[[list[TablePanel], str], str]] = {
    "latex": latex,
    "markdown": markdown,
    "html": hypertext,
    "text": terminal_text,
}


def check_format(name: str) -> None:
    """Raise a ValueError unless `name` is "csv" or has one of the `WRITERS`."""
    if name != "csv" and name not in WRITERS:
        raise ValueError(f'unknown format "{name}". Choose from: csv, {", ".join(WRITERS)}')


def table_files(texts: dict[str, str], stem: str) -> dict[str, bytes]:
    """Return the contents of a table's LaTeX, Markdown and CSV files by their names, given its text in each format."""
    return {f"{stem}.{suffix}": texts[name].encode() for name, suffix in FILE_SUFFIXES.items()}
