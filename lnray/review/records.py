"""Write a diagnosis's files without losing what a person has put in them, and remember how each audit was drawn."""

import hashlib
import io
from pathlib import Path

import numpy as np

from lnray.diagnosis.audit import Plan
from lnray.errors import reading, within
from lnray_analysis.render.files import Disk, OwnFiles, write_whole

RECORDS = "records"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.own = OwnFiles(Disk(path), f"{RECORDS}/written.json")

    def write(self, name: str, content: bytes) -> str:
        """Returns the name that it got, which is another if a file of the user's has this one."""
        return self.own.write({name: content})[name]

    def save_plan(self, plan: Plan, labels: np.ndarray) -> None:
        """A sheet's answers must be weighed by the strata that it was drawn from, whatever later runs suspect."""
        file = io.BytesIO()
        np.savez_compressed(file, stratum=plan.stratum.astype(np.int8), queue=plan.queue)
        name = f"audit-{_fingerprint(labels)}-{_fingerprint(np.concatenate([plan.stratum, plan.queue]))}.npz"
        write_whole(self.path / RECORDS / name, file.getvalue())

    def plans(self, labels: np.ndarray) -> list[Plan]:
        """Those that were drawn here for these labels."""
        found = []
        for path in sorted((self.path / RECORDS).glob(f"audit-{_fingerprint(labels)}-{'?' * 12}.npz")):
            with within(path), reading("an audit's plan"), np.load(path) as arrays:
                found.append(Plan(arrays["stratum"].astype(np.int64), arrays["queue"]))
        return found


def _fingerprint(numbers: np.ndarray) -> str:
    return hashlib.sha256(numbers.astype("<i8").tobytes()).hexdigest()[:12]
