"""Each method on the paper's MLP, stacked and at `pack: 1`: processor time for a trial, on one core, without Ray.

python benchmarks/methods.py [--steps 2000]
"""

import argparse
import tempfile
import time

import torch

from lnray.methods import METHODS
from lnray.store.folder import Store
from lnray.store.launches import Status
from lnray.store.staging import Publisher
from lnray.sweep.blocks import Sweep
from lnray.sweep.document import Document
from lnray.sweep.packing import Hardware, make_packs
from lnray.sweep.plan import Plan
from lnray.training.runner import Place, run_pack

CLEANLAB = [name for name in METHODS.entries if name.startswith("cl_")]


def seconds_per_cell(methods: list[str], cells: int, pack: int | str, steps: int) -> float:
    """All that a worker does: drawing labels, any cross-validation, training, scoring and staging."""
    rates = [0.1, 0.3, 0.5, 0.7][: min(4, cells)]
    grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": rates, "seed": {"stop": cells // len(rates) - 1}}
    sweep = {"grid": grid | {"method": methods}, "train": {"steps": steps}, "resources": {"pack": pack}}
    plan, hardware = Plan(Sweep(Document.open(sweep))), Hardware([{"CPU": 1}])
    trials = list(plan.trials.values())
    packs = make_packs([trial for trial in trials if trial.folds_id], plan.resources, hardware, folds=True)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        store.create()
        started = time.process_time()
        for each in packs + make_packs(trials, plan.resources, hardware):
            run_pack(each.trials, plan.supplies.materials(each.trials), store, Place(), folds=each.folds)
        spent = time.process_time() - started
        Publisher(store, "clean_accuracy", print)
        if Status.of(store, "", list(plan.trials), {}).done < len(trials):
            raise SystemExit(f"trials of {methods} failed")
    return spent / cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    seconds_per_cell(CLEANLAB[:1], 1, 1, 10)  # imports
    print(f"{'method':<14}{'pack: 1':>10}{'stacked':>10}{'ratio':>8}")
    for name in ["ce", "mixup", "sce", "gce", "nce_rce", "elr", "forward", "coteaching", CLEANLAB[0]]:
        alone = seconds_per_cell([name], 1 if name in CLEANLAB else 3, 1, steps)
        stacked = seconds_per_cell([name], 48 if name in CLEANLAB else 128, "auto", steps)
        print(f"{name:<14}{alone * 1000:>7.0f} ms{stacked * 1000:>7.1f} ms{alone / stacked:>8.1f}", flush=True)
    together = seconds_per_cell(CLEANLAB, 48, "auto", steps)
    print(f"All five cleanlab variants cost {together / stacked:.2f} times one of them.")


if __name__ == "__main__":
    main()
