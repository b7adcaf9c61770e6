"""Find image files, and decode them to arrays of 8-bit RGB pixels.

An image's "source" is whatever it can be decoded from: a path, a file's bytes, a row of a Parquet file, a Pillow image
or an array.
"""

import io
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from PIL import ExifTags, Image, ImageOps

from lnray.data.conversion import as_array
from lnray.data.images.parquet_rows import byte_columns, parquet_rows, with_bytes
from lnray.data.samples import check_size
from lnray.data.storable import Storable
from lnray.errors import InputError, listing, reading, within

_PICTURES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"}
_SUFFIXES = {*_PICTURES, ".heic", ".parquet"}  # Pillow cannot read HEIC, but such a photo must not go unmentioned
_HIDDEN = (".", "__MACOSX")
_SIDEWAYS = (5, 6, 7, 8)
"""The orientations in EXIF that swap the height and the width."""


def is_parquet(file: Path) -> bool:
    return file.suffix.lower() == ".parquet"


def is_picture(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES and not is_parquet(file)


def holds_images(file: Path) -> bool:
    """Tell whether a file is a picture, or a Parquet file with a column of bytes, also inside a column of records."""
    if not is_parquet(file):
        return is_picture(file)
    with reading("Parquet"):
        return bool(byte_columns(pq.read_schema(file)))


def visible_files(folder: Path, most_depth: float = math.inf) -> list[Path]:
    """Return the files under a folder in order, without hidden ones, and at most this many folders deep."""
    files = []
    for place, subfolders, names in os.walk(folder, followlinks=True):
        is_deepest = len(Path(place).relative_to(folder).parts) >= most_depth
        subfolders[:] = [] if is_deepest else [name for name in subfolders if not name.startswith(_HIDDEN)]
        parent = Path(place)
        files += [parent / name for name in names if not name.startswith(_HIDDEN)]
    return sorted(files, key=lambda file: file.parts)  # the order of paths, but several times as fast


def image_files(path: Path) -> list[Path]:
    """Return the pictures and Parquet files under a folder, in order. Hidden and stray files are left out."""
    files = [path] if path.is_file() else visible_files(path)
    return [file for file in files if file.suffix.lower() in _SUFFIXES and file.name != "metadata.parquet"]


def images_under(path: Path) -> tuple[list[str], list[Any]]:
    """Return the names and sources of all images in a file or under a folder, whether or not they have labels."""
    names: list[str] = []
    sources: list[Any] = []
    for file in image_files(path):
        if is_parquet(file):
            with reading("Parquet"):
                images = parquet_rows(file)
            names += [f"{file.name}, row {row}" for row in range(len(images))]
            sources += images
        else:
            names.append(file.name)
            sources.append(file)
    if not sources:
        raise InputError(f"found no images or Parquet files in {path}")
    return names, sources


def largest_side(sources: Sequence[Any]) -> int | None:
    """Return the longer side in pixels if all the images have one size when upright, and otherwise None."""
    shapes = set()
    for source in with_bytes(sources):
        with suppress(OSError, InputError), opened(source) as image:  # decoding names a damaged file
            shapes.add(upright_shape(image))
        if len(shapes) > 1:
            return None
    return max(shapes.pop()) if shapes else None


def upright_shape(image: Image.Image) -> tuple[int, int]:
    """Return the height and width that an image has once it is turned upright, without decoding it."""
    # A PNG's own `getexif` would decode it. Pillow gives a TIFF's size upright, and keeps its tags elsewhere.
    has_exif = "exif" in image.info or "xmp" in image.info or "Raw profile type exif" in image.info
    if has_exif and image.format != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation) in _SIDEWAYS:
        return image.width, image.height
    return image.height, image.width


def is_deep_grey(image: Image.Image) -> bool:
    """Tell whether an image is grey with 16 or 32 bits a pixel."""
    return image.mode.startswith("I")


def refuse_damaged(problems: Mapping[str, str]) -> None:
    """Raise if there are any images that cannot be read. `problems` has the message about each, by its name."""
    if not problems:
        return
    first, *others = problems
    also = f". {len(others):,} more cannot be read either: {listing(others, 100)}" if others else ""
    raise InputError(f"{problems[first]}{also}")


def opened(source: Any) -> AbstractContextManager[Image.Image]:
    """Open an image for a `with` block. One that the caller opened stays open afterwards."""
    if isinstance(source, Image.Image):
        return nullcontext(source)
    if source is None:
        raise InputError("the image's bytes are not in the file")
    if isinstance(source, bytes):
        return Image.open(io.BytesIO(source))
    if isinstance(source, str | os.PathLike):
        return Image.open(source)
    return Image.fromarray(as_array(source, "pixels"))


class Decoding(Storable):
    """How a dataset's images become pixels. New images must be decoded in the same way."""

    size: int | None = None
    """Resize every image to this many pixels a side."""
    bits: int = 16
    """How many of a 16-bit image's bits span black to white."""

    def decode(self, names: Sequence[str], sources: Sequence[Any], shape: tuple[int, ...] | None = None) -> np.ndarray:
        """Return uint8 [n, height, width, 3]. Errors call an image by its name.

        All images must have the height and width in `shape`, or without it, those of the first.
        """
        images = np.empty((0, 0, 0, 3), np.uint8)
        for row, (name, source) in enumerate(zip(names, with_bytes(sources), strict=True)):
            pixels = self.decode_one(name, source, shape)
            shape = pixels.shape[:2]
            if row == 0:
                with within("set a smaller size"):
                    check_size(len(names), pixels.size, images=True)
                images = np.empty((len(names), *pixels.shape), np.uint8)
            images[row] = pixels
        return images

    def decode_one(self, name: str, source: Any, shape: tuple[int, ...] | None) -> np.ndarray:
        """Return uint8 [height, width, 3], and refuse another height and width than that in `shape`."""
        with within(name):
            with reading("an image"):
                pixels = self._pixels(source)
            if shape and pixels.shape[:2] != shape:
                raise InputError(
                    f"it is {pixels.shape[1]} × {pixels.shape[0]} pixels, but others are {shape[1]} × {shape[0]}. "
                    "Set size to resize them all, such as size: 32"
                )
        return pixels

    def _pixels(self, source: Any) -> np.ndarray:
        """Return one image as uint8 [height, width, 3]: upright, laid over white, and resized."""
        with opened(source) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode == "F":
                raise ValueError("its pixels are floating-point. Save it with 8 or 16 bits a channel")
            if is_deep_grey(image):
                image = self._grey_in_8_bits(image)
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            image = image.convert("RGB")
            if self.size:
                image = image.resize((self.size, self.size), Image.Resampling.BICUBIC)
            return np.asarray(image)

    def _grey_in_8_bits(self, image: Image.Image) -> Image.Image:
        """Keep the upper 8 of the bits that are in use. Pillow would clip 16-bit grey to white."""
        grey = np.asarray(image)
        if grey.min() < 0 or grey.max() >= 2**16:
            raise ValueError("its pixels do not fit in 16 bits without a sign. Save it with 8 or 16 bits")
        upper_bits = grey >> (self.bits - 8)
        return Image.fromarray(upper_bits.clip(0, 255).astype(np.uint8))
