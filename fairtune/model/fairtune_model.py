"""The module that an exported model names as its loader. Each model holds a copy."""

import sys
from pathlib import Path


def _load_pyfunc(path: str) -> object:
    # Last on the path: the model's copy of fairtune lacks the data, and mustn't hide a whole one.
    if (fallback := str(Path(__file__).with_name("fallback"))) not in sys.path:
        sys.path.append(fallback)
    from fairtune.export.pyfunc import Served

    return Served(path)
