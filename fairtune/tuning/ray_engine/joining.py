"""Joining a cluster that someone else started, by Ray's public API and commands."""

import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import psutil
import ray

from fairtune.core.errors import SettingError, cause, quoted
from fairtune.tuning.ray_engine.keeper import folder_for_sockets, kept
from fairtune.tuning.ray_engine.session import ray_session
from fairtune.tuning.ray_engine.versions import check_versions, has_tokens, mismatch_in
from fairtune.tuning.scheduling.capacity import Amount, Capacity

_CONNECT_SECONDS = 5
# The `ray` command of this Python, which needn't be on the PATH.
_RAY = [sys.executable, "-Pm", "ray.scripts.scripts"]
_IDLE_NODE = [
    "--num-cpus=0",
    "--num-gpus=0",
    "--include-log-monitor=false",
    # Any free ports, so that the node can stand beside another cluster's.
    "--dashboard-agent-listen-port=0",
    "--min-worker-port=0",
    "--max-worker-port=0",
]


@contextmanager
def joined(address: str | None) -> Iterator[Capacity]:
    """Connect to the cluster at `address`, unless the program has called `ray.init` itself."""
    with ExitStack() as stack:
        if address is not None and not ray.is_initialized():
            try:
                if address != "auto":
                    stack.enter_context(_node_here(address))
                code = {"py_modules": [str(Path(__file__).parents[2])], "excludes": ["bundled"]}
                stack.enter_context(ray_session(address, runtime_env=code))
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                problem = _described(error)
                raise SettingError(
                    "--address", f"can't join {quoted(address)}: {problem}"
                ) from None
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        name = f"the Ray cluster at {ray.get_runtime_context().gcs_address}"
        yield Capacity(name, tuple(map(Amount.of, nodes)))


def _described(error: Exception) -> str:
    problem = str(error) if isinstance(error, ChildProcessError) else cause(error)
    if isinstance(error, ChildProcessError) and not has_tokens():
        return (
            f"{problem}. If the cluster asks for a token, this Ray is too old; install the "
            "release that `ray --version` shows on the head: pip install 'ray[tune]==RELEASE'"
        )
    return mismatch_in(str(error)) or problem


@contextmanager
def _node_here(address: str) -> Iterator[None]:
    """Start a node that takes no work, unless this machine has one. A driver talks through it."""
    target = urlsplit(f"//{address}")
    if "://" in address or not (target.hostname and target.port):
        raise ValueError(
            "expected the head's HOST:PORT, auto or local, here or in RAY_ADDRESS. "
            "For a job server, use `ray job submit`"
        )
    # Ray itself retries a dead address for minutes.
    with socket.create_connection((target.hostname, target.port), _CONNECT_SECONDS) as knock:
        own_ip, head_ip = knock.getsockname()[0], knock.getpeername()[0]
    check_versions(address)
    if _has_node_of(head_ip, target.port):
        yield
        return
    # In Ray's usual folder, the node would leave a file that captures later `ray.init()` calls.
    parent = folder_for_sockets()
    with TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True) as folder:
        place = [f"--address={address}", f"--node-ip-address={own_ip}", f"--temp-dir={folder}"]
        with kept([*_RAY, "start", *place, *_IDLE_NODE], {"RAY_USAGE_STATS_ENABLED": "0"}) as wait:
            wait()
            yield


def _has_node_of(head_ip: str, port: int) -> bool:
    """Whether a node of this head runs on this machine. Ray, too, looks through the processes."""
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            for word in process.cmdline() if process.info["name"] == "raylet" else ():
                flag, _, value = word.partition("=")
                if flag == "--gcs-address" and _is_head(value, head_ip, port):
                    return True
    return False


def _is_head(address: str, head_ip: str, port: int) -> bool:
    """Whether `address` leads to the head. One on this machine has several addresses."""
    other = urlsplit(f"//{address}")
    if other.port != port:
        return False
    ips = {found[4][0] for found in socket.getaddrinfo(other.hostname, port)}
    own = {each.address for card in psutil.net_if_addrs().values() for each in card}
    return head_ip in ips or (head_ip in own and not ips.isdisjoint(own))
