"""Give a text file's columns their types, but never at the cost of a cell.

The column 12, 7.5, NA holds two numbers and a gap. The column 007, 12 stays text, since 007 is not 7. In a column of
text, NA and None are words like any other.
"""

import numpy as np
import pandas as pd

from lnray.data.files import SheetOptions

_WHOLE_NUMBER = r"-?(?:0|[1-9][0-9]*)"
_NUMBER = rf"(?:{_WHOLE_NUMBER}(?:\.[0-9]*)?|-?\.[0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?|-?inf"
_TRUTHS = {"True": True, "False": False}
_DIGITS_OF_AN_INTEGER = 18
_DIGITS_OF_A_FLOAT = 15


def typed_column(texts: pd.Series, options: SheetOptions, *, is_label: bool) -> pd.Series:
    """Return a column as numbers or truths if all its cells are such, and else as text. An empty cell is a gap.

    Labels must also be spelt as Python spells their value, so that the class 1.10 does not come back as 1.1.
    """
    texts = texts.mask(texts == "")
    cells = texts.dropna().astype("string[pyarrow]").str.strip()
    if options.decimal == "," or options.thousands == ".":
        cells = cells.str.replace(".", "'").str.replace(",", ".")  # a point is then no part of a plain number
    is_number = cells.str.fullmatch(f"(?:{_NUMBER})")
    cells = cells[is_number | ~cells.isin(["", *options.missing])]

    values = _values_of(cells, has_gaps=len(cells) < len(texts))
    if values is None or (is_label and values.map(str).tolist() != texts[cells.index].tolist()):
        return texts.infer_objects()
    return values.reindex(texts.index)


def _values_of(cells: pd.Series, *, has_gaps: bool) -> pd.Series | None:
    """Return the truths or the numbers that all these cells spell plainly, or None."""
    if cells.empty:
        return None
    if cells.isin(list(_TRUTHS)).all():
        return cells.map(_TRUTHS).astype(bool)
    is_whole = cells.str.fullmatch(_WHOLE_NUMBER)
    most_digits = cells[is_whole].str.len().to_numpy().max(initial=0)
    if is_whole.all() and most_digits <= (_DIGITS_OF_A_FLOAT if has_gaps else _DIGITS_OF_AN_INTEGER):
        return cells.astype(np.int64)
    if most_digits <= _DIGITS_OF_A_FLOAT and cells.str.fullmatch(f"(?:{_NUMBER})").all():
        return cells.astype(np.float64)
    return None
