"""What runs on a worker: a pack as a Tune trial, and a batch of features as a task."""

import ctypes
import os
import pickle
import socket
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import ray
import torch
from ray import tune

from lnray.cluster.installation import FINGERPRINT, MISMATCH
from lnray.errors import InputError
from lnray.training.cells import describe_error
from lnray.training.runner import Place, run_pack
from lnray.training.trials import Materials

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True, repr=False)
class Ticket:
    """A Tune trial's whole config. The pack itself, and the arrays that it needs, wait in the object store."""

    order: ray.ObjectRef
    amounts: dict[str, float]

    def __deepcopy__(self, memo: Any) -> "Ticket":
        return self


def _node() -> str:
    return f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()}"


def _check_code(fingerprint: str | None) -> None:
    """For nodes that joined after the launcher's check. None stands for a local run."""
    if fingerprint not in (None, FINGERPRINT):
        raise InputError(f"node {socket.gethostname()} {MISMATCH}")


def _device(cpu: float, gpu: float, folders: list[str]) -> str:
    """Make this process ready for work with these resources."""
    sys.path.extend(folder for folder in folders if folder not in sys.path)
    # glibc would otherwise return each step's tensors to the system, and fault their pages in again on the next.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
    torch.set_num_threads(max(1, int(cpu)))
    torch.set_flush_denormal(True)  # saturated softmaxes are otherwise many times slower
    torch.backends.cudnn.benchmark = True
    # A worker that asked for no GPU still sees them all.
    return "cuda" if gpu and torch.cuda.is_available() else "cpu"


class PackTrainable(tune.Trainable):
    """Anything that a pack raises comes back as a result, so a Tune error always means a lost worker."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"  # a user's code finds its files from the working directory
        super().__init__(*arguments, **options)

    def step(self) -> dict[str, Any]:
        ticket: Ticket = self.config["ticket"]
        try:
            outcome = _run(ray.get(ticket.order), ticket.amounts.get("CPU", 1), ticket.amounts.get("GPU", 0))
        except ray.exceptions.RayError:
            raise
        except Exception as error:
            outcome = describe_error(error)
        outcome["node"] = _node()
        return {"done": True, "outcome": [outcome]}  # in a list, which Tune does not flatten

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


def _run(order: dict[str, Any], cpu: float, gpu: float) -> dict[str, Any]:
    _check_code(order.get("fingerprint"))
    device = _device(cpu, gpu, order["folders"])
    place: Place = replace(order["place"], device=device, node=_node(), gpu_share=gpu)
    fetched = {ref: ray.get(ref) for ref in {*order["scores"].values(), *order["noises"].values()}}
    materials = Materials(
        ray.get(order["prepared"]),
        {curve: fetched[ref] for curve, ref in order["scores"].items()},
        {curve: pickle.loads(fetched[ref]) for curve, ref in order["noises"].items()},
    )
    held = run_pack(pickle.loads(order["trials"]), materials, order["store"], place, folds=order["folds"])
    if device == "cuda":
        torch.cuda.empty_cache()
    return {"held": held, "without_cuda": _node() if gpu and device == "cpu" else None}


@ray.remote(max_calls=0)  # GPU tasks would otherwise get a new process, and load the network again, for each batch
def embed_batch(
    source: bytes, inputs: np.ndarray, rows: np.ndarray, gpu: float, folders: list[str], fingerprint: str | None = None
) -> np.ndarray:
    _check_code(fingerprint)
    _device(1, gpu, folders)
    return pickle.loads(source).embed(inputs[rows])
