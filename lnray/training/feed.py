"""A dataset's inputs, resident on the device, and batches cut from them there."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lnray.datasets.data import Data, moments

PADDING = 4


def crop_and_flip(images: Tensor, moves: Tensor) -> Tensor:
    """images [n, height, width, 3]; moves [n, 3] hold the top, the left and whether to mirror."""
    count, height, width, _ = images.shape
    padded = functional.pad(images, (0, 0, PADDING, PADDING, PADDING, PADDING))
    across = torch.arange(width, device=images.device)
    rows = moves[:, :1] + torch.arange(height, device=images.device)
    columns = moves[:, 1:2] + torch.where(moves[:, 2:] == 1, across.flip(0), across)
    return padded[torch.arange(count, device=images.device)[:, None, None], rows[:, :, None], columns[:, None, :]]


def draw_moves(random: np.random.Generator, count: int) -> np.ndarray:
    return random.integers([2 * PADDING + 1, 2 * PADDING + 1, 2], size=(count, 3))


class Feed:
    """Holds standardised vectors as they are, and images as uint8 that are scaled batch by batch."""

    def __init__(self, data: Data, device: torch.device) -> None:
        self.device, self.classes = device, data.classes
        self.inputs = {name: torch.tensor(split.inputs, device=device) for name, split in data.splits.items()}
        self.samples, *shape = data.train.inputs.shape
        self.images = data.kind == "images"
        self.shape = (3, *shape[:2]) if self.images else tuple(shape)
        if self.images:
            channels = moments(data.train.inputs.reshape(-1, 3))
            self.mean, self.deviation = (torch.tensor(part, dtype=torch.float32, device=device) for part in channels)

    def batch(self, index: Tensor, moves: Tensor | None = None) -> Tensor:
        """Training inputs [member, sample, *shape] for index [member, sample]."""
        rows = self.inputs["train"].index_select(0, index.flatten())
        if moves is not None:
            rows = crop_and_flip(rows, moves.flatten(0, 1))
        return self.scaled(rows).unflatten(0, index.shape)

    def scaled(self, rows: Tensor) -> Tensor:
        """Images come out as [n, 3, height, width], and stay channels-last in memory."""
        return ((rows - self.mean) / self.deviation).permute(0, 3, 1, 2) if self.images else rows
