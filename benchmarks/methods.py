"""The processor time of one trial of the paper's MLP under each method, on one core and without Ray.

python benchmarks/methods.py [--seeds 5] [--stack] [METHOD ... | cleanlab | literature]

lnray's time is all of `lnray.run`: planning, labels, training, history, scoring and storing. A plain loop only trains.
"""

import argparse
import io
import tempfile
import time
from contextlib import redirect_stderr
from typing import Any

import torch

import literature
import lnray
import plain

CLEANLAB = ["cl_conf_joint", "cl_argmax", "cl_pbc", "cl_pbnr", "cl_both"]
METHODS = [
    "ce",
    "mixup",
    "sce",
    "gce",
    "nce_rce",
    "elr",
    "forward",
    "coteaching",
    "jocor",
    "anl_ce",
    "sop",
    "dividemix",
]
TOLD = {
    "forward": {"name": "forward", "matrix": "realized"},
    "coteaching": {"name": "coteaching", "forget_rate": "true_rate"},
    "jocor": {"name": "jocor", "forget_rate": "true_rate"},
}
"""So that their training is timed, and not the estimate of the noise."""
CELLS_A_SEED = 20


def paper_grid(seeds: int) -> dict[str, Any]:
    """Two shapes of noise at ten rates."""
    rates = {"start": 0, "stop": 0.9, "step": 0.1}
    return {"dataset": "gaussian", "noise": ["uniform", "gap_max"], "epsilon": rates, "seed": list(range(seeds))}


def run_seconds(grid: dict[str, Any], **train: Any) -> float:
    """The processor time of a sweep in this process."""
    sweep = {"grid": grid, "train": train, "resources": {"gpu": 0}}
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        started = time.process_time()
        lnray.run(sweep, folder, in_process=True)
        spent = time.process_time() - started
        if len(lnray.load_results(folder, table="failures")):
            raise SystemExit(f"trials of {grid} failed")
    return spent


def cell_seconds(method: str, seeds: int, backend: str) -> float:
    """For one noise, rate and seed. "cleanlab" stands for the five variants together."""
    grid = paper_grid(seeds) | {"method": CLEANLAB if method == "cleanlab" else TOLD.get(method, method)}
    run_seconds(grid | {"seed": 0, "epsilon": 0.1}, epochs=2, backend=backend)  # imports and compiles
    return run_seconds(grid, backend=backend) / (seeds * CELLS_A_SEED)


def plain_seconds(method: str) -> float | None:
    if method == "cleanlab":
        return plain.cleanlab_seconds()
    return plain.seconds(method, models=1) if method in plain.LOSSES else None


def literature_beside_gce(seeds: int) -> None:
    """gce is timed again for each, since the machine's speed drifts."""
    for loss in literature.LOSSES:
        names = ["gce", *(f"{literature.__file__}:{loss.__name__}{form}" for form in ("", "_method"))]
        gce, function, method = (cell_seconds(name, seeds, "auto") for name in names)
        print(
            f"{loss.__name__:<24}{function / gce:.2f} times gce as a function, {method / gce:.2f} as a Method",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS)
    parser.add_argument("--seeds", type=int, default=5, help=f"each has {CELLS_A_SEED} trials")
    parser.add_argument("--stack", action="store_true", help="time backend: torch as well")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.methods == ["literature"]:
        literature_beside_gce(options.seeds)
        return
    for method in options.methods:
        ours = cell_seconds(method, options.seeds, "auto")
        others = {"plain loop": plain_seconds(method)}
        if options.stack:
            others["torch stack"] = cell_seconds(method, options.seeds, "torch")
        ratios = [f"{name} {1000 * each:,.0f} ms ({each / ours:.1f} times)" for name, each in others.items() if each]
        print(f"{method:<12}{1000 * ours:6.1f} ms", *ratios, sep="    ", flush=True)


if __name__ == "__main__":
    main()
