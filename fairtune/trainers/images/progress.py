"""All that training needs in order to go on after a break, kept in the job's checkpoint."""

import io
from collections.abc import Collection, Mapping
from typing import Any, Protocol

import torch

from fairtune.trainers.protocol import Checkpoint

State = dict[str, Any]


class Stateful(Protocol):
    """Anything that saves and restores its state as a PyTorch module does."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: State, /) -> object: ...


class Progress:
    """The named parts of a run's state, which are saved and restored together."""

    def __init__(self, checkpoint: Checkpoint, start: Checkpoint | None = None) -> None:
        """Without a checkpoint of its own, a run goes on from the `start` that it shares."""
        self._checkpoint, self._start = checkpoint, start or Checkpoint()
        self._parts: dict[str, Stateful] = {}
        saved = checkpoint.load() or self._start.load()
        # Each part moves its own state to its device, which may not be the one that saved it.
        self._saved: State = (
            torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True) if saved else {}
        )

    def keep(self, name: str, part: Stateful) -> None:
        """Set the part to its saved state, if it has one, and save it from now on."""
        if name in self._saved:
            part.load_state_dict(self._saved.pop(name))
        self._parts[name] = part

    def has_saved(self, name: str) -> bool:
        """Whether the checkpoint holds a state that `keep` would give to this part."""
        return name in self._saved

    def offer(self) -> None:
        """Save every part, if a checkpoint is due."""
        self._checkpoint.offer(self._as_bytes)

    def offer_start(self, without: Collection[str]) -> None:
        """Save the other parts for the runs that differ from this one only in what follows."""
        self._start.offer(lambda: self._as_bytes(without))

    def _as_bytes(self, without: Collection[str] = ()) -> bytes:
        states = {k: part.state_dict() for k, part in self._parts.items() if k not in without}
        torch.save(self._saved | states, file := io.BytesIO())
        return file.getvalue()


class GlobalRandomState:
    """PyTorch's global generators, which a method's dropout or `torch.rand` draws from."""

    def __init__(self, device: str) -> None:
        self._on_gpu = device == "cuda"

    def state_dict(self) -> State:
        of_gpu = {"cuda": torch.cuda.get_rng_state()} if self._on_gpu else {}
        return {"cpu": torch.get_rng_state(), **of_gpu}

    def load_state_dict(self, state: State) -> None:
        torch.set_rng_state(state["cpu"])
        if self._on_gpu and "cuda" in state:
            torch.cuda.set_rng_state(state["cuda"])
