"""Start a Ray that stays on this machine, or join a cluster."""

import logging
import os
import socket
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal
from unittest.mock import patch
from urllib.parse import urlsplit

from lnray.errors import InputError
from lnray.launch.interrupts import keeping_handlers

Kind = Literal["local", "joined", "borrowed"]

_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}
_LOCAL = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # listen on loopback, and look up no route


@contextmanager
def connected(address: str | None, say: Callable[[str], None] = print) -> Iterator[Kind]:
    """Yields how Ray was come by. One that the caller has started is borrowed, and left running."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    with patch.dict(os.environ, _ALWAYS | (_LOCAL if address == "local" else {})), ExitStack() as stack:
        import ray

        def relay(message: dict[str, Any], **_: Any) -> None:
            say("Ray: " + textwrap.shorten(message["lines"][0].partition("\n")[0], 240))

        kind: Kind = "borrowed" if ray.is_initialized() else "local" if address == "local" else "joined"
        if kind != "borrowed":  # Ray would print pages about each lost node, and into the output of --json
            stack.enter_context(patch("ray._private.worker.print_to_stdstream", relay))
        try:
            with keeping_handlers():
                if kind == "local":
                    _start_local()
                elif kind == "joined":
                    _join(address)
            yield kind
        except ray.exceptions.RayError as error:
            raise InputError(f"Ray failed, and `lnray resume` goes on from here: {error}") from None
        finally:
            if kind != "borrowed":
                with keeping_handlers():
                    ray.shutdown(wait_for_processes=True)


def _start_local() -> None:
    import ray
    from ray._private import node, ray_constants, services

    # A signal to the whole process group would stop Ray's servers under the launcher, which then hangs or dies in Ray's
    # native code. On Linux they can leave the group, since the kernel ends them with their parent.
    popen = partial(services.ConsolePopen, start_new_session=True) if sys.platform == "linux" else services.ConsolePopen

    # Even with the dashboard off, its process asks cloud metadata addresses who the provider is. Tune does without it.
    # The constant covers a caller who imported Ray before the variable was set.
    with (
        patch.object(node.Node, "start_api_server"),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(services, "ConsolePopen", popen),
    ):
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
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
