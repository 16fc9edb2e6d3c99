"""What the release of format 1 gave, and every later one must: run ids, and models' predictions.

The models in fixtures/exported-1 are as that release exported them, but for their copy of its
source, which is used only where fairtune isn't installed. `predicted.csv` is what they said then.
"""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fairtune
from fairtune.data.sources import BUNDLED
from fairtune.spec.runs import RunSpec
from tests.helpers import only_study

TABLE = {"name": "table", "path": "t.csv", "sensitive": "sex", "label": "y"}
FUNCTION = {"trainer": "mine.py:train"}
RUN_IDS = {
    "358504fdb4e1a84a": {},
    "499262744c08607b": {"params": {"constraint": "eo", "lambda": 0.8}},
    "a6ce8bea362dfa89": {"params": {"method": "freg"}, "data": TABLE},
    "1a6ee377dc3cf056": {"data": TABLE | {"bag": "h"}},
    "0cf8396ba7c9a78a": FUNCTION | {"data": TABLE},
    "e2922f2f3c89f67d": FUNCTION | {"data": "adult", "params": {"sizes": [1, 2], "C": 0.5}},
    "62014240d406ce50": FUNCTION | {"data": None},
}


@pytest.mark.parametrize("run_id", RUN_IDS)
def test_a_run_keeps_its_id(tmp_path, run_id):
    (tmp_path / "mine.py").write_text("def train(run): ...\n")
    (tmp_path / "t.csv").write_text("x,sex,y,h\n1,f,0,a\n2,m,1,b\n")
    assert RunSpec.of(only_study(tmp_path, **RUN_IDS[run_id]), {}, 1).id == run_id


def people():
    return pd.read_parquet(BUNDLED / "adult.parquet").iloc[:200]


def triangles():
    files = []
    for colour in np.random.default_rng(0).integers(0, 256, (20, 3), np.uint8):
        pixels = np.tril(np.ones((28, 28), np.uint8))[..., None] * colour
        Image.fromarray(pixels).save(file := io.BytesIO(), "png")
        files.append(file.getvalue())
    return pd.DataFrame({"image": files})


@pytest.mark.parametrize(("name", "inputs"), [("table", people), ("digits", triangles)])
def test_an_exported_model_predicts_as_it_did(tmp_path, monkeypatch, name, inputs):
    import mlflow.pyfunc

    monkeypatch.setattr(sys, "path", list(sys.path))
    model = shutil.copytree(Path(__file__).parent / "fixtures/exported-1" / name, tmp_path / name)
    then = pd.read_csv(model / "predicted.csv", dtype={"prediction": str})
    served = mlflow.pyfunc.load_model(str(model))
    for now in (fairtune.predict(model, inputs()), served.predict(inputs())):
        assert now["prediction"].tolist() == then["prediction"].tolist()
        np.testing.assert_allclose(now["score"], then["score"], atol=1e-5)
