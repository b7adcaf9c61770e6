"""Turn a user's labels into class numbers, refusing what cannot be classes."""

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
_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d+)?", re.ASCII)
# A number that was saved as a float. 1.000 is left alone, as it may be a thousand.
_SAVED_AS_FLOAT = re.compile(r"-?(0|[1-9]\d{0,14})([.,]0{1,2}|\.0{4,}|\.\d{6,}e\+0\d)", re.ASCII)


def class_name(label: Any) -> str:
    """3, 3.0, "3" and "3.0" are one class."""
    if isinstance(label, str) and _SAVED_AS_FLOAT.fullmatch(label):
        value = float(label.replace(",", "."))
        return str(int(value)) if value.is_integer() else str(label)
    return str(int(label)) if isinstance(label, float | np.floating) and float(label).is_integer() else str(label)


def tidy(text: str) -> str:
    """One spelling for text that looks the same: no stray or no-break spaces, and one form of each accent."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def loose(label: Any) -> str:
    """What "Oak", " OAK" and "oak." share. A single letter keeps its case, since a and A are often two classes."""
    name = _spelling(class_name(label))
    return name if len(name) == 1 else name.casefold().replace(" ", "").removesuffix(".")


def is_missing(labels: np.ndarray) -> np.ndarray:
    """Which labels are gaps or blank text."""
    if labels.dtype.kind not in "OU":
        return pd.isna(labels)
    return pd.isna(labels) | np.array([isinstance(label, str) and not label.strip() for label in labels], bool)


def _distinct(labels: Any) -> tuple[np.ndarray, list[str]]:
    is_coded = isinstance(getattr(labels, "dtype", None), pd.CategoricalDtype)
    try:
        codes, values = pd.factorize(labels if is_coded else pd.Series(as_labels(labels)))
    except TypeError:
        raise InputError("labels must be one value for each sample, not lists or records") from None
    names = [class_name(value) for value in values]
    absent = np.flatnonzero(np.isin(codes, [-1, *(code for code, name in enumerate(names) if not name.strip())]))
    if len(absent):
        raise InputError(
            f"the label is missing in {len(absent):,} of {len(codes):,} rows (data rows {listing(absent + 1, 5)}, "
            "counting from 1). Fill them in or remove those rows"
        )
    return codes, names


def spellings(labels: Any, merge: bool | None = None) -> dict[str, str]:
    """Each way in which a label is written, with the name of its class: {"oak": "oak", "Oak ": "oak"}."""
    codes, names = _distinct(labels)
    return _class_of_each(names, np.bincount(codes), merge)


def _class_of_each(names: list[str], sizes: np.ndarray, merge: bool | None) -> dict[str, str]:
    """Spellings that look the same are one class. So are `loose` ones, if all but the commonest are rare."""
    alike: dict[object, Counter[str]] = defaultdict(Counter)
    for name, size in zip(names, sizes.tolist(), strict=True):
        key = _spelling(name) if merge is False else loose(name).casefold() if merge else loose(name)
        alike[float(key.replace(",", ".")) if merge is not False and _NUMBER.fullmatch(key) else key][name] += size
    classes: dict[str, str] = {}
    for counts in alike.values():
        usual = counts.most_common(1)[0][0]
        others = [name for name in counts if _spelling(name) != _spelling(usual)]
        if merge is None and sum(counts[name] for name in others) > max(1, RARE_SPELLING * counts.total()):
            raise InputError(
                f'the labels "{usual}" and "{others[0]}" differ only by case, spaces or how they are written, and both '
                "are common. Set merge_spellings: true if they are one class, or false if they are two"
            )
        classes |= dict.fromkeys(counts, class_name(unicodedata.normalize("NFC", usual.strip())))
    return classes


def encode(labels: Any, merge: bool | None = None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Class numbers, and the class names in order: by value if all are numbers, otherwise by text."""
    codes, written = _distinct(labels)
    classes = _class_of_each(written, np.bincount(codes), merge)
    names = [classes[name] for name in written]
    distinct = sorted(set(names))
    numbers = pd.to_numeric(pd.Series(distinct, dtype=object).str.replace(",", "."), errors="coerce").to_numpy(float)
    numeric = not np.isnan(numbers).any()
    mostly_different = len(distinct) > len(codes) / 3 and (np.bincount(codes) == 1).any()
    if numeric and len(distinct) > 10 and ((numbers % 1 != 0).any() or mostly_different):
        raise InputError(
            f"the labels look continuous: {len(distinct):,} different numbers in {len(codes):,} rows. "
            "Name a column of classes, or bin this one"
        )
    if len(distinct) > MAX_CLASSES:
        raise InputError(f"the labels hold {len(distinct):,} classes; the limit is {MAX_CLASSES:,} classes")
    if len(distinct) < 2:
        raise InputError(f"at least two classes are needed, but the labels hold only {distinct}")
    class_names = (
        tuple(distinct[position] for position in np.argsort(numbers, kind="stable")) if numeric else tuple(distinct)
    )
    return np.array([class_names.index(name) for name in names], np.int64)[codes], class_names


