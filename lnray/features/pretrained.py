"""Feature sources that take the pooled features of a pretrained network."""

from functools import lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import timm
import torch
from huggingface_hub import try_to_load_from_cache
from pydantic import AfterValidator, Field
from timm.layers import BatchNormAct2d
from torch import nn
from torch.nn import functional

from lnray.allocator import keep_freed_memory
from lnray.data.devices import encoder_device
from lnray.errors import InputError, unknown
from lnray.features.base import FeatureSource

_BATCH_PIXELS = 2**20
_BATCH_PIXELS_ON_CPU = 2**18
"""Larger batches get fresh memory from the system for each layer, and take half as long again."""


def timm_name(name: str) -> str:
    """Return a timm name with its weights' tag spelled out, so that a new default in timm gives new ids."""
    if not timm.is_model(name):
        raise ValueError(unknown(name, timm.list_models()))
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    if config and config.tag:
        return f"{config.architecture}.{config.tag}"
    return name


def create(name: str, size: int, *, pretrained: bool, classes: int) -> Any:
    """Build a timm network for images of `size` pixels a side. With 0 classes it returns its pooled features."""
    has_fixed_size = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    options: dict[str, Any] = {"img_size": size} if has_fixed_size else {}
    if pretrained and (weights := _cached_weights(name)):
        options["pretrained_cfg_overlay"] = {"file": weights, "custom_load": False}
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=classes, **options)
    except Exception as error:  # each HTTP library that the hub has used raises errors of its own
        raise InputError(
            f"the weights of {name} could not be loaded ({error}). Offline, copy them from another machine's Hugging "
            "Face cache (HF_HOME)"
        ) from None


def _cached_weights(name: str) -> str | None:
    """Return a model's file in Hugging Face's cache. Asking the hub for it would fail behind a proxy that refuses.

    Return None if the cache lacks it, or the model is not on the hub.
    """
    config = timm.get_pretrained_cfg(name)
    if not config or not config.hf_hub_id:
        return None
    pickled = config.hf_hub_filename or "pytorch_model.bin"
    safe = PurePosixPath(pickled.replace("pytorch_", "")).with_suffix(".safetensors").as_posix()
    for file_name in (safe, pickled):
        path = try_to_load_from_cache(config.hf_hub_id, file_name)
        if isinstance(path, str):
            return path
    return None


@lru_cache(maxsize=1)
def _network(name: str, size: int, device: str, folds_norms: bool) -> Any:
    """Return the pretrained network, which is kept from one batch to the next."""
    keep_freed_memory()
    network = create(name, size, pretrained=True, classes=0).eval()
    if folds_norms:
        _fold_norms(network)
    return network.to(device, memory_format=torch.channels_last)


def _fold_norms(network: nn.Module) -> None:
    """Make each batch normalisation a part of the convolution that is listed before it, and keep its activation."""
    for block in list(network.modules()):
        for (name, layer), (next_name, next_layer) in pairwise(list(block.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(next_layer, BatchNormAct2d):
                setattr(block, name, nn.utils.fuse_conv_bn_eval(layer, next_layer))
                setattr(block, next_name, next_layer.act)


class Timm(FeatureSource):
    """Uses the pooled features of any pretrained timm model. It works on images."""

    model: Annotated[str, AfterValidator(timm_name)]
    """The model's name in timm, such as resnet18. A tag after a dot picks the weights: resnet18.a1_in1k."""
    size: int = Field(224, ge=16, le=1024)
    """Images are resized to this many pixels a side."""

    accepts = ("images",)
    wants_gpu = True
    _folds_norms: ClassVar[bool] = False
    """Folding saves a pass over each layer's output. It is right only where layers run in the order of their list."""

    @torch.inference_mode()
    def embed(self, inputs: np.ndarray) -> np.ndarray:
        """Resize and normalise uint8 images [n, height, width, 3], and return the network's features of them."""
        device = encoder_device()
        network = _network(self.model, self.size, device, self._folds_norms)
        mean = torch.tensor(network.pretrained_cfg["mean"], device=device)[:, None, None]
        std = torch.tensor(network.pretrained_cfg["std"], device=device)[:, None, None]
        batch_pixels = _BATCH_PIXELS_ON_CPU if device == "cpu" else _BATCH_PIXELS
        batch_size = max(1, batch_pixels // self.size**2)
        vectors = []
        for batch in torch.tensor(inputs, device=device).split(batch_size):
            pixels = batch.permute(0, 3, 1, 2) / 255
            pixels = functional.interpolate(pixels, (self.size, self.size), mode="bicubic", antialias=True).clamp(0, 1)
            vectors.append(self._pooled(network, (pixels - mean) / std))
        return torch.cat(vectors).cpu().numpy()

    def _pooled(self, network: Any, pixels: torch.Tensor) -> torch.Tensor:
        """Return the network's features [n, d] of normalised pixels [n, 3, size, size]."""
        return network(pixels)


class ResNet50(Timm):
    """Uses the 2,048 pooled features of a ResNet-50 that was trained on ImageNet. It works on images."""

    model: Annotated[str, AfterValidator(timm_name)] = "resnet50.a1_in1k"
    """The model's name in timm, with the tag of its weights."""


class MobileNet(Timm):
    """Uses 1,232 features of a MobileNetV3 that was trained on ImageNet. It works on images, and is fast on a CPU.

    They are the pooled outputs of its last three stages, each scaled to a length of 1. Those tell other classes than
    ImageNet's apart better than its last layer does.
    """

    model: Literal["mobilenetv3_large_100.ra_in1k"] = "mobilenetv3_large_100.ra_in1k"
    """The model's name in timm, with the tag of its weights. For any other model, use the source `timm`."""

    _folds_norms: ClassVar[bool] = True

    def _pooled(self, network: Any, pixels: torch.Tensor) -> torch.Tensor:
        stages = network.forward_intermediates(pixels, indices=3, intermediates_only=True, extra_blocks=True)
        return torch.cat([functional.normalize(stage.mean(dim=(2, 3))) for stage in stages], dim=1)
