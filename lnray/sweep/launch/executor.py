"""The protocol of an executor, which runs packs and knows nothing of what is inside them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager

from lnray.data.images.batches import Decoder
from lnray.store.folder import Store
from lnray.sweep.launch.boards import Boards
from lnray.sweep.launch.interrupts import Interrupts
from lnray.sweep.schedule.hardware import Hardware
from lnray.sweep.schedule.queue import JobQueue
from lnray.trials.jobs.job import Worker

PUBLISH_SECONDS = 2


class Executor(ABC):
    """Runs packs: on Ray Tune, or in this process."""

    shares_terminal = False
    """Whether jobs print to the launcher's terminal, which then cannot hold a live progress bar."""
    boards: Boards | None = None
    """Where trials' metrics go as they train, if anywhere."""

    def known_hardware(self) -> Hardware | None:
        """Return what it will run on, if that is known before it starts. Otherwise return None."""
        return None

    def image_decoder(self, say: Callable[[str], None]) -> Decoder:
        """Return what decodes a large set of images. Their ids depend on it, so it works before the executor starts."""
        return Decoder(say=say)

    @abstractmethod
    def started(
        self, store: Store, interrupts: Interrupts, say: Callable[[str], None], workers: int | None
    ) -> AbstractContextManager[Hardware]:
        """Get hold of the machines, check that they can do the work, and yield what they have.

        `workers` is the number of packs that will run at once, if the hardware is known.
        """

    @abstractmethod
    def run(self, queue: JobQueue, worker: Worker, interrupts: Interrupts, show: Callable[[], None]) -> None:
        """Run packs until the queue is finished. Every few seconds, call `queue.publish` and then `show`.

        `worker` has what is the same for every pack of the launch.
        """
