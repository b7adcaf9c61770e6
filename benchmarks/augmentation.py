"""Time strong augmentation of a batch beside torchvision's RandAugment, image by image, on one core.

python benchmarks/augmentation.py [--side 32] [--batch 128]

A call of torchvision's, or of Kornia's, gives a whole batch the same operations. So for a draw of its own, each image
needs a call. The times include drawing the random numbers.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from lnray.allocator import keep_freed_memory
from lnray.train.augmentation.augmenter import Augmenter

ROUNDS = 15


def median_seconds(runners: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Return each runner's processor time. They take turns, and the first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(ROUNDS + 1):
        for name, runner in runners.items():
            started = time.process_time()
            runner()
            times[name].append(time.process_time() - started)
    return {name: float(np.median(seconds[1:])) for name, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=32)
    parser.add_argument("--batch", type=int, default=128)
    arguments = parser.parse_args()
    side, count = arguments.side, arguments.batch
    torch.set_num_threads(1)
    keep_freed_memory()  # as in training

    random = np.random.default_rng(0)
    images = torch.from_numpy(random.integers(256, size=(count, side, side, 3), dtype=np.uint8))
    tensors = list(images.permute(0, 3, 1, 2).contiguous())
    pictures = [Image.fromarray(image) for image in images.numpy()]
    augmenter = Augmenter(side, side, torch.device("cpu"))
    rand_augment = v2.RandAugment()
    crop_and_flip = [v2.RandomCrop(side, padding=4), v2.RandomHorizontalFlip()]
    with_crop = v2.Compose([rand_augment, *crop_and_flip])

    def strong() -> torch.Tensor:
        return augmenter.apply("strong", images, torch.from_numpy(augmenter.draw("strong", random, count)))

    ours = "lnray: RandAugment, crop, flip and Cutout"
    seconds = median_seconds(
        {
            ours: strong,
            "torchvision on tensors: RandAugment alone": lambda: list(map(rand_augment, tensors)),
            "torchvision on Pillow's images: RandAugment alone": lambda: list(map(rand_augment, pictures)),
            "torchvision on tensors: RandAugment, crop and flip": lambda: list(map(with_crop, tensors)),
            "torchvision on Pillow's images: RandAugment, crop and flip": lambda: list(map(with_crop, pictures)),
        }
    )
    for name, taken in seconds.items():
        print(f"{name}: {taken / count * 1e6:.0f} µs an image, {taken / seconds[ours]:.1f} times lnray's")


if __name__ == "__main__":
    main()
