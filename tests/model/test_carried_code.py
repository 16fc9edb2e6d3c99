"""An export carries the code that its model needs, and works where fairtune isn't installed."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

import fairtune
from fairtune.data.sources import BUNDLED
from fairtune.export.package import save_mlflow_model
from fairtune.model.model_file import ModelFile
from tests.helpers import sweep_in_this_process, write_sweep
from tests.tables import people, table_data
from tests.test_released import FIXTURES, triangles

# Each sequence of models is loaded in a fork, so that the libraries are imported only once.
WITHOUT_FAIRTUNE = """
import importlib.util, json, os, sys
import mlflow.pyfunc, pandas as pd, sklearn.linear_model

assert getattr(importlib.util.find_spec("fairtune"), "origin", None) is None
for names in sys.argv[1:]:
    if os.fork():
        assert os.wait()[1] == 0, names
        continue
    for name in names.split(","):
        said = mlflow.pyfunc.load_model(name).predict(pd.read_parquet(f"{name}.parquet"))
        said.to_parquet(f"said-{name}-of-{names}")
    with open(f"modules-{names}", "w") as file:
        json.dump(list(sys.modules), file)
    os._exit(0)
"""
KEPT = """
import fairtune as ft
from fairtune import Predictions
from sklearn.linear_model import LogisticRegression


class Model:
    def __init__(self, run: ft.Run):
        self.split = run.data["val"]
        self.inner = LogisticRegression().fit(run.data["train"].x, run.data["train"].y)

    def predict_proba(self, x):
        return self.inner.predict_proba(x)


def train(run):
    run.keep(model := Model(run))
    return {name: Predictions(score=model.predict_proba(run.data[name].x)) for name in run.data}


def best(results: ft.Results): ...
"""
OF_TABLES = ["trees", "fmil", "estimator"]
KINDS = [*OF_TABLES, "kept", "record", "images"]
TRAINING = (
    "metrics",
    "data/dataset",
    "trainers",
    "rules",
    "spec",
    "store",
    "tuning",
    "selection",
    "views",
    "tracking",
    "api",
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An export of each kind of model with its input, and what they said without fairtune."""
    folder = tmp_path_factory.mktemp("carried")
    people(200).to_csv(folder / "people.csv", index=False)
    (folder / "kept.py").write_text(KEPT)
    trainers = {"estimator": "sklearn.linear_model:LogisticRegression", "kept": "kept.py:train"}
    studies = {name: {"trainer": trainer} for name, trainer in trainers.items()}
    sweep = write_sweep(folder, data=table_data(folder / "people.csv"), studies=studies)
    found = sweep_in_this_process(sweep, mlflow=False, results=folder / "results")
    stored = {
        row.study: (
            found.path / f"models/{row.run_id}.safetensors",
            pd.read_csv(folder / "people.csv"),
        )
        for row in found.runs.itertuples()
    }
    weights = "data/model.safetensors"
    stored |= {
        "trees": (
            FIXTURES / "released-2/model" / weights,
            pd.read_csv(FIXTURES / "released-2/people.csv"),
        ),
        "fmil": (
            FIXTURES / "exported-1/table" / weights,
            pd.read_parquet(BUNDLED / "adult.parquet"),
        ),
        "images": (FIXTURES / "exported-1/digits" / weights, triangles()),
        "record": (
            FIXTURES / "format-2/results/second/models/45e13ea5195c3f38.safetensors",
            pd.read_csv(FIXTURES / "format-2/people.csv"),
        ),
    }
    for name, (path, inputs) in stored.items():
        (scratch := folder / f"scratch-{name}").mkdir()
        save_mlflow_model(scratch / "model", ModelFile.read(path), {"run_id": name})
        (scratch / "model").rename(folder / name)
        inputs[:50].to_parquet(folder / f"{name}.parquet")
    # Without `site`, Python doesn't follow the link to an editable install.
    sequences = [*KINDS[:-1], "fmil,images,trees"]
    shown = subprocess.run(
        [sys.executable, "-SB", "-c", WITHOUT_FAIRTUNE, *sequences],
        env=os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert shown.returncode == 0, shown.stderr
    return folder


@pytest.mark.parametrize(
    ("name", "sequence"),
    [
        *zip(KINDS[:-1], KINDS, strict=False),
        ("images", "fmil,images,trees"),
        ("trees", "fmil,images,trees"),
    ],
)
def test_it_predicts_alone_or_after_another_kind_as_fairtune_does(folder, name, sequence):
    expected = fairtune.predict(folder / name, pd.read_parquet(folder / f"{name}.parquet"))
    said = pd.read_parquet(folder / f"said-{name}-of-{sequence}")
    pd.testing.assert_frame_equal(said, expected, check_dtype=False, atol=1e-6)


def carried(model):
    root = model / "code/fallback/fairtune"
    return [file.relative_to(root).as_posix() for file in root.rglob("*.py")]


@pytest.mark.parametrize("name", [*OF_TABLES, "images"])
def test_it_carries_no_code_that_trains(folder, name):
    assert [file for file in carried(folder / name) if file.startswith(TRAINING)] == []


@pytest.mark.parametrize("name", OF_TABLES)
def test_a_model_of_a_table_has_nothing_of_images(folder, name):
    assert [file for file in carried(folder / name) if file.startswith("model/image")] == []
    assert "torch" not in json.loads((folder / f"modules-{name}").read_text())


def test_mlflow_reads_every_description(folder):
    from mlflow.models import Model
    from mlflow.pyfunc import get_model_dependencies
    from mlflow.utils.environment import _PythonEnv

    model = Model.load(folder / "trees")
    assert model.metadata == {"run_id": "trees"}
    assert model.signature.inputs.input_names() == ["age", "hours", "income", "job"]
    assert model.signature.outputs.input_names() == ["prediction", "score", "predicted_label"]
    requirements = Path(get_model_dependencies(str(folder / "trees"))).read_text().split()
    conda = Path(get_model_dependencies(str(folder / "trees"), "conda")).read_text()
    assert any(each.startswith("lightgbm==") for each in requirements)
    assert all(each in conda for each in requirements)
    python = _PythonEnv.from_yaml(folder / "trees/python_env.yaml")
    assert python.dependencies == ["-r requirements.txt"]
