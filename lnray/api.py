"""Run a sweep from Python."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from lnray.cluster.executor import OnRay
from lnray.errors import InputError
from lnray.launch.executor import Executor
from lnray.launch.in_process import InProcess
from lnray.launch.loop import default_folder, launch
from lnray.launch.progress import Display
from lnray.store.folder import Store
from lnray.store.results import load_results
from lnray.sweep.blocks import Sweep
from lnray.sweep.document import Document


def choose_executor(address: str | None, in_process: bool, pdb: bool) -> Executor:
    if not (in_process or pdb):
        return OnRay(address)
    if address:
        raise InputError("--in-process and --pdb run on this machine, so they take no --address")
    return InProcess(debug=pdb)


def run(
    sweep: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    address: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    quiet: bool = False,
    in_process: bool = False,
    pdb: bool = False,
) -> pd.DataFrame:
    """Run the trials that `out` lacks, and return the sweep's results. Failed trials give a warning.

    `sweep` is a file, the name of a shipped sweep, or a mapping as in a file. `overrides` are as `--set` gives them:
    `{"train.epochs": 2}`. Bad input raises `lnray.InputError`.

    `in_process` runs the trials here, one pack after another and without Ray. `pdb` does that too, and stops in the
    debugger at a trial's exception.
    """
    parsed = Sweep(Document.open(sweep).with_sets((overrides or {}).items()))
    out = out or default_folder(parsed)
    status = launch(parsed, Store(out), choose_executor(address, in_process, pdb), Display(quiet))
    if status.done < status.total:
        warnings.warn(f"{status.total - status.done:,} trials failed; `lnray status {out}` says why", stacklevel=2)
    if status.unsaved:
        warnings.warn(f"{status.unsaved:,} finished trials failed when trained again for saving", stacklevel=2)
    return load_results(out)
