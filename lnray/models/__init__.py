"""Models, and the two ways to train many at once: as one stacked computation or as a list of modules."""

from lnray.components import Registry
from lnray.models.base import Model

MODELS = Registry(
    Model,
    {
        "mlp": "lnray.models.mlp:Mlp",
        "probe": "lnray.models.mlp:Probe",
        "resnet32": "lnray.models.resnet:ResNet32",
        "sklearn": "lnray.models.estimator:Estimator",
        "timm": "lnray.models.zoo:TimmClassifier",
    },
)
