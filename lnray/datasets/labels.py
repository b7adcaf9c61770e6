"""Turn a user's labels into class numbers, refusing what cannot be classes."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lnray.datasets.data import MAX_CLASSES
from lnray.errors import InputError, listing


def class_name(label: Any) -> str:
    """3, 3.0 and "3" are one class."""
    return str(int(label)) if isinstance(label, float | np.floating) and float(label).is_integer() else str(label)


def tidy(text: str) -> str:
    """One spelling for text that looks the same: no stray or no-break spaces, and one form of each accent."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _distinct(labels: Any) -> tuple[np.ndarray, list[str]]:
    if np.ndim(labels) != 1:
        raise InputError(f"labels must be one value for each sample, not an array of shape {np.shape(labels)}")
    codes, values = pd.factorize(pd.Series(labels))
    names = [class_name(value) for value in values]
    absent = np.flatnonzero(np.isin(codes, [-1, *(code for code, name in enumerate(names) if not name.strip())]))
    if len(absent):
        raise InputError(
            f"the label is missing in {len(absent):,} of {len(codes):,} rows (data rows {listing(absent + 1, 5)}, "
            "counting from 1). Fill them in or remove those rows"
        )
    return codes, names


def encode(labels: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """Class numbers, and the class names in order: by value if all are numbers, otherwise by text."""
    codes, names = _distinct(labels)
    distinct = sorted(set(names))
    numbers = pd.to_numeric(pd.Series(distinct, dtype=object).str.replace(",", "."), errors="coerce").to_numpy(float)
    numeric = not np.isnan(numbers).any()
    if numeric and len(distinct) > 10 and ((numbers % 1 != 0).any() or len(distinct) > len(codes) / 3):
        raise InputError(
            f"the labels look continuous: {len(distinct):,} different numbers in {len(codes):,} rows. "
            "Name a column of classes, or bin this one"
        )
    if len(distinct) > MAX_CLASSES:
        raise InputError(f"the labels hold {len(distinct):,} classes; the limit is {MAX_CLASSES:,} classes")
    seen: dict[object, str] = {}
    for name, number in zip(distinct, numbers, strict=True):
        other = seen.setdefault(number if numeric else tidy(name).casefold().replace(" ", ""), name)
        if other != name:
            cause = "how the number is written" if numeric else "case or spaces, or by how a letter is encoded"
            raise InputError(f'the labels "{other}" and "{name}" differ only by {cause}. Spell each class one way')
    if len(distinct) < 2:
        raise InputError(f"at least two classes are needed, but the labels hold only {distinct}")
    class_names = tuple(distinct[position] for position in np.argsort(numbers)) if numeric else tuple(distinct)
    return np.array([class_names.index(name) for name in names], np.int64)[codes], class_names


def recode(labels: Any, class_names: Sequence[str]) -> np.ndarray:
    """The class numbers of labels that must be among known classes."""
    codes, names = _distinct(labels)
    position = {name: number for number, name in enumerate(class_names)}
    if strangers := [f'"{name}"' for name in names if name not in position]:
        raise InputError(f"{listing(strangers, 5)} not among the training data's classes: {listing(class_names)}")
    return np.array([position[name] for name in names], np.int64)[codes]


def match_classes(labels: Any, class_names: Sequence[str]) -> np.ndarray:
    """Like `recode`, but classes with text names may also be given by position, as CIFAR-10N does."""
    named_by_text = not any(name.lstrip("-").isdigit() for name in class_names)
    positions = [str(number) for number in range(len(class_names))]
    by_position = named_by_text and set(_distinct(labels)[1]) <= set(positions)
    return recode(labels, positions if by_position else class_names)


def decode(labels: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    """The user's own names for class numbers. Whole numbers come back as numbers."""
    whole = all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in class_names)
    return np.array([int(name) for name in class_names] if whole else class_names)[labels]
