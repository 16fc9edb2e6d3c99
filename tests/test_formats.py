"""The format promise. A folder in fixtures/ is never rewritten: a new format adds another."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fairtune
from fairtune.data.sources import BUNDLED
from fairtune.store.files import FORMAT_VERSION
from fairtune.tracking import local_uri
from tests.helpers import assert_mirrored, sweep_in_this_process

FIXTURES = Path(__file__).with_name("fixtures")
KEYS = {"runs": ["study", "trial", "seed"], "curves": ["run_id", "epoch"]}
CERTIFIED = "0ffdd84d54de9177"


@pytest.fixture(params=[1])
def stored(request, tmp_path, monkeypatch):
    """The fixture's own results folder. The test works in a copy."""
    fixture = FIXTURES / f"format-{request.param}"
    shutil.copytree(fixture, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return fixture / "results"


def assert_holds_all_of(found, folder):
    for table, key in KEYS.items():
        before = pd.read_parquet(folder / f"{table}.parquet").set_index(key)
        now = getattr(found, table).set_index(key).loc[before.index, before.columns]
        assert_frame_equal(now, before, check_dtype=False, check_index_type=False)


@pytest.mark.parametrize("sweep", ["first", "stopped"])
def test_it_opens_whole_and_has_nothing_left_to_do(stored, sweep, cli):
    assert_holds_all_of(fairtune.load(sweep), stored / sweep)
    again = cli("sweep", f"{sweep}.yaml")
    assert again.status == 0
    assert f"{sweep}: 0 of" in again.err
    assert_mirrored(fairtune.load(sweep).runs, local_uri(Path("results")), sweep)


def test_it_is_extended_with_its_rows_and_bias_model_kept(stored):
    more = {"studies.bags.trials": 4}
    found = sweep_in_this_process("first.yaml", set=more)
    assert found.runs["status"].value_counts().to_dict() == {"complete": 9, "failed": 1}
    assert_holds_all_of(found, stored / "first")
    assert len(list((found.path / "shared").iterdir())) == 1

    found = sweep_in_this_process("stopped.yaml", seeds=3)
    assert found.runs["status"].value_counts().to_dict() == {"stopped": 6, "complete": 3}
    assert_holds_all_of(found, stored / "stopped")


def test_it_gives_the_same_certificate_and_a_report(stored):
    found = fairtune.load("first")
    choice = found.pareto(studies=["bags"], max=0.3, confidence=0.95).choice
    assert choice.run_id == CERTIFIED
    assert choice.test["accuracy"] == pytest.approx(0.818, abs=5e-4)
    assert "leaves out, 1 run failed" in found.report().read_text()
    assert "diverged in epoch 1" in found.report(metric="rd").read_text()
    assert "4 stopped" in fairtune.load("stopped").report().read_text()


def test_its_models_still_predict_what_was_recorded(stored, cli, adult):
    runs = fairtune.load("first").runs.set_index("run_id")
    people = pd.read_parquet(BUNDLED / "adult.parquet").iloc[adult["test"].rows]
    people.drop(columns="income").to_csv("people.csv", index=False)
    assert cli("export", "first", "--run", CERTIFIED, "--to", "model").status == 0
    assert cli("predict", "model", "people.csv", "--to", "said.csv").status == 0
    is_right = pd.read_csv("said.csv")["prediction"].to_numpy() == people["income"].to_numpy()
    assert is_right.mean() == pytest.approx(runs["test_accuracy"][CERTIFIED])
    [digits] = runs.query("study == 'digits'").index
    assert cli("export", "first", "--run", digits, "--to", "digits").status == 0


@pytest.mark.parametrize(
    "command",
    ["sweep first.yaml", "status first", "pareto first", "report first", "sync first"],
)
def test_a_newer_format_is_refused_by_name_and_left_alone(stored, cli, command):
    manifest = Path("results/first/sweep.json")
    newer = json.dumps({"format": FORMAT_VERSION + 1, "studies": "of another shape"})
    manifest.write_text(newer)
    refused = cli(*command.split())
    assert refused.status == 2
    assert f"{manifest}: written in format {FORMAT_VERSION + 1}" in " ".join(refused.err.split())
    assert manifest.read_text() == newer
