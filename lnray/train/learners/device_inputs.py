"""A dataset's inputs, which stay on the device if they fit, and the batches that are cut and augmented there."""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from lnray.data import samples
from lnray.data.images.cached import CachedImages
from lnray.data.scaling import moments
from lnray.train.augmentation.augmenter import Augmenter
from lnray.train.learners.streamed_images import StreamedImages
from lnray.train.protocols.learner import Each

CARD_SHARE = 0.25
"""Images may take this share of a GPU's free memory. The rest is for the network, and for other trials."""


class DeviceInputs:
    """Holds standardised vectors as they are, and images as uint8 pixels that are scaled batch by batch.

    Images that don't fit on the device are streamed to it. `channels` [2, 3] are the means and deviations of the
    images' colours, if not those of the training split.
    """

    def __init__(
        self, inputs: Mapping[str, np.ndarray], device: torch.device, channels: np.ndarray | None = None
    ) -> None:
        train = inputs["train"]
        self.device = device
        self.images = samples.is_images(train)
        self.is_streamed = self.images and not _fit_on(device, sum(array.nbytes for array in inputs.values()))
        place = StreamedImages if self.is_streamed else _to_device
        self.splits: dict[str, Tensor | StreamedImages] = {name: place(array, device) for name, array in inputs.items()}
        self.shape: tuple[int, ...] = train.shape[1:]  # of one sample, as a network takes it
        if self.images:
            height, width = train.shape[1:3]
            self.shape = (3, height, width)
            self.augmenter = Augmenter(height, width, device)
            mean, deviation = _colour_moments(train) if channels is None else channels
            self.mean = torch.tensor(mean, dtype=torch.float32, device=device)
            self.deviation = torch.tensor(deviation, dtype=torch.float32, device=device)

    def expect(self, order: Tensor, batch_sizes: Sequence[int]) -> None:
        """Hear of an epoch's rows [member, length], so that streamed batches can be read ahead."""
        train = self.splits["train"]
        if isinstance(train, StreamedImages):
            train.expect(index.flatten().numpy() for index in order.cpu().split(list(batch_sizes), dim=1))

    def batch(self, index: Tensor, augmentation: str = "none", moves: Tensor | None = None) -> Tensor:
        """Return the training inputs [member, sample, *shape] at `index` [member, sample].

        Images are augmented if they are given the `moves` [member, sample, k] that were drawn for `augmentation`.
        """
        train = self.splits["train"]
        if isinstance(train, StreamedImages):
            rows = train.rows(index.flatten())
        else:
            rows = train.index_select(0, index.flatten())
        if moves is not None:
            rows = self.augmenter.apply(augmentation, rows, moves.flatten(0, 1))
        return self._scale(rows).unflatten(0, index.shape)

    def pieces(self, split: str, size: int, each: Each = iter) -> Iterator[Tensor]:
        """Yield a whole split in order, as copies [sample, *shape] of at most `size` that a network may write to."""
        inputs = self.splits[split]
        if isinstance(inputs, StreamedImages):
            yield from map(self._scale, inputs.pieces(size, each))
            return
        for rows in each(inputs.split(size)):
            yield self._scale(rows.clone())

    def _scale(self, rows: Tensor) -> Tensor:
        """Standardise images, which come out as [n, 3, height, width] and stay channels-last in memory."""
        if not self.images:
            return rows
        return ((rows - self.mean) / self.deviation).permute(0, 3, 1, 2)


def _fit_on(device: torch.device, image_bytes: int) -> bool:
    """Tell whether images of this size are to lie on the device as a whole."""
    if image_bytes <= samples.SMALL_IMAGE_BYTES:
        return True
    if device.type != "cuda":
        return False
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return image_bytes <= CARD_SHARE * free_bytes


def _colour_moments(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return images.colour_moments() if isinstance(images, CachedImages) else moments(images.reshape(-1, 3))


def _to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Return an array as a tensor. On the CPU that is no copy, so a node's workers all read the one in Ray's store."""
    if isinstance(array, CachedImages):
        return _read_onto(array, device)
    with warnings.catch_warnings(action="ignore"):  # torch warns that the array is read-only
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)


def _read_onto(images: CachedImages, device: torch.device) -> Tensor:
    """Read all images onto the device, a few at a time, since the host may have less memory."""
    tensor = torch.empty(images.shape, dtype=torch.uint8, device=device)
    start = 0
    for batch in images.batches():
        tensor[start : start + len(batch)] = torch.from_numpy(batch)
        start += len(batch)
    return tensor
