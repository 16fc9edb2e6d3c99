"""An image run's checkpoint: its networks, its optimizers and its method's own attributes."""

import io
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from fairtune.core.errors import FairtuneError
from fairtune.trainers.protocol import Checkpoint

State = dict[str, Any]
_SEQUENCES = {each.__name__: each for each in (list, tuple, set, deque)}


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


class _UnsavableError(Exception):
    pass


class MethodState:
    """Saves tensors, arrays, plain values, whatever has a `state_dict`, and collections of them.

    Any other attribute, such as a function, stays as `setup` made it.
    """

    def __init__(self, method: object, device: str) -> None:
        self._attributes, self._device = vars(method), device

    def state_dict(self) -> State:
        state = {}
        for name, value in self._attributes.items():
            with suppress(_UnsavableError):
                state[name] = _saved(value)
        return state

    def load_state_dict(self, state: State) -> None:
        for name, saved in state.items():
            self._attributes[name] = self._restored(saved, self._attributes.get(name), name)

    def _restored(self, saved: Any, now: Any, name: str) -> Any:
        """The saved value. What an optimizer may refer to is changed in place."""
        match saved:
            case Tensor() if isinstance(now, Tensor) and now.requires_grad:
                now.data.copy_(saved)
                return now
            case Tensor():
                return saved.to(now.device if isinstance(now, Tensor) else self._device)
            case ("array", tensor):
                return tensor.numpy()
            case ("generator", state):
                return (now or torch.Generator()).set_state(state)
            case ("state", state):
                if now is None:
                    raise FairtuneError(f"to resume from a checkpoint, build `{name}` in `setup`")
                now.load_state_dict(state)
                return now
            case ("dict", items):
                held = now if isinstance(now, dict) else {}
                items = {key: self._restored(each, held.get(key), name) for key, each in items}
                held.clear()
                dict.update(held, items)
                return held
            case (kind, items):
                olds = iter(now if isinstance(now, list | tuple) else ())
                values = [self._restored(each, next(olds, None), name) for each in items]
                return deque(values, now.maxlen) if type(now) is deque else _SEQUENCES[kind](values)
        return saved


def _saved(value: Any) -> Any:
    """The value in a form that `torch.load` reads without running code."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Tensor):
        return value.detach()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return "array", torch.from_numpy(value.copy())
    if isinstance(value, torch.Generator):
        return "generator", value.get_state()
    if hasattr(value, "load_state_dict"):
        return "state", value.state_dict()
    if isinstance(value, dict):
        return "dict", [(_key(key), _saved(each)) for key, each in value.items()]
    if type(value) in _SEQUENCES.values():
        return type(value).__name__, list(map(_saved, value))
    raise _UnsavableError


def _key(key: Any) -> Any:
    return tuple(map(_key, key)) if isinstance(key, tuple) else _saved(key)
