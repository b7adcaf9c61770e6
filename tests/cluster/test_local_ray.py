import inspect
import ipaddress
import re
import shutil
import socket
import subprocess
import sys

import pytest

from cluster.rig import until

CALLER = """
import os, signal, sys
import lnray
before = dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
first = lnray.run(sys.argv[1], sys.argv[2], overrides={"grid.seed": 0})
both = lnray.run(sys.argv[1], sys.argv[2])
assert (len(first), len(both)) == (2, 4)
assert not [name for name in os.environ if name.startswith(("RAY_ENABLE", "TUNE_")) and name not in before[0]]
assert before[1:] == (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))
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
@pytest.mark.parametrize("caller", ["the command", "a program that imported Ray first, and runs twice"])
def test_a_local_run_stays_on_loopback_and_leaves_no_process(study, lnray, tmp_path, caller):
    study.write(study.block | {"seed": [0, 1]}, pack=4)
    command = ["-m", "lnray", "run", study.sweep, "--out", study.out]
    if caller != "the command":
        command = ["-c", "import ray" + CALLER, study.sweep, study.out]
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s", "0", "-e", calls, "-o", tmp_path / "trace"]
    lnray.env = {name: value for name, value in lnray.env.items() if not name.startswith(("RAY_ENABLE", "RAY_USAGE"))}
    run = lnray.command(*_sealed(), *strace, sys.executable, *command)
    run.finish()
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
