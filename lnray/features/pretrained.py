"""The pooled features of a pretrained network."""

from functools import lru_cache
from typing import Annotated, Any

import numpy as np
import timm
import torch
from pydantic import AfterValidator, Field
from torch.nn import functional

from lnray.data.devices import encoder_device
from lnray.errors import InputError, unknown
from lnray.features.base import FeatureSource


def timm_name(name: str) -> str:
    """A timm name with its weights' tag spelled out, so that a new default in timm gives new ids."""
    if not timm.is_model(name):
        raise ValueError(unknown(name, timm.list_models()))
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    return f"{config.architecture}.{config.tag}" if config and config.tag else name


def create(name: str, size: int, *, pretrained: bool, classes: int) -> Any:
    fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    options: dict[str, Any] = {"img_size": size} if fixed else {}
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=classes, **options)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"the weights of {name} could not be loaded ({error}). Offline, copy them from another machine's Hugging "
            "Face cache (HF_HOME)"
        ) from None


@lru_cache(maxsize=1)
def _network(name: str, size: int, device: str) -> Any:
    return create(name, size, pretrained=True, classes=0).eval().to(device, memory_format=torch.channels_last)


class Timm(FeatureSource):
    """The pooled features of any pretrained timm model."""

    model: Annotated[str, AfterValidator(timm_name)]
    size: int = Field(224, ge=16, le=1024)
    """Images are resized to this many pixels a side."""

    accepts = ("images",)
    wants_gpu = True

    @torch.inference_mode()
    def embed(self, inputs: np.ndarray) -> np.ndarray:
        device = encoder_device()
        network = _network(self.model, self.size, device)
        mean, std = (torch.tensor(network.pretrained_cfg[key], device=device)[:, None, None] for key in ("mean", "std"))
        vectors = []
        for batch in torch.tensor(inputs, device=device).split(max(1, 2**20 // self.size**2)):
            pixels = batch.permute(0, 3, 1, 2) / 255
            pixels = functional.interpolate(pixels, (self.size, self.size), mode="bicubic", antialias=True).clamp(0, 1)
            vectors.append(network((pixels - mean) / std))
        return torch.cat(vectors).cpu().numpy()


class ResNet50(Timm):
    """The 2,048 pooled features of a ResNet-50 trained on ImageNet."""

    model: Annotated[str, AfterValidator(timm_name)] = "resnet50.a1_in1k"
