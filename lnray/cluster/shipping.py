"""Get a pack's jobs, arrays and code to a worker. Each array goes into the object store once, and to a node once."""

import uuid
from dataclasses import dataclass
from typing import Any

import ray

from lnray.cluster.image_parts import LaunchersParts
from lnray.cluster.installation import FINGERPRINT
from lnray.cluster.private_ray import HEAD_RESOURCE
from lnray.components.usercode import loading, pickling
from lnray.errors import blaming
from lnray.sweep.plan.arrays import ArrayMaker
from lnray.sweep.schedule.packs import Pack
from lnray.trials.arrays import ArrayKey
from lnray.trials.gpu import gpus_are_logical
from lnray.trials.jobs.job import Worker

_SLIVER_OF_HEAD = {HEAD_RESOURCE: 0.001}
"""Asking for this places a pack on the head node, and leaves room there for many more."""


@dataclass(frozen=True)
class PackInputs:
    """All that a worker needs for one pack."""

    jobs: bytes
    """The jobs, pickled with the user's code."""
    arrays: dict[ArrayKey, ray.ObjectRef]
    """The arrays in the object store. Those that hold a user's code are pickled with it too."""
    worker: Worker
    folders: list[str]
    """The folders that the user's code came from."""
    fingerprint: str | None
    """The fingerprint of the launcher's lnray, or None in a local run."""
    logical_gpus: bool
    """Whether Ray's GPUs are only a rehearsal of placement, so that the pack trains on the CPU."""
    image_parts: LaunchersParts | None
    """Where other nodes get the sweep's decoded images, if it has any that lie on disk."""


@dataclass(frozen=True, repr=False)
class PackConfig:
    """What a Tune trial's config holds for the worker. It is small, since Tune copies and keeps every config."""

    inputs: ray.ObjectRef
    """The `PackInputs`, which wait in the object store."""
    amounts: dict[str, float]
    """The resources to ask Ray for."""
    token: str
    """The name of the file of the pack's output."""
    timeout: float | None
    live: bool
    """Whether the launcher wants the trials' metrics as they come."""
    name: str | None
    """What callbacks call the pack, if it has a name of its own."""

    @property
    def threads(self) -> int:
        """The number of threads that the pack may use."""
        return max(1, int(self.amounts.get("CPU", 1)))

    def __repr__(self) -> str:
        return self.token

    def __deepcopy__(self, memo: Any) -> "PackConfig":
        return self


class Shipper:
    """Puts packs into Ray's object store. With `live`, their workers are asked to send metrics as they come."""

    def __init__(self, arrays: ArrayMaker, worker: Worker, *, local: bool, live: bool) -> None:
        self.live = live
        self.arrays = arrays
        self.worker = worker
        self.fingerprint = None if local else FINGERPRINT
        self.image_parts = LaunchersParts.offer() if arrays.has_images_on_disk and not local else None

    def ship(self, pack: Pack, name: str | None, *, on_head: bool) -> PackConfig:
        """Put a pack's inputs into the object store, and return the config that leads a worker to them."""
        arrays = self._put_arrays(pack)
        with blaming("sending your code to the workers"):
            jobs = pickling.dumps(pack.jobs)
        inputs = PackInputs(
            jobs, arrays, self.worker, loading.folders(), self.fingerprint, gpus_are_logical(), self.image_parts
        )
        amounts = pack.request.amounts()
        if on_head:
            amounts = amounts | _SLIVER_OF_HEAD
        first_job = pack.jobs[0]
        return PackConfig(
            inputs=ray.put(inputs),
            amounts=amounts,
            token=uuid.uuid4().hex,
            timeout=first_job.resources.timeout,
            live=self.live and first_job.is_trial,
            name=name,
        )

    def _put_arrays(self, pack: Pack) -> dict[ArrayKey, ray.ObjectRef]:
        """Return a reference to each array of the pack. One that an earlier pack needed is not put again."""
        references = {}
        for key, curve in pack.arrays.items():
            put = _put_with_code if key.holds_code else ray.put
            references[key] = self.arrays.handed_over(key, curve, put)
        return references


def _put_with_code(value: Any) -> ray.ObjectRef:
    """Put a value into Ray's object store, pickled together with the user's code that it needs."""
    return ray.put(pickling.dumps(value))
