"""timm's classifiers."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
import timm
from pydantic import AfterValidator, Field
from torch import nn

from lnray.features.pretrained import create, timm_name
from lnray.learners.options import Train
from lnray.models.base import Model
from lnray.models.resnet import IMAGE_RECIPE


class TimmClassifier(Model):
    """Any timm classifier, from scratch or fine-tuned."""

    model: Annotated[str, AfterValidator(timm_name)]
    pretrained: bool = False
    size: int | None = Field(None, ge=16, le=1024)
    """Enlarge the images to this many pixels a side, on the device."""

    accepts = ("images",)
    recipe: ClassVar[dict[str, Any]] = IMAGE_RECIPE

    def spec(self) -> dict[str, Any]:
        """The first release scaled a pretrained network's images by the training split's colours."""
        return super().spec() | ({"_corrections": ["normalisation"]} if self.pretrained else {})

    def channels(self) -> np.ndarray | None:
        """Those that the weights were trained with."""
        config = timm.get_pretrained_cfg(self.model)
        return 255 * np.array([config.mean, config.std]) if self.pretrained and config else None

    def training_warning(self, options: Train) -> str | None:
        if self.pretrained and options.lr >= 0.1:
            return (
                f"{self.model} is pretrained, but a rate of {options.lr:g} is meant for training from scratch. To "
                "fine-tune it, try train: {optimizer: adam, lr: 0.001, weight_decay: 0, schedule: cosine, epochs: 10}"
            )
        return None

    def without_pretraining(self) -> Self:
        return self.model_copy(update={"pretrained": False})

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        network = create(self.model, self.size or shape[1], pretrained=self.pretrained, classes=classes)
        return nn.Sequential(nn.Upsample(self.size, mode="bilinear"), network) if self.size else network
