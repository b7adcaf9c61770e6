"""Small sets of photos, and the means to have lnray take them for large ones."""

import numpy as np
from PIL import Image

from lnray.data import samples
from lnray.data.images import reading

PART_IMAGES = 7
AS_IF_LARGE = (
    "from lnray.data import samples; from lnray.data.images import reading; "
    f"samples.SMALL_IMAGE_BYTES = 0; reading.PART_IMAGES = {PART_IMAGES}"
)
"""What `as_if_large` does, for another process."""


def photo(random, tint=0, size=(24, 20)):
    coarse = random.integers(0, 150, (5, 5, 3), dtype=np.uint8)
    coarse[..., tint] += 100
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def write_photos(root, count=40, seed=0):
    """Two classes, reddish and greenish. Photo 2 is a copy of photo 0, and photo 3 is photo 1 in a mirror."""
    random = np.random.default_rng(seed)
    pictures = [photo(random, number % 2) for number in range(count)]
    pictures[2:4] = pictures[0], pictures[1].transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    for number, picture in enumerate(pictures):
        folder = root / ("red", "green")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{number:03}.png")
    return root


def as_if_large(monkeypatch, data_folder, most_at_once=None):
    """From now on, any images go through the cache, and no more than so many bytes of them may be read at once."""
    monkeypatch.setenv("LNRAY_DATA", str(data_folder))
    monkeypatch.setattr(samples, "SMALL_IMAGE_BYTES", 0)
    monkeypatch.setattr(reading, "PART_IMAGES", PART_IMAGES)
    if most_at_once:
        monkeypatch.setattr(samples, "MAX_IMAGE_BYTES", most_at_once)


def parts_in(data_folder):
    return sorted(data_folder.glob("decoded-images/*/*.arrow"))
