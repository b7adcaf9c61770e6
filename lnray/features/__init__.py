"""Feature sources: what the noise models look at."""

from lnray.components import Registry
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
        "resnet50": "lnray.features.pretrained:ResNet50",
        "timm": "lnray.features.pretrained:Timm",
        "trained": "lnray.models.trained:Trained",
    },
)
DEFAULT_FEATURES = {"gaussian": "posterior", "vectors": "raw", "images": "vishash"}
