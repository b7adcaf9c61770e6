"""What runs on a worker: a pack, as a Tune trial."""

import math
import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import ray
import torch
from ray import tune

from lnray.cluster.installation import FINGERPRINT, MISMATCH
from lnray.cluster.orders import Order, Ticket
from lnray.cluster.output import capturing, take_output
from lnray.errors import InfrastructureError, is_gpu_fault
from lnray.trials.gpu import UnusableGpu, claim_gpu
from lnray.trials.jobs import Failure, Metrics, Outcome
from lnray.trials.process import keep_freed_memory, training_settings
from lnray.trials.running import run_pack

LIVE_SECONDS = 0.5

Trouble = Literal["timeout", "GPU fault", "unusable GPU"]
Result = dict[str, Any]


@dataclass(frozen=True)
class Report:
    """What a worker sends back. `outcome` is a failure if the pack as a whole did not start, or did not end.

    After any `trouble`, the worker has itself replaced.
    """

    outcome: Outcome | Failure
    trouble: Trouble | None = None
    host: str = ""
    output: str | None = None


class PackTrainable(tune.Trainable):
    """A step for each epoch that is shown live, and one for the report. An error without a report is a lost worker."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"  # a user's code finds its files from the working directory
        # Ray's handler raises SystemExit, which a trial would be blamed for when its machine is taken away.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        keep_freed_memory()
        super().__init__(*arguments, **options)

    def setup(self, config: dict[str, Any]) -> None:
        ticket: Ticket = config["ticket"]
        if "GPU" not in ticket.amounts:  # Ray would show it all the cards. It is only reused for the same request
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._results = _Attempt(ticket).results()

    def step(self) -> Result:
        return next(self._results)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True


class _Attempt:
    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.node = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()}"
        self.ending: Report | BaseException | None = None
        self._heard: dict[float | None, dict[str, Metrics]] = defaultdict(dict)
        """By epoch and trial. The trials' results have no epoch."""
        self._lock = threading.Lock()

    def results(self) -> Iterator[Result]:
        with capturing(self.ticket.token):
            if self.ticket.live or self.ticket.timeout:
                ending = yield from self._watch()
            else:
                self._work()
                ending = self.ending
        if not isinstance(ending, Report):
            raise RuntimeError("the worker cannot go on") from ending
        report = replace(ending, host=socket.gethostname(), output=take_output(self.ticket.token))
        yield {"done": not report.trouble, "report": report, "metrics": self._heard.pop(None, {})}
        raise RuntimeError(f"the worker asks to be replaced: {report.trouble}")  # Tune reuses none that raised

    def _watch(self) -> Generator[Result, None, Report | BaseException | None]:
        """Work in a thread, so that this one is free to send metrics and to keep the time."""
        thread = threading.Thread(target=self._work, daemon=True)
        deadline = time.monotonic() + (self.ticket.timeout or math.inf)
        thread.start()
        while thread.is_alive() and time.monotonic() < deadline:
            thread.join(LIVE_SECONDS)
            yield from self._epochs()
        frame = sys._current_frames().get(thread.ident or 0)
        if self.ending is None:  # the frame is no sign: a finished thread's id goes to the next that starts
            return Report(Failure("", "".join(traceback.format_stack(frame)), self.node), "timeout")
        yield from self._epochs()
        return self.ending

    def _hear(self, trial_id: str, metrics: Metrics) -> None:
        with self._lock:
            self._heard[metrics.get("epoch")][trial_id] = metrics

    def _epochs(self) -> list[Result]:
        with self._lock:
            epochs = sorted(epoch for epoch in self._heard if epoch is not None)
            return [{"epoch": int(epoch), "metrics": self._heard.pop(epoch)} for epoch in epochs]

    def _work(self) -> None:
        try:
            self.ending = Report(self._run(ray.get(self.ticket.order)))
        except ray.exceptions.RayError as error:
            self.ending = error
        except UnusableGpu as error:
            self.ending = Report(Failure(str(error), ""), "unusable GPU")
        except Exception as error:
            self.ending = Report(Failure.of(error, self.node), "GPU fault" if is_gpu_fault(error) else None)
        except BaseException as error:  # Ctrl-C, where it reaches the workers too
            self.ending = error

    def _run(self, order: Order) -> Outcome:
        if order.fingerprint not in (None, FINGERPRINT):  # for nodes that joined after the launcher's check
            raise InfrastructureError(f"node {socket.gethostname()} {MISMATCH}")
        gpu = self.ticket.amounts.get("GPU", 0)
        device = claim_gpu() if gpu and not order.logical_gpus else "cpu"
        sys.path.extend(folder for folder in order.folders if folder not in sys.path)
        arrays = {}
        for key, ref in order.arrays.items():
            arrays[key] = pickle.loads(ray.get(ref)) if key.holds_code else ray.get(ref)
        threads = max(1, int(self.ticket.amounts.get("CPU", 1)))
        worker = replace(order.worker, device=device, threads=threads, gpu_share=gpu, node=self.node, arrays=arrays)
        if self.ticket.live:
            worker = replace(worker, on_metrics=self._hear)
        with training_settings(threads):
            outcome = run_pack(pickle.loads(order.jobs), worker)
        if device == "cuda":
            torch.cuda.empty_cache()
        return outcome
