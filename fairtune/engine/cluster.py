"""Starting a private Ray on this machine, or joining a cluster."""

import json
import logging
import os
import secrets
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import joblib
import ray
from ray._private import ray_constants
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.services import find_node_ids
from ray._raylet import AuthenticationTokenLoader, GcsClient  # type: ignore[attr-defined]

from fairtune.errors import FairtuneError, InputError, cause, quoted
from fairtune.scheduling.capacity import Amount, Capacity

_CONNECT_SECONDS = 5
_SECONDS_TO_END = 3

_KEEPER_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0"}
_PRIVATE_ENVIRONMENT = {
    ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    # At Ray's default of 15, any other busy program would starve the workers.
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    # Without these glibc hands each step's activations back to the kernel and faults them in again.
    "MALLOC_TOP_PAD_": str(256 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


def embedded_capacity() -> Capacity:
    gpus = 0
    # Ray's count is quick; PyTorch's costs an import, but only it knows which cards are usable.
    if NvidiaGPUAcceleratorManager.get_current_node_num_accelerators():
        from fairtune.trainers.runtime import usable_gpus

        gpus = usable_gpus()
    return Capacity("the embedded Ray", (Amount(joblib.cpu_count(), gpus),), is_private=True)


def needs_own_cluster(address: str | None) -> bool:
    """A program that has called `ray.init` itself keeps its cluster."""
    return address in (None, "local") and not ray.is_initialized()


@contextmanager
def connected(address: str | None) -> Iterator[Capacity]:
    with starting(address) as connect:
        yield connect()


@contextmanager
def starting(address: str | None, modules: Sequence[str] = ()) -> Iterator[Callable[[], Capacity]]:
    """A private Ray starts, and its workers import `modules`, while the caller does other work."""
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        if needs_own_cluster(address):
            yield _start_private(stack, modules)
        else:
            yield lambda: _join(stack, address)


def _start_private(stack: ExitStack, modules: Sequence[str]) -> Callable[[], Capacity]:
    capacity = embedded_capacity()
    stack.enter_context(_own_token())
    stack.enter_context(patch.dict(os.environ, _PRIVATE_ENVIRONMENT))
    # This process read the variable that keeps Ray on loopback when it imported Ray.
    stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    address = stack.enter_context(_kept_node(capacity.total, modules))

    def connect() -> Capacity:
        stack.callback(ray.shutdown)
        ray.init(address=address(), log_to_driver=False, configure_logging=False)
        return capacity

    return connect


@contextmanager
def _kept_node(
    amount: Amount, modules: Sequence[str] = (), head: str | None = None, own_ip: str | None = None
) -> Iterator[Callable[[], str]]:
    """Yields a function that waits for the node, and gives its cluster's address."""
    settings = {"cpus": int(amount.cpus), "gpus": int(amount.gpus), "modules": modules}
    keeper = subprocess.Popen(
        # With -P, a file in the working folder can't stand in for a module.
        [
            sys.executable,
            "-Pm",
            f"{__package__}.keeper",
            json.dumps(settings | {"head": head, "own_ip": own_ip}),
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _KEEPER_ENVIRONMENT,
        # Ctrl-C is for the driver alone, which has results to store first.
        start_new_session=True,
    )

    def address() -> str:
        lines = (line for line in keeper.stdout or () if line.startswith(b'{"'))
        answer: Mapping[str, str] = json.loads(next(lines, '{"error": "its process ended"}'))
        if "error" in answer:
            raise FairtuneError(f"Ray can't start on this machine: {answer['error'][:500]}")
        return answer["address"]

    try:
        yield address
    finally:
        with suppress(subprocess.TimeoutExpired):
            keeper.communicate(timeout=_SECONDS_TO_END)


@contextmanager
def _own_token() -> Iterator[None]:
    """Left to make a token itself, Ray saves it in the user's home folder and logs that."""
    token = os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)
    loader = AuthenticationTokenLoader.instance()
    with patch.dict(os.environ, RAY_AUTH_TOKEN=token):
        loader.reset_cache()
        try:
            yield
        finally:
            loader.reset_cache()


def _join(stack: ExitStack, address: str | None) -> Capacity:
    if address is not None and not ray.is_initialized():
        try:
            if address != "auto":
                _get_a_node_here(stack, address)
            stack.callback(ray.shutdown)
            code = {"py_modules": [str(Path(__file__).parents[1])], "excludes": ["bundled"]}
            ray.init(address, runtime_env=code, log_to_driver=False, configure_logging=False)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(f"--address: can't join {quoted(address)}: {cause(error)}") from None
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    name = f"the Ray cluster at {ray.get_runtime_context().gcs_address}"
    return Capacity(name, tuple(map(Amount.of, nodes)))


def _get_a_node_here(stack: ExitStack, address: str) -> None:
    """A driver talks to Ray through a node on its machine. One started here takes no work."""
    target = urlsplit(f"//{address}")
    if "://" in address or not (target.hostname and target.port):
        raise ValueError(
            "expected the head's HOST:PORT, auto or local, here or in RAY_ADDRESS. "
            "For a job server, use `ray job submit`"
        )
    # Ray itself retries a dead address for minutes.
    with socket.create_connection((target.hostname, target.port), _CONNECT_SECONDS) as knock:
        own_ip = knock.getsockname()[0]
    nodes = GcsClient(address=address).get_all_node_info(timeout=_CONNECT_SECONDS)
    if find_node_ids().isdisjoint(node.hex() for node in nodes):
        stack.enter_context(_kept_node(Amount(0, 0), head=address, own_ip=own_ip))()


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune")]
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        # Ray's own account of a lost worker or node would land amid the results.
        stack.enter_context(patch("ray._private.worker.print_to_stdstream"))
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield
