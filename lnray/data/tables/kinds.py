"""Tell numbers, dates, free text and categories apart. What is nearly a number is refused, never made categories."""

import re
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd

from lnray.data.files import SheetOptions, cells
from lnray.data.tables import dates
from lnray.data.tables.amounts import Unit
from lnray.data.tables.layout import NUMBER_HINT, InputColumn, as_words
from lnray.errors import InputError

JUDGED_ROWS = 10_000
"""A column is judged by about this many of its cells."""
_MANY_WORDS = 8
"""A text's words are counted no further."""
# Digits with signs, separators, a currency or a short unit.
_NEARLY_A_NUMBER = re.compile(
    r"(\W*|[A-Z]{3}\s|[A-Z]{1,2}\$\s?|(Rs|kr|Fr)\.?\s)\d[\d\W]*([eET][\d\W]+)?[^\W\d]{0,3}\W*"
)
# One number, with a unit after it or a fraction in it: about 3 m tall, but not site 3.
_MEASUREMENT = re.compile(r"(\W{0,3}|\D{1,20} )\d[\d.,]*\s?[^\d\s.,].{0,30}|\D{1,20} \d+[.,]\d+")
_MONTH = r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|nov|dec)(ember)?|oct(ober)?)"
_DATE = re.compile(
    rf"\b\d{{1,4}}([-/.])\d\d?\1\d{{2,4}}(\b|T)"  # 2021-03-01, 1/3/21
    rf"|(\b|\d){_MONTH}\W{{0,2}}\d|\d(st|nd|rd|th)?\W{{0,2}}(of )?{_MONTH}\b"  # March 2021, 1st Mar
    r"|^\d\d?\.? (de )?[^\W\d]{3,10}\.? (de )?(19|20)\d\d\b"  # 1. März 2021
    r"|\d{4}[年년] ?\d\d?[月월]|^(19|20)\d\d-[01]\d$",
    re.IGNORECASE,
)
# Thai, Japanese and Chinese have no spaces, so two characters count as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_FILE_NAME = re.compile(r"(?i)https?://\S+|.*\.(png|jpe?g|gif|bmp|tiff?|webp|wav|mp[34]|flac|txt|pdf|npy|dcm)")
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid)$|[a-z](Id|ID)$")
# Such as tree_0042, or a hash.
_CODE = re.compile(r"[^\W\d][\w-]*\d[\w-]*|[\da-f-]{16,}")


# Columns that are no inputs


def is_id_name(name: str) -> bool:
    """Tell whether a column's name is like id, tree_id or treeId."""
    return bool(_ID_NAME.search(name))


def identifies(column: pd.Series, is_by_class: bool) -> str | None:
    """Return why a column only tells rows apart, such as "id", or None if it does more.

    In a table that `is_by_class`, which means in the order of its classes, a count of the rows would leak them.
    """
    first_cells = column[:JUDGED_ROWS].dropna()
    if len(first_cells) < 10 or column.dtype.kind not in "iufO":
        return None
    if cells.holds_records(first_cells) or cells.holds_lists(first_cells):
        return None
    has_id_name = is_id_name(str(column.name))
    if column.dtype.kind == "O":
        return _texts_identify(first_cells, has_id_name)
    numbers = first_cells.to_numpy(float)
    if not np.array_equal(numbers, numbers.round()):
        return None
    if has_id_name and first_cells.is_unique:
        return "id"
    if is_by_class and (np.diff(numbers) == 1).all():
        return "counts the rows"
    return None


def _texts_identify(texts: pd.Series, has_id_name: bool) -> str | None:
    """Return how a column of texts identifies its rows, "names files" or "id", or None if it doesn't."""
    distinct = [str(cell).strip() for cell in texts.unique()]
    if len(distinct) > len(texts) / 2 and _mostly_match(_FILE_NAME, distinct):
        return "names files"
    if len(distinct) < len(texts):
        return None
    are_codes = all(_CODE.fullmatch(text) for text in distinct) and not _are_dates(distinct)
    return "id" if has_id_name or are_codes else None


# The kinds of input


