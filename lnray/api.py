"""Run a sweep from Python."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from lnray.launch.loop import default_folder, launch
from lnray.launch.progress import Display
from lnray.store.folder import Store
from lnray.store.results import load_results
from lnray.sweep.blocks import Sweep
from lnray.sweep.document import Document


def run(
    sweep: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    address: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Run the trials that `out` lacks, and return the sweep's results. Failed trials give a warning.

    `sweep` is a file, the name of a shipped sweep, or a mapping as in a file. `overrides` are as `--set` gives them:
    `{"train.epochs": 2}`. Bad input raises `lnray.InputError`.
    """
    parsed = Sweep(Document.open(sweep).with_sets((overrides or {}).items()))
    out = out or default_folder(parsed)
    status = launch(parsed, Store(out), address, Display(quiet))
    if status.done < status.total:
        warnings.warn(f"{status.total - status.done:,} trials failed; `lnray status {out}` says why", stacklevel=2)
    return load_results(out)
