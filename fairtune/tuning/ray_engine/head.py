"""Noticing that Ray's head has died, before Ray ends this process over it without a way out."""

import os
import socket
import time
from urllib.parse import urlsplit

import ray

from fairtune.core.errors import FairtuneError

_SECONDS_TO_ANSWER = 2
# Of the time that Ray waits for a head to come back, which a fault-tolerant one may.
_SHARE_OF_RAYS_PATIENCE = 0.6


class Head:
    """The head of the cluster that this process is connected to."""

    def __init__(self, address: str, is_private: bool) -> None:
        self._address, self._is_private = address, is_private
        parts = urlsplit(f"//{address}")
        self._target = parts.hostname, parts.port or 0
        rays_patience = float(os.environ.get("RAY_gcs_rpc_server_reconnect_timeout_s", 60))  # noqa: SIM112
        self._patience = _SHARE_OF_RAYS_PATIENCE * rays_patience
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
            if is_dead or now - self._silent_since > self._patience:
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
