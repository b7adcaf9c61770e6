"""Write a diagnosis's files without losing what a person has put in them, and remember how each audit was drawn."""

import hashlib
import io
import json
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np

from lnray.components.identity import file_digest
from lnray.diagnosis.audit import Plan
from lnray.errors import reading, within

RECORDS = "records"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.moved: list[str] = []
        """Sentences on the edited files that were set aside."""

    def is_edited(self, name: str) -> bool:
        """Whether the file exists, and is not one that a diagnosis wrote, byte for byte."""
        return (self.path / name).exists() and file_digest(self.path / name) not in self._written().get(name, [])

    def write(self, name: str, writer: Callable[[Path], object]) -> None:
        """Have `writer` make the file whole, and only then put it in place. An edited one is renamed first."""
        target = self.path / name
        draft = target.with_name(f".new-{target.name}")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            writer(draft)
            written = self._written()
            written[name] = list(dict.fromkeys([*written.get(name, []), file_digest(draft)]))
            _replace(self.path / RECORDS / "written.json", json.dumps(written, indent=1).encode())
            if self.is_edited(name):
                names = (target.with_stem(f"{target.stem}-edited-{number}") for number in count(1))
                kept = target.rename(next(path for path in names if not path.exists()))
                self.moved.append(f"Your {name} is kept as {kept.name}.")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def write_text(self, name: str, text: str) -> None:
        self.write(name, lambda path: path.write_text(text, encoding="utf-8"))

    def remove(self, name: str) -> None:
        """Remove a file that an earlier diagnosis wrote."""
        if not self.is_edited(name):
            (self.path / name).unlink(missing_ok=True)

    def _written(self) -> dict[str, list[str]]:
        path = self.path / RECORDS / "written.json"
        with within(path), reading("a list of files (it may be deleted)"):
            return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def save_plan(self, plan: Plan, labels: np.ndarray) -> None:
        """A sheet's answers must be weighed by the strata that it was drawn from, whatever later runs suspect."""
        file = io.BytesIO()
        np.savez_compressed(file, stratum=plan.stratum.astype(np.int8), queue=plan.queue)
        name = f"audit-{_fingerprint(labels)}-{_fingerprint(np.concatenate([plan.stratum, plan.queue]))}.npz"
        _replace(self.path / RECORDS / name, file.getvalue())

    def plans(self, labels: np.ndarray) -> list[Plan]:
        """Those that were drawn here for these labels."""
        found = []
        for path in sorted((self.path / RECORDS).glob(f"audit-{_fingerprint(labels)}-*.npz")):
            with within(path), reading("an audit's plan"), np.load(path) as arrays:
                found.append(Plan(arrays["stratum"].astype(np.int64), arrays["queue"]))
        return found


def _fingerprint(numbers: np.ndarray) -> str:
    return hashlib.sha256(numbers.astype("<i8").tobytes()).hexdigest()[:12]


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".new-{path.name}")
    draft.write_bytes(content)
    draft.replace(path)
