"""PyTorch, imported at its first use, so that reading a method's settings stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["functional", "torch"]


class _LazyModule:
    # Not `importlib.util.LazyLoader`, which would put a half-loaded PyTorch in `sys.modules`.
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import torch
    from torch.nn import functional
else:
    torch, functional = _LazyModule("torch"), _LazyModule("torch.nn.functional")
