# BRIDGE: import these from fairtune.spec.forms, and delete this file.
from fairtune.spec.forms import parse_duration

__all__ = ["parse_duration"]
