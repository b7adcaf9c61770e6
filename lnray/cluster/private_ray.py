"""Every private name of Ray that lnray uses. They are why Ray's version has an upper bound."""

import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import patch

VERSION = "2.61"
"""The Ray that these names are known to fit, and the first that asks for a token by default. As in pyproject.toml."""

HEAD_RESOURCE = "node:__internal_head__"


def relaying_messages(relay: Callable[[str], None]) -> AbstractContextManager[Any]:
    """Ray would print pages about each lost node, and into the output of --json. Pass on each message's start."""

    def first_line(message: dict[str, Any], **_: Any) -> None:
        relay(message["lines"][0].partition("\n")[0])

    return patch("ray._private.worker.print_to_stdstream", first_line)


@contextmanager
def starting_on_loopback() -> Iterator[None]:
    """Around `ray.init` of a local Ray."""
    from ray._private import node, ray_constants, services

    def popen(command: list[str], real: Any = services.ConsolePopen, **options: Any) -> Any:
        # Ray gives its agent 15 s to start, which the full one overruns on a busy machine. It only serves metrics.
        command = [part + " --minimal" * part.startswith("--dashboard_agent_command=") for part in command]
        # A signal to the whole process group would stop Ray's servers under the launcher, which then hangs or dies in
        # Ray's native code. On Linux they can leave the group, since the kernel ends them with their parent.
        return real(command, start_new_session=sys.platform == "linux", **options)

    # Even with the dashboard off, its process asks cloud metadata addresses who the provider is. Tune does without it,
    # and without the two monitors.
    # The constant covers a caller who imported Ray before the variable was set.
    with (
        patch.object(node.Node, "start_api_server"),
        patch.object(node.Node, "start_monitor"),
        patch.object(node.Node, "start_log_monitor"),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(services, "ConsolePopen", popen),
    ):
        yield


@contextmanager
def using_own_token() -> Iterator[None]:
    """Around the life of a local Ray, which would otherwise keep its token in a home that may be read-only."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    forget = AuthenticationTokenLoader.instance().reset_cache
    try:
        with patch.dict(os.environ, RAY_AUTH_TOKEN=secrets.token_hex(32)):
            forget()
            yield
    finally:
        forget()


def kill_worker(trial: Any) -> None:
    """That of a Tune trial, which then ends with an error."""
    import ray

    if actor := trial.temporary_state.ray_actor:
        ray.kill(actor)


def surviving_memory_kills() -> AbstractContextManager[Any]:
    """Tune gives up altogether when Ray kills one worker for its memory. Make that an ordinary lost worker."""
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError, RayTaskError

    task_failed = RayActorManager._actor_task_failed

    def as_lost_worker(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
        task_failed(manager, tracked_actor_task, exception)

    return patch.object(RayActorManager, "_actor_task_failed", as_lost_worker)