def guess(column: pd.Series, options: SheetOptions, date_format: str | None = None) -> InputColumn:
    """Tell what kind of input a column is, when no option says so."""
    name = str(column.name)
    if column.dtype.kind in "biuf":
        return InputColumn(name=name, kind="numeric")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return InputColumn(name=name, kind="categorical", width=0)
    if cells.holds_lists(column):
        first_list = cells.as_lists(column.dropna()[:1])
        return InputColumn(name=name, kind="list", width=first_list.shape[1])

    sample = _spread_sample(column)
    distinct = [text for text in as_words(sample).categories if text]
    if cells.is_numbers(sample, cells.as_numbers(sample, options)):
        return InputColumn(name=name, kind="numeric")
    if _are_dates(distinct):
        return date_column(column, date_format)
    if _mostly_match(_NEARLY_A_NUMBER, distinct) or _are_measurements(distinct):
        return _amount_column(column, [str(cell) for cell in sample.unique()], options)
    if _are_free_text(distinct, len(sample)):
        return InputColumn(name=name, kind="text", width=0)
    return InputColumn(name=name, kind="categorical", width=0)


def _amount_column(column: pd.Series, texts: list[str], options: SheetOptions) -> InputColumn:
    """Describe a column that is nearly numbers, whose cells are like `texts`. Refuse it unless they have one unit."""
    name = str(column.name)
    unit = Unit.of(name, texts, options)
    if unit:
        return InputColumn(name=name, kind="numeric", unit=unit)
    # Among amounts, the odd cell is the first that lacks the unit of the first.
    numbers = cells.as_numbers(column, options)
    usual_unit = Unit.of(name, texts[:1], SheetOptions(decimal="."))
    if usual_unit and not numbers.count():
        numbers = usual_unit.read(column)
    raise InputError(
        f'column "{name}" looks like numbers or dates, but {cells.first_odd_cell(column, numbers)} is not one. Use '
        f"one unit throughout. {NUMBER_HINT}; or list the column under text, dates, categorical or ignore"
    )


def date_column(column: pd.Series, date_format: str | None) -> InputColumn:
    """Describe a column of dates. Without a format, the cells must show one."""
    date_format = date_format or dates.find_format(column)
    width = dates.feature_count(dates.parse(column, date_format))
    return InputColumn(name=str(column.name), kind="date", width=width, date_format=date_format)


def _spread_sample(column: pd.Series) -> pd.Series:
    """Return filled cells from all over a column. The step between them is odd, since rows often alternate."""
    filled = column.dropna()
    odd_step = 2 * (len(filled) // JUDGED_ROWS) + 1
    return filled.iloc[::odd_step]


def _mostly_match(pattern: re.Pattern[str], texts: list[str]) -> bool:
    """Tell whether the pattern matches at least half of the texts."""
    matches = sum(bool(pattern.fullmatch(text)) for text in texts)
    return matches >= len(texts) / 2


def _are_dates(distinct: list[str]) -> bool:
    """Tell whether at least half of the values are short, and hold a date."""
    short_texts = [text for text in distinct if len(text) <= 45 and len(text.split()) <= 6]
    with_date = sum(bool(_DATE.search(text)) for text in short_texts)
    return with_date >= len(distinct) / 2


def _are_measurements(distinct: list[str]) -> bool:
    """Tell whether most values are numbers with a shared unit: 3 years and 5 years, but not 1st class and 2nd class."""
    measurements = [text for text in distinct if len(text.split(maxsplit=5)) <= 5 and _MEASUREMENT.fullmatch(text)]
    unit_counts = Counter(re.sub(r"[\d.,\s]+|s$", "", text) for text in measurements)
    with_shared_unit = sum(count for _, count in unit_counts.most_common(5) if count > 1)
    return with_shared_unit >= len(distinct) / 2


def _are_free_text(distinct: list[str], rows: int) -> bool:
    """Tell whether the values have several words and are too many to be categories, as North Dakota and site 12 are."""
    usual_words = np.median([len(list(islice(_WORD.finditer(text), _MANY_WORDS))) for text in distinct])
    if usual_words < 2:
        return False
    are_numbered_names = usual_words <= 2 and len({re.sub(r"\d+", "", text) for text in distinct}) <= 2
    if are_numbered_names:
        return False
    seldom_repeat = len(distinct) > max(rows / 2, 4)
    most_categories = 20 if usual_words >= 4 else 60
    return seldom_repeat or len(distinct) > most_categories
