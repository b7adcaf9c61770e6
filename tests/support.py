"""What tests in several folders share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lnray.store.folder import Store
from lnray.store.launches import Launch
from lnray.store.results import load_results
from lnray.store.staging import Publisher
from lnray.sweep.backlog import Backlog
from lnray.sweep.blocks import Sweep
from lnray.sweep.document import Document
from lnray.sweep.packing import Hardware
from lnray.sweep.plan import Plan
from lnray.training.runner import Place, run_pack

ROOT = Path(__file__).parents[1]
lnray_command = [sys.executable, "-m", "lnray"]


def run_cli(*arguments, **options):
    """Run the real command in a new process."""
    return subprocess.run([*lnray_command, *map(str, arguments)], capture_output=True, text=True, **options)


def status_of(folder):
    return json.loads(run_cli("status", folder, "--json").stdout)


def write_sweep(path, sweep):
    path.write_text(yaml.safe_dump(sweep))
    return path


def reference(name):
    """A file of real data or published values that the project may not ship."""
    path = Path(os.environ.get("LNRAY_TEST_DATA", "absent"), name)
    if not path.exists():
        pytest.skip(f"LNRAY_TEST_DATA has no {name}")
    return path.absolute()


def plan_of(sweep, **overrides):
    return Plan(Sweep(Document.open(sweep).with_sets(overrides.items())))


def run_here(sweep, out, **overrides):
    """A launch with this process as its only worker, which spares tests of training the start of Ray."""
    plan, store = plan_of(sweep, **overrides), Store(out)
    store.create()
    publisher = Publisher(store, plan.sweep.metric, print)
    plan.search(publisher.done)
    record = {"name": plan.sweep.name, "metric": plan.sweep.metric, "skipped": plan.skipped}
    launch = Launch.begin(store, record | plan.sweep.document.record(), [t.columns() for t in plan.trials.values()])
    backlog = Backlog(
        plan, publisher, Hardware([{"CPU": 1}]), launch.number, lambda new: launch.add([t.columns() for t in new])
    )
    while not backlog.is_finished():
        pack = backlog.take()
        place = Place(launch=launch.number)
        assert not run_pack(pack.trials, plan.supplies.materials(pack.trials), store, place, folds=pack.folds)
        backlog.finished(pack)
    publisher.settle()
    return load_results(out)
