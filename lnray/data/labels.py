"""Turn a user's labels into class numbers and back, and refuse what cannot be classes.

`encode(["oak", "ash", "Oak ", "oak"])` gives the numbers [1, 0, 1, 1] and the names ("ash", "oak"). `recode` numbers
other labels by the same names, and `decode` gives the names back.

`merge` is a dataset's `merge_spellings`.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lnray.data.conversion import as_labels
from lnray.data.samples import MAX_CLASSES
from lnray.errors import InputError, listing

RARE_SPELLING = 0.2
"""Up to this share of a class's rows, other spellings are taken for slips of the keyboard."""
FEW_ROWS = 5
"""A number's other spellings are taken for slips in at most so many rows, since 250.00 and 250.0 may be two codes."""
_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d+)?", re.ASCII)
# A number that was saved as a float. 1.000 is left alone, as it may be a thousand.
_SAVED_AS_FLOAT = re.compile(r"-?(0|[1-9]\d{0,14})([.,]0{1,2}|\.0{4,}|\.\d{6,}e\+0\d)", re.ASCII)
_WORD_NUMBER_OR_SIGN = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?|.")


# Ways to spell one label, from the strictest to the loosest


def class_name(label: Any) -> str:
    """Return a label as text, so that 3, 3.0, "3" and "3.0" all give "3"."""
    if isinstance(label, str) and _SAVED_AS_FLOAT.fullmatch(label):
        value = float(label.replace(",", "."))
        return str(int(value)) if value.is_integer() else str(label)
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def tidy(text: str) -> str:
    """Give text that looks the same one spelling: no stray or no-break spaces, and one form of each accent."""
    if text.isascii() and text.isprintable() and "  " not in text:  # as most is, and this is much faster
        return text.strip()
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _plain_spelling(name: str) -> str:
    """Return what is left of a class's name in any file. Spreadsheets write TRUE, and YAML writes true."""
    return class_name(_look(name))


def _look(name: str) -> str:
    """Return a class's name as a person sees it."""
    name = tidy(name)
    return name.title() if name.lower() in ("true", "false") else name


def _look_alike(first: str, second: str) -> bool:
    """Tell whether two spellings of one value are surely one class. 1 and 1.0 are, but 1.0 and 1.00 may be codes."""
    return _look(first).removesuffix(".0") == _look(second).removesuffix(".0")


def spelling_of(label: Any) -> str:
    """Return a label as text. Unlike `class_name`, this leaves text as it is written."""
    return str(label) if isinstance(label, str) else class_name(label)


def loose(label: Any) -> str:
    """Return what "Oak", " OAK" and "oak." share. A single letter keeps its case: a and A are often two classes."""
    name = _plain_spelling(class_name(label))
    if len(name) == 1:
        return name
    return name.casefold().replace(" ", "").removesuffix(".")


def is_missing(labels: np.ndarray) -> np.ndarray:
    """Tell for each label whether it is a gap or blank text."""
    if labels.dtype.kind not in "OU":
        return pd.isna(labels)
    is_blank = np.array([isinstance(label, str) and not label.strip() for label in labels], bool)
    return pd.isna(labels) | is_blank


# Finding the classes


