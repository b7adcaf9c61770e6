"""A part of the cache: an Arrow file with a row for each of a hundred or so decoded images.

Beside its pixels, each image has the few *facts* that planning needs, so that the launcher reads no pixels. A part is
named by the hash of its facts, among which is a checksum of each image's pixels. So damage shows when it is read.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from PIL import Image

from lnray.data.images.signatures import signatures_of
from lnray.data.vector_cache import content_keys
from lnray.errors import InfrastructureError
from lnray_output.files import write_whole

FORMAT = 1
"""It is part of the name of the cache's folder. Raise it when pixels or facts are worked out in another way."""
SUFFIX = ".arrow"
DRAFTS = "drafts"
FACT_BYTES = 1_024
"""An image's facts take at most this much."""

PLACE = np.dtype([("part", "S20"), ("row", "<i4"), ("offset", "<i8"), ("checksum", "<u4")])
"""Where an image lies: its part's name, its row there, the position of its first byte, and its pixels' CRC-32."""

Facts = dict[str, np.ndarray]
"""Arrays with a row for each image, by the names that `_facts_of` gives them."""

_locators: list[Callable[[Path], Path]] = []


class PartFile(NamedTuple):
    """A part that is yet to be saved."""

    name: str
    content: bytes

    def save(self, folder: Path) -> None:
        write_whole(folder / f"{self.name}{SUFFIX}", self.content, drafts=folder / DRAFTS)


def make_part(file_digests: Sequence[str], images: np.ndarray) -> PartFile:
    """Return the part that holds these images [n, height, width, 3], each under the hash of the file it came from."""
    facts = _facts_of(file_digests, images)
    arrays = facts | {"pixels": images.reshape(len(images), -1)}
    batch = pa.record_batch({name: _to_column(array) for name, array in arrays.items()})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return PartFile(_name_for(facts), sink.getvalue().to_pybytes())


def _facts_of(file_digests: Sequence[str], images: np.ndarray) -> Facts:
    """Return what features, copies and the scaling of colours need to know of each image, as arrays [n, width]."""
    counts = np.array([Image.fromarray(image).histogram() for image in images]).reshape(-1, 3, 256)
    shades = np.arange(256)
    even, odd = signatures_of(images)
    return {
        "file": np.array(file_digests, "S20")[:, None].view(np.uint8),
        "key": content_keys(image.tobytes() for image in images)[:, None].view(np.uint8),
        "checksum": np.array([[zlib.crc32(image)] for image in images], np.uint32),
        "sums": counts @ shades,
        "squares": counts @ shades**2,
        "even": even,
        "odd": odd,
    }


def as_hashes(letters: np.ndarray) -> np.ndarray:
    """Return the fact "file" or "key", whose letters are stored as numbers [n, length], as strings [n]."""
    return letters.view(f"S{letters.shape[1]}")[:, 0]


def _to_column(array: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])


def _name_for(facts: Facts) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in facts.values())).hexdigest()[:20]


def read_facts(path: Path) -> tuple[Facts, np.ndarray]:
    """Return a part's facts, and the `PLACE` [n] of each of its images. A damaged part is deleted, and raises."""
    try:
        with pa.memory_map(str(path)) as file:  # only the pages of the facts are touched, and only for a moment
            content = file.read_buffer()
            batch = pa.ipc.open_file(content).get_batch(0)
            batch.validate()
            names = [name for name in batch.schema.names if name != "pixels"]
            facts = {name: batch[name].values.to_numpy().reshape(len(batch), -1).copy() for name in names}
            first_byte = batch["pixels"].values.buffers()[1].address - content.address
            image_bytes = batch["pixels"].type.list_size
    except (OSError, ValueError, KeyError, pa.ArrowException):
        _discard(path)
    if _name_for(facts) != path.stem:
        _discard(path)

    places = np.empty(len(facts["file"]), PLACE)
    places["part"] = path.stem
    places["row"] = np.arange(len(places))
    places["offset"] = first_byte + image_bytes * np.arange(len(places))
    places["checksum"] = facts["checksum"][:, 0]
    return facts, places


def read_images(path: Path, places: np.ndarray, targets: Sequence[np.ndarray]) -> None:
    """Fill each of the `targets` with the image at its place in this part. A damaged part is deleted, and raises.

    The file is not mapped into memory, since each page that was ever read would then count as the process's own.
    """
    try:
        with path.open("rb", buffering=0) as file:
            for (_, _, offset, checksum), target in zip(places.tolist(), targets, strict=True):
                file.seek(offset)
                if file.readinto(target.data) != target.nbytes or zlib.crc32(target.data) != checksum:
                    _discard(path)
    except FileNotFoundError:
        _discard(path)


def checked_content(path: Path) -> bytes:
    """Return a part's whole file, to be copied to another machine. A damaged part is deleted, and raises."""
    _, places = read_facts(path)
    content = path.read_bytes()
    stored_images = pa.ipc.open_file(content).get_batch(0)["pixels"].values.to_numpy().reshape(len(places), -1)
    if [zlib.crc32(image) for image in stored_images] != places["checksum"].tolist():
        _discard(path)
    return content


def _discard(path: Path) -> NoReturn:
    """Delete a part, so that the next run makes it again, and raise."""
    with suppress(OSError):
        path.unlink()
    raise InfrastructureError(f"the decoded images in {path} are missing or damaged. Run again, which makes them anew")


def path_here(folder: Path, name: bytes) -> Path:
    """Return where this process finds a part of the launcher's folder."""
    path = folder / f"{name.decode()}{SUFFIX}"
    return _locators[-1](path) if _locators else path


@contextmanager
def locating_parts(locate: Callable[[Path], Path]) -> Iterator[None]:
    """Have a function turn the launcher's path of a part into one on this machine, in all threads."""
    _locators.append(locate)
    try:
        yield
    finally:
        _locators.remove(locate)
