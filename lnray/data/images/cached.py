"""`CachedImages`: decoded images that lie on disk, and stand in for an array of them."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lnray.data import samples
from lnray.data.images.parts import as_hashes, path_here, read_facts, read_images
from lnray.errors import InputError

_BATCH_BYTES = 2**24
_PARTS_AT_ONCE = 4
"""A node may have to fetch the parts whose facts it reads."""


class CachedImages(NDArrayOperatorsMixin):
    """Stands for uint8 [n, height, width, 3]. It holds only where each image lies, so it is small to keep and to send.

    `images[rows]` reads those rows into an array, and a loop reads a few images at a time. `images.take(rows, axis=0)`
    reads nothing. Whatever else an array can do works too, by reading all images first.
    """

    dtype = np.dtype(np.uint8)
    ndim = 4

    def __init__(self, folder: Path, places: np.ndarray, image_shape: tuple[int, ...]) -> None:
        self.folder = folder
        self.places = places
        self.shape = (len(places), *image_shape)
        self.size = self.nbytes = math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.places)

    def __repr__(self) -> str:
        return f"CachedImages(shape={self.shape})"

    def take(self, rows: Any, axis: int | None = None) -> Any:
        """Return some rows without reading them. Along any other axis, do as an array does."""
        if axis != 0 or np.ndim(rows) != 1:
            return np.asarray(self).take(rows, axis)
        return CachedImages(self.folder, self.places.take(rows), self.shape[1:])

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple):
            return np.asarray(self)[index]
        places = np.asarray(self.places[index])
        return self._read(places.ravel()).reshape(*places.shape, *self.shape[1:])

    def batches(self) -> Iterator[np.ndarray]:
        """Yield all images in order, a few at a time."""
        step = max(1, _BATCH_BYTES // math.prod(self.shape[1:]))
        for start in range(0, len(self), step):
            yield self[start : start + step]

    def __iter__(self) -> Iterator[np.ndarray]:
        for batch in self.batches():
            yield from batch

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(output, CachedImages) for output in options.get("out", ())):
            raise TypeError("images on disk cannot be changed in place")
        arrays = [np.asarray(value) if isinstance(value, CachedImages) else value for value in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"CachedImages has no attribute {name!r}")
        return getattr(np.asarray(self), name)

    def _read(self, places: np.ndarray) -> np.ndarray:
        """Return the images at these places, and refuse more than memory should hold."""
        shape = (len(places), *self.shape[1:])
        if math.prod(shape) > samples.MAX_IMAGE_BYTES:
            raise InputError(
                f"the pixels of {len(places):,} images are asked for at once, which is past the limit of "
                f"{samples.MAX_IMAGE_BYTES / 2**30:g} GiB. Use an image network, features other than raw, or a "
                "smaller size"
            )
        images = np.empty(shape, np.uint8)
        for part, positions in _positions_by_part(places).items():
            read_images(path_here(self.folder, part), places[positions], [images[position] for position in positions])
        return images

    # What was worked out while decoding

    def content_keys(self) -> np.ndarray:
        """Return a hash [n] of each image's pixels, as `content_keys` gives it."""
        (letters,) = self._facts("key")
        return as_hashes(letters)

    def signatures(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what `signatures_of` gives for these images."""
        even, odd = self._facts("even", "odd")
        return even, odd

    def colour_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean [3] and the deviation [3] of each colour. A constant one gets a deviation of 1."""
        count = self.size // 3
        # Python's whole numbers neither round nor overflow.
        sums, squares = (fact.sum(axis=0).astype(object) for fact in self._facts("sums", "squares"))
        variance = ((count * squares - sums * sums) / count**2).astype(float)
        return (sums / count).astype(float), np.where(variance > 0, np.sqrt(variance), 1.0)

    def _facts(self, *names: str) -> list[np.ndarray]:
        """Return each of these facts of all images, as an array [n, width]."""
        positions_by_part = _positions_by_part(self.places)

        def facts_in(part: bytes) -> list[np.ndarray]:
            facts, _ = read_facts(path_here(self.folder, part))
            rows = self.places["row"][positions_by_part[part]]
            return [facts[name][rows] for name in names]

        with ThreadPoolExecutor(_PARTS_AT_ONCE) as threads:
            by_part = list(threads.map(facts_in, positions_by_part))
        in_order = np.argsort(np.concatenate(list(positions_by_part.values())))
        return [np.concatenate(pieces)[in_order] for pieces in zip(*by_part, strict=True)]


def _positions_by_part(places: np.ndarray) -> dict[bytes, list[int]]:
    """Return, for each part, the positions of the places that lie in it."""
    positions: dict[bytes, list[int]] = {}
    for position, part in enumerate(places["part"].tolist()):
        positions.setdefault(part, []).append(position)
    return positions


def are_in_one_cache(arrays: Sequence[Any]) -> bool:
    """Tell whether all the arrays are images that lie on disk, in one folder."""
    return all(isinstance(array, CachedImages) and array.folder == arrays[0].folder for array in arrays)


def concatenated(arrays: Sequence[Any]) -> Any:
    """Join arrays along their rows. Images of one cache stay on disk."""
    if not are_in_one_cache(arrays):
        return np.concatenate(arrays)
    return CachedImages(arrays[0].folder, np.concatenate([array.places for array in arrays]), arrays[0].shape[1:])


def split_at(images: Any, row: int) -> tuple[Any, Any]:
    """Return the images before a row, and those from there on, without copying or reading any."""
    if isinstance(images, CachedImages):
        return images.take(np.arange(row), axis=0), images.take(np.arange(row, len(images)), axis=0)
    return images[:row], images[row:]
