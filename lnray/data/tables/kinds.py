"""Tell numbers from categories. What is nearly a number, a date or free text is refused, never made categories."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from lnray.data.sheets import SheetOptions, cells
from lnray.data.tables.encoding import MAX_CATEGORIES
from lnray.data.tables.layout import NUMBER_HINT, Column, as_words
from lnray.errors import InputError

# Digits with signs, separators, a currency or a short unit.
_NEARLY_A_NUMBER = re.compile(
    r"(\W*|[A-Z]{3}\s|[A-Z]{1,2}\$\s?|(Rs|kr|Fr)\.?\s)\d[\d\W]*([eET][\d\W]+)?[^\W\d]{0,3}\W*"
)
_MEASUREMENT = re.compile(r"\W{0,3}\d[\d.,]*\s?[^\d\s.,].{0,30}")
_MONTH = r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|nov|dec)(ember)?|oct(ober)?)"
_DATE = re.compile(
    rf"\b\d{{1,4}}([-/.])\d\d?\1\d{{2,4}}(\b|T)"  # 2021-03-01, 1/3/21
    rf"|(\b|\d){_MONTH}\W{{0,2}}\d|\d(st|nd|rd|th)?\W{{0,2}}(of )?{_MONTH}\b"  # March 2021, 1st Mar
    r"|^\d\d?\.? (de )?[^\W\d]{3,10}\.? (de )?(19|20)\d\d\b"  # 1. März 2021
    r"|\d{4}[年년] ?\d\d?[月월]",
    re.IGNORECASE,
)


def guess(values: pd.Series, options: SheetOptions) -> Column:
    """The kind of a column that no option names."""
    name = str(values.name)
    if values.dtype.kind in "biuf":
        return Column(name=name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return Column(name=name, kind="categorical", width=0)
    if cells.holds_lists(values):
        return Column(name=name, kind="list", width=cells.as_lists(values.where(values.notna().cumsum() == 1)).shape[1])
    distinct = [word for word in pd.unique(as_words(values))[:10_000] if word]
    numbers = cells.as_numbers(values, options)
    if cells.is_numbers(values, numbers):
        return Column(name=name)
    odd_cell = cells.first_odd_cell(values, numbers)
    if _most([len(word) <= 45 and bool(_DATE.search(word)) for word in distinct]):
        raise InputError(
            f'column "{name}" looks like numbers or dates, but {odd_cell} is no number. List the column under dates, '
            "categorical or ignore; or set thousands, if those are digit separators"
        )
    if _most([bool(_NEARLY_A_NUMBER.fullmatch(word)) for word in distinct]) or _are_measurements(distinct):
        raise InputError(
            f'column "{name}" looks like numbers or dates, but {odd_cell} was not read as a number. Remove any units. '
            f"{NUMBER_HINT}; or list the column under dates, categorical or ignore"
        )
    is_varied = len(distinct) > max(MAX_CATEGORIES, min(values.count(), 10_000) / 2)
    if is_varied and np.median([len(word.split()) for word in distinct]) >= 8:
        raise InputError(f'column "{name}" looks like free text. List it under text, categorical or ignore')
    return Column(name=name, kind="categorical", width=0)


def _most(answers: list[bool]) -> bool:
    return 2 * sum(answers) >= len(answers)


def _are_measurements(distinct: list[str]) -> bool:
    """Whether most values are numbers with a unit that others share: 3 years, 5 years, but not 1st class, 2nd class."""
    units = [re.sub(r"[\d.,\s]+|s$", "", word) if _MEASUREMENT.fullmatch(word) else None for word in distinct]
    sharing = Counter(units)
    return _most([unit is not None and sharing[unit] > 1 for unit in units])
