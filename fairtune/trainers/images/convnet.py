"""Moved."""

# BRIDGE
from fairtune.model.images.networks import ConvNet

__all__ = ["ConvNet"]
