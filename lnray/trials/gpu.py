"""Make sure of a GPU before a pack is trusted to it."""

import os
import socket

import torch

from lnray.errors import InfrastructureError, is_gpu_fault

_has_worked = False


class UnusableGpu(InfrastructureError):
    """Training on the CPU in its place would be a slow way to spend a GPU machine's rent."""


def gpus_are_logical() -> bool:
    """For rehearsing placement without cards: packs are given GPUs, and train on the CPU."""
    return os.environ.get("LNRAY_LOGICAL_GPUS") == "1"


def claim_gpu() -> str:
    """Returns the device. A card that torch has no kernels for counts as available, so this runs one."""
    global _has_worked
    try:
        torch.ones(1, device="cuda").add(1).item()
    except Exception as error:
        if _has_worked and is_gpu_fault(error):  # an earlier pack spoiled this process, and the card may be sound
            raise
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UnusableGpu(
            f"torch {torch.__version__} cannot use the GPU of {socket.gethostname()}: {reason}. Install a driver and a "
            "build of torch that suit the card, or train on the CPU with --set resources.gpu=0"
        ) from None
    _has_worked = True
    return "cuda"
