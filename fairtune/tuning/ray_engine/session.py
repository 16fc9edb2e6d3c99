"""This process's connection to Ray, and noticing that its head has died before Ray does.

Ray itself would end the process over a dead head, and name no way out.
"""

import logging
import os
import signal
import socket
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import ray

from fairtune.core.errors import FairtuneError
from fairtune.tuning.signals import keeping_sigterm_handler

_SECONDS_TO_ANSWER = 2
# Of the time that Ray waits for a head to come back, which a fault-tolerant one may.
_SHARE_OF_RAYS_TIMEOUT = 0.6


@contextmanager
def ray_session(address: str, **options: Any) -> Iterator[None]:
    """Connect to Ray for the block, with Ray's logs and warnings off."""
    with _quiet():
        try:
            with keeping_sigterm_handler():
                _connect(address, options)
            yield
        finally:
            with keeping_sigterm_handler():
                ray.shutdown()


def _connect(address: str, options: dict[str, Any]) -> None:
    try:
        ray.init(address, log_to_driver=False, configure_logging=False, **options)
    except SystemExit as ending:
        # From the handler of SIGTERM that `ray.init` has just put in place.
        if ending.code == signal.SIGTERM:
            raise KeyboardInterrupt from None
        raise


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("ray")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        yield


class Head:
    """The head of the cluster that this process is connected to."""

    def __init__(self, address: str, is_private: bool) -> None:
        self._address, self._is_private = address, is_private
        parts = urlsplit(f"//{address}")
        self._target = parts.hostname, parts.port or 0
        rays_timeout = float(os.environ.get("RAY_gcs_rpc_server_reconnect_timeout_s", 60))  # noqa: SIM112
        self._timeout = _SHARE_OF_RAYS_TIMEOUT * rays_timeout
        self._silent_since: float | None = None

    @classmethod
    def of_this_process(cls, is_private: bool) -> "Head | None":
        """None if the process isn't connected to Ray."""
        return (
            cls(ray.get_runtime_context().gcs_address, is_private) if ray.is_initialized() else None
        )

    def answers(self) -> bool:
        """Whether it takes connections now. Raises `FairtuneError` once it is gone for good."""
        now = time.monotonic()
        try:
            socket.create_connection(self._target, _SECONDS_TO_ANSWER).close()
        except OSError as error:
            self._silent_since = self._silent_since or now
            # Nothing starts a private one again.
            is_dead = self._is_private and isinstance(error, ConnectionRefusedError)
            if is_dead or now - self._silent_since > self._timeout:
                raise FairtuneError(self._way_out()) from None
            return False
        self._silent_since = None
        return True

    def _way_out(self) -> str:
        if self._is_private:
            return (
                "the embedded Ray has died, perhaps for lack of memory. Finished runs are kept; "
                "run the same command to resume"
            )
        return (
            f"Ray's head at {self._address} no longer answers. Finished runs are kept; start it "
            "again with `ray start --head`, join its workers to it, and run the same command to "
            "resume"
        )
