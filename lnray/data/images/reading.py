"""Get the pixels of a set of images: in memory if the set is small, and otherwise through the cache.

The cache has a folder for each way of decoding, and knows an image by its file's content. So a file is decoded once,
whatever its name, its class or its dataset. Whatever a run finds missing, it decodes: that is how it resumes.
"""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout
from rich.filesize import decimal

from lnray.components.hashing import bytes_digest, file_digest
from lnray.data import samples
from lnray.data.images import parts
from lnray.data.images.batches import FileBatch, ImageFile, current_decoder
from lnray.data.images.cached import CachedImages
from lnray.data.images.parquet_rows import ParquetRow, with_bytes
from lnray.data.images.pixels import Decoding, refuse_damaged
from lnray.errors import InfrastructureError

FOLDER = "decoded-images"
"""The cache's folder in the data folder."""
PART_BYTES = 2**24
"""A part's pixels take at most about this much, and so do the files that it is made from."""
PART_IMAGES = 1_024
SPARE_BYTES = 2**28
"""The cache leaves this much of the disk free, for results."""
PROGRESS_SECONDS = 10
_ELSEWHERE = "LNRAY_DATA names another folder"


def read_pixels(names: Sequence[str], sources: Sequence[Any], decoding: Decoding, shape: tuple[int, ...]) -> Any:
    """Return uint8 [n, *shape, 3], as an array or as `CachedImages`. Errors call an image by its name."""
    if _is_small(sources, shape):
        return decoding.decode(names, sources, shape)
    cache = _ImageCache(decoding, shape)
    try:
        digests = np.array([_digest_of(source) for source in with_bytes(sources)], "S20")
        places = cache.filled(names, sources, digests)
    except OSError as error:
        raise InfrastructureError(f"the images cannot be decoded into {cache.folder}: {error}. {_ELSEWHERE}") from None
    return CachedImages(cache.folder, places, (*shape, 3))


def _is_small(sources: Sequence[Any], shape: tuple[int, ...]) -> bool:
    """Tell whether the pixels take little memory, and the files are few and small enough to decode in each run."""
    pixel_bytes = len(sources) * math.prod(shape) * 3
    if pixel_bytes > samples.SMALL_IMAGE_BYTES:
        return False
    row_groups = {source.group for source in sources if isinstance(source, ParquetRow)}
    file_bytes = sum(group.size for group in row_groups)
    file_bytes += sum(_file_size(source) for source in sources if not isinstance(source, ParquetRow))
    return file_bytes <= samples.SMALL_IMAGE_BYTES


def _file_size(source: Path | bytes | None) -> int:
    if not isinstance(source, Path):
        return len(source or b"")
    with suppress(OSError):  # decoding names such a file
        return source.stat().st_size
    return 0


def _digest_of(source: Path | bytes | None) -> str:
    return file_digest(source) if isinstance(source, Path) else bytes_digest(source or b"")


