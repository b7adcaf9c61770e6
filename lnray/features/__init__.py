"""Feature sources, which give each sample the vector and the class posterior that noise models look at."""

import math
from typing import Any

from lnray.components import Registry
from lnray.data.samples import Description
from lnray.features.base import FeatureSource

FEATURES = Registry(
    FeatureSource,  # type: ignore[type-abstract]
    {
        "posterior": "lnray.features.direct:Posterior",
        "raw": "lnray.features.direct:Raw",
        "file": "lnray.features.file:FromFile",
        "vishash": "lnray.features.hashes:VisHash",
        "phash": "lnray.features.hashes:PerceptualHash",
        "dhash": "lnray.features.hashes:DifferenceHash",
        "whash": "lnray.features.hashes:WaveletHash",
        "ahash": "lnray.features.hashes:AverageHash",
        "thumbnail": "lnray.features.hashes:Thumbnail",
        "resnet50": "lnray.features.pretrained:ResNet50",
        "mobilenet": "lnray.features.pretrained:MobileNet",
        "timm": "lnray.features.pretrained:Timm",
    },
)
DEFAULT_FEATURES = {"gaussian": "posterior", "vectors": "raw", "images": "vishash"}
"""The source for each kind of data, where neither the sweep nor the noise model names one."""


def encoder_for(data: Description) -> dict[str, Any] | None:
    """Return the entry of a pretrained source that says what is in a photograph, which its pixels don't.

    Return None for tiny images and for data that are no images, which need none.
    """
    side = math.sqrt(data.width / 3)
    if data.kind != "images" or side <= 16:
        return None
    size = 96 if side <= 96 else 160  # these take a fifth and a half of the work at the usual 224
    return {"name": "resnet50", "size": size}
