"""Similarity-preserving image hashes."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from lnray.features.base import FeatureSource

_GRID = 9


def _patches(profile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the nine patches lie along one axis. profile [n, length] to masks [n, 9, length] and sides [n]."""
    length, cumulative = profile.shape[1], profile.cumsum(axis=1)
    low, high = np.percentile(cumulative, [1, 99], axis=1, keepdims=True)
    lower, upper = (cumulative <= low).sum(axis=1), (cumulative < high).sum(axis=1)
    lower, upper = np.where(lower >= upper, 0, lower), np.where(lower >= upper, length, upper)
    cell = (upper - lower) / _GRID
    centres = np.linspace(lower + cell / 2, upper - cell / 2, _GRID, axis=1).astype(int)
    side = np.maximum(cell.astype(int), 1)  # a crop under nine pixels would leave patches empty
    start = np.maximum(centres - side[:, None] / 2, 0).astype(int)[:, :, None]
    position = np.arange(length)
    return (position >= start) & (position < start + side[:, None, None]), side


def vishash(images: np.ndarray) -> np.ndarray:
    """The VisHash signature (Oyen et al.) of uint8 images [n, height, width, 3]: [n, 144] values from -3 to 3."""
    grey = (images / 255) @ np.array([0.2125, 0.7154, 0.0721])
    rows, height = _patches(np.abs(np.diff(grey, axis=2)).sum(axis=2))
    columns, width = _patches(np.abs(np.diff(grey, axis=1)).sum(axis=1))
    means = rows @ grey @ columns.swapaxes(1, 2) / (rows.sum(axis=2)[:, :, None] * columns.sum(axis=2)[:, None, :])
    steps = np.hstack([np.diff(means, axis=axis).reshape(len(images), -1) for axis in (2, 1)])
    steps[np.abs(steps) < 1 / (8 * np.sqrt(6 * height * width))[:, None]] = 0
    cutoffs = np.percentile(np.abs(steps), np.linspace(0, 100, 4)[:3], axis=1, keepdims=True)
    return (np.sign(steps) * (np.abs(steps) >= cutoffs).sum(axis=0)).astype(np.int8)


class VisHash(FeatureSource):
    """The paper's image hash: 144 steps in brightness on a 9 × 9 grid."""

    accepts = ("images",)

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        return vishash(inputs)


class PerceptualHash(FeatureSource):
    """imagehash's perceptual hash."""

    hash_size: int = Field(8, ge=2, le=64)
    """The hash has this many bits, squared."""

    accepts = ("images",)
    function: ClassVar[str] = "phash"

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        import imagehash
        from PIL import Image

        function = getattr(imagehash, self.function)
        return np.array([function(Image.fromarray(image), self.hash_size).hash.ravel() for image in inputs], np.int8)


class DifferenceHash(PerceptualHash):
    """imagehash's difference hash."""

    function = "dhash"


class WaveletHash(PerceptualHash):
    """imagehash's wavelet hash."""

    function = "whash"


class AverageHash(PerceptualHash):
    """imagehash's average hash."""

    function = "average_hash"
