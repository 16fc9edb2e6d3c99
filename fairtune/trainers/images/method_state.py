"""A method's attributes as one part of a checkpoint, so that it needn't save them itself."""

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairtune.core.errors import FairtuneError
from fairtune.trainers.images.progress import State

_SEQUENCES = {each.__name__: each for each in (list, tuple, set, deque)}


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
