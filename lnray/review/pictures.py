"""Draw a dataset's row as a picture."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from lnray.data.all_rows import AllRows
from lnray.data.images.image_list import Source
from lnray.data.images.parquet_rows import is_slow_to_read
from lnray.data.images.pixels import Decoding
from lnray.data.samples import is_images
from lnray.data.sources.builtin import Digits
from lnray.data.sources.images import Images

SHORTEST_SIDE = 8
"""An array with a shorter side is not taken for a picture."""


@dataclass(frozen=True)
class Pictures:
    """The rows of a dataset that can be drawn."""

    inputs: np.ndarray
    shape: tuple[int, ...]
    """The shape of one row, before it was flattened."""
    files: Sequence[Source] = ()
    """The user's files. They are drawn in place of the inputs, which may have been squeezed to a small square."""
    bits: int = 16
    """The bits that the files' pixels use, if they have more than 8."""

    @classmethod
    def of(cls, rows: AllRows) -> Self | None:
        """Return the rows as pictures, or None if they can't be drawn."""
        dataset = rows.dataset
        shape = (8, 8) if isinstance(dataset, Digits) else rows.samples.inputs.shape[1:]
        if isinstance(dataset, Images):
            return cls(rows.inputs, shape, dataset.files_of(rows.samples), rows.samples.encoder.images.bits)
        if _is_shape_of_a_picture(shape) or is_images(rows.inputs):
            return cls(rows.inputs, shape)
        return None

    def draw(self, row: int, longest_side: int, file_format: str = "PNG") -> bytes:
        """Return the content of a file that shows the row in its own proportions."""
        image = Image.fromarray(self._pixels(row))
        image.thumbnail((longest_side, longest_side))
        file = io.BytesIO()
        image.save(file, file_format, quality=90)
        return file.getvalue()

    def _pixels(self, row: int) -> np.ndarray:
        """Return uint8 [height, width] or [height, width, 3]. Other numbers are stretched from black to white."""
        if self.files and not is_slow_to_read(self.files[row]):
            return Decoding(bits=self.bits).decode([f"row {row}"], [self.files[row]])[0]
        if is_images(self.inputs):
            return self.inputs[row]
        pixels = self.inputs[row].reshape(self.shape).squeeze().astype(np.float64)
        has_channels_first = len(pixels) == 3
        if has_channels_first:
            pixels = np.moveaxis(pixels, 0, -1)
        span = np.ptp(pixels) or 1
        return (255 * (pixels - pixels.min()) / span).astype(np.uint8)


def _is_shape_of_a_picture(shape: tuple[int, ...]) -> bool:
    """Tell whether an array of this shape is a grey or a colour picture, with its channels first or last."""
    sides = [size for size in shape if size not in (1, 3)]
    return len(sides) == 2 and min(sides) >= SHORTEST_SIDE and shape.count(3) <= 1
