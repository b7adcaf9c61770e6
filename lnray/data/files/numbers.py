"""Read numbers as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5 or 1 234,5."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lnray.data.files.options import SheetOptions
from lnray.errors import InputError

_MOST_GROUPS = 20
"""No number has more groups of digits with spaces between them."""


class NumberStyle(NamedTuple):
    """The mark before a number's fraction, and the one between its thousands."""

    decimal: str = "."
    thousands: str | None = None

    @classmethod
    def of(cls, options: SheetOptions) -> "NumberStyle":
        """Return the style that the options give. Points between thousands imply a decimal comma."""
        usual_decimal = "," if options.thousands == "." else "."
        return cls(options.decimal or usual_decimal, options.thousands)

    def read(self, cell: Any) -> float:
        """Return the number that a cell holds, or NaN."""
        if not isinstance(cell, str):
            try:
                return float(cell)
            except (TypeError, ValueError):
                return np.nan
        words = cell.split(maxsplit=_MOST_GROUPS)  # a long text is not cut up for nothing
        if len(words) > _MOST_GROUPS:
            return np.nan
        text = " ".join(words)  # spreadsheets write no-break spaces
        text = text.replace("\N{MINUS SIGN}", "-")
        if not _number_pattern(self).fullmatch(text):
            return np.nan
        if self.thousands:
            text = text.replace(self.thousands, "")
        return float(text.replace(self.decimal, "."))


PLAIN = NumberStyle()
_DECIMAL_COMMA = NumberStyle(decimal=",")
_THOUSANDS_COMMA = NumberStyle(decimal=".", thousands=",")
STYLES = (
    PLAIN,
    _DECIMAL_COMMA,
    _THOUSANDS_COMMA,
    NumberStyle(decimal=",", thousands="."),
    NumberStyle(decimal=",", thousands=" "),
    NumberStyle(decimal=".", thousands=" "),
    NumberStyle(decimal=".", thousands="'"),
)
"""If several of these read a sheet's numbers, the first is taken."""
_SIGN_OF_OTHER_STYLE = re.compile(r"\d(,|'|[^\S\n])\d|\.\d{3}\.\d")


@cache
def _number_pattern(style: NumberStyle) -> re.Pattern[str]:
    """Return a pattern that matches a number written with this style's marks, or infinity."""
    point = re.escape(style.decimal)
    whole = r"\d+"
    if style.thousands:
        mark = re.escape(style.thousands)
        whole = rf"(\d+|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})"  # India groups in twos
    finite = rf"({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?"
    return re.compile(rf"[-+]?({finite}|inf(inity)?)", re.IGNORECASE | re.ASCII)


def with_number_marks(options: SheetOptions, columns: Mapping[str, Iterable[Any]]) -> SheetOptions:
    """Return the options with the decimal and thousands marks that some cells of each column show.

    They stay as they are if they set `thousands`, or the cells show no style. A comma that could be either is refused.
    """
    if options.thousands:
        return options
    expects_comma = options.decimal == ","
    texts = {name: _distinct_texts(cells, options) for name, cells in columns.items()}
    may_have_marks = any(_SIGN_OF_OTHER_STYLE.search("\n".join(cells)) for cells in texts.values())
    if not expects_comma and not may_have_marks:
        return options

    column_styles = {name: _styles_that_read(cells) for name, cells in texts.items()}
    column_styles = {name: styles for name, styles in column_styles.items() if styles}
    marked_columns = [name for name, styles in column_styles.items() if PLAIN not in styles]
    if not expects_comma and not marked_columns:
        return options

    styles = _shared_styles(list(column_styles.values()), options)
    if not styles:  # a column with decimal points, such as a latitude, may stand beside those with commas
        styles = _shared_styles([column_styles[name] for name in marked_columns], options)
    if not styles:
        return options
    if _DECIMAL_COMMA in styles and _THOUSANDS_COMMA in styles:
        name = marked_columns[0]
        example = next(cell for cell in texts[name] if "," in cell)
        raise InputError(
            f'column "{name}": the comma in "{example}" may be a decimal comma, or stand between thousands. '
            'Set decimal: "," or thousands: ","'
        )
    return options.model_copy(update=styles[0]._asdict())


def _distinct_texts(cells: Iterable[Any], options: SheetOptions) -> list[str]:
    """Return a column's different cells of text, without gaps and without a percent sign."""
    texts = dict.fromkeys(cell.strip() for cell in cells if isinstance(cell, str))
    return [text.removesuffix("%") for text in texts if text and text not in options.missing]


def _styles_that_read(cells: list[str]) -> set[NumberStyle]:
    """Return the styles that read all of a column's numbers, or none if it is no column of numbers.

    Cells that are no number, such as "?", have no say. Neither have bare digits, which every style reads.
    """
    telling_cells = [cell for cell in cells if not cell.isdecimal()]
    styles_of_numbers = []
    for cell in telling_cells:
        styles = {style for style in STYLES if not np.isnan(style.read(cell))}
        if styles:
            styles_of_numbers.append(styles)
    if len(styles_of_numbers) <= len(telling_cells) / 2:
        return set()
    return set.intersection(*styles_of_numbers)


def _shared_styles(column_styles: list[set[NumberStyle]], options: SheetOptions) -> list[NumberStyle]:
    """Return the styles that the options allow and that read every column, in the order of `STYLES`."""
    allowed = [style for style in STYLES if options.decimal in (None, style.decimal)]
    return [style for style in allowed if all(style in styles for styles in column_styles)]
