"""Run packs on Ray Tune. Ray is imported only once the settings that keep it on this machine are in place."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from lnray.cluster.connection import Connection, connected
from lnray.cluster.private_ray import using_started_workers
from lnray.data.images.batches import DecodedBatch, Decoder, FileBatch
from lnray.store.folder import Store
from lnray.sweep.launch.executor import Executor
from lnray.sweep.launch.interrupts import Interrupts
from lnray.sweep.launch.machine import this_machine
from lnray.sweep.schedule.hardware import Hardware
from lnray.sweep.schedule.queue import JobQueue
from lnray.trials.jobs.job import Worker


class OnRay(Executor):
    """The executor that runs each pack as one trial of Ray Tune.

    `address` is that of a cluster. Without one, and without RAY_ADDRESS, it starts a Ray of its own. `callbacks` are a
    user's Tune callbacks.
    """

    def __init__(self, address: str | None, callbacks: Sequence[Any] = ()) -> None:
        self.callbacks = callbacks
        self.address = address or os.environ.get("RAY_ADDRESS") or "local"
        self._connection: Connection = "local"

    def known_hardware(self) -> Hardware | None:
        """Return this machine if the sweep will run on it alone, and None if only Ray can tell."""
        return Hardware([this_machine()]) if self._starts_own_ray() else None

    def image_decoder(self, say: Callable[[str], None]) -> Decoder:
        """Return a decoder that uses the cluster if there is one. On this machine alone, threads need no Ray."""

        def decode(batches: Iterable[FileBatch]) -> Generator[DecodedBatch, None, None]:
            with connected(self.address, say):
                from lnray.cluster.image_parts import decode_on_cluster

                yield from decode_on_cluster(batches)

        return Decoder(say=say) if self._starts_own_ray() else Decoder(decode, say)

    def _starts_own_ray(self) -> bool:
        will_borrow = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        return self.address == "local" and not will_borrow

    @contextmanager
    def started(
        self, store: Store, interrupts: Interrupts, say: Callable[[str], None], workers: int | None
    ) -> Iterator[Hardware]:
        """Connect to Ray, check that every node can take part, and yield the hardware."""
        with connected(self.address, say, workers) as connection:
            from lnray.cluster import preflight

            self._connection = connection
            is_local = connection == "local"
            with interrupts.allowed():
                hardware = preflight.find_hardware(is_local)
                if not is_local:
                    preflight.check_nodes(store)
            yield hardware

    def run(self, queue: JobQueue, worker: Worker, interrupts: Interrupts, show: Callable[[], None]) -> None:
        """Run the queue's packs until it is finished."""
        from lnray.cluster.live_metrics import LiveMetrics
        from lnray.cluster.searcher import PackSearcher
        from lnray.cluster.shipping import Shipper
        from lnray.cluster.tune_loop import work_through

        live = LiveMetrics(queue.plan.trials, self.boards, self.callbacks)
        shipper = Shipper(queue.plan.arrays, worker, local=self._connection == "local", live=live.has_audience)
        searcher = PackSearcher(queue, shipper, live, interrupts.check, show)
        with using_started_workers() if self._connection == "local" else nullcontext():
            work_through(searcher, borrowed=self._connection == "borrowed")
