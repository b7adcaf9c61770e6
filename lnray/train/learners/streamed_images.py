"""Images that are too many for the device. Threads read each batch while the network works on the ones before it."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from lnray.train.protocols.learner import Each

BATCHES_AHEAD = 4
PIECE_PIXELS = {"cpu": 2**21, "cuda": 2**24}
"""A network predicts for no more pixels at once, since its activations are many times as large."""


class StreamedImages:
    """One split's uint8 [n, height, width, 3], which stay in the host's memory or on its disk."""

    def __init__(self, images: np.ndarray, device: torch.device) -> None:
        self._images = images
        self._device = device
        self._threads = ThreadPoolExecutor(BATCHES_AHEAD)
        self._training_batches = self._reader([])

    def __len__(self) -> int:
        return len(self._images)

    def expect(self, batches: Iterable[np.ndarray]) -> None:
        """Begin to read these batches of rows, which `rows` will be asked for in turn."""
        self._training_batches = self._reader(batches)

    def rows(self, index: Tensor) -> Tensor:
        """Return a copy of any rows, on the device."""
        return self._training_batches.take(index.cpu().numpy())

    def pieces(self, most_rows: int, each: Each) -> Iterator[Tensor]:
        """Yield all rows in order, on the device."""
        fitting_rows = PIECE_PIXELS[self._device.type] // math.prod(self._images.shape[1:3])
        size = max(1, min(most_rows, fitting_rows))
        pieces = np.split(np.arange(len(self)), range(size, len(self), size))
        reader = self._reader(pieces)
        for rows in each(pieces):
            yield reader.take(rows)

    def _reader(self, batches: Iterable[np.ndarray]) -> "_ReadAhead":
        return _ReadAhead(self._images, self._device, self._threads, batches)


class _ReadAhead:
    """Keeps a few of the expected batches under way. It knows a batch by its rows, so it can't give a wrong one."""

    def __init__(
        self, images: np.ndarray, device: torch.device, threads: ThreadPoolExecutor, batches: Iterable[np.ndarray]
    ) -> None:
        self._images = images
        self._device = device
        self._threads = threads
        self._upcoming = iter(batches)
        self._under_way: dict[bytes, Future[Tensor]] = {}
        self._last: tuple[bytes, Tensor] | None = None
        self._start_more()

    def take(self, rows: np.ndarray) -> Tensor:
        """Return a copy of the rows on the device. The views of one step ask for the same rows, which are read once."""
        key = _key_of(rows)
        if key in self._under_way:
            reading = self._under_way.pop(key)
            self._start_more()
            self._last = key, reading.result()
        elif self._last is None or self._last[0] != key:
            self._last = key, self._read(rows)
        return self._last[1].to(self._device, non_blocking=True, copy=True)

    def _start_more(self) -> None:
        for rows in islice(self._upcoming, BATCHES_AHEAD - len(self._under_way)):
            self._under_way[_key_of(rows)] = self._threads.submit(self._read, rows)

    def _read(self, rows: np.ndarray) -> Tensor:
        """Return the rows in the host's memory. It is pinned for a GPU, which can then copy them while it works."""
        pixels = torch.from_numpy(np.ascontiguousarray(self._images[rows]))
        return pixels.pin_memory() if self._device.type == "cuda" else pixels


def _key_of(rows: np.ndarray) -> bytes:
    return rows.astype(np.int64).tobytes()
