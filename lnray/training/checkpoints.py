"""A pack's progress, kept in the store so that another worker can go on from it."""

import io
import pickle
import time
from contextlib import suppress
from typing import Any

import torch

from lnray.store.folder import Store


class Checkpoint:
    """Checkpoints only ever save time: one that is damaged, is for other work or cannot be written is passed over."""

    def __init__(self, store: Store, name: str, work: list[str], seconds: float, device: torch.device) -> None:
        self.store, self.name, self.seconds, self.device = store, f"checkpoints/{name}", seconds, device
        self.work = [*work, device.type, str(torch.__version__)]
        self.saved_at = time.monotonic()

    def load(self) -> dict[str, Any]:
        with suppress(OSError, pickle.UnpicklingError):
            if content := self.store.read_sealed(self.name):
                saved = torch.load(io.BytesIO(content), map_location=self.device, weights_only=True)
                return saved["progress"] if saved["work"] == self.work else {}
        return {}

    @property
    def due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.seconds

    def save(self, progress: dict[str, Any]) -> None:
        content = io.BytesIO()
        torch.save({"work": self.work, "progress": progress}, content)
        with suppress(OSError):
            self.store.write_sealed(self.name, content.getvalue())
        self.saved_at = time.monotonic()

    def remove(self) -> None:
        with suppress(OSError):
            self.store.files.remove(self.name)
