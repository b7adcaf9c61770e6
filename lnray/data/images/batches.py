"""Batches of image files, each of which is decoded into a part, and the choice of who does that."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import joblib
import numpy as np

from lnray.components.hashing import bytes_digest
from lnray.data.images.parts import PartFile, make_part
from lnray.data.images.pixels import Decoding
from lnray.errors import InputError
from lnray_output.text import printable

MOST_AT_ONCE = 32
"""No more batches are under way at a time. Each takes some 50 MB, and one disk could not write them faster."""


class ImageFile(NamedTuple):
    """An image that the cache lacks."""

    name: str
    source: Path | bytes

    def content(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source


class DecodedBatch(NamedTuple):
    """What came of a batch of files."""

    file_count: int
    part: PartFile | None
    """The files that could be decoded, if there are any."""
    problems: dict[str, str]
    """What is wrong with each of the others, by its name."""


@dataclass(frozen=True)
class FileBatch:
    """The files of one part."""

    files: list[ImageFile]
    decoding: Decoding
    shape: tuple[int, ...]
    """The height and width that each image must have."""

    def portable(self) -> Self:
        """Return a copy that holds the files' bytes, for a machine that may not see the files."""
        return replace(self, files=[ImageFile(file.name, file.content()) for file in self.files])

    def decode(self) -> DecodedBatch:
        """Decode the files. A damaged one does not hold up the others."""
        images, digests, problems = [], [], {}
        for file in self.files:
            content = file.content()  # it is hashed again, since the file may have changed since it was looked up
            try:
                images.append(self.decoding.decode_one(file.name, content, self.shape))
                digests.append(bytes_digest(content))
            except InputError as error:
                problems[file.name] = str(error)
        part = make_part(digests, np.stack(images)) if images else None
        return DecodedBatch(len(self.files), part, problems)


DecodeBatches = Callable[[Iterable[FileBatch]], Generator[DecodedBatch, None, None]]
"""A function that decodes batches side by side, and yields each result when it is there."""


def decode_in_threads(batches: Iterable[FileBatch]) -> Generator[DecodedBatch, None, None]:
    """Decode on this machine's cores. Pillow and the hashes release Python's lock, so threads will do."""
    cores = min(joblib.cpu_count(), MOST_AT_ONCE)
    with ThreadPoolExecutor(cores) as threads:
        under_way: set[Future[DecodedBatch]] = set()
        for batch in batches:
            under_way.add(threads.submit(batch.decode))
            if len(under_way) > cores:
                finished, under_way = wait(under_way, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in finished)
        yield from (future.result() for future in as_completed(under_way))


def _to_standard_error(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


class Decoder(NamedTuple):
    """Who decodes the images that the cache lacks, and who hears of it."""

    decode: DecodeBatches = decode_in_threads
    say: Callable[[str], None] = _to_standard_error


_DECODER: ContextVar[Decoder | None] = ContextVar("decoder", default=None)


def current_decoder() -> Decoder:
    """Return the decoder that `decoding_with` chose, or else this machine's threads."""
    return _DECODER.get() or Decoder()


@contextmanager
def decoding_with(decoder: Decoder) -> Iterator[None]:
    """Use this decoder for any dataset that is read within the block."""
    token = _DECODER.set(decoder)
    try:
        yield
    finally:
        _DECODER.reset(token)
