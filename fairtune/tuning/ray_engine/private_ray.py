"""A sweep's own Ray on this machine, which stays off the network and leaves no process behind.

Ray has no public way to such a node, so this is the one module that uses its private names.
Joining a cluster never imports it. Run as a program, it starts the node and prints its address.
"""

import os
import runpy
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fairtune.core.environment import environment
from fairtune.core.errors import FairtuneError
from fairtune.core.spelling import spelled
from fairtune.tuning.ray_engine.keeper import folder_for_sockets, kept

_MODULE = "fairtune.tuning.ray_engine.private_ray"
_ADDRESS_MARK = "Ray's address: "
_NODE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Keeps every socket on loopback.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Without these glibc hands each step's activations back to the kernel and faults them in again.
    "MALLOC_TOP_PAD_": str(256 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}
_SYSTEM_CONFIG = {
    # At Ray's default of 15, any other busy program would starve the workers.
    "worker_niceness": 0,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "enable_worker_prestart": True,
    # Before Ray puts the driver's folder on the path, where a file could stand in for a library.
    "preload_python_modules": [
        "fairtune.tuning.ray_engine.experiment",
        "fairtune.tuning.ray_engine.relay",
    ],
}


@contextmanager
def starting_node(cpus: int, gpus: int) -> Iterator[Callable[[], str]]:
    """Start a head node in the background. It ends with the block, or with this process.

    Yields a function that waits for the node, readies this process to connect, and gives the
    address.
    """
    # Left to make a token itself, Ray saves it in the user's home folder and logs that.
    token = os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)
    command = [sys.executable, "-Pm", _MODULE, str(cpus), str(gpus)]
    with ExitStack() as stack:
        own = {"RAY_AUTH_TOKEN": token, "RAY_TMPDIR": folder_for_sockets()}
        output = stack.enter_context(kept(command, _NODE_ENVIRONMENT | own))

        def address() -> str:
            stack.enter_context(_driver_on_loopback(token))
            try:
                return output().partition(_ADDRESS_MARK)[2].split()[0]
            except ChildProcessError as error:
                raise FairtuneError(
                    f"Ray can't start on this machine: {error}. To do without the embedded Ray, "
                    f"run `ray start --head`, and add {spelled('--address', 'auto')}"
                ) from None

        yield address


@contextmanager
def _driver_on_loopback(token: str) -> Iterator[None]:
    """Give this process the node's token and address. Ray reads both settings only once."""
    from ray import _raylet
    from ray._private import ray_constants

    with ExitStack() as stack:
        # Otherwise Ray swaps 127.0.0.1 for the machine's outward address.
        before = ray_constants.ENABLE_RAY_CLUSTER
        stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", before)
        ray_constants.ENABLE_RAY_CLUSTER = False
        # Ray has tokens since 2.52.
        if loader := getattr(_raylet, "AuthenticationTokenLoader", None):
            stack.callback(loader.instance().reset_cache)
            stack.enter_context(environment({"RAY_AUTH_TOKEN": token}))
            loader.instance().reset_cache()
        yield


def _start_node(cpus: int, gpus: int) -> Any:
    from ray._private import services, utils
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    if not hasattr(Node, "start_api_server"):
        sys.exit("fairtune doesn't know how to keep this release of Ray off the network")

    class OfflineNode(Node):
        def start_api_server(self, *arguments: Any, **options: Any) -> None:
            """Start nothing. Even with the dashboard and usage reports off, this server asks the
            cloud metadata addresses where it runs."""

    # Told that the dashboard's libraries are missing, Ray's agent doesn't load them.
    utils.get_dashboard_dependency_error = ImportError
    start: Any = services.start_ray_process
    services.start_ray_process = lambda command, *rest, **options: start(
        [_leaner(word) for word in command], *rest, **options
    )
    parameters: Any = RayParams
    settings = parameters(
        num_cpus=cpus,
        num_gpus=gpus,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config=_SYSTEM_CONFIG,
    )
    return OfflineNode(settings, head=True, shutdown_at_exit=False, spawn_reaper=False)


def _leaner(word: str) -> str:
    """A word of the raylet's command line, changed where Ray would start more than is used."""
    # One process imports Tune while the driver reads the data, and becomes the relay. Tune's own
    # actors have a runtime environment, so they can't take a process that started early.
    if word.startswith("--num_prestart_python_workers="):
        return "--num_prestart_python_workers=1"
    if word.startswith("--dashboard_agent_command="):
        return word.replace(" -u ", f" -uPm {_MODULE} ", 1)
    return word


def _run_agent() -> None:
    """Run Ray's agent, which the raylet insists on, without importing the dashboard's modules."""
    from ray.dashboard import modules

    modules.__path__ = []
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")


def _main() -> None:
    if sys.argv[1].endswith(".py"):
        _run_agent()
        return
    node = _start_node(*map(int, sys.argv[1:]))
    print(f"\n{_ADDRESS_MARK}{node.gcs_address}", flush=True)
    # The node's processes pass to the keeper.
    os._exit(0)


if __name__ == "__main__":
    _main()
