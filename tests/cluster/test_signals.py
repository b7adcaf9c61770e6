import os
import random
import signal
import time
from pathlib import Path

import psutil
import pytest

from cluster.rig import until
from lnray.sweep.launch.machine import usable_cores
from support import run_here

ROUNDS = int(os.environ.get("LNRAY_TEST_SIGNAL_ROUNDS", "0"))
CTRL_C, TERM, TERM_ALL, KILL = WAYS = [
    (os.killpg, signal.SIGINT),
    (os.kill, signal.SIGTERM),
    (os.killpg, signal.SIGTERM),  # as `timeout` does
    (os.kill, signal.SIGKILL),
]

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")


def _has_handlers(run):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{run.process.pid}/status").read_text().splitlines())
    return int(status["SigCgt"], 16) >> (signal.SIGTERM - 1) & 1


def _interrupt(study, run, way):
    send, number = way
    send(run.process.pid, number)
    output = run.finish(-number if way == KILL else 130)
    assert "Traceback" not in output
    assert "***" not in output  # Ray's native stack trace
    until(lambda: not run.processes(), f"the end of its processes, after:\n{output}", patience=90)
    rows = study.rows()
    assert len(rows) == 0 or rows["trial_id"].is_unique
    assert len(study.rows("failures")) == 0


def test_any_signal_at_any_stage_loses_nothing(study, lnray):
    study.write(study.block | {"seed": list(range(4))}, pack=2, retries=0, cpu=usable_cores() // 2 + 1)
    study.gate.set("shut")
    jitter = random.Random(0)

    def start():
        return lnray("run", study.sweep, "--out", study.out)

    for way in (CTRL_C, TERM):  # among the imports
        run = start()
        run.until(lambda run=run: _has_handlers(run), "it set its handlers")
        time.sleep(jitter.uniform(0, 2))
        _interrupt(study, run, way)
    for way in (TERM, KILL):  # while Ray starts
        run = start()
        run.until(lambda run=run: len(run.processes()) > 1 and "trials to run" in run.output, "Ray started")
        time.sleep(jitter.uniform(0, 1))
        _interrupt(study, run, way)
    for passed, way in enumerate((CTRL_C, TERM_ALL, KILL), 1):  # as one pack has just ended, and the next one trains
        run = start()
        study.gate.allow(1)
        run.until(lambda n=passed: len(study.gate.signs("passed")) == n and study.gate.waiting(), "a second pack")
        groups = {child.name(): os.getpgid(child.pid) for child in psutil.Process(run.process.pid).children()}
        assert run.process.pid not in (groups["gcs_server"], groups["raylet"])  # they must outlive a group's signal
        _interrupt(study, run, way)
    study.gate.set()
    launches = run_here(study.sweep, study.out)["launch"]
    assert (launches == launches.max()).sum() == 2  # the three packs that had ended were not run again
    study.assert_undisturbed()


@pytest.mark.skipif(not ROUNDS, reason="set LNRAY_TEST_SIGNAL_ROUNDS to a number")
def test_signals_at_random_moments_lose_nothing(study, lnray):
    """The moments are spread over the time that a launch takes to reach its first result, and a little beyond."""
    study.write(study.block | {"seed": list(range(40 * ROUNDS))}, pack=2)
    chance, span, earlier = random.Random(ROUNDS), None, set()
    for round_ in range(ROUNDS):
        started, run = time.monotonic(), lnray("run", study.sweep, "--out", study.out)
        run.until(lambda run=run: _has_handlers(run), "it set its handlers")
        if span is None:
            run.until(lambda: len(study.rows()), "a result")
            span = time.monotonic() - started
        else:
            time.sleep(chance.uniform(0, 1.05 * span))
        _interrupt(study, run, WAYS[round_ % len(WAYS)])
        if len(rows := study.rows()):
            now = set(zip(rows["trial_id"], rows["finished_at"], strict=True))
            assert now >= earlier
            earlier = now
    lnray("run", study.sweep, "--out", study.out).finish()
    study.assert_undisturbed()
