"""`sweep --dry-run`'s settings, and what the commands say of a stored sweep of images."""

import re
from types import SimpleNamespace

import pytest

from fairtune.explain.gradcam import grad_cam_grid
from fairtune.store.folder import SweepFolder
from tests.helpers import sweep_in_this_process, write_sweep
from tests.image_trees import PETS, pets

ORACLE = """import fairtune
def train(run):
    return {name: fairtune.Predictions(predicted=run.data[name].y) for name in ("val", "test")}
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pets")
    (folder / "own.py").write_text(ORACLE)
    (folder / "gone.py").write_text("import fairtune\nclass Gone(fairtune.ImageMethod): ...\n")
    data = PETS | {"path": str(pets(folder)[0]), "bias": "place"}
    vanilla = {"trainer": "images", "params": {"method": "vanilla", "epochs": 1}}
    studies = {
        "own": {"trainer": "own.py:train"},
        "unkept": vanilla | {"keep_models": "none", "seeds": [1]},
        "gone": vanilla | {"params": {"method": "gone.py:Gone", "epochs": 1}},
        "kept": vanilla,
        "elsewhere": vanilla | {"data": {"seed": 1}},
        "diverged": vanilla | {"params": vanilla["params"] | {"lr": 1e30}},
    }
    keys = {"trainer": "images", "data": data, "objectives": ["unbiased_accuracy", "rd"]}
    path = write_sweep(folder, **keys, studies=studies)
    found = sweep_in_this_process(path, mlflow=False, results=folder / "results")
    (folder / "gone.py").unlink()
    return SimpleNamespace(found=found, data=data, at=["--results", folder / "results"])


def test_gradcam_skips_the_studies_that_it_cant_draw(swept):
    folder = SweepFolder(swept.found.path)
    grid = grad_cam_grid(folder, run_ids=[], studies=[], where={}, images=2, layer=None)
    assert [maps.title for maps in grid.runs] == ["kept\nseed 0"]
    skipped = {each.facts["study"]: each.facts["reason"] for each in grid.findings}
    assert skipped.keys() == {"own", "unkept", "gone", "elsewhere", "diverged"}
    assert "keep_models: none" in skipped["unkept"]
    assert "gone.py:Gone can't be read" in skipped["gone"]


def test_gradcam_fails_if_no_study_is_left_or_a_named_run_cant_be_drawn(swept, cli):
    none = cli("gradcam", "--study", "own", "--study", "unkept", *swept.at)
    assert (none.status, "no image network" in none.err, "weren't kept" in none.err) == (2, 1, 1)
    ids = swept.found.runs.set_index("study")["run_id"]
    named = cli("gradcam", "--run", ids["kept"], "--run", ids["unkept"], *swept.at)
    assert (named.status, f"run {ids['unkept']} can't be drawn" in named.err) == (2, True)


def test_a_val_with_tiny_cells_is_warned_of_before_training_and_afterwards(swept, cli, tmp_path):
    expected = "val can't measure unbiased_accuracy well"
    _, ended = planned(cli, tmp_path, data=swept.data, limits=["unbiased_accuracy>=0.5"])
    assert f"Warning: pets.csv: {expected}" in ended.err
    assert any(expected in text for text in swept.found.pareto(studies=["kept"]).warnings)


def planned(cli, folder, **keys):
    ended = cli("sweep", write_sweep(folder, trainer="images", **keys), "--dry-run")
    assert ended.status == 0, ended.err
    return set(re.findall(r"([\w.]+)=", ended.out)), ended


def test_a_dry_run_lists_the_settings_that_have_an_effect_somewhere(swept, cli, tmp_path):
    alone, ended = planned(
        cli, tmp_path, data=swept.data, params={"method": "vanilla"}, space={"layer": [2, 4]}
    )
    assert {"lr", "data.path"} <= alone
    assert alone.isdisjoint({"bias_epochs", "dfr_epochs", "fusion"})
    assert "swept:" not in ended.out
    assert "sweeps layer to no effect" in ended.err
    # Only one of the four combinations trains a bias model, and the space is too large to list.
    space = {"method": ["vanilla", "badd"], "bias_source": ["projection", "model"]}
    space |= {"epochs": list(range(1, 31)), "batch_size": list(range(8, 38))}
    some, ended = planned(cli, tmp_path, data=swept.data, space=space, sampler="random", trials=2)
    assert ({"bias_epochs", "fusion"} <= some, "dfr_epochs" in some) == (True, False)
    assert "no effect" not in ended.err
