"""Run packs one after another in this process, without Ray."""

import pdb
import socket
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from lnray.allocator import keep_freed_memory
from lnray.errors import InfrastructureError, is_gpu_fault
from lnray.lazy_torch import torch
from lnray.store.folder import Store
from lnray.sweep.launch.alarm import Alarm, TimedOut
from lnray.sweep.launch.boards import Boards
from lnray.sweep.launch.executor import PUBLISH_SECONDS, Executor
from lnray.sweep.launch.interrupts import Interrupts
from lnray.sweep.launch.machine import this_machine
from lnray.sweep.plan.arrays import ArrayMaker
from lnray.sweep.schedule.hardware import Hardware
from lnray.sweep.schedule.packs import Pack
from lnray.sweep.schedule.queue import JobQueue
from lnray.train.process_settings import training_settings
from lnray.trials.gpu import claim_gpu, gpus_are_logical
from lnray.trials.jobs.job import Failure, Metrics, PackResult, Worker
from lnray.trials.jobs.running import run_pack


class InProcess(Executor):
    """Runs packs here. Each cause of failure shows its traceback once and, with `debug`, stops in the debugger."""

    shares_terminal = True

    def __init__(self, *, debug: bool = False) -> None:
        self.debug = debug
        self._say: Callable[[str], None] = print
        self._causes: set[str] = set()

    def known_hardware(self) -> Hardware:
        return Hardware([this_machine()], one_at_a_time=True)

    @contextmanager
    def started(
        self, store: Store, interrupts: Interrupts, say: Callable[[str], None], workers: int | None
    ) -> Iterator[Hardware]:
        self._say = say
        keep_freed_memory()
        yield self.known_hardware()

    def run(self, queue: JobQueue, worker: Worker, interrupts: Interrupts, show: Callable[[], None]) -> None:
        worker = replace(worker, node=socket.gethostname(), on_error=self._show_error)
        if boards := self.boards:
            worker = replace(worker, on_metrics=partial(_add_to_boards, boards, queue))
        published_at = time.monotonic()
        while not queue.is_finished():
            pack = queue.take()
            assert pack is not None
            queue.forecast.started(pack)
            self._attempt(pack, queue, worker, interrupts)
            if time.monotonic() - published_at > PUBLISH_SECONDS:
                queue.publish()
                show()
                published_at = time.monotonic()

    def _attempt(self, pack: Pack, queue: JobQueue, worker: Worker, interrupts: Interrupts) -> None:
        """Run one pack, and tell the queue how that ended."""
        alarm = Alarm(None if self.debug else pack.jobs[0].resources.timeout)

        def check() -> None:
            interrupts.check()
            alarm.check()

        try:
            with interrupts.allowed(), at_work(pack, queue.plan.arrays, worker) as ready, alarm:
                result = run_pack(pack.jobs, replace(ready, check=check))
        except TimedOut:
            queue.timed_out(pack, alarm.stack, worker.node)
        except Exception as error:
            if not is_gpu_fault(error):
                raise
            failure = worker.failure(error)
            queue.finished(pack, PackResult(failures={job.id: failure for job in pack.jobs}))
            if pack.request.gpu:
                raise InfrastructureError(
                    f"this process cannot use its GPU again after {failure.cause}. `lnray resume` goes on from here, "
                    "and without --in-process it outlives such faults"
                ) from None
        else:
            queue.finished(pack, result)

    def _show_error(self, error: BaseException) -> None:
        """Print an error's traceback and, with `debug`, open the debugger. Each cause is shown only once."""
        cause = Failure.of(error).cause
        if cause in self._causes:
            return
        self._causes.add(cause)
        self._say("".join(traceback.format_exception(error)).rstrip())
        if self.debug and error.__traceback__:
            _debug(error)


def _add_to_boards(boards: Boards, queue: JobQueue, trial_id: str, metrics: Metrics) -> None:
    boards.add(queue.plan.trials[trial_id], metrics)


@contextmanager
def at_work(pack: Pack, arrays: ArrayMaker, worker: Worker) -> Iterator[Worker]:
    """Set this process up for a pack, and yield the worker with all that the pack needs."""
    needed = {key: arrays.get(key, curve) for key, curve in pack.arrays.items()}
    threads = max(1, min(int(pack.request.cpu), torch.get_num_threads()))  # the user may have set a limit
    device = claim_gpu() if pack.request.gpu and not gpus_are_logical() else "cpu"
    with training_settings(threads):
        yield replace(worker, arrays=needed, device=device, threads=threads, gpu_share=pack.request.gpu)


class _Debugger(pdb.Pdb):
    has_quit = False

    def set_quit(self) -> None:
        """Quit as pdb does, and remember that the user asked for it."""
        self.has_quit = True
        super().set_quit()


def _debug(error: BaseException) -> None:
    """Open the debugger at an exception. `continue` goes on with the sweep, and `quit` ends it as Ctrl-C does."""
    debugger = _Debugger(nosigint=True)
    debugger.reset()
    debugger.interaction(None, error.__traceback__)
    if debugger.has_quit:
        raise KeyboardInterrupt
