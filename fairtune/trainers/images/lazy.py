"""PyTorch, and the modules that need it, imported at their first use.

A built-in method's file takes them from here, so that its settings can be read without PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["bias", "building", "functional", "torch"]


class _LazyModule:
    # Not `importlib.util.LazyLoader`, which would put a half-loaded PyTorch in `sys.modules`.
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import torch
    from torch.nn import functional

    from fairtune.trainers.images import bias, building
else:
    torch = _LazyModule("torch")
    functional = _LazyModule("torch.nn.functional")
    bias = _LazyModule("fairtune.trainers.images.bias")
    building = _LazyModule("fairtune.trainers.images.building")
