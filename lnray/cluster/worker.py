"""What runs on a worker: a pack, as a Tune trial."""

import os
import pickle
import socket
import sys
from dataclasses import dataclass, replace
from typing import Any

import ray
import torch
from ray import tune

from lnray.cluster.installation import FINGERPRINT, MISMATCH
from lnray.cluster.orders import Order, Ticket
from lnray.cluster.output import capturing, take_output
from lnray.errors import InfrastructureError
from lnray.trials.jobs import Failure, Outcome
from lnray.trials.process import keep_freed_memory, training_settings
from lnray.trials.running import run_pack


@dataclass(frozen=True)
class Report:
    """What a worker sends back. `outcome` is a failure if the pack could not even start."""

    outcome: Outcome | Failure
    host: str
    output: str | None
    lacked_gpu: bool


class PackTrainable(tune.Trainable):
    """Anything that a pack raises comes back as a result, so a Tune error always means a lost worker."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"  # a user's code finds its files from the working directory
        keep_freed_memory()
        super().__init__(*arguments, **options)

    def step(self) -> dict[str, Any]:
        ticket: Ticket = self.config["ticket"]
        gpu = ticket.amounts.get("GPU", 0)
        device = "cuda" if gpu and torch.cuda.is_available() else "cpu"  # one that asked for none still sees them all
        outcome: Outcome | Failure
        try:
            with capturing(ticket.token):
                outcome = _run(ray.get(ticket.order), ticket.amounts.get("CPU", 1), gpu, device)
        except ray.exceptions.RayError:
            raise
        except Exception as error:
            outcome = Failure.of(error, _node())
        report = Report(outcome, socket.gethostname(), take_output(ticket.token), bool(gpu) and device == "cpu")
        return {"done": True, "report": [report]}  # in a list, which the launcher can empty

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


def _node() -> str:
    return f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()}"


def _run(order: Order, cpu: float, gpu: float, device: str) -> Outcome:
    if order.fingerprint not in (None, FINGERPRINT):  # for nodes that joined after the launcher's check
        raise InfrastructureError(f"node {socket.gethostname()} {MISMATCH}")
    sys.path.extend(folder for folder in order.folders if folder not in sys.path)
    arrays = {}
    for key, ref in order.arrays.items():
        arrays[key] = pickle.loads(ray.get(ref)) if key.holds_code else ray.get(ref)
    threads = max(1, int(cpu))
    worker = replace(order.worker, device=device, threads=threads, gpu_share=gpu, node=_node(), arrays=arrays)
    with training_settings(threads):
        outcome = run_pack(pickle.loads(order.jobs), worker)
    if device == "cuda":
        torch.cuda.empty_cache()
    return outcome
