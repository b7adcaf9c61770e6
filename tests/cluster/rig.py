"""Real launchers and clusters, and the means to watch them."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil

from lnray.store.schema import METRICS
from support import lnray_command, run_here, write_sweep

HERE = Path(__file__).parent
PATIENCE = 300
RAY_SETTINGS = {
    "LNRAY_LOGICAL_GPUS": "1",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other work on the machine starves them
}


def until(condition, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def is_alive(pid):
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Gate:
    """The test's side of `gated.Gated`."""

    def __init__(self, folder):
        self.folder, self._flags = folder, set()
        folder.mkdir()

    def set(self, *flags):
        for flag in flags:
            (self.folder / flag).touch()
        for flag in self._flags - set(flags):
            (self.folder / flag).unlink()
        self._flags = set(flags)

    def misbehaved(self):
        """The processes in which a trial hung or faulted."""
        return [int(path.stem) for path in self.folder.glob("*.misbehaved")]

    def allow(self, packs):
        for _ in range(packs):
            (self.folder / f"{uuid.uuid4().hex}.pass").touch()

    def signs(self, state):
        signs = []
        for path in self.folder.glob(f"*.{state}"):
            with suppress(FileNotFoundError):
                signs.append(json.loads(path.read_text()))
        return signs

    def waiting(self):
        return [sign for sign in self.signs("waiting") if is_alive(sign["pid"])]


class Study:
    """A user's folder with a small sweep, whose method waits at a gate."""

    def __init__(self, folder):
        self.folder, self.out, self.gate = folder / "project", folder / "out", Gate(folder / "gate")
        self.folder.mkdir()
        shutil.copy(HERE / "gated.py", self.folder)
        self.method = {"name": "./gated.py:Gated", "gate": str(self.gate.folder)}
        dataset = {"name": "gaussian", "dims": 2, "classes": 3}
        self.block = {"dataset": dataset, "noise": "uniform", "epsilon": [0.1, 0.5], "method": self.method}

    def write(self, grid, **resources):
        """Write the sweep, and work out what an undisturbed run gives."""
        train = {"epochs": 2, "checkpoint_seconds": 0}
        sweep = {"name": "study", "grid": grid, "train": train, "resources": resources}
        self.sweep = write_sweep(self.folder / "study.yaml", sweep)
        plainly = {"resources.pack": "auto", "resources.gpu": 0}
        self.expected = run_here(self.sweep, self.folder.parent / "undisturbed", **plainly)

    def causes(self):
        """Of the failures, by seed."""
        return dict(self.rows("failures")[["seed", "cause"]].to_numpy())

    def rows(self, table="results"):
        """As a user without lnray reads them."""
        return pd.read_parquet(self.out / table) if (self.out / "results/000000-schema.parquet").exists() else []

    def assert_undisturbed(self, rows=None):
        columns = ["trial_id", "labels_id", "realized_epsilon", *METRICS]
        found, expected = (
            frame[columns].sort_values("trial_id", ignore_index=True)
            for frame in (self.rows() if rows is None else rows, self.expected)
        )
        pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
        if rows is None:
            assert sorted(self.rows("matrices")["trial_id"]) == list(expected["trial_id"])
            assert not list(self.out.glob("staging/*"))


class Launcher:
    """A command in a session of its own. Every process that it starts inherits a mark."""

    def __init__(self, command, log, env, cwd):
        self.log, self.mark = log, uuid.uuid4().hex
        with log.open("w") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdout=output,
                stderr=output,
                cwd=cwd,
                # Ray's workers would otherwise write their titles over the environment.
                env=env | {"LNRAY_TEST_MARK": self.mark, "SPT_NOENV": "1"},
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text()

    def until(self, condition, what):
        def check():
            over = self.process.poll() is not None
            found = condition()
            assert found or not over, f"it ended before {what}:\n{self.output}"
            return found

        return until(check, what)

    def until_said(self, text):
        self.until(lambda: text in self.output, f'it said "{text}"')

    def finish(self, code=0):
        assert self.process.wait(PATIENCE) == code, self.output
        return self.output

    def processes(self):
        found = psutil.process_iter(["environ"])
        return [process for process in found if (process.info["environ"] or {}).get("LNRAY_TEST_MARK") == self.mark]

    def stop(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        self.process.wait()


class Launchers:
    def __init__(self, folder, env):
        self.folder, self.env, self.started = folder, env, []

    def command(self, *command, **env):
        log = self.folder / f"launcher-{len(self.started)}.log"
        self.started.append(Launcher(command, log, self.env | env, self.folder))
        return self.started[-1]

    def __call__(self, *arguments, **env):
        return self.command(*lnray_command, *arguments, **env)


@contextmanager
def private_ray_environment():
    """A home and a Ray folder that no other Ray on this machine shares. The path is short, for Ray's sockets."""
    with tempfile.TemporaryDirectory(prefix="lnray", ignore_cleanup_errors=True) as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        yield {"HOME": folder, "RAY_TMPDIR": folder, **RAY_SETTINGS}


class Cluster:
    """Nodes on loopback with logical resources. The head runs no trials."""

    def __init__(self, env):
        self._sink = socket.create_server(("127.0.0.1", 0))
        self.home = Path(env["HOME"])
        self.env = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{self._sink.getsockname()[1]}",
            **env,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._keeper = subprocess.Popen([sys.executable, HERE / "nodes.py"], env=os.environ | self.env, **pipes)
        self.nodes, self.address = [], self._ask(num_cpus=0)["address"]

    def _ask(self, **order):
        print(json.dumps(order), file=self._keeper.stdin, flush=True)
        return json.loads(next(line for line in self._keeper.stdout if line.startswith("{")))

    def add(self, cpus, gpus=0, kind=None, env=None):
        resources = {f"accelerator_type:{kind}": 1} if kind else {}
        self.nodes.append(self._ask(num_cpus=cpus, num_gpus=gpus, resources=resources, env_vars=env)["id"])
        return self.nodes[-1]

    def remove(self, node):
        self._ask(remove=node)
        self.nodes.remove(node)

    def clear(self):
        """Leave the head alone, as it began."""
        for node in list(self.nodes):
            self.remove(node)
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")

    def close(self):
        self._keeper.communicate(timeout=PATIENCE)
        self._sink.close()
