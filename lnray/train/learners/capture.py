"""Record a training step as a CUDA graph, and replay it only if it then does what ordinary steps do.

A replay launches the recorded kernels again, on the same memory, and runs none of the step's Python. So a step may
differ from the next only in the contents of tensors that stay where they are.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

CHECKED_STEPS = 2
TOLERANCES = {"fp32": 0.05, "bf16": 0.3}
"""Of what the checked steps change. Rounding differs from run to run on a GPU; a stale value changes everything."""

Step = Callable[[], None]
Tensors = Mapping[str, Sequence[Tensor]]
"""All that a step writes to, in groups that are named for the user."""


class NotCapturable(Exception):
    """The message completes "because …"."""


class Recorder:
    """CUDA's way to record steps. All three stages of recording share one stream, other than the default one."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)

    @contextmanager
    def refusing_waits(self) -> Iterator[None]:
        """A step that waits for the GPU raises here, which is harmless. While recording, it may spoil the process."""
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
        try:
            with self.warming_up():
                yield
        finally:
            torch.cuda.set_sync_debug_mode(mode)

    def record(self, step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        recording = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        with torch.cuda.stream(self._stream), recording:
            step()
        return graph.replay


def recorder_for(device: torch.device) -> Recorder | None:
    return Recorder() if device.type == "cuda" else None


class Snapshot:
    """The values of the tensors, and of torch's random generators, at one moment."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors
        self.values = {name: [tensor.detach().clone() for tensor in group] for name, group in tensors.items()}
        self._host_random = torch.get_rng_state()
        self._card_random = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None

    @torch.no_grad()
    def restore(self) -> None:
        for name, group in self._tensors.items():
            for tensor, value in zip(group, self.values[name], strict=True):
                tensor.copy_(value)
        torch.set_rng_state(self._host_random)
        if self._card_random is not None:
            torch.cuda.set_rng_state(self._card_random)


def checked_replay(step: Step, tensors: Tensors, recorder: Recorder, precision: str) -> Step:
    """A replay of the step. Whether it returns or raises NotCapturable, the tensors are left as they were found."""
    start = Snapshot(tensors)
    try:
        with recorder.refusing_waits():
            _repeat(step)
        expected = Snapshot(tensors)
        start.restore()
        replay = recorder.record(step)
        start.restore()
        _repeat(replay)
        _compare(start, expected, Snapshot(tensors), TOLERANCES[precision])
    except NotCapturable:
        raise
    except Exception as error:  # if the fault is the step's own, it comes again in the ordinary steps
        summary = str(error).strip().partition("\n")[0]
        raise NotCapturable(f"it raised {type(error).__name__}: {summary}") from None
    finally:
        start.restore()
    return replay


def _repeat(step: Step) -> None:
    for _ in range(CHECKED_STEPS):
        step()


def _compare(start: Snapshot, expected: Snapshot, found: Snapshot, tolerance: float) -> None:
    for name in start.values:
        change = _distance(expected.values[name], start.values[name])
        if _distance(expected.values[name], found.values[name]) > tolerance * change:
            raise NotCapturable(f"its replay gave other {name} than ordinary steps")


def _distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    """A NaN counts as 0 on either side, so that one diverged member hides nothing about the others."""
    gaps = (
        one.double().nan_to_num(0, 0, 0) - other.double().nan_to_num(0, 0, 0)
        for one, other in zip(first, second, strict=True)
    )
    return float(sum(gap.square().sum() for gap in gaps)) ** 0.5
