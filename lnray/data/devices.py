"""Where pretrained encoders of text and images run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lnray.deferred import torch

_GIVEN: ContextVar[str | None] = ContextVar("device", default=None)


@contextmanager
def encoding_on(device: str | None) -> Iterator[None]:
    """None leaves the choice to each encoder."""
    token = _GIVEN.set(device)
    try:
        yield
    finally:
        _GIVEN.reset(token)


def encoder_device() -> str:
    return _GIVEN.get() or ("cuda" if torch.cuda.is_available() else "cpu")
