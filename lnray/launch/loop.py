"""A launch: plan the sweep, see what the folder lacks, and have Ray run that."""

import os
import re
from collections import Counter
from contextlib import ExitStack, suppress
from typing import Any

from lnray.errors import InputError, listing
from lnray.launch.interrupts import Interrupts, holding
from lnray.launch.progress import Display
from lnray.store.folder import Store, patiently
from lnray.store.launches import Launch, Status
from lnray.store.lock import exclusive
from lnray.store.staging import Publisher, finished_trials
from lnray.sweep.backlog import Backlog
from lnray.sweep.blocks import Sweep
from lnray.sweep.document import is_job_copy
from lnray.sweep.packing import Hardware, make_packs
from lnray.sweep.plan import Plan
from lnray.training.runner import Place
from lnray.training.trials import Trial


def default_folder(sweep: Sweep) -> str:
    return "runs/" + (re.sub(r"[/\\\0]", "_", sweep.name).lstrip(".") or "sweep")


def dry_run(sweep: Sweep, store: Store, display: Display) -> dict[str, Any]:
    """What a launch would do, with packs sized for this machine. Writes nothing and starts no Ray."""
    import torch

    plan = Plan(sweep)
    done = finished_trials(store, sweep.metric) if store.exists() else {}
    plan.search(done)
    missing = [trial for trial in plan.trials.values() if trial.id not in done]
    for line in plan.supplies.check(trial for trial in missing if trial.curve.dataset.describe() is None):
        display.say(line)
    hardware = Hardware([{"CPU": os.cpu_count() or 1, "GPU": torch.cuda.device_count()}])
    folded = set(store.files.names("shared"))
    waiting = [trial for trial in missing if trial.curve.folds_id and trial.folds_id not in folded]
    packs = make_packs(waiting, plan.resources, hardware, folds=True) + make_packs(missing, plan.resources, hardware)
    kinds = Counter((pack.request, pack.folds) for pack in packs)
    trials = Counter(pack.request for pack in packs for _ in pack.trials if not pack.folds)
    resources = [
        vars(request) | {"request": str(request), "trials": count}
        | {"packs": kinds[request, False], "cross_validation_packs": kinds[request, True]}
        for request, count in trials.items()
    ]  # fmt: skip
    by_method = Counter(trial.curve.method.name for trial in plan.trials.values())
    counts = Status.of(store, sweep.name, list(plan.trials), plan.skipped).counts()
    return counts | {"by_method": by_method, "packs": len(packs), "resources": resources, "search": bool(plan.searches)}


def launch(sweep: Sweep, store: Store, address: str | None, display: Display) -> Status:
    """Run the trials that the store lacks. An interruption publishes what is finished, and raises KeyboardInterrupt."""
    plan = Plan(sweep)
    if not plan.trials:
        raise InputError(f"{sweep.document.origin}: every cell is impossible: {listing(plan.skipped)}")
    if store.files.on_disk and is_job_copy(store.files.root):
        raise InputError(
            f"{store} is in this Ray job's copy of the working directory, which Ray deletes. Give --out an absolute "
            "path that all nodes share, or an s3:// URI"
        )
    if not store.exists():  # bad input should leave no folder behind
        plan.supplies.check(plan.trials.values())
    store.create()
    with holding() as interrupts, ExitStack() as stack:
        with interrupts.allowed():
            confirm = stack.enter_context(exclusive(store, display.say))
            publisher = Publisher(store, sweep.metric, display.say, confirm)
            plan.search(publisher.done)
            missing = [trial for trial in plan.trials.values() if trial.id not in publisher.done]
            for line in plan.supplies.check(missing):
                display.say(line)
        curves = {trial.curve.id: trial.curve.spec for trial in plan.trials.values()}
        record = {"name": sweep.name, "metric": sweep.metric, "skipped": plan.skipped, **sweep.document.record()}
        entry = Launch.begin(store, record | {"curves": curves}, [trial.columns() for trial in plan.trials.values()])
        display.say(f"{sweep.name}: {len(missing):,} of {len(plan.trials):,} trials to run, into {store}")
        try:
            if missing:
                _run(plan, missing, publisher, entry, address, display, interrupts)
        except KeyboardInterrupt:
            publisher.publish()
            display.say("Interrupted. Finished trials are kept, and the same command goes on from here.")
            raise
        _remove_spent_checkpoints(store, publisher)
    return Status.of(store, sweep.name, list(plan.trials), plan.skipped)


def _run(
    plan: Plan,
    missing: list[Trial],
    publisher: Publisher,
    entry: Launch,
    address: str | None,
    display: Display,
    interrupts: Interrupts,
) -> None:
    from lnray.cluster.connection import connected

    def record(trials: list[Trial]) -> None:
        patiently(entry.add, [trial.columns() for trial in trials])

    with ExitStack() as stack:
        try:
            interrupts.check()
            kind = stack.enter_context(connected(address, display.say))
            from lnray.cluster import preflight, shipping, tuning

            with interrupts.allowed():
                hardware = preflight.survey(kind == "local")
                for curve in dict.fromkeys(trial.curve for trial in missing):
                    if not (given := plan.resources[curve.id]).wait:
                        preflight.check_fit(hardware.request(curve, given), hardware)
                if kind != "local":
                    preflight.check_nodes(publisher.store)
                place = Place(launch=entry.number, points_seed=min(trial.seed for trial in plan.trials.values()))
                shipper = shipping.Shipper(plan.supplies, publisher.store, place, hardware, display, kind == "local")
                shipper.prepare(missing)
        except InputError:
            entry.retract()  # a refused launch must not displace the sweep that `resume` and `report` mean
            raise
        backlog = Backlog(plan, publisher, hardware, entry.number, record)
        if shared := backlog.cross_validations():
            display.say(f"Cross-validations to run as well: {shared:,}. The count below is of trials alone.")
        with display.counting("trials", len(plan.trials), len(plan.trials) - len(missing)) as update:

            def show() -> None:
                done = len(plan.trials.keys() & publisher.done.keys())
                update(done, len(plan.trials.keys() & publisher.failed), len(plan.trials))

            tuning.work_through(backlog, shipper, interrupts.check, show, borrowed=kind == "borrowed")
            with interrupts.allowed():
                publisher.settle()
            show()


def _remove_spent_checkpoints(store: Store, publisher: Publisher) -> None:
    """Those of workers that died between staging a result and tidying up."""
    with suppress(OSError):
        if names := store.files.names("checkpoints"):
            for name in set(names) & {*publisher.done, *store.files.names("shared")}:
                store.files.remove(f"checkpoints/{name}")