def _spelling(name: str) -> str:
    """What is left of a class's name in any file: spreadsheets write TRUE, and YAML true."""
    plain = tidy(name)
    return plain.title() if plain.lower() in ("true", "false") else class_name(plain)


def recode(labels: Any, class_names: Sequence[str]) -> np.ndarray:
    """The class numbers of labels that must be among known classes."""
    codes, names = _distinct(labels)
    position = {key(name): number for key in (_spelling, str) for number, name in enumerate(class_names)}
    claims = Counter(map(loose, class_names))
    loosely = {loose(name): number for number, name in enumerate(class_names) if claims[loose(name)] == 1}
    found = [position.get(name, position.get(_spelling(name), loosely.get(loose(name)))) for name in names]
    if strangers := [f'"{name}"' for name, number in zip(names, found, strict=True) if number is None]:
        raise InputError(f"{listing(strangers, 5)} not among the training data's classes: {listing(class_names)}")
    return np.array(found, np.int64)[codes]


def match_classes(labels: Any, class_names: Sequence[str]) -> np.ndarray:
    """Like `recode`, but classes with text names may also be given by position, as CIFAR-10N and one-hot rows do."""
    values = as_labels(labels)
    positions = [str(number) for number in range(len(class_names))]
    named_by_text = not any(_spelling(name).lstrip("-").isdigit() for name in class_names)
    is_one_hot = isinstance(labels, np.ndarray) and labels.shape[1:] == (len(class_names),)
    by_position = (named_by_text or is_one_hot) and set(_distinct(values)[1]) <= set(positions)
    return recode(values, positions if by_position else class_names)


def class_order(names: Sequence[Any], class_names: Sequence[str], what: str, *, strict: bool = False) -> list[int]:
    """For each class, which of the columns or rows with these `names` is its own.

    A name may be in another letter case, or share a prefix or a suffix with the others, as p_oak does.
    Names that say nothing of the classes leave the order as it is, or are refused if `strict`.
    """
    given = [class_name(name) for name in names]
    unmoved = list(range(len(given)))
    if set(given) == set(class_names):
        return [given.index(name) for name in class_names]
    if len(given) != len(class_names):
        raise InputError(f"expected {what} for each of {len(class_names)} classes, not {len(given)}: {listing(given)}")
    wanted = [_loosely(name) for name in class_names]
    readings = [[_loosely(name) for name in given], without_shared_words(given)]
    for reading in readings:
        for known in (wanted, without_shared_words(class_names), list(map(str, unmoved))):
            if set(reading) == set(known) and len(set(known)) == len(given):
                return [reading.index(name) for name in known]
    misplaced = [name for reading in readings for name, own in zip(reading, wanted, strict=True) if name != own]
    if strict or any(name in wanted and not name.isdigit() for name in misplaced):
        raise InputError(f"the {what} are named {listing(given)}, but the classes are {listing(class_names)}")
    return unmoved


def _loosely(name: str) -> str:
    return " ".join(_spelling(name).casefold().replace("_", " ").split())


def without_shared_words(names: Sequence[str]) -> list[str]:
    """p(ash), p(oak) gives ash, oak."""
    words = [re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?|.", _loosely(name)) for name in names]
    start = _shared_start(words)
    end = _shared_start([parts[start:][::-1] for parts in words])
    return [_loosely("".join(parts[start : len(parts) - end])) for parts in words]


def _shared_start(lists: list[list[str]]) -> int:
    are_shared = [len(set(items)) == 1 for items in zip(*lists, strict=False)]
    return [*are_shared, False].index(False)


def decode(labels: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    """The user's own names for class numbers. Whole numbers come back as numbers."""
    whole = all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in class_names)
    return np.array([int(name) for name in class_names] if whole else class_names)[labels]
