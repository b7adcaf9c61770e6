"""Decode a large set of images on a cluster, and bring the cache's parts to the nodes that read them.

Only the launcher's machine needs to see the image files. It sends their bytes out, and keeps the parts that come back.
A node that lacks a part fetches it from there when it first reads it, and keeps it on its own disk.
"""

import os
import socket
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lnray.cluster.installation import FINGERPRINT, MISMATCH
from lnray.data.images.batches import MOST_AT_ONCE, DecodedBatch, FileBatch, decode_in_threads
from lnray.data.images.parts import checked_content
from lnray.data.images.reading import FOLDER
from lnray.data.samples import data_folder
from lnray.errors import InfrastructureError, InputError
from lnray_output.files import write_whole

_SENT_AT_ONCE = 8


def decode_on_cluster(batches: Iterable[FileBatch]) -> Generator[DecodedBatch, None, None]:
    """Decode each batch in a task of Ray. A cluster that has no CPUs yet leaves the work to this machine."""
    cores = int(ray.cluster_resources().get("CPU", 0))
    if not cores:
        yield from decode_in_threads(batches)
        return
    task = ray.remote(_decode).options(num_cpus=1, scheduling_strategy="SPREAD")
    under_way: list[ray.ObjectRef] = []
    try:
        for batch in batches:
            under_way.append(task.remote(batch.portable(), FINGERPRINT))
            if len(under_way) > min(cores, MOST_AT_ONCE):
                yield _first_finished(under_way)
        while under_way:
            yield _first_finished(under_way)
    finally:
        for reference in under_way:
            ray.cancel(reference)


def _decode(batch: FileBatch, launchers_fingerprint: str) -> DecodedBatch:
    if launchers_fingerprint != FINGERPRINT:
        raise InfrastructureError(f"node {socket.gethostname()} {MISMATCH}")
    return batch.decode()


def _first_finished(under_way: list[ray.ObjectRef]) -> Any:
    """Wait for any of the tasks, take it off the list, and return its result."""
    (finished,), _ = ray.wait(under_way)
    under_way.remove(finished)
    return _result_of(finished)


def _result_of(reference: ray.ObjectRef) -> Any:
    """Return a task's result. An error that lnray raised in it is raised as it was, without Ray's traceback."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise


class _PartSender:
    """An actor beside the launcher, which reads parts from its disk."""

    def content(self, path: Path) -> bytes:
        return checked_content(path)


@dataclass(frozen=True)
class LaunchersParts:
    """What leads a worker to the parts in the launcher's cache."""

    node_id: str
    sender: Any

    @classmethod
    def offer(cls) -> "LaunchersParts":
        """Offer this machine's parts to other nodes, for as long as the result is kept."""
        node_id = ray.get_runtime_context().get_node_id()
        sender = ray.remote(_PartSender).options(
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
            max_concurrency=_SENT_AT_ONCE,
            max_restarts=-1,
            max_task_retries=3,
        )
        return cls(node_id, sender.remote())

    def locate(self, launchers_path: Path) -> Path:
        """Return a part's path on this node, and fetch it if it is missing. One worker does that for all the node's."""
        if ray.get_runtime_context().get_node_id() == self.node_id:
            return launchers_path
        path = _folder_here(launchers_path.parent) / launchers_path.name
        if path.exists():
            return path
        try:
            with FileLock(path.parent / "fetching" / path.stem):
                if not path.exists():
                    write_whole(path, _result_of(self.sender.content.remote(launchers_path)))
        except OSError as error:
            raise InfrastructureError(
                f"node {socket.gethostname()} cannot keep the decoded images in {path.parent}: {error}. LNRAY_DATA, "
                "where Ray is started on that node, names another folder"
            ) from None
        return path


def _folder_here(launchers_folder: Path) -> Path:
    """Return this node's folder for the parts. That is the launcher's if it sees it, unless LNRAY_DATA names one."""
    if not os.environ.get("LNRAY_DATA") and launchers_folder.is_dir():
        return launchers_folder
    return data_folder() / FOLDER / launchers_folder.name
