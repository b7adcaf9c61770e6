"""Every private name of Ray that lnray uses. They are why Ray's version has an upper bound."""

import importlib
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from lnray.cluster.scoped_settings import environment, replaced

VERSION = "2.61"
"""The Ray that these names are known to fit, and the first that asks for a token by default. As in pyproject.toml."""

HEAD_RESOURCE = "node:__internal_head__"
"""A resource that only the head node has."""

_NO_PORT = -1
_IDLE_AGENT = subprocess.list2cmdline([sys.executable, "-ISc", "import sys; sys.stdin.read()"])
"""A command that only waits for its node to end. Ray's own agent serves the dashboard, which is off."""


def relaying_messages(relay: Callable[[str], None]) -> AbstractContextManager[Any]:
    """Pass on only the first line of Ray's messages. It would print pages about each lost node, and has no setting."""
    from ray._private import worker

    def first_line(message: dict[str, Any], **options: Any) -> None:
        line, _, _ = message["lines"][0].partition("\n")
        relay(line)

    return replaced(worker, "print_to_stdstream", first_line)


@contextmanager
def starting_on_loopback(workers: int | None = None) -> Iterator[None]:
    """Make a `ray.init` in this block start only what Tune needs, and connect to nothing but loopback.

    So many `workers` start at once, and by default one for each core. Any more start when they are needed.
    """
    from ray._private import node, ray_constants, services, utils

    original_popen = services.ConsolePopen
    flags, variables = {}, {}
    if sys.platform != "win32":  # where Ray gives the agent no pipe to wait on
        flags["--dashboard_agent_command"] = _IDLE_AGENT
    if workers is not None:
        flags["--num_prestart_python_workers"] = str(workers)
        variables["RAY_enable_worker_prestart"] = "1"  # otherwise they wait until the launcher has connected

    def popen(command: list[str], **options: Any) -> Any:
        command = [_with_value(argument, flags) for argument in command]
        # A signal to the whole process group would stop Ray's servers under the launcher, which then hangs or dies in
        # Ray's native code. On Linux they can leave the group, since the kernel ends them with their parent.
        return original_popen(command, start_new_session=sys.platform == "linux", **options)

    def skipped(*arguments: Any, **options: Any) -> None:
        pass

    # Even with the dashboard off, its process asks cloud metadata addresses who the provider is. Tune does without it,
    # and without the two monitors. ENABLE_RAY_CLUSTER covers a caller who imported Ray before
    # RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER was set.
    with (
        replaced(node.Node, "start_api_server", skipped),
        replaced(node.Node, "start_monitor", skipped),
        replaced(node.Node, "start_log_monitor", skipped),
        replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
        replaced(services, "ConsolePopen", popen),
        replaced(node.Node, "start_raylet", _without_agent_ports(node.Node.start_raylet)),
        replaced(utils, "get_dashboard_dependency_error", ImportError),  # asking would import those dependencies
        environment(variables),
    ):
        yield


def _without_agent_ports(start_raylet: Callable[..., None]) -> Callable[..., None]:
    """Return a `Node.start_raylet` that first says that the agent has no ports. The node would wait to hear of them."""
    raylet = importlib.import_module("ray._raylet")
    names = (raylet.METRICS_AGENT_PORT_NAME, raylet.METRICS_EXPORT_PORT_NAME, raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME)

    def start(node: Any, *arguments: Any, **options: Any) -> None:
        for name in names:
            raylet.persist_port(node.get_session_dir_path(), node.node_id, name, _NO_PORT)
        start_raylet(node, *arguments, **options)

    return start


def _with_value(argument: str, flags: Mapping[str, str]) -> str:
    """Return an argument such as `--flag=value`, with the value from `flags` if that has one."""
    flag, _, _ = argument.partition("=")
    return f"{flag}={flags[flag]}" if flag in flags else argument


@contextmanager
def using_own_token() -> Iterator[None]:
    """Give a local Ray a token for the length of the block. It would keep one in a home that may be read-only."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    forget_token = AuthenticationTokenLoader.instance().reset_cache
    try:
        with environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}):
            forget_token()
            yield
    finally:
        forget_token()


def using_started_workers() -> AbstractContextManager[Any]:
    """Let Tune use the workers that have started with a local Ray, and are loading their libraries already.

    It would ask for new ones, only to hand them some of the launcher's variables, which those have inherited.
    """
    import ray
    from ray.tune.execution.class_cache import _ActorClassCache

    actor_class = cache(ray.remote)
    return replaced(_ActorClassCache, "get", lambda _, trainable: actor_class(trainable))


def serving_oldest_first() -> AbstractContextManager[Any]:
    """Have a worker that comes free go to the trial that has waited longest for resources.

    Tune would give it to the newest, so the first few trials that had to wait would run last of all.
    """
    from ray.tune.execution.tune_controller import TuneController

    add_actors = TuneController._maybe_add_actors

    def oldest_first(controller: TuneController) -> None:
        unplaced_actors = controller._actor_manager._pending_actors_to_attrs
        if controller._actor_cache.num_cached_objects:
            for trial, actor in list(controller._trial_to_actor.items()):  # the oldest comes first
                if actor in unplaced_actors:  # one that is placed may be loading its libraries already
                    controller._maybe_reuse_cached_actor(trial)
        add_actors(controller)

    return replaced(TuneController, "_maybe_add_actors", oldest_first)


def surviving_memory_kills() -> AbstractContextManager[Any]:
    """Make a worker that Ray kills for its memory an ordinary lost worker. Tune would give up altogether."""
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError, RayTaskError

    task_failed = RayActorManager._actor_task_failed

    def as_lost_worker(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        """Report a failed task to Ray's manager, with an error of any unknown kind as the loss of its actor."""
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
        task_failed(manager, tracked_actor_task, exception)

    return replaced(RayActorManager, "_actor_task_failed", as_lost_worker)
