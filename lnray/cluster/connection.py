"""Start a Ray that stays on this machine, or join a cluster."""

import logging
import os
import socket
import textwrap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal
from unittest.mock import patch
from urllib.parse import urlsplit

from lnray.cluster import private_ray
from lnray.errors import InfrastructureError, InputError
from lnray.launch.interrupts import keeping_handlers

Kind = Literal["local", "joined", "borrowed"]

_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}
_LOCAL = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # listen on loopback, and look up no route


@contextmanager
def connected(address: str, say: Callable[[str], None] = print) -> Iterator[Kind]:
    """Yields how Ray was come by. One that the caller has started is borrowed, and left running."""
    with patch.dict(os.environ, _ALWAYS | (_LOCAL if address == "local" else {})), ExitStack() as stack:
        import ray

        def relay(message: str) -> None:
            say("Ray: " + textwrap.shorten(message, 240))

        kind: Kind = "borrowed" if ray.is_initialized() else "local" if address == "local" else "joined"
        if kind != "borrowed":
            stack.enter_context(private_ray.relaying_messages(relay))
        try:
            with keeping_handlers():
                if kind == "local":
                    _start_local()
                elif kind == "joined":
                    _join(address)
            yield kind
        except ray.exceptions.RayError as error:
            raise InfrastructureError(f"Ray failed, and `lnray resume` goes on from here: {error}") from None
        finally:
            if kind != "borrowed":
                with keeping_handlers():
                    ray.shutdown(wait_for_processes=True)


def _start_local() -> None:
    import ray

    with private_ray.starting_on_loopback():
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
            if not (parts.hostname and parts.port):
                raise ValueError("expected auto or HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InfrastructureError(f"cannot join the Ray cluster at {address}: {error}") from None
