"""What `mlflow.pyfunc.load_model` and `mlflow models serve` call.

The loader in every exported model imports `Served` from here, so neither name may change.
"""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from fairtune.core.errors import InputError
from fairtune.core.spelling import spelling
from fairtune.model.model_file import ModelFile
from fairtune.model.table_model import TableModel

# A request has no setting for the decimal mark.
_ADVICE = {"data.decimal": "the cell itself, by sending a number and not text"}


class Served:
    """The model in the file at `path`, as MLflow calls one."""

    def __init__(self, path: str) -> None:
        file = ModelFile.read(Path(path))
        self._predict: Callable[..., pd.DataFrame]
        if file.takes_images:
            from fairtune.model.image_model import ImageModel

            self._predict = ImageModel(file).predict_frame
        else:
            warn = logging.getLogger("fairtune").warning
            self._predict = partial(TableModel(file).predict_frame, notify=warn)

    def predict(
        self, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        """Predict for each row. MLflow passes on only those `params` that the signature lists."""
        try:
            with spelling(is_python=True, options=_ADVICE):
                return self._predict(model_input, **(params or {}))
        except InputError as error:
            # The server passes on the message of this kind alone.
            raise MlflowException.invalid_parameter_value(str(error)) from None
