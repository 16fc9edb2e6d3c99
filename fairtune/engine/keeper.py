"""The parent of a sweep's own Ray processes: `python -m fairtune.engine.keeper SETTINGS`.

It prints Ray's address, and kills all below it when its standard input ends. The kernel closes
that pipe however the driver dies, so nothing outlives a driver, not even what a trainer started.
"""

import ctypes
import json
import os
import sys
import threading
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    # Orphans then pass to this process instead of to init, however they have detached themselves.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    watcher = threading.Thread(target=_end_with_the_driver)
    watcher.start()
    try:
        # Held, since Ray ends a node's processes when the node is collected.
        node = _started_node(**json.loads(sys.argv[1]))
        answer = {"address": node.gcs_address}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    with suppress(BrokenPipeError):
        print(f"\n{json.dumps(answer)}", flush=True)
    watcher.join()


def _started_node(
    cpus: int, gpus: int, modules: list[str], head: str | None, own_ip: str | None
) -> Any:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    early_workers = {"enable_worker_prestart": True, "preload_python_modules": modules}
    parameters: Any = RayParams
    settings = parameters(
        gcs_address=head,
        node_ip_address=own_ip,
        num_cpus=cpus,
        num_gpus=gpus,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config=None if head else early_workers,
    )
    with (
        # With the dashboard off, this server does nothing but usage reports, and it asks the cloud
        # metadata addresses where it runs even when those are off. Ray has no switch for it.
        patch.object(Node, "start_api_server"),
        # Told that the dashboard's libraries are missing, Ray's agent doesn't load them.
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        return Node(settings, head=head is None, shutdown_at_exit=False)


def _end_with_the_driver() -> None:
    sys.stdin.buffer.read()
    while below := psutil.Process().children(recursive=True):
        for process in below:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(below, timeout=0.05)
    os._exit(0)


if __name__ == "__main__":
    main()
