import pytest

from fairtune.metrics.limits import Limit
from fairtune.spec.forms import parse_duration
from fairtune.spec.load import load_sweep
from fairtune.spec.model import Choice, Range
from fairtune.spec.yaml_files import available
from fairtune.trainers.fmil.methods import METHODS
from tests.helpers import only_study, write_sweep

CLEAN = """\
trainer: fmil
data: {name: adult, bag_size: 10}
params: {lr: 0.0001}
space:
  alpha: {low: 0.1, high: 1.0, log: false}
  pooling: [max, noisy_or]
sampler: tpe
objectives: [accuracy, rd]
limits: ["rd<=0.05"]
run_timeout: 2h
"""
AS_TYPED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "upper case": CLEAN.upper().encode(),
    "title and blank lines": f"# My sweep\n\n---\n{CLEAN}\n\n".replace("\ns", "\n\ns").encode(),
    "exponent": CLEAN.replace("0.0001", "1e-4").encode(),
    "leading zero": CLEAN.replace("size: 10", "size: 010").encode(),
    "quoted number": CLEAN.replace("0.0001", "'0.0001'").encode(),
    "hyphens": CLEAN.replace("noisy_or", "Noisy-OR").replace("bag_size", "bag-size").encode(),
    "no for false": CLEAN.replace("false", "no").encode(),
    "one limit, spaced": CLEAN.replace('["rd<=0.05"]', "rd ≤ .05").encode(),
    "other units": CLEAN.replace("2h", "1h 60 min").encode(),
}


@pytest.mark.parametrize("variant", AS_TYPED)
def test_a_file_as_people_type_it_reads_like_a_clean_one(tmp_path, variant):
    (tmp_path / "sweep.yaml").write_bytes(AS_TYPED[variant])
    study = load_sweep(tmp_path / "sweep.yaml").studies["sweep"]
    (tmp_path / "sweep.yaml").write_text(CLEAN)
    assert study == load_sweep(tmp_path / "sweep.yaml").studies["sweep"]
    assert (study.settings["lr"], study.settings["data.bag_size"]) == (1e-4, 10)
    assert (study.limits, study.run_timeout) == ((Limit("rd", "<=", 0.05),), 7200)


def test_a_study_merges_params_and_data_and_replaces_the_rest(tmp_path):
    studies = {
        "plain": None,
        "pinned": {"params": {"alpha": 1}, "data": {"bag_size": 3}, "seeds": [7]},
        "own space": {"space": {"epochs": [1, 2]}},
    }
    space = {"alpha": [0.1, 0.9], "threshold": [0.4, 0.6]}
    path = write_sweep(tmp_path, params={"epochs": 4}, space=space, seeds=[0, 1], studies=studies)
    plain, pinned, own = load_sweep(path).studies.values()
    assert list(plain.space) == ["alpha", "threshold"]
    assert (list(pinned.space), pinned.seeds) == (["threshold"], (7,))
    expected = {"alpha": 1, "epochs": 4, "data.bag_size": 3, "data.bags": "random"}
    assert pinned.settings.items() >= expected.items()
    assert list(own.space) == ["epochs"]
    assert "epochs" not in own.settings


def test_set_wins_over_every_study_and_says_what_it_pins():
    assignments = {"params.alpha": 0.5, "params.constraint": "eo", "studies.eo.trials": 5}
    sweep = load_sweep("fmil-adult", assignments=assignments | {"space.lr": [0.1, 0.2]}, seeds=2)
    for study in sweep.studies.values():
        assert (study.settings["alpha"], study.settings["constraint"]) == (0.5, "eo")
        assert study.seeds == (0, 1)
    assert [study.trials for study in sweep.studies.values()] == [48, 5, 48]
    assert list(sweep.studies["rd"].space) == ["threshold", "pooling", "lr"]
    assert [(each.code, each.facts["key"]) for each in sweep.findings] == [
        ("swept-setting-pinned", "alpha")
    ] * 3


def test_the_setting_decides_whether_a_range_is_of_integers(tmp_path):
    space = {
        "alpha": {"low": 0, "high": 1},
        "hidden": {"low": 8, "high": 64},
        "data.bag_size": [3, 5],
    }
    study = only_study(tmp_path, space=space, data={"name": "adult", "bag_size": 5})
    assert not study.space["alpha"].is_integer
    assert study.space["hidden"].is_integer
    assert study.space["data.bag_size"] == Choice(values=(3, 5))


def test_a_grid_steps_through_a_range_without_rounding_noise():
    assert Range(low=0.1, high=0.4, step=0.1).grid() == (0.1, 0.2, 0.3, 0.4)


def test_a_grid_and_an_empty_space_ignore_trials(tmp_path):
    assert only_study(tmp_path, trials=9).trials == 1
    space = {"alpha": [0, 1], "hidden": {"low": 1, "high": 3}}
    assert only_study(tmp_path, trials=2, sampler="grid", space=space).trials == 6


def test_names_are_looked_up_here_first_and_paths_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("sweeps", "search_spaces"):
        (tmp_path / folder).mkdir()
    (tmp_path / "search_spaces/fmil-eo.yaml").write_text("hidden: [1, 2]")
    (tmp_path / "sweeps/beside.yaml").write_text("epochs: [1, 2]")
    studies = {"a": {"space": "fmil-eo"}, "b": {"space": "beside.yaml"}, "c": {"space": "freg"}}
    write_sweep(tmp_path / "sweeps", "fmil-adult", studies=studies)
    spaces = [list(study.space) for study in load_sweep("fmil-adult").studies.values()]
    assert spaces == [["hidden"], ["epochs"], ["alpha", "threshold"]]


@pytest.mark.parametrize("name", available("sweeps"))
def test_every_built_in_sweep_loads_and_describes_itself(name, tmp_path, benchmarks):
    for folder in benchmarks.iterdir():
        (tmp_path / folder.name).symlink_to(folder)
    # Only loading the data would open it.
    (tmp_path / "acs-income").mkdir()
    (tmp_path / "acs-income/ga.csv").touch()
    assert load_sweep(name, data_dir=tmp_path).description


@pytest.mark.parametrize("gap", ["rd", "eo"])
def test_the_papers_methods_get_one_budget_and_one_threshold_search(gap):
    studies = load_sweep("fmil-paper-adult").studies
    compared = [study for name, study in studies.items() if name.endswith(f"-{gap}")]
    assert {study.settings["method"] for study in compared} == set(METHODS)
    assert {study.settings["constraint"] for study in compared} == {gap}
    shared = {
        (s.trials, s.seeds, s.sampler, s.space["alpha"], s.space["threshold"]) for s in compared
    }
    assert len(shared) == 1


def test_the_reference_gets_the_same_tuning_as_fmil():
    studies = load_sweep("fmil-adult").studies
    weak, reference = studies["rd"], studies["supervised"]
    assert (weak.trials, weak.seeds, weak.sampler) == (
        reference.trials,
        reference.seeds,
        reference.sampler,
    )
    assert reference.space == {key: weak.space[key] for key in ("alpha", "threshold")}


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1.5H", 5400), ("1h30m", 5400)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds
