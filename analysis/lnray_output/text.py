"""Count things in words, and make users' text safe for a terminal or a spreadsheet, so that it stays text."""

import re
import unicodedata
from csv import QUOTE_MINIMAL, QUOTE_NONNUMERIC
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Control characters, which a terminal obeys, and those that reverse the direction of the text after them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# What a spreadsheet would work out, also behind apostrophes, so that adding one can be undone. -1 and + are safe.
_FORMULA = re.compile(r"(?![-+][\d.,]+\Z)'*(?![-+]?[\d.]*([eE][-+]?\d+)?\Z)\s*[-+=@].", re.DOTALL)
# What a reader that guesses the separator and the quote could cut or drop, and the csv module leaves without quotes.
_SPLITS = re.compile(r"[;|\t\r]|^[' ]")


def printable(text: str) -> str:
    r"""Spell out the control characters in `text`: the escape character becomes the four characters \x1b."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def printable_lines(text: str) -> str:
    """Make each line of `text` printable, and keep the line breaks."""
    return "\n".join(printable(line) for line in text.expandtabs().split("\n"))


def screen_width(text: str) -> int:
    """Count the columns of a terminal that `text` takes: two for a Chinese character, none for an accent."""
    width = 0
    for character in text:
        if not unicodedata.combining(character):
            is_wide = unicodedata.east_asian_width(character) in "WF"
            width += 2 if is_wide else 1
    return width


def padded(text: str, width: int) -> str:
    """Add spaces to `text` until it takes `width` columns of a terminal."""
    return text + " " * (width - screen_width(text))


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, such as "1 seed" or "1,200 trials"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def escaped(cell: Any) -> Any:
    """Put an apostrophe before text such as =1+1, which makes a spreadsheet show it and not compute it."""
    if isinstance(cell, str) and _FORMULA.match(cell):
        return f"'{cell}"
    return cell


def unescaped(cell: Any) -> Any:
    """Remove the apostrophe that `escaped` has added."""
    if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    return cell


def csv(table: "pd.DataFrame", float_format: str | None = "%.10g", **marks: str) -> str:
    """Return `table` as CSV in which no cell is a formula. `marks` are pandas' options, such as `sep` and `decimal`."""
    safe_table = table.apply(_escaped_column)
    header = [escaped(name) for name in table]
    texts = list(header)
    for _, column in safe_table.items():
        if column.dtype.kind == "O":
            texts.extend(column.unique())
    needs_quotes = any(_SPLITS.search(str(text)) for text in texts)
    quoting = QUOTE_NONNUMERIC if needs_quotes else QUOTE_MINIMAL
    if float_format:
        _format_floats(safe_table, float_format, marks.get("decimal", "."))
    return safe_table.to_csv(
        index=False, header=header, float_format=float_format, lineterminator="\n", quoting=quoting, **marks
    )


def _format_floats(table: "pd.DataFrame", float_format: str, decimal: str) -> None:
    """Turn the floats of `table` into text, in place. `to_csv` would make several slow calls for each."""
    import pandas as pd

    for position, (_, column) in enumerate(table.items()):
        if column.dtype == float:
            lines = f"{float_format}\n" * len(column) % tuple(column.tolist())
            texts = lines.replace("nan", "").replace(".", decimal).splitlines()
            table.isetitem(position, pd.Series(texts, table.index, dtype=object))


def _escaped_column(column: "pd.Series") -> "pd.Series":
    """Escape the cells of a column that a spreadsheet would take for formulas."""
    if column.dtype.kind != "O":
        return column
    has_formulas = any(escaped(cell) is not cell for cell in column.unique().tolist())
    return column.astype(object).map(escaped) if has_formulas else column
