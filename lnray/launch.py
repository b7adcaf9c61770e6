"""A launch: plan the sweep, see what the folder lacks, and have Ray run that."""

import os
import re
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from lnray.errors import InputError, listing
from lnray.progress import Display
from lnray.store.folder import Store, patiently
from lnray.store.launches import Launch, Status
from lnray.store.lock import exclusive
from lnray.store.staging import Publisher, finished_trials
from lnray.sweep.backlog import Backlog
from lnray.sweep.blocks import Sweep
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
    if not store.exists():  # bad input should leave no folder behind
        plan.supplies.check(plan.trials.values())
    store.create()
    with exclusive(store, display.say), _interruptible():
        publisher = Publisher(store, sweep.metric, display.say)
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
                _run(plan, missing, publisher, entry, address, display)
        except KeyboardInterrupt:
            publisher.publish()
            raise
        _remove_spent_checkpoints(store, publisher)
    return Status.of(store, sweep.name, list(plan.trials), plan.skipped)


def _run(
    plan: Plan, missing: list[Trial], publisher: Publisher, entry: Launch, address: str | None, display: Display
) -> None:
    from lnray.cluster.connection import connected

    def record(trials: list[Trial]) -> None:
        patiently(entry.add, [trial.columns() for trial in trials])

    started = False
    try:
        with connected(address) as local, _interruptible() as check_interrupt:  # Ray has set handlers of its own
            from lnray.cluster import preflight, shipping, tuning

            hardware = preflight.survey(local)
            for curve in {trial.curve for trial in missing}:
                if not (given := plan.resources[curve.id]).wait:
                    preflight.check_fit(hardware.request(curve, given), hardware)
            if not local:
                preflight.check_store(publisher.store)
            place = Place(launch=entry.number, points_seed=min(trial.seed for trial in plan.trials.values()))
            shipper = shipping.Shipper(plan.supplies, publisher.store, place, hardware, display)
            shipper.prepare(missing)
            backlog, started = Backlog(plan, publisher, hardware, entry.number, record), True
            with display.counting("trials", len(plan.trials), len(plan.trials) - len(missing)) as update:

                def tick() -> None:
                    check_interrupt()
                    done = len(plan.trials.keys() & publisher.done.keys())
                    update(done, len(plan.trials.keys() & publisher.failed), len(plan.trials))

                tuning.work_through(backlog, shipper, tick)
                publisher.settle()
                tick()
    except InputError:
        if not started:  # a refused launch must not displace the sweep that `resume` and `report` mean
            entry.retract()
        raise


def _remove_spent_checkpoints(store: Store, publisher: Publisher) -> None:
    """Those of workers that died between staging a result and tidying up."""
    with suppress(OSError):
        if names := store.files.names("checkpoints"):
            for name in set(names) & {*publisher.done, *store.files.names("shared")}:
                store.files.remove(f"checkpoints/{name}")


@contextmanager
def _interruptible() -> Iterator[Any]:
    """Make SIGTERM act as Ctrl-C. Yields a function that raises again, in case a library swallowed the first."""
    interrupted = False

    def check() -> None:
        if interrupted:
            raise KeyboardInterrupt

    def handle(*_: Any) -> None:
        nonlocal interrupted
        interrupted = True
        check()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in signals}
    try:
        yield check
    except Exception:
        check()
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
