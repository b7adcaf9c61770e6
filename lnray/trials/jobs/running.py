"""Run one pack. It is a plain function, the same under every executor."""

import bdb
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from lnray.components.usercode.reads import UncoveredRead
from lnray.errors import NeedsOwnPack, is_gpu_fault, is_out_of_memory
from lnray.lazy_torch import torch
from lnray.trials.jobs.job import Job, PackResult, Worker
from lnray.trials.jobs.supervision import supervised


def run_pack(jobs: Sequence[Job], worker: Worker) -> PackResult:
    """Run the jobs. What one of them raises fails it, and never the worker.

    A pack that runs out of memory is halved. Only a fault of the GPU is raised, since no later work of this process
    would succeed.
    """
    by_recipe = [list(part) for _, part in groupby(jobs, key=lambda job: job.recipe)]
    if len(by_recipe) > 1:
        return _run_in_turn(by_recipe, replace(worker, pack_size=len(jobs)))
    try:
        return _run_together(jobs, worker)
    except bdb.BdbQuit:
        raise KeyboardInterrupt from None
    except UncoveredRead as read:
        return PackResult(accesses=list(read.accesses.items()), uncovered={job.id: read for job in jobs})
    except NeedsOwnPack as reason:
        return PackResult(notices={str(reason)}) | _run_in_turn(([job] for job in jobs), worker)
    except (Exception, SystemExit) as error:
        if is_gpu_fault(error):
            raise
        if len(jobs) == 1 or not is_out_of_memory(error):
            failure = worker.failure(error)
            return PackResult(failures={job.id: failure for job in jobs})
    # It ran out of memory. The exception's frames, and with them its tensors, are freed only here.
    torch.cuda.empty_cache()
    middle = len(jobs) // 2
    return _run_in_turn([jobs[:middle], jobs[middle:]], replace(worker, pack_size=None))


def _run_in_turn(parts: Iterable[Sequence[Job]], worker: Worker) -> PackResult:
    """Run the parts of a pack one after another, and join their results."""
    result = PackResult()
    for part in parts:
        result |= run_pack(part, worker)
    return result


def _run_together(jobs: Sequence[Job], worker: Worker) -> PackResult:
    """Run jobs of one kind as one computation, and add what their code read and any notices to the result."""
    components = [component for job in jobs for component in job.components]
    started_at = time.perf_counter()
    with supervised(components, len(jobs), observes=worker.observes_reads) as supervisor:
        result = type(jobs[0]).run(jobs, replace(worker, supervisor=supervisor))
        result.seconds = time.perf_counter() - started_at
        return result | PackResult(accesses=list(supervisor.observation.accesses.items()), notices=supervisor.notices())
