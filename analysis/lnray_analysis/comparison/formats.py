"""A comparison's panels in each format."""

import html
import textwrap
from collections.abc import Callable

from lnray_analysis import text
from lnray_analysis.comparison.layout import Entry, Panel

# Characters that fit one column of a two-column article, and lines that fit its page beside a caption.
_COLUMN_WIDTH = 58
_PAGE_LINES = 44
_HEAD_LINES = 4
_TERMINAL_WIDTH = 110


def latex(panels: list[Panel], caption: str) -> str:
    """One float, across both columns if it must be. What doesn't fit one page goes on in further floats."""
    pages: list[list[Panel]] = [[]]
    for panel in panels:
        height = sum(len(each.methods) + _HEAD_LINES for each in [*pages[-1], panel])
        if pages[-1] and height > _PAGE_LINES:
            pages.append([])
        pages[-1].append(panel)
    kind = "table" if max(panel.width() for panel in panels) <= _COLUMN_WIDTH else "table*"
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, page in enumerate(pages):
        lines += [
            rf"\begin{{{kind}}}[tp]",
            r"\centering\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{'The previous table, continued.' if number else text.latex(caption)}}}",
            r"\small\setlength{\tabcolsep}{4pt}",
            "\n\\par\\medskip\n".join(map(_tabular, page)),
            rf"\end{{{kind}}}",
        ]
    return "\n".join(lines) + "\n"


def _tabular(panel: Panel) -> str:
    noises, rules, first = [], [], 2
    for noise, span in panel.spans():
        noises.append(rf"\multicolumn{{{span}}}{{c}}{{{text.latex(noise)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
        first += span
    rows = [[text.latex(method), *map(_latex_entry, entries)] for method, entries in panel.rows()]
    lines = [
        # Shrinks the table only if it would run over.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{@{{}}l{'c' * len(panel.columns)}@{{}}}}",
        r"\toprule",
        " & ".join([rf"\textit{{{text.latex(panel.title)}}}" if panel.title else "", *noises]) + r" \\",
        " ".join(rules),
        " & ".join(["Method", *(text.latex(column.rate) for column in panel.columns)]) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    return "\n".join(lines)


def _latex_entry(entry: Entry) -> str:
    mean = rf"\textbf{{{text.latex(entry.mean)}}}" if entry.best else text.latex(entry.mean)
    return mean + (rf"{{\scriptsize\,$\pm${entry.margin}}}" if entry.margin else "")


def markdown(panels: list[Panel], caption: str) -> str:
    tables = []
    for panel in panels:
        head = [panel.title or "Method", *(f"{column.noise}, {column.rate}" for column in panel.columns)]
        rows = [list(map(text.markdown, head)), ["---", *["--:"] * len(panel.columns)]]
        for method, entries in panel.rows():
            rows.append([text.markdown(method), *(f"**{entry}**" if entry.best else str(entry) for entry in entries)])
        tables.append("".join(f"| {' | '.join(row)} |\n" for row in rows))
    return "\n".join([text.markdown(caption) + "\n", *tables])


def hypertext(panels: list[Panel], caption: str) -> str:
    tables = []
    for panel in panels:
        head = f"<tr><th>{html.escape(panel.title)}"
        head += "".join(f'<th colspan="{span}">{html.escape(noise)}' for noise, span in panel.spans())
        head += "<tr><th>Method" + "".join(f"<th>{column.rate}" for column in panel.columns)
        body = ""
        for method, entries in panel.rows():
            body += f"<tr><td>{html.escape(method)}"
            body += "".join(f"<td><b>{entry}</b>" if entry.best else f"<td>{entry}" for entry in entries)
        tables.append(f'<table class="comparison"><thead>{head}</thead><tbody>{body}</tbody></table>')
    return "\n".join([f'<p class="aside">{html.escape(caption)}</p>', *tables]) + "\n"


def plain(panels: list[Panel], caption: str) -> str:
    """For a terminal, where a star stands for bold."""
    caption = caption.replace("best mean in bold", "best mean starred")
    caption = textwrap.fill(caption, _TERMINAL_WIDTH, break_on_hyphens=False)
    return "\n\n".join([caption, *map(_plain_panel, panels)]) + "\n"


def _plain_panel(panel: Panel) -> str:
    rows = [["method", *(column.rate for column in panel.columns)]]
    for method, entries in panel.rows():
        rows.append([method, *(f"{entry}{'*' if entry.best else ''}" for entry in entries)])
    widths = [max(map(text.screen_width, column)) for column in zip(*rows, strict=True)]
    widths[0] = max(widths[0], text.screen_width(panel.title))

    noises, first = [text.padded(panel.title, widths[0])], 1
    for noise, span in panel.spans():
        room = sum(widths[first : first + span]) + len("  ") * (span - 1)
        widths[first + span - 1] += max(text.screen_width(noise) - room, 0)
        noises.append(text.padded(noise, room))
        first += span
    lines = [noises, *(map(text.padded, row, widths) for row in rows)]
    return "\n".join("  ".join(line).rstrip() for line in lines)


WRITERS: dict[str, Callable[[list[Panel], str], str]] = {
    "latex": latex,
    "markdown": markdown,
    "html": hypertext,
    "text": plain,
}
