"""Bridge."""

from fairtune.metrics.catalog import is_standard as is_always_built_in  # BRIDGE

__all__ = ["is_always_built_in"]
