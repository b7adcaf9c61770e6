"""The settings of torch in a process that trains."""

from collections.abc import Iterator
from contextlib import contextmanager

from lnray.lazy_torch import torch


@contextmanager
def training_settings(threads: int) -> Iterator[None]:
    """Set torch up for a pack, and leave it as it was found: the process may be a user's notebook."""
    threads_before = torch.get_num_threads()
    benchmark_before = torch.backends.cudnn.benchmark
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # saturated softmaxes are otherwise many times slower
    torch.backends.cudnn.benchmark = True
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads_before)
        torch.set_flush_denormal(False)
        torch.backends.cudnn.benchmark = benchmark_before
