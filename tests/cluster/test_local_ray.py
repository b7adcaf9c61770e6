import importlib.metadata
import inspect
import ipaddress
import json
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import joblib
import pytest

from cluster.rig import until
from lnray import InputError
from lnray.cluster.connection import connected
from lnray.cluster.private_ray import VERSION
from lnray.sweep.launch.machine import this_machine
from support import ROOT, write_sweep

# The harder case: Ray is imported before lnray can set any variable, and is started twice.
CALLER = """
import os, signal, socket, sys
import ray.tune
import lnray

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
proxy = socket.create_server(("127.0.0.1", 0))
for name in ("http_proxy", "https_proxy", "grpc_proxy", "all_proxy"):
    os.environ[name] = os.environ[name.upper()] = f"http://127.0.0.1:{proxy.getsockname()[1]}"

class Cores(ray.tune.Callback):
    def on_step_begin(self, **_):
        self.count = ray.cluster_resources()["CPU"]

before = dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
first = lnray.run(sys.argv[1], sys.argv[2], overrides={"grid.seed": 0}, callbacks=[cores := Cores()])
assert cores.count == 1
os.environ["HOME"] = before[0]["HOME"] = "/proc/self"  # the first home was missing, and this one is read-only
both = lnray.run(sys.argv[1], sys.argv[2])
assert (len(first), len(both)) == (2, 4)

settings = ("RAY_ENABLE", "RAY_AUTH_TOKEN", "RAY_TMP", "TUNE_", "NO_PROXY")
assert not [name for name in os.environ if name.upper().startswith(settings) and name not in before[0]]
assert before[1:] == (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))
proxy.setblocking(False)
try:
    sys.exit(f"the proxy was asked for {proxy.accept()[0].recv(200)}")
except BlockingIOError:
    print("Nothing connected to the proxy")
"""
SEALED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sealed"]


def _sealed():
    """Where it is allowed, a network with loopback alone: a stray attempt then shows in the trace, and goes nowhere."""
    allowed = shutil.which("unshare") and subprocess.run([*SEALED, "true"], capture_output=True).returncode == 0
    return SEALED if allowed else []


def _addresses(trace):
    for line in trace.splitlines():
        for text in re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', line):
            address = ipaddress.ip_address(text)
            yield getattr(address, "ipv4_mapped", None) or address, line


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_run_stays_on_loopback_and_copes_with_a_batch_machine(study, lnray, tmp_path):
    """It has a proxy, one core of several, a long TMPDIR and no usable home."""
    study.write(study.block | {"seed": [0, 1]}, pack=4)
    scratch = tmp_path / ("scratch-of-a-batch-job-" * 4)
    scratch.mkdir()
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s", "0", "-e", calls, "-o", tmp_path / "trace"]
    unset = ("RAY_ENABLE", "RAY_USAGE", "RAY_TMPDIR", "NO_PROXY")
    lnray.env = {name: value for name, value in lnray.env.items() if not name.upper().startswith(unset)}
    program = [sys.executable, "-c", CALLER, study.sweep, study.out]
    run = lnray.command(*_sealed(), *strace, *program, TMPDIR=str(scratch), HOME="/proc/absent")
    assert "Nothing connected to the proxy" in run.finish()
    assert list(scratch.glob("ray/session_2*/logs/raylet.out"))
    until(lambda: not run.processes(), "the end of its processes", patience=30)
    study.assert_undisturbed()
    addresses = list(_addresses((tmp_path / "trace").read_text()))
    assert addresses
    assert [line for address, line in addresses if not address.is_loopback] == []


def test_the_private_names_that_keep_ray_on_loopback_still_do(monkeypatch):
    """Starts nothing, so that a Ray which has changed reaches nowhere."""
    from ray._private import node, ray_constants, services

    assert "self.start_api_server(" in inspect.getsource(node.Node.start_head_processes)
    assert "services.start_api_server(" in inspect.getsource(node.Node.start_api_server)
    assert inspect.getsource(node).count("services.start_api_server(") == 1

    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda *_: "looked up")
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    assert services.get_node_ip_address() == "looked up"
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
    assert ipaddress.ip_address(socket.gethostbyname(services.get_node_ip_address())).is_loopback


@pytest.mark.parametrize("version", ["2.52.0", "2.60.1", "2.62.0", "3.0.0.dev0"])
def test_a_ray_outside_the_range_is_refused(monkeypatch, version):
    monkeypatch.setattr(importlib.metadata, "version", lambda _: version)
    with pytest.raises(InputError, match=f"Ray 2.61, and this is Ray {version}"), connected("local"):
        pass


def test_the_range_is_the_one_that_pip_knows():
    major, minor = VERSION.split(".")
    assert f'"ray[tune]>={VERSION},<{major}.{int(minor) + 1}"' in (ROOT / "pyproject.toml").read_text()


def test_a_slurm_allocation_limits_the_cores_where_no_affinity_does(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert this_machine()["CPU"] == 4


REPORTING = """
import sys
import lnray
import ray
from threadpoolctl import threadpool_info

class Reporting(lnray.Method):
    def fit_tasks(self, learner, tasks):
        threads = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        tasks[0].record("fewest_threads", min(threads))
        tasks[0].record("preloaded", "lnray.cluster.preload" in sys.modules)
        tasks[0].record("fits_a_started_worker", not ray.get_runtime_context().runtime_env)
        return learner.fit(tasks, self)
"""


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_a_worker_that_has_loaded_its_libraries_early_still_gets_its_threads(study, lnray):
    (study.folder / "reporting.py").write_text(REPORTING)
    grid = study.block | {"epsilon": 0.1, "method": "./reporting.py:Reporting"}
    sweep = write_sweep(study.folder / "two.yaml", {"grid": grid, "train": {"epochs": 1}, "resources": {"cpu": 2}})
    lnray.env.pop("OMP_NUM_THREADS", None)
    lnray("run", sweep, "--out", study.out).finish()
    assert json.loads(study.rows()["extra"].item()) == {"fewest_threads": 2, "preloaded": 1, "fits_a_started_worker": 1}
    logs = [path.name for path in Path(lnray.env["RAY_TMPDIR"]).glob("ray/session_2*/logs/*")]
    assert "raylet.out" in logs
    assert "dashboard_agent.log" not in logs  # its imports would compete with the worker's


CLOCKING = """
import time
import lnray

class Clocking(lnray.Method):
    def fit_tasks(self, learner, tasks):
        tasks[0].record("began", time.monotonic())
        return learner.fit(tasks, self)
"""


def test_packs_that_wait_for_a_worker_are_not_overtaken(study, lnray):
    (study.folder / "clocking.py").write_text(CLOCKING)
    grid = study.block | {"epsilon": 0.1, "method": "./clocking.py:Clocking", "seed": list(range(8))}
    one_at_a_time = {"cpu": this_machine()["CPU"], "pack": 1}
    sweep = write_sweep(study.folder / "line.yaml", {"grid": grid, "train": {"epochs": 1}, "resources": one_at_a_time})
    lnray("run", sweep, "--out", study.out).finish()
    began = {row.seed: json.loads(row.extra)["began"] for row in study.rows().itertuples()}
    order = sorted(began, key=began.get)
    assert order[3:] == [3, 4, 5, 6, 7]  # Ray may place any of the first three first
