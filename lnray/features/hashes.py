"""Feature sources that hash or shrink images, so that similar images get similar vectors."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from lnray.features.base import FeatureSource

_GRID = 9
_GREY_WEIGHTS = np.array([0.2125, 0.7154, 0.0721])


def vishash(images: np.ndarray) -> np.ndarray:
    """Return the VisHash signature (Oyen et al.) of uint8 images [n, height, width, 3]: [n, 144] values from -3 to 3.

    It lays a 9 × 9 grid of patches over each image, and grades the steps in brightness between neighbouring patches.
    """
    grey = (images / 255) @ _GREY_WEIGHTS
    row_detail = np.abs(np.diff(grey, axis=2)).sum(axis=2)
    column_detail = np.abs(np.diff(grey, axis=1)).sum(axis=1)
    row_masks, patch_height = _patches(row_detail)
    column_masks, patch_width = _patches(column_detail)

    patch_sums = row_masks @ grey @ column_masks.swapaxes(1, 2)
    patch_areas = row_masks.sum(axis=2)[:, :, None] * column_masks.sum(axis=2)[:, None, :]
    brightness = patch_sums / patch_areas

    steps_across = np.diff(brightness, axis=2).reshape(len(images), -1)
    steps_down = np.diff(brightness, axis=1).reshape(len(images), -1)
    steps = np.hstack([steps_across, steps_down])
    smallest_step = 1 / (8 * np.sqrt(6 * patch_height * patch_width))
    steps[np.abs(steps) < smallest_step[:, None]] = 0
    return _graded(steps)


def _patches(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Place nine patches along one axis, given the `detail` [n, length] of each line of pixels.

    Return their masks [n, 9, length], and their side [n] in pixels.
    """
    lower, upper = _crop(detail)
    cell = (upper - lower) / _GRID
    centres = np.linspace(lower + cell / 2, upper - cell / 2, _GRID, axis=1).astype(int)
    side = np.maximum(cell.astype(int), 1)  # a crop under nine pixels would leave patches empty
    start = np.maximum(centres - side[:, None] / 2, 0).astype(int)[:, :, None]
    end = start + side[:, None, None]
    position = np.arange(detail.shape[1])
    return (position >= start) & (position < end), side


def _crop(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each image begins [n] and ends [n] along one axis, without its plain borders."""
    cumulative = detail.cumsum(axis=1)
    low, high = np.percentile(cumulative, [1, 99], axis=1, keepdims=True)
    lower = (cumulative <= low).sum(axis=1)
    upper = (cumulative < high).sum(axis=1)
    is_empty = lower >= upper
    return np.where(is_empty, 0, lower), np.where(is_empty, detail.shape[1], upper)


def _graded(steps: np.ndarray) -> np.ndarray:
    """Grade each step 1, 2 or 3 by the third of its image's steps that its size falls in, and keep its sign."""
    sizes = np.abs(steps)
    starts_of_thirds = np.percentile(sizes, np.linspace(0, 100, 4)[:3], axis=1, keepdims=True)
    grades = (sizes >= starts_of_thirds).sum(axis=0)
    return (np.sign(steps) * grades).astype(np.int8)


class VisHash(FeatureSource):
    """Uses the paper's hash: 144 steps in brightness on a 9 × 9 grid. It is the default for images."""

    accepts = ("images",)

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        """Return each image's signature."""
        return vishash(inputs)


class PerceptualHash(FeatureSource):
    """Uses the bits of imagehash's perceptual hash, which keeps an image's low frequencies."""

    hash_size: int = Field(8, ge=2, le=64)
    """The side of the hash's square of bits: 8 gives 64 bits."""

    accepts = ("images",)
    function: ClassVar[str] = "phash"

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        """Return the bits of each image's hash."""
        import imagehash
        from PIL import Image

        hash_function = getattr(imagehash, self.function)
        hashes = [hash_function(Image.fromarray(image), self.hash_size) for image in inputs]
        return np.array([image_hash.hash.ravel() for image_hash in hashes], np.int8)


class DifferenceHash(PerceptualHash):
    """Uses the bits of imagehash's difference hash, which compares neighbouring pixels."""

    function = "dhash"


class WaveletHash(PerceptualHash):
    """Uses the bits of imagehash's wavelet hash, which keeps an image's coarsest wavelets."""

    function = "whash"


class AverageHash(PerceptualHash):
    """Uses the bits of imagehash's average hash, which compares each pixel with the mean."""

    function = "average_hash"


class Thumbnail(FeatureSource):
    """Uses the pixels of each image, shrunk to a small square."""

    size: int = Field(16, ge=2, le=64)
    """The side of the square, in pixels."""

    accepts = ("images",)

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        """Return the pixels of each image's thumbnail."""
        from PIL import Image

        square = (self.size, self.size)
        thumbnails = [Image.fromarray(image).resize(square, Image.Resampling.BOX) for image in inputs]
        return np.stack([np.asarray(thumbnail).ravel() for thumbnail in thumbnails])
