"""What the cluster has, and whether the sweep can run on it. Ray would wait for ever on a request that fits nowhere."""

import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ray
import yaml
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lnray.errors import InputError, listing
from lnray.store.folder import Store
from lnray.store.staging import stage
from lnray.sweep.packing import Hardware, Node, Request

_PATIENCE_SECONDS = 60


def _live() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def live_nodes() -> list[Node]:
    return [node["Resources"] for node in _live()]


def _on(node: dict[str, Any], function: Any, *arguments: Any) -> ray.ObjectRef:
    strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=strategy).remote(*arguments)


def survey(local: bool) -> Hardware:
    """The autoscaler's node types come from the file that `ray up` leaves on the head."""

    def read() -> str:  # nested, so that it travels by value and the head need not import torch
        path = Path("~/ray_bootstrap_config.yaml").expanduser()
        return path.read_text() if path.is_file() else ""

    heads = [] if local else [node for node in _live() if "node:__internal_head__" in node["Resources"]]
    return Hardware(live_nodes(), node_types(ray.get(_on(heads[0], read))) if heads else [])


def node_types(bootstrap_config: str) -> list[tuple[Node, int]]:
    config = yaml.safe_load(bootstrap_config) or {}
    most = config.get("max_workers", 2)
    kinds = config.get("available_node_types", {}).values()
    counted = [(kind.get("resources") or {}, min(kind.get("max_workers", most), most)) for kind in kinds]
    return [(resources, count) for resources, count in counted if resources and count]


def describe(nodes: Iterable[Node]) -> str:
    def one(node: Node) -> str:
        kind = next((name.partition(":")[2] for name in node if name.startswith("accelerator_type:")), "GPU")
        return f"{node.get('CPU', 0):g} CPU" + (f" + {node['GPU']:g} {kind}" if node.get("GPU") else "")

    return listing(dict.fromkeys(map(one, nodes)))


def check_fit(request: Request, hardware: Hardware) -> None:
    if hardware.slots(request):
        return
    if request.accelerator and hardware.slots(Request(request.cpu, request.gpu)):
        mend = "--set resources.accelerator=null"
    else:
        gpu = request.gpu if any(node.get("GPU") for node in hardware.kinds) else 0
        cores = max(node.get("CPU", 0) for node in hardware.kinds if node.get("GPU", 0) >= gpu)
        changes = [f"gpu={gpu:g}"] * (gpu != request.gpu) + [f"cpu={cores:g}"] * (0 < cores < request.cpu)
        changes += ["accelerator=null"] * bool(
            request.accelerator and not hardware.slots(Request(0, 0.001, request.accelerator))
        )
        mend = " ".join(f"--set resources.{change}" for change in changes) or "a node that has CPUs"
    raise InputError(
        f"resources: no node can give {request}; the nodes have {describe(hardware.kinds)}. Run with {mend}, "
        "or with --set resources.wait=true if such a node will join"
    )


def check_store(store: Store) -> None:
    """Every live node must see this very folder, and be able to write to it."""
    name = f"drafts/probe-{uuid.uuid4().hex}"

    def probe() -> None:
        if not store.files.exists(name):
            raise FileNotFoundError("it does not see the folder that the launcher made")
        stage(store, b"")

    store.files.write(name, b"")
    try:
        probes = {node["NodeManagerHostname"] + " " + node["NodeID"][:8]: _on(node, probe) for node in _live()}
        for node, answer in probes.items():
            try:
                ray.get(answer, timeout=_PATIENCE_SECONDS)
            except ray.exceptions.RayTaskError as error:
                raise InputError(
                    f"node {node} cannot write to {store}: {error.cause}. Give --out a folder that all nodes share, "
                    "or an s3:// URI that they may write to"
                ) from None
            except ray.exceptions.RaySystemError as error:
                raise InputError(f"node {node} cannot run lnray. Is the same version installed? {error}") from None
            except ray.exceptions.RayError:
                continue  # the node has just left, or is slow; its packs are retried like any lost worker's
    finally:
        store.files.remove(name)
