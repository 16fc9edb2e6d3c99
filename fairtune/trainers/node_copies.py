"""A node's copies of the driver's files of weights, which lie in its image cache."""

import hashlib
from pathlib import Path, PurePath

from fairtune.data.images.digests import cache_folder


def copy_path(name: str) -> Path:
    """Where this node keeps the file that `TrainerSettings.files_for_nodes` calls so."""
    # The ending tells how to read the file.
    ending = PurePath(name.rpartition("#")[0] or name).suffix
    return cache_folder() / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.weights{ending}"
