"""What this machine can give to a process of ours."""

import os
import sys

import joblib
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


def usable_cores() -> int:
    """Those that the process's affinity, a container's quota and a Slurm allocation all leave to it."""
    allocated = os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(joblib.cpu_count(), int(allocated)) if allocated.isdecimal() else joblib.cpu_count()


def this_machine() -> Node:
    return {"CPU": usable_cores(), "GPU": torch.cuda.device_count(), "memory": usable_memory()}