def encode(labels: Any, merge: bool | None = None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return class numbers [n], and the class names in order: by value if all are numbers, and otherwise by text."""
    spelling_of_row, label_spellings = _factorize(labels)
    spelling_sizes = np.bincount(spelling_of_row)
    class_of_spelling = _merge_spellings(label_spellings, spelling_sizes, merge)
    class_names = sorted(set(class_of_spelling.values()))

    with_points = pd.Series(class_names, dtype=object).str.replace(",", ".")
    values = pd.to_numeric(with_points, errors="coerce").to_numpy(float)
    if not np.isnan(values).any():
        _refuse_continuous(values, spelling_sizes)
        class_names = [class_names[position] for position in np.argsort(values, kind="stable")]
    if len(class_names) > MAX_CLASSES:
        raise InputError(f"the labels hold {len(class_names):,} classes; the limit is {MAX_CLASSES:,} classes")
    if len(class_names) < 2:
        raise InputError(f"at least two classes are needed, but the labels hold only {class_names}")

    class_numbers = [class_names.index(class_of_spelling[spelling]) for spelling in label_spellings]
    return np.array(class_numbers, np.int64)[spelling_of_row], tuple(class_names)


def _refuse_continuous(values: np.ndarray, spelling_sizes: np.ndarray) -> None:
    """Refuse labels that are many different numbers, if some are fractions or if few rows share each."""
    rows = spelling_sizes.sum()
    has_fractions = (values % 1 != 0).any()
    mostly_differ = len(values) > rows / 3 and (spelling_sizes == 1).any()
    if len(values) > 10 and (has_fractions or mostly_differ):
        raise InputError(
            f"the labels look continuous: {len(values):,} different numbers in {rows:,} rows. "
            "Name a column of classes, or bin this one"
        )


def spellings(labels: Any, merge: bool | None = None) -> dict[str, str]:
    """Return each way in which a label is written, with the name of its class: {"oak": "oak", "Oak ": "oak"}."""
    spelling_of_row, label_spellings = _factorize(labels)
    return _merge_spellings(label_spellings, np.bincount(spelling_of_row), merge)


def _factorize(labels: Any) -> tuple[np.ndarray, list[str]]:
    """Return each row's position among the distinct labels, and those labels as text. Refuse a missing one."""
    is_categorical = isinstance(getattr(labels, "dtype", None), pd.CategoricalDtype)
    try:
        codes, values = pd.factorize(labels if is_categorical else pd.Series(as_labels(labels)))
    except TypeError:
        raise InputError("labels must be one value for each sample, not lists or records") from None
    names = [spelling_of(value) for value in values]
    blank_codes = [code for code, name in enumerate(names) if not name.strip()]
    missing_rows = np.flatnonzero(np.isin(codes, [-1, *blank_codes]))
    if len(missing_rows):
        raise InputError(
            f"the label is missing in {len(missing_rows):,} of {len(codes):,} rows (data rows "
            f"{listing(missing_rows + 1, 5)}, counting from 1). Fill them in or remove those rows"
        )
    return codes, names


def _merge_spellings(label_spellings: list[str], sizes: np.ndarray, merge: bool | None) -> dict[str, str]:
    """Return the class of each spelling, which is named by its commonest one.

    Spellings that look the same are one class. So are `loose` ones, if all but the commonest are rare.
    """
    sizes_by_class: dict[str | float, Counter[str]] = defaultdict(Counter)
    for spelling, size in zip(label_spellings, sizes.tolist(), strict=True):
        sizes_by_class[_class_key(spelling, merge)][spelling] += size

    class_of_spelling: dict[str, str] = {}
    for key, spelling_sizes in sizes_by_class.items():
        [(commonest, _)] = spelling_sizes.most_common(1)
        others = [other for other in spelling_sizes if not _look_alike(other, commonest)]
        most_slips = max(1, RARE_SPELLING * spelling_sizes.total())
        if isinstance(key, float):
            most_slips = min(most_slips, FEW_ROWS)
        if merge is None and sum(spelling_sizes[other] for other in others) > most_slips:
            raise InputError(
                f'the labels "{commonest}" and "{others[0]}" differ only by case, spaces or how they are written, and '
                "both are common. Set merge_spellings: true if they are one class, or false if they are two"
            )
        class_of_spelling |= dict.fromkeys(spelling_sizes, unicodedata.normalize("NFC", commonest.strip()))

    # The class 3.0 is named 3, unless another class would have that name too.
    claims = Counter(class_name(name) for name in set(class_of_spelling.values()))
    for spelling, name in class_of_spelling.items():
        if claims[class_name(name)] == 1:
            class_of_spelling[spelling] = class_name(name)
    return class_of_spelling


def _class_key(spelling: str, merge: bool | None) -> str | float:
    """Return what the spellings of one class have in common. For numbers that is their value."""
    if merge is False:
        return _look(spelling)
    key = loose(spelling)
    if merge:
        key = key.casefold()  # single letters too
    return float(key.replace(",", ".")) if _NUMBER.fullmatch(key) else key


# Labels of classes that are already known


def recode(labels: Any, class_names: Sequence[str]) -> np.ndarray:
    """Return the class numbers of labels that must be among these classes. The closest spelling wins."""
    spelling_of_row, label_spellings = _factorize(labels)
    by_name = _numbers_of_unshared([_plain_spelling(name) for name in class_names])
    by_name |= {str(name): number for number, name in enumerate(class_names)}
    by_loose_name = _numbers_of_unshared([loose(name) for name in class_names])

    class_numbers, strangers = [], []
    for spelling in label_spellings:
        if spelling in by_name:
            class_numbers.append(by_name[spelling])
        elif _plain_spelling(spelling) in by_name:
            class_numbers.append(by_name[_plain_spelling(spelling)])
        elif loose(spelling) in by_loose_name:
            class_numbers.append(by_loose_name[loose(spelling)])
        else:
            strangers.append(f'"{spelling}"')
    if strangers:
        raise InputError(f"{listing(strangers, 5)} not among the training data's classes: {listing(class_names)}")
    return np.array(class_numbers, np.int64)[spelling_of_row]


def _numbers_of_unshared(names: list[str]) -> dict[str, int]:
    """Return the position of each name that occurs once."""
    claims = Counter(names)
    return {name: number for number, name in enumerate(names) if claims[name] == 1}


def match_classes(labels: Any, class_names: Sequence[str]) -> np.ndarray:
    """Return class numbers as `recode` does, but let labels be positions too, as in CIFAR-10N and one-hot rows.

    Classes whose names are numbers can be given by position only in one-hot rows.
    """
    values = as_labels(labels)
    has_number_names = any(_plain_spelling(name).lstrip("-").isdigit() for name in class_names)
    is_one_hot = isinstance(labels, np.ndarray) and labels.shape[1:] == (len(class_names),)
    if is_one_hot or not has_number_names:
        positions = [str(number) for number in range(len(class_names))]
        _, label_spellings = _factorize(values)
        if {class_name(spelling) for spelling in label_spellings} <= set(positions):
            return recode(values, positions)
    return recode(values, class_names)


def decode(labels: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    """Return the user's own names for class numbers. If all names are whole numbers, they come back as numbers."""
    are_whole = all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in class_names)
    if are_whole:
        return np.array([int(name) for name in class_names])[labels]
    return np.array(class_names)[labels]


# Columns and rows that are named after classes


def class_order(names: Sequence[Any], class_names: Sequence[str], what: str, *, strict: bool = False) -> list[int]:
    """Return for each class the position of its column or row, among those that have these names.

    A name may be in another letter case, or share a prefix or a suffix with the others, as p_oak does. Names that say
    nothing of the classes leave the order as it is, or are refused if `strict`. `what` says "columns" or "rows".
    """
    titles = [class_name(name) for name in names]
    if set(titles) == set(class_names):
        return [titles.index(name) for name in class_names]
    if len(titles) != len(class_names):
        raise InputError(
            f"expected {what} for each of {len(class_names)} classes, not {len(titles)}: {listing(titles)}"
        )

    same_order = list(range(len(titles)))
    class_words = [_as_words(name) for name in class_names]
    title_readings = [[_as_words(title) for title in titles], without_shared_words(titles)]
    class_readings = [class_words, without_shared_words(class_names), [str(number) for number in same_order]]
    for title_reading in title_readings:
        for class_reading in class_readings:
            tells_classes_apart = len(set(class_reading)) == len(titles)
            if tells_classes_apart and set(title_reading) == set(class_reading):
                return [title_reading.index(name) for name in class_reading]

    if strict or any(_has_misplaced_class(reading, class_words) for reading in title_readings):
        raise InputError(f"the {what} are named {listing(titles)}, but the classes are {listing(class_names)}")
    return same_order


def _has_misplaced_class(titles: list[str], class_names: list[str]) -> bool:
    """Tell whether a title names a class that stands elsewhere. A number may be a mere count, and so does not."""
    return any(
        title != name and title in class_names and not title.isdigit()
        for title, name in zip(titles, class_names, strict=True)
    )


def _as_words(name: str) -> str:
    """Return "red oak" for Red_Oak."""
    return " ".join(_plain_spelling(name).casefold().replace("_", " ").split())


def without_shared_words(names: Sequence[str]) -> list[str]:
    """Drop what all the names start or end with, so that p(ash) and p(oak) give ash and oak."""
    split_names = [_WORD_NUMBER_OR_SIGN.findall(_as_words(name)) for name in names]
    start = _shared_length(split_names)
    rests = [words[start:] for words in split_names]
    end = _shared_length([words[::-1] for words in rests])
    return [_as_words("".join(words[: len(words) - end])) for words in rests]


def _shared_length(lists: list[list[str]]) -> int:
    """Count the items that all the lists start with."""
    length = 0
    for items in zip(*lists, strict=False):
        if len(set(items)) > 1:
            break
        length += 1
    return length
