"""The encoders of a column of free text: word counts, the same with a pretrained network, or a model of the user's."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from lnray.components.hashing import folder_digest
from lnray.data.devices import encoder_device
from lnray.data.storable import Storable, StorableArray
from lnray.data.tables.text_network import NETWORKS, load_network, network_for
from lnray.data.tables.word_counts import TfIdf
from lnray.data.vector_cache import VectorCache, content_keys
from lnray.errors import InputError

COUNTS = "tfidf"
PRETRAINED = "pretrained"
"""The two values of `text_encoder` that name no model."""
TEXT_SIZE = 256
MEANING_SIZE = 128
"""A pretrained network's vectors are reduced to so many principal components."""
MEANING_WEIGHT = 1.5
"""Their spread is this many times that of the word counts."""
MOST_TEXTS = 20_000
"""An encoder that is to learn quickly takes a sample of this size."""
FEWEST_TO_CACHE = 50
"""A network of lnray's encodes fewer texts than this anew, so that a model that serves requests writes no files."""

_BATCH_SIZE = 256


class CountsAndMeaning(Storable):
    """An encoder that gives a text's word counts, and beside them what a pretrained network sees in it."""

    counts: TfIdf
    network: str
    centre: StorableArray
    """The network's mean vector of the training texts."""
    axes: StorableArray
    """The principal axes [components, network's width] of those vectors, scaled to suit the word counts."""

    @classmethod
    def fit(cls, texts: np.ndarray, counts: TfIdf, network: str) -> Self:
        """Learn the main axes of the network's vectors of the training texts, whose words `counts` has learnt."""
        counts_variances = counts.encode(texts).var(axis=0)
        # Texts of one pattern hardly vary along their first direction. Standardised, it would drown any other text.
        is_kept = counts_variances >= np.median(counts_variances) / 100
        counts = TfIdf(vocabulary=counts.vocabulary, weights=counts.weights, directions=counts.directions[is_kept])

        vectors = network_vectors(network, texts).astype(np.float64)
        centre = vectors.mean(axis=0)
        with threadpool_limits(1):  # so that the machine's cores do not change the rounding
            variances, axes = np.linalg.eigh(np.cov(vectors, rowvar=False, bias=True))
        largest = np.argsort(-variances)[:MEANING_SIZE]
        largest = largest[variances[largest] > 1e-10]  # the others hold only rounding errors
        scale = MEANING_WEIGHT * np.sqrt(counts_variances.sum() / variances[largest].sum()) if len(largest) else 1
        return cls(counts=counts, network=network, centre=centre, axes=scale * axes.T[largest])

    @property
    def width(self) -> int:
        return self.counts.width + len(self.axes)

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Return a vector [width] for each text."""
        meanings = (network_vectors(self.network, np.asarray(texts)) - self.centre) @ self.axes.T
        return np.hstack([self.counts.encode(texts), meanings], dtype=np.float32)


def network_vectors(name: str, texts: np.ndarray) -> np.ndarray:
    """Return the vector of each text by one of lnray's networks, which is loaded only if the cache lacks some."""
    if len(texts) < FEWEST_TO_CACHE:
        return load_network(name).encode(texts.tolist())
    maker = ("rounded network", name, NETWORKS[name].commit)
    return _cached(maker, texts, lambda batch: load_network(name).encode(batch))


def _cached(maker: tuple[str, ...], texts: np.ndarray, encode: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    """Return the vector of each text, and show a progress bar while many that are not cached are encoded."""

    def show_progress(batches: list[np.ndarray]) -> Iterable[np.ndarray]:
        yield from batches[:1]  # if the network cannot be loaded, no bar is left behind
        if len(batches) > 1:
            yield from track(batches[1:], "Encoding text", console=Console(stderr=True))

    keys = content_keys(text.encode(errors="replace") for text in texts)
    return VectorCache(maker, _BATCH_SIZE).vectors(keys, lambda rows: encode(texts[rows].tolist()), show_progress)


def encoder_identity(model: str) -> str:
    """Return what stands for a model in ids and caches: the name of a published one, or a hash of its folder."""
    is_folder = model != PRETRAINED and Path(model).is_dir()
    return folder_digest(Path(model)) if is_folder else model


@lru_cache(maxsize=1)
def _network(model: str, identity: str, device: str) -> Any:
    """Load a sentence-transformers model. `identity` is only there to load it anew when its folder has changed."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(f'text_encoder: {model} needs an extra: pip install "lnray[text]"') from None
    with suppress(OSError, ValueError):  # a cached model needs no connection, which a proxy may refuse
        return SentenceTransformer(model, device=device, local_files_only=True)
    try:
        return SentenceTransformer(model, device=device)
    except Exception as error:  # each HTTP library that the hub has used raises errors of its own
        raise InputError(
            f"text_encoder: {model} could not be loaded ({error}). Use tfidf, pretrained, or a sentence-transformers "
            "model's name. Offline, copy the model from another machine's Hugging Face cache (HF_HOME)"
        ) from None


def _sentence_vectors(model: str, texts: np.ndarray) -> np.ndarray:
    """Return a sentence-transformers model's vector of each text. It is loaded only if some text is not cached."""
    identity = encoder_identity(model)

    def encode(batch: list[str]) -> np.ndarray:
        return _network(model, identity, encoder_device()).encode(batch, show_progress_bar=False)

    return _cached(("sentences", identity), texts, encode)


class SentenceEncoder(Storable):
    """A sentence-transformers model, by name. It learns nothing from the data."""

    model: str
    width: int

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Return a vector [width] for each text."""
        return _sentence_vectors(self.model, np.asarray(texts))


TextEncoder = TfIdf | CountsAndMeaning | SentenceEncoder


def fit_text(texts: np.ndarray, encoder: str, size: int, *, quickly: bool = False) -> TextEncoder:
    """Return the encoder of a column of text. The arguments are those that a `TableLayout` has for text."""
    examples = texts
    if quickly and len(texts) > MOST_TEXTS:
        examples = np.random.default_rng(0).choice(texts, MOST_TEXTS, replace=False)
    if encoder in (COUNTS, PRETRAINED):
        counts = TfIdf.fit(examples, size, np.float32 if quickly else np.float64)
        return counts if encoder == COUNTS else CountsAndMeaning.fit(examples, counts, network_for(texts).name)
    first_vector = _sentence_vectors(encoder, texts[:1])
    return SentenceEncoder(model=encoder, width=first_vector.shape[1])
