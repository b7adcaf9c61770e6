"""Learn from the headers of image files how they are to be decoded, before any is."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from lnray.data.images.parquet_rows import with_bytes
from lnray.data.images.pixels import Decoding, is_deep_grey, opened, refuse_damaged, upright_shape
from lnray.errors import InputError, reading, within

USUAL_SIDE = 224
"""Images of different sizes are stretched to a square of at most this side."""
_SMALLEST_SIDE = 8
_CAMERA_DEPTHS = (8, 10, 12, 14, 16)


@dataclass
class ImageSurvey:
    """What a set of images is like."""

    shapes: Counter[tuple[int, int]] = field(default_factory=Counter)
    """How many images have each height and width."""
    brightest_grey: int = 0
    brightest_colour: int = 0
    """The brightest value among the 16-bit images of each kind. It is at least 1 once such an image was seen."""

    def decoding(self, size: int | None) -> tuple[Decoding, tuple[int, int]]:
        """Return how the images are to be decoded with a dataset's `size`, and the height and width that this gives."""
        if not self.shapes:
            raise InputError("it holds no images")
        if size is None and len(self.shapes) > 1:
            median_side = statistics.median_low(math.isqrt(height * width) for height, width in self.shapes.elements())
            size = min(max(median_side, _SMALLEST_SIDE), USUAL_SIDE)
        shape = (size, size) if size else next(iter(self.shapes))
        return Decoding(size=size, bits=self._bits()), shape

    def add(self, image: Image.Image) -> None:
        """Take note of an image. A 16-bit one is decoded, until one has shown that all bits are in use."""
        self.shapes[upright_shape(image)] += 1
        if self._uses_all_bits():
            return
        if is_deep_grey(image):
            self.brightest_grey = max(self.brightest_grey, 1, int(np.asarray(image).max()))
        elif _is_deep_colour(image):
            upper_byte = int(np.asarray(image)[..., :3].max())  # Pillow keeps no more
            self.brightest_colour = max(self.brightest_colour, 1, upper_byte * 256)

    def _uses_all_bits(self) -> bool:
        return max(self.brightest_grey, self.brightest_colour) >= 2**14

    def _bits(self) -> int:
        """Return how many bits the 16-bit images use, or 16 if there are none. Cameras often fill only 12."""
        if self._uses_all_bits():
            return 16
        if self.brightest_colour:
            raise InputError(
                "its 16-bit colour images use 14 bits or fewer, and would be nearly black. Save them as 8-bit"
            )
        if not self.brightest_grey:
            return 16
        return next(bits for bits in _CAMERA_DEPTHS if self.brightest_grey < 2**bits)


def survey_of(names: Sequence[str], sources: Sequence[Any]) -> ImageSurvey:
    """Look at each image's header. An error names all the images that cannot be opened."""
    survey = ImageSurvey()
    problems = {}
    for name, source in zip(names, with_bytes(sources), strict=True):
        try:
            with within(name), reading("an image"), opened(source) as image:
                survey.add(image)
        except InputError as error:
            problems[name] = str(error)
    refuse_damaged(problems)
    return survey


def _is_deep_colour(image: Image.Image) -> bool:
    """Tell whether the file has 16 bits for each colour, which only Pillow's plan for decoding it shows."""
    return bool(re.search(r"RGBA?;16[BLN]", str(getattr(image, "tile", ""))))
