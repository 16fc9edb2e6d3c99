# BRIDGE: import these from fairtune.spec.yaml_files, and delete this file.
from fairtune.spec.yaml_files import available

__all__ = ["available"]
