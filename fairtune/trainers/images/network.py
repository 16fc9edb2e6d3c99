"""Moved."""

# BRIDGE
from fairtune.model.images.networks import weights_of

__all__ = ["weights_of"]
