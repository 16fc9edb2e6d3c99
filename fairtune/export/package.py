"""Writing an MLflow model's folder, with the code that it needs to run anywhere."""

import os
import shutil
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

from fairtune.export.model_file import ModelFile
from fairtune.export.table_model import TableModel
from fairtune.tracking import import_mlflow

_PACKAGE = Path(__file__).parents[1]
_LOADER = Path(__file__).with_name("fairtune_model.py")
_FOR_ANY = ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "safetensors")
_FOR_TABLES = ("clevercsv", "python-calamine")
_FOR_IMAGES = (*_FOR_TABLES, "pillow", "platformdirs", "timm", "torch", "torchvision")


def save_mlflow_model(
    folder: Path, weights: Path, model: ModelFile, metadata: Mapping[str, Any]
) -> None:
    """The folder's parent serves as scratch space."""
    import_mlflow()
    import mlflow.pyfunc

    fallback = folder.with_name("fallback")
    for source in _PACKAGE.rglob("*.py"):
        copy = fallback / source.relative_to(_PACKAGE.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    libraries = (*_FOR_ANY, *(_FOR_IMAGES if model.takes_images else _FOR_TABLES))
    # Left on, MLflow adds the lock file of whatever project the command was run in.
    with patch.dict(os.environ, MLFLOW_UV_AUTO_DETECT="false"), warnings.catch_warnings():
        # An example would be a row of someone's data.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=_LOADER.stem,
            data_path=str(weights),
            code_paths=[str(_LOADER), str(fallback)],
            # No index serves a local version, such as torch's `+cpu`, under its plain name.
            pip_requirements=[f"{each}=={version(each).partition('+')[0]}" for each in libraries],
            signature=_signature(model),
            metadata=dict(metadata),
        )


def _signature(model: ModelFile) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    if model.takes_images:
        inputs = [ColSpec("binary", "image")]
    else:
        # Declared a double, a column would be refused for holding integers, or `yes`, or `$1,200`.
        inputs = [ColSpec(AnyType(), name) for name in TableModel(model).inputs]
    outputs = [ColSpec("string", "prediction"), ColSpec("double", "score")]
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))
