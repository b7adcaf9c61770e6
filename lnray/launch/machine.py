"""What this machine can give to a process of ours."""

import os
import sys

import psutil
import torch

from lnray.sweep.hardware import Node


def usable_memory() -> int:
    """In bytes: all that the machine has, unless `ulimit -v` allows less."""
    physical = psutil.virtual_memory().total
    if sys.platform != "linux":
        return physical
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
    return physical if limit == psutil.RLIM_INFINITY else min(physical, limit)


def this_machine() -> Node:
    return {"CPU": os.cpu_count() or 1, "GPU": torch.cuda.device_count(), "memory": usable_memory()}
