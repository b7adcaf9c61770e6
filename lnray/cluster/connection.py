"""Start a Ray that stays on this machine, or join a cluster."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

from lnray.errors import InputError

_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0"}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, and look up no route
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # glibc would otherwise return each step's tensors to the system, and fault their pages in again on the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20),
}


@contextmanager
def connected(address: str | None) -> Iterator[bool]:
    """Yields whether Ray is private to this run. A Ray that the caller has started is used, and left running."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    local = address == "local"
    with patch.dict(os.environ, _ALWAYS | (_LOCAL if local else {})):
        import ray

        if ray.is_initialized():
            yield False
            return
        try:
            if local:
                _start_local()
            else:
                _join(address)
            yield local
        finally:
            ray.shutdown()


def _start_local() -> None:
    import ray
    from ray._private import node, ray_constants

    # Even with the dashboard off, its process asks cloud metadata addresses who the provider is. Tune does without it.
    # The constant covers a caller who imported Ray before the variable was set.
    with patch.object(node.Node, "start_api_server"), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        ray.init("local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)


def _join(address: str) -> None:
    import ray

    if "://" in address:
        raise InputError(
            f"the Ray address {address} is not one that a sweep can join. Run lnray on a node of the cluster with "
            "--address auto or HOST:6379, or submit it with `ray job submit`"
        )
    try:
        if address != "auto":  # Ray itself would try for minutes
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=5).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