class _ImageCache:
    """The folder of the images that were decoded in one way."""

    def __init__(self, decoding: Decoding, shape: tuple[int, ...]) -> None:
        self.decoding = decoding
        self.shape = shape
        self.image_bytes = math.prod(shape) * 3
        resizing = "stretched" if decoding.size else "original"
        name = f"{shape[1]}x{shape[0]}-{resizing}-{decoding.bits}bits-v{parts.FORMAT}"
        self.folder = samples.data_folder() / FOLDER / name
        self._decode, self._say = current_decoder()

    def filled(self, names: Sequence[str], sources: Sequence[Any], digests: np.ndarray) -> np.ndarray:
        """Decode the images that are missing, and return the places [n] of all."""
        places = self._places_of(digests)
        if not _is_missing(places).any():
            return places
        with self._locked():
            places = self._places_of(digests)  # whoever had the lock may have decoded them
            is_first_of_its_content = ~pd.Index(digests.tolist()).duplicated()
            rows = np.flatnonzero(_is_missing(places) & is_first_of_its_content).tolist()
            if rows:
                self._announce(len(rows), is_first_of_its_content.sum())
                contents = with_bytes(sources[row] for row in rows)
                files = (ImageFile(names[row], content) for row, content in zip(rows, contents, strict=True))
                self._decode_and_save(files, len(rows))
        places = self._places_of(digests)
        if _is_missing(places).any():
            raise InfrastructureError("some images changed while they were decoded. Run again")
        return places

    def _places_of(self, digests: np.ndarray) -> np.ndarray:
        """Return the place of each file's image. One that the cache lacks has no part."""
        stored_digests: list[bytes] = []
        stored_places = []
        for path in sorted(self.folder.glob("?" * 20 + parts.SUFFIX)):
            with suppress(InfrastructureError):  # it was damaged, and its images are now missing
                facts, places = parts.read_facts(path)
                stored_digests += parts.as_hashes(facts["file"]).tolist()
                stored_places.append(places)
        position_of_digest = {digest: position for position, digest in enumerate(stored_digests)}
        positions = [position_of_digest.get(digest, -1) for digest in digests.tolist()]
        nowhere = np.zeros(1, parts.PLACE)
        return np.concatenate([*stored_places, nowhere])[positions]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Be the one process that adds to the folder, and remove what a killed one had begun to write."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            self._say(f"Waiting for another run, which decodes images into {self.folder}.")
            held = lock.acquire()
        with held:
            shutil.rmtree(self.folder / parts.DRAFTS, ignore_errors=True)
            yield

    def _announce(self, missing: int, total: int) -> None:
        """Say how much disk the missing images need, or refuse if there is less."""
        needed = missing * (self.image_bytes + parts.FACT_BYTES)
        free = shutil.disk_usage(self.folder).free
        count = f"{total:,}" if missing == total else f"the remaining {missing:,} of {total:,}"
        need = (
            f"{count} images at {self.shape[1]} × {self.shape[0]} pixels needs {decimal(needed)} of disk in "
            f"{self.folder.parent}"
        )
        if needed + SPARE_BYTES > free:
            raise InfrastructureError(
                f"decoding {need}, and {decimal(SPARE_BYTES)} to spare, but only {decimal(free)} are free. Make room, "
                f"or set a smaller size. {_ELSEWHERE}"
            )
        self._say(f"Decoding {need}, where {decimal(free)} are free.")

    def _decode_and_save(self, files: Iterator[ImageFile], total: int) -> None:
        """Save each part as it comes. Name a damaged file at once, but raise only when all others are decoded."""
        problems: dict[str, str] = {}
        done = 0
        started = said_at = time.monotonic()
        with closing(self._decode(self._batches(files))) as results:
            for result in results:
                if result.part:
                    result.part.save(self.folder)
                if result.problems and not problems:
                    self._say(f"{next(iter(result.problems.values()))}. The others are decoded first.")
                problems |= result.problems
                done += result.file_count
                now = time.monotonic()
                if now - said_at >= max(PROGRESS_SECONDS, (now - started) / 30):
                    self._say(f"images: {done:,}/{total:,} decoded")
                    said_at = now
        refuse_damaged(dict(sorted(problems.items())))

    def _batches(self, files: Iterator[ImageFile]) -> Iterator[FileBatch]:
        """Gather the files into batches, each of which gives a part."""
        batch: list[ImageFile] = []
        size = 0
        for file in files:
            batch.append(file)
            size += max(self.image_bytes, _file_size(file.source))
            if size >= PART_BYTES or len(batch) == PART_IMAGES:
                yield FileBatch(batch, self.decoding, self.shape)
                batch, size = [], 0
        if batch:
            yield FileBatch(batch, self.decoding, self.shape)


def _is_missing(places: np.ndarray) -> np.ndarray:
    return places["part"] == b""
