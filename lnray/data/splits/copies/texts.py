"""Texts that are the same but for their spelling or an edit."""

from __future__ import annotations  # so that scipy.sparse loads only when it is used

import numpy as np
import pandas as pd
import scipy

from lnray.data.splits.copies.crowds import LARGEST_SURE_SET, merely_alike
from lnray.data.splits.copies.sets import NearCopies, first_rows, merged, parted, set_sizes
from lnray.data.splits.copies.shingles import overlapping_sets, rare_shingles, shingles_of
from lnray.data.splits.copies.wording import differ_by_one_edit, plain_words

LONG_TEXT = 40
"""In a text of fewer characters, one edit may well change what it says."""


def near_texts(texts: np.ndarray, labels: np.ndarray) -> tuple[NearCopies, np.ndarray]:
    """Return the near-copies, and the number of letters [n] in each row's text.

    One edit of a long text makes a sure copy. Texts that differ by more may be two reports of one event.
    """
    spelling_of_row, spellings = pd.factorize(texts)
    words = np.array([plain_words(text) for text in spellings], object)
    text_of_spelling, letters = pd.factorize(np.array([text.replace(" ", "") for text in words], object))
    text_of_row = text_of_spelling[spelling_of_row]

    shingles = shingles_of(letters)
    text_words = words[first_rows(text_of_spelling)]
    rewritten = _rewritten_sets(shingles, labels[first_rows(text_of_row)])
    edited = _edited_sets(shingles, text_words, rewritten)
    reordered = pd.factorize(np.array([" ".join(sorted(text.split())) for text in text_words], object))[0]
    lengths = np.array([len(text) for text in letters])
    return NearCopies(edited, merged(rewritten, reordered), text_of_row), lengths[text_of_row]


def _rewritten_sets(shingles: scipy.sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Join the texts that overlap. Those of a template are compared only by what was filled in."""
    sets = overlapping_sets(shingles)
    is_templated = merely_alike(sets, labels)
    if not is_templated.any():
        return sets
    filled_in = rare_shingles(shingles[is_templated], most_texts=LARGEST_SURE_SET)
    sets[is_templated] = len(sets) + overlapping_sets(filled_in)
    return parted(sets, is_templated & (set_sizes(sets) > LARGEST_SURE_SET))


def _edited_sets(shingles: scipy.sparse.csr_array, words: np.ndarray, rewritten: np.ndarray) -> np.ndarray:
    """Within the `rewritten` sets, join the texts that differ by one edit."""
    members = np.flatnonzero(set_sizes(rewritten) > 1)
    member_sets, member_words = rewritten[members], words[members]

    def confirm(first: int, second: int) -> bool:
        """Tell whether two texts are in one set, are both long, and differ by one edit."""
        is_one_set = member_sets[first] == member_sets[second]
        is_long = min(len(member_words[first]), len(member_words[second])) >= LONG_TEXT
        return is_one_set and is_long and differ_by_one_edit(member_words[first], member_words[second])

    sets = np.arange(len(words))
    sets[members] = len(sets) + overlapping_sets(shingles[members], confirm)
    return pd.factorize(sets)[0]
