"""A picture's signature, by which its copies are found. It holds the picture's coarse shapes and colours.

Signatures are whole numbers, so that every machine adds them up alike. The cache of decoded images stores them, so
raise `parts.FORMAT` with any change here.
"""

from collections.abc import Iterable

import numpy as np
import scipy
from PIL import Image

from lnray.data.samples import chunks

SIDE = 16
"""Of a thumbnail, in pixels."""
MARGINS = (0, 0.05, 0.1)
"""Each picture is also seen without these shares of its width and height on every side, to match a cropped copy."""
WAVES, COLOUR_WAVES = 8, 3
"""How many of the slowest cosine waves along each axis describe the brightness, and the colours."""
LENGTH = 1_000
"""Of a signature."""
FAINTEST = 1.0
"""A thumbnail whose pixels vary by less than about this is blank, and like no other."""


def signatures_of(pictures: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the two halves [n, width] of the signatures of uint8 pictures. A row has those of all `MARGINS`."""
    thumbnails = np.concatenate([_thumbnails(picture) for picture in pictures])
    batches = [_signatures(thumbnails[rows]) for rows in chunks(thumbnails, 200_000)]
    even, odd = (np.concatenate(halves) for halves in zip(*batches, strict=True))
    count = len(thumbnails) // len(MARGINS)
    return even.reshape(count, -1).astype(np.int16), odd.reshape(count, -1).astype(np.int16)


def _thumbnails(picture: np.ndarray) -> np.ndarray:
    """Return a thumbnail [SIDE, SIDE, 3] for each of the `MARGINS`."""
    image = Image.fromarray(picture)
    width, height = image.size
    boxes = [(margin * width, margin * height, (1 - margin) * width, (1 - margin) * height) for margin in MARGINS]
    return np.stack([np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box)) for box in boxes])


def _signatures(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two halves [n, width] of each signature. A mirror leaves the first alone, and negates the second."""
    red, green, blue = np.moveaxis(thumbnails.astype(float), 3, 0)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    parts = [_waves(grey, WAVES), _waves(red - grey, COLOUR_WAVES) / 2, _waves(blue - grey, COLOUR_WAVES) / 2]
    even = np.hstack([waves[:, :, 0::2].reshape(len(grey), -1) for waves in parts])
    odd = np.hstack([waves[:, :, 1::2].reshape(len(grey), -1) for waves in parts])
    lengths = np.sqrt(np.square(even).sum(axis=1) + np.square(odd).sum(axis=1))
    lengths[lengths < FAINTEST * SIDE] = np.inf
    scale = LENGTH / lengths[:, None]
    return np.rint(even * scale).astype(np.float32), np.rint(odd * scale).astype(np.float32)


def _waves(planes: np.ndarray, count: int) -> np.ndarray:
    """Return strengths [n, count, count]. Slow waves are strong in any picture, so they weigh less."""
    strengths = scipy.fft.dctn(planes, axes=(1, 2), norm="ortho")[:, :count, :count]
    return strengths * np.sqrt(np.hypot(*np.indices((count, count))))
