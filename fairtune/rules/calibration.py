"""Moved."""

# BRIDGE
from fairtune.model.rule import Calibration, sigmoid

__all__ = ["Calibration", "sigmoid"]
