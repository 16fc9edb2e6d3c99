"""Writing an MLflow model's folder, with the code that it needs to run anywhere."""

import shutil
import warnings
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from fairtune.core.environment import environment
from fairtune.core.errors import InputError, quoted
from fairtune.model.model_file import ModelFile
from fairtune.model.output import OUTPUT_TYPES
from fairtune.model.table_model import TableModel
from fairtune.tracking import import_mlflow

_PACKAGE = Path(__file__).parents[1]
_LOADER = _PACKAGE / "model" / "fairtune_model.py"
_FOR_ANY = ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "safetensors")
_FOR_TABLES = ("clevercsv", "python-calamine")
_FOR_IMAGES = (*_FOR_TABLES, "pillow", "platformdirs")


def save_mlflow_model(
    folder: Path, weights: Path, model: ModelFile, metadata: Mapping[str, Any]
) -> None:
    """Write the model into `folder`, whose parent serves as scratch space."""
    import_mlflow()
    import mlflow.pyfunc

    fallback = folder.with_name("fallback")
    for source in _PACKAGE.rglob("*.py"):
        copy = fallback / source.relative_to(_PACKAGE.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    # Left on, MLflow adds the lock file of whatever project the command was run in.
    with environment({"MLFLOW_UV_AUTO_DETECT": "false"}), warnings.catch_warnings():
        # An example would be a row of someone's data.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=_LOADER.stem,
            data_path=str(weights),
            code_paths=[str(_LOADER), str(fallback)],
            pip_requirements=_requirements(model),
            signature=_signature(model),
            metadata=dict(metadata),
        )


def _requirements(model: ModelFile) -> list[str]:
    for_input = _FOR_IMAGES if model.takes_images else _FOR_TABLES
    libraries = dict.fromkeys([*_FOR_ANY, *for_input, *model.requirements])
    try:
        # No index serves a local version, such as torch's `+cpu`, under its plain name.
        return [f"{each}=={version(each).partition('+')[0]}" for each in libraries]
    except PackageNotFoundError as error:
        raise InputError(
            f"the trainer {model.trainer.name} lists {quoted(error.name)} in `requirements`, and "
            "no package of that name is installed; list names alone, as pip knows them"
        ) from None


def _signature(model: ModelFile) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

    outputs = Schema([ColSpec(kind, name) for name, kind in OUTPUT_TYPES.items()])
    if model.takes_images:
        return ModelSignature(Schema([ColSpec("binary", "image")]), outputs)
    # Declared a double, a column would be refused for holding integers, or `yes`, or `$1,200`.
    inputs = Schema([ColSpec(AnyType(), name) for name in TableModel(model).inputs])
    return ModelSignature(inputs, outputs, ParamSchema([ParamSpec("reasons", "long", 0)]))
