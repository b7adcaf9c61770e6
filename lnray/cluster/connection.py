"""Start a Ray that stays on this machine, or join a cluster."""

import importlib.metadata
import logging
import os
import socket
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from lnray.cluster import private_ray
from lnray.cluster.scoped_settings import environment
from lnray.errors import InfrastructureError, InputError
from lnray.sweep.launch.interrupts import keeping_handlers
from lnray.sweep.launch.machine import usable_cores

Connection = Literal["local", "joined", "borrowed"]
"""Whether lnray started a Ray of its own, joined a cluster, or found a Ray that its caller had started."""

_COMMON_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}
_LOCAL_VARIABLES = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # listen on loopback, and look up no route
_LOOPBACK = "localhost,127.0.0.1,::1"
_LONGEST_TEMP_BYTES = 35
"""A socket's path may have 103 bytes on macOS, of which Ray takes up to 68."""


@contextmanager
def connected(address: str, say: Callable[[str], None] = print, workers: int | None = None) -> Iterator[Connection]:
    """Connect to Ray for the length of the block, and yield the kind of connection.

    `address` is "local", "auto" or HOST:PORT. A Ray that the caller has started is borrowed, and left running.
    A local one starts so many `workers` at once, and has them load what training needs.
    """

    def relay(line: str) -> None:
        say(f"Ray: {textwrap.shorten(line, 240)}")

    variables = dict(_COMMON_VARIABLES)
    if address == "local":
        variables.update(_LOCAL_VARIABLES)
    with environment(variables), ExitStack() as stack:
        _check_version()
        import ray  # only now, since it reads those variables on import

        connection: Connection = "local" if address == "local" else "joined"
        if ray.is_initialized():
            connection = "borrowed"
        else:
            stack.enter_context(private_ray.relaying_messages(relay))
        try:
            with keeping_handlers():
                if connection == "local":
                    _start_local(stack, workers)
                elif connection == "joined":
                    _join(address)
            yield connection
        except ray.exceptions.RayError as error:
            raise InfrastructureError(f"Ray failed, and `lnray resume` goes on from here: {error}") from None
        finally:
            if connection != "borrowed":
                with keeping_handlers():
                    ray.shutdown(wait_for_processes=True)


def _check_version() -> None:
    """Refuse a Ray that lnray does not fit. pip only warns when something else installs one."""
    version = importlib.metadata.version("ray")
    if not version.startswith(f"{private_ray.VERSION}."):
        raise InfrastructureError(
            f"lnray works with Ray {private_ray.VERSION}, and this is Ray {version}. Install that, or run with "
            "--in-process"
        )


def _start_local(stack: ExitStack, workers: int | None) -> None:
    """Start a Ray that listens on loopback only. `stack` takes the settings that must last as long as it does."""
    import ray

    stack.enter_context(environment(_bypassing_proxies()))
    stack.enter_context(private_ray.using_own_token())
    try:
        variables = {"RAY_TMPDIR": _short_temp_folder(stack)}
        if workers:
            variables["RAY_preload_python_modules"] = "lnray.cluster.preload"
        with private_ray.starting_on_loopback(workers), environment(variables):
            ray.init(
                "local",
                num_cpus=usable_cores(),
                num_gpus=0 if sys.platform == "darwin" else None,  # Ray counts Apple's, which lnray does not train on
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
    except Exception as error:  # Ray raises a plain one when a busy machine keeps it waiting
        reason = textwrap.shorten(str(error), 400)
        raise InfrastructureError(f"Ray did not start, but --in-process does without it. {reason}") from None


def _bypassing_proxies() -> dict[str, str]:
    """Return the variables that exempt loopback from a proxy. Trials may still need the proxy to download weights."""
    before = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if not before:
        hosts = _LOOPBACK
    elif before == "*":
        hosts = before
    else:
        hosts = f"{before},{_LOOPBACK}"
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def _short_temp_folder(stack: ExitStack) -> str:
    """Return a temporary folder whose path is short enough for Ray's sockets.

    A long path is reached by a link, so that logs still go where the user said. `stack` removes the link.
    """
    folder = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    if len(bytes(folder)) <= _LONGEST_TEMP_BYTES or sys.platform == "win32":
        return str(folder)
    folder.mkdir(parents=True, exist_ok=True)
    link_folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="lnray-", dir="/tmp"))
    link = Path(link_folder, "tmp")
    link.symlink_to(folder)
    return str(link)


def _join(address: str) -> None:
    """Join the cluster at "auto" or HOST:PORT."""
    import ray

    if "://" in address:
        raise InputError(
            f"the Ray address {address} is not one that a sweep can join. Run lnray on a node of the cluster with "
            "--address auto or HOST:6379, or submit it with `ray job submit`"
        )
    try:
        if address != "auto":
            _check_reachable(address)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InfrastructureError(f"cannot join the Ray cluster at {address}: {error}") from None


def _check_reachable(address: str) -> None:
    """Raise soon if nothing listens at HOST:PORT. Ray itself would try for minutes."""
    parts = urlsplit(f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("expected auto or HOST:PORT")
    socket.create_connection((parts.hostname, parts.port), timeout=5).close()
