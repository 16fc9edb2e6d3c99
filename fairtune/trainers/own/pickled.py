"""A user's model as a pickle, and calling it. Only a pickle that needs PyTorch imports it."""

import copy
import io
import pickle
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import InputError, cause
from fairtune.core.plugins.code import Code
from fairtune.core.plugins.importing import importable

# `importable` edits `sys.modules`, and a server predicts on several threads.
_IMPORT_LOCK = threading.RLock()


def pickled(model: Any) -> Array:
    """A model's compressed pickle. A PyTorch module's is of a copy on the CPU, in eval mode."""
    if _is_torch_module(model):
        model = copy.deepcopy(model).cpu().eval()
    # A forest's pickle shrinks severalfold, at the quickest level already.
    return np.frombuffer(zlib.compress(cloudpickle.dumps(model), level=1), np.uint8)


class PickledModel:
    """A model loaded from its pickle, whose classes may come from the user's `code`."""

    def __init__(self, stored: Array, code: Code | None) -> None:
        self._code = code
        unpickler = _Unpickler(zlib.decompress(stored.tobytes()))
        try:
            with self._own_modules():
                self._model = unpickler.load()
        except Exception as error:
            raise InputError(f"loading the model's pickle raised {cause(error)}") from error
        self.modules = unpickler.modules
        """The modules that the pickle names."""
        # cloudpickle is named by a lambda or a local class, which may use any of the user's code.
        own = {"cloudpickle.cloudpickle", *(each.name for each in code.modules)} if code else set()
        self.runs_own_code = not self.modules.isdisjoint(own)
        if not self.runs_own_code:
            self._code = None

    @property
    def is_estimator(self) -> bool:
        """Whether it is called through `predict_proba`."""
        return hasattr(self._model, "predict_proba")

    @property
    def takes_tensors(self) -> bool:
        """Whether it is called as a PyTorch module."""
        return _is_torch_module(self._model) and not self.is_estimator

    @property
    def known_classes(self) -> Any:
        """The classes that an estimator has a column for, if it says."""
        return getattr(self._model, "classes_", None)

    def __call__(self, x: Array) -> Array:
        with self._own_modules():
            if self.takes_tensors:
                torch = sys.modules["torch"]
                with torch.no_grad():
                    output = self._model(torch.from_numpy(x))
            else:
                output = (self._model.predict_proba if self.is_estimator else self._model)(x)
        return np.asarray(output.detach().double() if hasattr(output, "detach") else output, float)

    @contextmanager
    def _own_modules(self) -> Iterator[None]:
        with _IMPORT_LOCK, importable(*filter(None, [self._code])):
            yield


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content))
        self.modules: set[str] = set()

    def find_class(self, module: str, name: str) -> Any:
        self.modules.add(module)
        return super().find_class(module, name)


def _is_torch_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)
