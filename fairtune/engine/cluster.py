"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import secrets
import socket
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

import joblib
import ray
from ray._private import ray_constants
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from fairtune.engine.capacity import Amount, Capacity
from fairtune.errors import InputError, cause, quoted

_CONNECT_SECONDS = 5

_EMBEDDED_ENVIRONMENT = {
    ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    "RAY_USAGE_STATS_ENABLED": "0",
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
    return Capacity("the embedded Ray", (Amount(joblib.cpu_count(), gpus),))


def needs_own_cluster(address: str | None) -> bool:
    """A program that has called `ray.init` itself keeps its cluster."""
    return address in (None, "local") and not ray.is_initialized()


@contextmanager
def connected(address: str | None) -> Iterator[Capacity]:
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        if needs_own_cluster(address):
            yield stack.enter_context(_embedded())
            return
        if address is not None and not ray.is_initialized():
            stack.callback(ray.shutdown)
            _join(address)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        amounts = tuple(Amount(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes)
        yield Capacity(f"the Ray cluster at {ray.get_runtime_context().gcs_address}", amounts)


@contextmanager
def _embedded() -> Iterator[Capacity]:
    capacity = embedded_capacity()
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _EMBEDDED_ENVIRONMENT))
        stack.enter_context(_own_token())
        # This process read the variable that keeps Ray on loopback when it imported Ray.
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # With the dashboard off, this server does nothing but usage reports, and it asks the cloud
        # metadata addresses where it runs even when those are off. Ray has no switch for it.
        stack.enter_context(patch.object(Node, "start_api_server"))
        stack.callback(ray.shutdown)
        ray.init(
            address="local",
            num_cpus=int(capacity.total.cpus),
            num_gpus=int(capacity.total.gpus),
            include_dashboard=False,
            log_to_driver=False,
            configure_logging=False,
        )
        yield capacity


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


def _join(address: str) -> None:
    try:
        if address != "auto":
            _knock(address)
        ray.init(address=address, log_to_driver=False, configure_logging=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"--address: can't join {quoted(address)}: {cause(error)}") from None


def _knock(address: str) -> None:
    """Ray itself retries a dead address for minutes."""
    target = urlsplit(f"//{address}")
    if "://" in address or not (target.hostname and target.port):
        raise ValueError("expected the head's HOST:PORT, or auto")
    socket.create_connection((target.hostname, target.port), _CONNECT_SECONDS).close()


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune")]
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield
