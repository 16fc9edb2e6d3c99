"""Moved."""

# BRIDGE
from fairtune.trainers.fmil.settings import FMIL

__all__ = ["FMIL"]
