"""Run a pack on a worker, as one trial of Tune."""

import faulthandler
import math
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import ray
from ray import tune
from threadpoolctl import threadpool_limits

from lnray.allocator import keep_freed_memory
from lnray.cluster.captured_output import capturing, take_output
from lnray.cluster.installation import FINGERPRINT, MISMATCH
from lnray.cluster.shipping import PackConfig, PackInputs
from lnray.data.images.parts import locating_parts
from lnray.errors import InfrastructureError, is_gpu_fault
from lnray.lazy_torch import torch
from lnray.train.process_settings import training_settings
from lnray.trials.gpu import UnusableGpu, claim_gpu
from lnray.trials.jobs.job import Failure, Metrics, PackResult
from lnray.trials.jobs.running import run_pack

LIVE_SECONDS = 0.5
"""How often a worker sends live metrics and checks its timeout."""
GRACE_SECONDS = 10
"""After its timeout, a worker that cannot even say so ends itself. Native code may hang with Python's lock."""

Trouble = Literal["timeout", "GPU fault", "unusable GPU"]
TuneResult = dict[str, Any]


@dataclass(frozen=True)
class Attempt:
    """What a worker sends back. `result` is a failure if the pack as a whole did not start, or did not end.

    After any `trouble`, the worker has itself replaced.
    """

    result: PackResult | Failure
    trouble: Trouble | None = None
    host: str = ""
    output: str | None = None


class PackTrainable(tune.Trainable):
    """Runs packs for Tune, one after another.

    A pack takes one of Tune's steps for each epoch that is shown live, and a last one that carries the `Attempt`. An
    error before that counts as a lost worker.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"  # a user's code finds its files from the working directory
        # Ray's handler raises SystemExit, which a trial would be blamed for when its machine is taken away.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        keep_freed_memory()
        super().__init__(*arguments, **options)

    def setup(self, config: dict[str, Any]) -> None:
        """Get ready to run the pack in `config`. It starts at the first step."""
        pack: PackConfig = config["pack"]
        if "GPU" not in pack.amounts:  # Ray would show it all the cards. It is only reused for the same request
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        _use_threads(pack.threads)
        self._results = _PackRunner(pack).results()

    def step(self) -> TuneResult:
        """Run the pack until it has something to send."""
        return next(self._results)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Take the next pack, so that Tune reuses this process."""
        self.setup(new_config)
        return True


@cache
def _use_threads(threads: int) -> None:
    """Give a worker's threads to the libraries that were loaded before Ray could tell them, such as NumPy's BLAS."""
    if os.environ.get("OMP_NUM_THREADS") == str(threads):  # otherwise the user has chosen another number
        threadpool_limits(threads)


_work_queue: queue.SimpleQueue[tuple[Callable[[], None], threading.Event]] = queue.SimpleQueue()
"""The functions that the working thread is to call, each with the event to set afterwards."""


@cache
def _working_thread() -> threading.Thread:
    """Return the one thread for all of a worker's packs, and start it at the first call.

    Before torch 2.14, compiled CUDA graphs work only in the first thread that uses them.
    """

    def serve() -> None:
        """Run each piece of work from the queue on this thread, and signal its end. This never returns."""
        while True:
            work, ended = _work_queue.get()
            work()
            ended.set()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    return thread


