"""The module that an exported model names as its loader. Each model holds a copy."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class _InAnyModel:
    """Finds a module of fairtune's that an earlier model's copy lacks in a later model's."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        *packages, _ = name.split(".")
        if packages[:1] != ["fairtune"]:
            return None
        return PathFinder.find_spec(name, [str(Path(entry, *packages)) for entry in sys.path])


def _load_pyfunc(path: str) -> object:
    # Not from `__file__`: Python imports this module once, for all the models of a process.
    carried = str(Path(path).absolute().parents[1] / "code" / "fallback")
    # Both come last, so that an installed fairtune is preferred to a model's part of one.
    if carried not in sys.path:
        sys.path.append(carried)
    if _InAnyModel not in sys.meta_path:
        sys.meta_path.append(_InAnyModel)
    from fairtune.export.pyfunc import Served

    return Served(path)
