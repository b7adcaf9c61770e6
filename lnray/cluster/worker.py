"""What runs on a worker: a pack as a Tune trial, and a batch of features as a task."""

import pickle
import socket
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import ray
import torch
from ray import tune

from lnray.training.cells import describe_error
from lnray.training.runner import Place, run_pack
from lnray.training.trials import Materials


@dataclass(frozen=True, repr=False)
class Ticket:
    """A Tune trial's whole config. The pack itself, and the arrays that it needs, wait in the object store."""

    order: ray.ObjectRef
    amounts: dict[str, float]

    def __deepcopy__(self, memo: Any) -> "Ticket":
        return self


def _device(cpu: float, gpu: float, folders: list[str]) -> str:
    """Make this process ready for work with these resources."""
    sys.path.extend(folder for folder in folders if folder not in sys.path)
    torch.set_num_threads(max(1, int(cpu)))
    torch.set_flush_denormal(True)  # saturated softmaxes are otherwise many times slower
    torch.backends.cudnn.benchmark = True
    # A worker that asked for no GPU still sees them all.
    return "cuda" if gpu and torch.cuda.is_available() else "cpu"


class PackTrainable(tune.Trainable):
    """Anything that a pack raises comes back as a result, so a Tune error always means a lost worker."""

    def step(self) -> dict[str, Any]:
        ticket: Ticket = self.config["ticket"]
        order = ray.get(ticket.order)
        try:
            outcome = _run(order, ticket.amounts.get("CPU", 1), ticket.amounts.get("GPU", 0))
        except ray.exceptions.RayError:
            raise
        except Exception as error:
            outcome = describe_error(error)
        return {"done": True, "outcome": [outcome]}  # in a list, which Tune does not flatten

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


def _run(order: dict[str, Any], cpu: float, gpu: float) -> dict[str, Any]:
    device = _device(cpu, gpu, order["folders"])
    node = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()}"
    place: Place = replace(order["place"], device=device, node=node, gpu_share=gpu)
    fetched = {ref: ray.get(ref) for ref in {*order["scores"].values(), *order["noises"].values()}}
    materials = Materials(
        ray.get(order["prepared"]),
        {curve: fetched[ref] for curve, ref in order["scores"].items()},
        {curve: pickle.loads(fetched[ref]) for curve, ref in order["noises"].items()},
    )
    held = run_pack(pickle.loads(order["trials"]), materials, order["store"], place, folds=order["folds"])
    if device == "cuda":
        torch.cuda.empty_cache()
    return {"held": held, "without_cuda": node if gpu and device == "cpu" else None}


@ray.remote(max_calls=0)  # GPU tasks would otherwise get a new process, and load the network again, for each batch
def embed_batch(source: bytes, inputs: np.ndarray, rows: np.ndarray, gpu: float, folders: list[str]) -> np.ndarray:
    _device(1, gpu, folders)
    return pickle.loads(source).embed(inputs[rows])
