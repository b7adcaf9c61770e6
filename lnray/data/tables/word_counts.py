"""Turn free text into vectors by the words that it has: TF-IDF weights, reduced by singular value decomposition."""

from __future__ import annotations  # so that scipy.sparse loads only when it is used

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import count
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy
from pydantic import AfterValidator
from threadpoolctl import threadpool_limits

from lnray.data.storable import Storable, StorableArray
from lnray.errors import InputError

MAX_WORDS = 20_000
# Chinese and Japanese have no spaces, so each character is a word. \w leaves out the vowel signs of Indic scripts.
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|(?:[^\W\u3040-\u30ff\u3400-\u9fff]|[\u0900-\u0963\u0966-\u0dff]){2,}")

_PUNCTUATION = bytes(code for code in range(128) if not re.match(r"\w", chr(code)))
_PUNCTUATION_TO_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_CHARACTERS_AT_ONCE = 20_000_000
_UNKNOWN = -1


class TfIdf(Storable):
    """Latent semantic analysis: weighted word counts, projected on their main directions."""

    vocabulary: list[str]
    weights: StorableArray
    """The inverse document frequency of each word."""
    directions: Annotated[StorableArray, AfterValidator(np.asfortranarray)]
    """The singular vectors [width, words] of the training texts. Each word's numbers lie together in memory."""

    @classmethod
    def fit(cls, texts: np.ndarray, size: int, precision: type = np.float64) -> Self:
        """Learn the commonest words of the training texts, and up to `size` directions."""
        from sklearn.utils.extmath import randomized_svd

        counts, vocabulary = _counts_of_commonest_words(texts)
        texts_with_word = np.bincount(counts.indices, minlength=len(vocabulary))
        weights = np.log((len(texts) + 1) / (texts_with_word + 1)) + 1
        weighted = _weighted(counts, weights).astype(precision)
        with threadpool_limits(1):  # so that the machine's cores do not change the rounding
            _, strengths, directions = randomized_svd(weighted, min(size, *counts.shape), n_iter=4, random_state=0)
        # A direction that no text has holds only rounding errors, which standardising would blow up.
        least_strength = strengths[0] * (1e-6 if precision is np.float64 else 1e-4)
        directions = directions[strengths > least_strength].astype(np.float32)
        return cls(vocabulary=vocabulary, weights=weights, directions=directions)

    @property
    def width(self) -> int:
        return len(self.directions)

    @cached_property
    def _column_of_word(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Return a vector [width] for each text."""
        columns = self._column_of_word
        counts = _count_words(np.asarray(texts, object), lambda word: columns.get(word, _UNKNOWN))
        counts.resize(counts.shape[0], len(columns))
        return _weighted(counts, self.weights).astype(np.float32) @ self.directions.T


def _counts_of_commonest_words(texts: np.ndarray) -> tuple[scipy.sparse.csr_array, list[str]]:
    """Return the counts [texts, words] of at most MAX_WORDS words, and those words in alphabetical order."""
    column_of_word: dict[str, int] = defaultdict(count().__next__)
    counts = _count_words(texts, column_of_word.__getitem__)
    if not column_of_word:
        raise InputError("it holds no words in the training split. List it under categorical or ignore")
    words = sorted(column_of_word)
    columns = np.array([column_of_word[word] for word in words])
    commonest = np.sort(np.argsort(-counts.sum(axis=0)[columns])[:MAX_WORDS])
    return counts[:, columns[commonest]], [words[position] for position in commonest]


def _count_words(texts: np.ndarray, column_of: Callable[[str], int]) -> scipy.sparse.csr_array:
    """Return how often each text has each word, up to the last column that occurs. Some words may be _UNKNOWN."""
    batch_count = 1 + sum(map(len, texts)) // _CHARACTERS_AT_ONCE
    batches = [_count_in_batch(batch, column_of) for batch in np.array_split(texts, min(batch_count, len(texts)))]
    width = max(batch.shape[1] for batch in batches)
    for batch in batches:
        batch.resize(batch.shape[0], width)
    return scipy.sparse.vstack(batches, format="csr")


def _count_in_batch(texts: np.ndarray, column_of: Callable[[str], int]) -> scipy.sparse.csr_array:
    """Count words in two steps, since matching WORD is slow.

    Arrow cuts the texts into pieces at spaces and ASCII's punctuation. Then each distinct piece is matched once.
    """
    spaced = [text.lower().encode(errors="replace").translate(_PUNCTUATION_TO_SPACES) for text in texts]
    piece_lists = pc.ascii_split_whitespace(pa.array(spaced, pa.large_string()))
    pieces = piece_lists.values.dictionary_encode()
    pieces_of_texts = _tally(pieces.indices.to_numpy(), piece_lists.offsets.to_numpy())

    columns: list[int] = []
    starts = [0]
    for piece in pieces.dictionary.to_pylist():
        is_one_word = len(piece) >= 2 and piece.isascii()
        for word in (piece,) if is_one_word else WORD.findall(piece):
            column = column_of(word)
            if column != _UNKNOWN:
                columns.append(column)
        starts.append(len(columns))
    return pieces_of_texts @ _tally(np.array(columns, np.int32), np.array(starts, np.int32))


def _tally(columns: np.ndarray, starts: np.ndarray) -> scipy.sparse.csr_array:
    """Return the matrix whose row i counts `columns[starts[i] : starts[i + 1]]`."""
    shape = (len(starts) - 1, columns.max(initial=0) + 1)
    return scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), shape)


def _weighted(counts: scipy.sparse.csr_array, weights: np.ndarray) -> scipy.sparse.csr_array:
    """Return (1 + log count) × the word's weight, with each text scaled to length 1."""
    values = (1 + np.log(counts.data)) * weights[counts.indices]
    text_of_value = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    lengths = np.sqrt(np.bincount(text_of_value, values**2))
    return scipy.sparse.csr_array((values / lengths[text_of_value], counts.indices, counts.indptr), counts.shape)
