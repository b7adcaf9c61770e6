"""Test hosts on one machine. Each has its own processes, /tmp, home and name, on a network with no way out."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil

from cluster.rig import PATIENCE, until

PROGRAMS = ("unshare", "nsenter", "ip", "ssh", "ssh-keygen", "rsync", "/usr/sbin/sshd")
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}

_BOOT = """
set -e
cd "$1"
hostname "$2"
mount --bind tmp /tmp
mount --bind passwd /etc/passwd
mount --bind hosts /etc/hosts
mount -t tmpfs none /dev/shm
mount -t tmpfs none /run
mkdir /run/sshd
ip link set lo up
touch booted
while :; do sleep 3600 & wait; done
"""


class Host:
    def __init__(self, folder, name, address):
        self.folder, self.name, self.address, self.home = folder / name, name, address, folder / name / "home"
        for part in ("home", "tmp"):
            (self.folder / part).mkdir(parents=True)
        accounts = f"root:*:0:0::{self.home}:/bin/bash\nsshd:*:100:65534::/run/sshd:/usr/sbin/nologin\n"
        (self.folder / "passwd").write_text(accounts)
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{address} {name}\n")
        namespaces = ["--net", "--pid", "--mount", "--uts", "--mount-proc", "--fork", "--kill-child"]
        self._keeper = subprocess.Popen(["unshare", *namespaces, "bash", "-c", _BOOT, "boot", self.folder, name])
        until((self.folder / "booted").exists, f"{name} to boot", patience=30)
        self.pid = psutil.Process(self._keeper.pid).children()[0].pid

    def _command(self, command, cwd):
        env = _PRIVATE | {"HOME": self.home, "PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}", "LANG": "C.UTF-8"}
        enter = ["nsenter", "-t", self.pid, "--net", "--pid", "--mount", "--uts", "env", "-i", f"--chdir={cwd}"]
        return list(map(str, [*enter, *(f"{name}={value}" for name, value in env.items()), *command]))

    def run(self, *command, cwd="/", check=True):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(self._command(command, cwd), text=True, timeout=2 * PATIENCE, **streams)
        assert not (check and done.returncode), done.stdout
        return done.stdout

    def start(self, *command, cwd="/"):
        """It runs until the host stops."""
        with (self.folder / "background.log").open("a") as log:
            subprocess.Popen(self._command(command, cwd), stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def ip(self, *arguments):
        subprocess.run(["nsenter", "-t", str(self.pid), "--net", "ip", *map(str, arguments)], check=True)

    def plug_into(self, hub):
        """The hub itself is plugged in first."""
        if hub is self:
            self.ip("link", "add", "lan", "type", "bridge")
        else:
            hub.ip("link", "add", self.name, "type", "veth", "peer", "name", "lan", "netns", self.pid)
            hub.ip("link", "set", self.name, "master", "lan", "up")
        self.ip("address", "add", f"{self.address}/24", "dev", "lan")
        self.ip("link", "set", "lan", "up")

    def serve_ssh(self, public_key):
        self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "host_key")
        options = [f"HostKey={self.folder}/host_key", f"AuthorizedKeysFile={public_key}", "StrictModes=no", "UseDNS=no"]
        self.start("/usr/sbin/sshd", "-D", "-e", "-f", os.devnull, *(f"-o{option}" for option in options))

    def stock(self, wheels):
        """Lend the node's environment this one's libraries, so that pip has only lnray to install, and no index."""
        venv = self.home / f".lnray/venv-{self.name}"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        (next(venv.glob("lib/*/site-packages")) / "lent.pth").write_text(sysconfig.get_path("purelib"))
        (venv / "bin/ray").write_text(f"#!{venv}/bin/python\nfrom ray.scripts.scripts import main\nmain()\n")
        (venv / "bin/ray").chmod(0o755)
        env = _PRIVATE | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels, "PIP_CONFIG_FILE": os.devnull}
        env["PATH"] = f"{sys.base_prefix}/bin:{SYSTEM_PATH}"
        exports = [f"export {name}={shlex.quote(str(value))}\n" for name, value in env.items()]
        (self.home / ".bashrc").write_text("".join(exports))

    def close(self):
        self._keeper.kill()
        self._keeper.wait()