class _PackRunner:
    """Runs one pack, and turns its metrics and its ending into results for Tune."""

    def __init__(self, config: PackConfig) -> None:
        self.config = config
        self.node = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()}"
        self.ending: Attempt | BaseException | None = None
        """None while the pack runs. An exception means that the worker, not the pack, is at fault."""
        self._unsent_metrics: dict[float | None, dict[str, Metrics]] = defaultdict(dict)
        """The metrics by epoch and trial. The trials' final results are under the epoch None."""
        self._metrics_lock = threading.Lock()

    def results(self) -> Iterator[TuneResult]:
        """Run the pack. Yield its live epochs, and last its attempt."""
        ending: Attempt | BaseException | None
        with capturing(self.config.token):
            if self.config.live or self.config.timeout:
                ending = yield from self._work_in_thread()
            else:
                self._work()
                ending = self.ending
        if not isinstance(ending, Attempt):
            raise RuntimeError("the worker cannot go on") from ending
        attempt = replace(ending, host=socket.gethostname(), output=take_output(self.config.token))
        yield {"done": not attempt.trouble, "attempt": attempt, "metrics": self._unsent_metrics.pop(None, {})}
        # Tune asks for a further step only after trouble, and it reuses no worker that has raised.
        raise RuntimeError(f"the worker asks to be replaced: {attempt.trouble}")

    def _work_in_thread(self) -> Generator[TuneResult, None, Attempt | BaseException]:
        """Work in another thread, so that this one is free to yield epochs and to keep the time. Return the ending."""
        deadline = time.monotonic() + (self.config.timeout or math.inf)
        thread = _working_thread()
        ended = threading.Event()
        _work_queue.put((self._work, ended))
        while not ended.is_set() and time.monotonic() < deadline:
            ended.wait(LIVE_SECONDS)
            yield from self._take_epochs()
        frame = sys._current_frames().get(thread.ident or 0)
        if self.ending is None:
            where_it_hangs = "".join(traceback.format_stack(frame))
            return Attempt(Failure("", where_it_hangs, self.node), "timeout")
        yield from self._take_epochs()
        return self.ending

    def _note_metrics(self, trial_id: str, metrics: Metrics) -> None:
        """Keep a trial's metrics, by their epoch, until they are sent."""
        with self._metrics_lock:
            self._unsent_metrics[metrics.get("epoch")][trial_id] = metrics

    def _take_epochs(self) -> list[TuneResult]:
        """Return a result for each epoch whose metrics have not been sent, and forget those."""
        with self._metrics_lock:
            epochs = sorted(epoch for epoch in self._unsent_metrics if epoch is not None)
            return [{"epoch": int(epoch), "metrics": self._unsent_metrics.pop(epoch)} for epoch in epochs]

    def _work(self) -> None:
        """Run the pack, and set `ending` whatever happens."""
        if self.config.timeout:
            faulthandler.dump_traceback_later(self.config.timeout + GRACE_SECONDS, exit=True, file=2)
        try:
            inputs = ray.get(self.config.inputs)
            self.ending = Attempt(self._run(inputs))
        except ray.exceptions.RayError as error:
            self.ending = error
        except UnusableGpu as error:
            self.ending = Attempt(Failure(str(error), ""), "unusable GPU")
        except Exception as error:
            self.ending = Attempt(Failure.of(error, self.node), "GPU fault" if is_gpu_fault(error) else None)
        except BaseException as error:  # Ctrl-C, where it reaches the workers too
            self.ending = error
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _run(self, inputs: PackInputs) -> PackResult:
        """Set this process up as the pack's inputs ask, and run its jobs."""
        if inputs.fingerprint not in (None, FINGERPRINT):  # for nodes that joined after the launcher's check
            raise InfrastructureError(f"node {socket.gethostname()} {MISMATCH}")
        gpu_share = self.config.amounts.get("GPU", 0)
        device = claim_gpu() if gpu_share and not inputs.logical_gpus else "cpu"
        threads = self.config.threads
        for folder in inputs.folders:
            if folder not in sys.path:
                sys.path.append(folder)
        arrays = {}
        for key, reference in inputs.arrays.items():
            value = ray.get(reference)
            arrays[key] = pickle.loads(value) if key.holds_code else value

        worker = replace(
            inputs.worker, device=device, threads=threads, gpu_share=gpu_share, node=self.node, arrays=arrays
        )
        if self.config.live:
            worker = replace(worker, on_metrics=self._note_metrics)
        finding_images = locating_parts(inputs.image_parts.locate) if inputs.image_parts else nullcontext()
        with training_settings(threads), finding_images:
            result = run_pack(pickle.loads(inputs.jobs), worker)
        if device == "cuda":
            torch.cuda.empty_cache()
        return result
