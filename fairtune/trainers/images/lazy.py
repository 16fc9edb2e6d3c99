"""PyTorch, and the modules that need it, imported at their first use.

A built-in method's file takes them from here, so that its settings can be read without PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "augment",
    "bias",
    "building",
    "colour",
    "concepts",
    "ensemble",
    "functional",
    "local_network",
    "pairs",
    "sparse_head",
    "torch",
]


class _LazyModule:
    # Not `importlib.util.LazyLoader`, which would put a half-loaded PyTorch in `sys.modules`.
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import torch
    from torch.nn import functional

    from fairtune.trainers.images import (
        augment,
        bias,
        building,
        colour,
        concepts,
        ensemble,
        local_network,
        pairs,
        sparse_head,
    )
else:
    torch = _LazyModule("torch")
    functional = _LazyModule("torch.nn.functional")
    augment = _LazyModule(f"{__package__}.augment")
    bias = _LazyModule(f"{__package__}.bias")
    building = _LazyModule(f"{__package__}.building")
    concepts = _LazyModule(f"{__package__}.concepts")
    ensemble = _LazyModule(f"{__package__}.ensemble")
    colour = _LazyModule(f"{__package__}.colour")
    local_network = _LazyModule(f"{__package__}.local_network")
    pairs = _LazyModule(f"{__package__}.pairs")
    sparse_head = _LazyModule(f"{__package__}.sparse_head")
