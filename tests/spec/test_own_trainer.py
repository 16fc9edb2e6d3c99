"""Naming a user's trainer in a sweep file: its source, its settings and its metrics."""

import shutil
import sys

import pytest

from fairtune import InputError
from fairtune.core.plugins.importing import importable
from fairtune.spec.load import load_sweep
from fairtune.spec.resume import resumed
from fairtune.spec.runs import RunSpec
from fairtune.trainers.own.adapter import function_in
from tests.helpers import only_study, write_sweep
from tests.tables import people, table_data

OWN = {"trainer": "mine.py:train", "data": None}
SOURCE = "from helper import ANSWER\n\ndef train(run):\n    return ANSWER\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "helper.py").write_text("ANSWER = 42\n")
    return tmp_path


def run_id(folder, **keys):
    return RunSpec.of(only_study(folder, **OWN | keys), {}, 0).id


def test_the_id_follows_the_source_and_the_settings_but_not_the_folder(project, tmp_path_factory):
    first = run_id(project)
    moved = shutil.copytree(project, tmp_path_factory.mktemp("moved") / "project")
    (moved / "unused.py").write_text("")
    assert run_id(moved) == first != run_id(project, params={"C": 1})
    (moved / "helper.py").write_text("ANSWER = 43\n")
    assert run_id(moved) != first


@pytest.mark.parametrize("trainer", ["mine.py:train", "mine:train", "pack.inner.code:train"])
def test_a_trainer_runs_without_its_files(project, trainer):
    (project / "pack/inner").mkdir(parents=True)
    (project / "pack/inner/code.py").write_text("from ..middle import train\n")
    (project / "pack/middle.py").write_text(SOURCE)
    code = only_study(project, **OWN | {"trainer": trainer}).record.code
    shutil.rmtree(project)
    with importable(code):
        assert function_in(code)(None) == 42
    assert not {"mine", "helper", "pack"} & sys.modules.keys()


def test_two_trainers_with_modules_of_one_name_stay_apart(project):
    first = only_study(project, **OWN).record.code
    (project / "helper.py").write_text("ANSWER = 43\n")
    answers = []
    for code in (first, only_study(project, **OWN).record.code, first):
        with importable(code):
            answers.append(function_in(code)(None))
    assert answers == [42, 43, 42]


def example_trainer(run):
    return "from Python"


def test_python_may_give_the_function_itself(project):
    path = write_sweep(project, **OWN)
    [study] = load_sweep(path, assignments={"trainer": example_trainer}).studies.values()
    with importable(study.record.code):
        assert function_in(study.record.code)(None) == "from Python"
    with pytest.raises(InputError, match="at the top level of a"):
        load_sweep(path, assignments={"trainer": lambda run: None})


def test_settings_of_any_type_reach_the_trainer_as_written(project):
    space = {"gamma": ["scale", "1", 0.1, None], "layers": [[8], [8, 8]], "C": [1, 0.5]}
    params = {"weights": {"a": True}, "c": "text"}
    study = only_study(project, **OWN, params=params, space=space, sampler="grid")
    runs = [RunSpec.of(study, point, 0) for point in study.grid()]
    for key, values in (space | {key: [value] for key, value in params.items()}).items():
        given = dict.fromkeys(repr(run.params.model_dump()[key]) for run in runs)
        assert list(given) == list(map(repr, values))
    assert {run.settings["gamma"] for run in runs} == {"scale", '"1"', "0.1", None}


def test_a_range_is_of_integers_where_it_is_written_so(project):
    space = {"depth": {"low": 1, "high": 9}, "rate": {"low": 0.0, "high": 1}}
    space |= {"drop": {"low": 0, "high": 1}}
    sweep = load_sweep(write_sweep(project, **OWN, space=space), assignments={"params.dept": 2})
    assert [each.is_integer for each in sweep.studies["sweep"].space.values()] == [1, 0, 1]
    assert [(each.code, each.facts) for each in sweep.findings] == [
        ("new-trainer-setting", {"key": "dept", "others": ["depth", "rate", "drop"]}),
        ("range-of-zero-and-one", {"key": "drop"}),
    ]


def test_objectives_and_limits_may_name_the_trainers_own_metrics(project):
    goals = {"objectives": ["RD", {"Cost": "min"}], "limits": ["cost<=30", "size>=2"]}
    study = only_study(project, **OWN, **goals)
    assert study.objectives == {"rd": "min", "Cost": "min"}
    assert list(map(str, study.limits)) == ["Cost<=30", "size>=2"]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("rd_owns_home", None), ("eo_race", "the protected attributes are sex, owns_home")],
)
def test_an_objective_may_be_one_attributes_metric(cli, tmp_path, metric, expected):
    people().to_csv(tmp_path / "people.csv", index=False)
    data = table_data(tmp_path / "people.csv", sensitive=["sex", "owns home"])
    path = write_sweep(tmp_path, data=data, objectives=[metric], limits=["rd_sex<=0.1"])
    shown = cli("sweep", path, "--dry-run")
    assert shown.status == (2 if expected else 0)
    assert (expected or f"min {metric}, rd_sex<=0.1") in shown.err + shown.out


def test_a_changed_source_is_refused_unless_it_mends_a_study_without_results(project):
    stored = load_sweep(write_sweep(project, **OWN)).studies
    (project / "helper.py").write_text("ANSWER = 43\n")
    changed = load_sweep(project / "sweep.yaml")
    with pytest.raises(InputError, match=r"the source of mine\.py:train was .*Undo that.*--name"):
        resumed(changed, stored, retry_failed=True)
    with pytest.raises(InputError, match="No run of it is complete, so add --retry-failed"):
        resumed(changed, stored, fruitless={"sweep"})
    assert resumed(changed, stored, {"sweep"}, retry_failed=True).studies == changed.studies


def test_a_later_study_cannot_change_a_columns_type(project):
    stored = load_sweep(write_sweep(project, **OWN, params={"gamma": 0.1})).studies
    later = write_sweep(project, **OWN, studies={"new": {"params": {"gamma": "scale"}}})
    with pytest.raises(InputError, match="gamma would hold numbers in one study's results"):
        resumed(load_sweep(later), stored)


FAULTS = [
    ({"trainer": "mine.py"}, SOURCE, "trainer: expected FILE.py:FUNCTION or MODULE:FUNCTION"),
    ({"trainer": "yours.py:train"}, SOURCE, "trainer: no such file"),
    ({"trainer": "no.such:train"}, SOURCE, "trainer: no module 'no.such'"),
    ({"trainer": "mine.py:trian"}, SOURCE, "unknown function 'trian'; did you mean 'train'?"),
    ({}, "def train(run:\n", "mine.py, line 1: '(' was never closed"),
    ({}, "\nimport no_such_library\n", "No module named 'no_such_library' (mine.py, line 2)"),
    ({}, "def train(params, seed): ...", "a trainer takes one argument"),
    ({}, "import fairtune\nfairtune.sweep('sweep.yaml')", 'under `if __name__ == "__main__":`'),
    ({"params": {"seed": 1}}, SOURCE, "params.seed: every run has a seed already"),
    ({"params": {"a b": 1}}, SOURCE, "params.a b: a setting's name is letters"),
    ({"params": {"a.b": 1, "a_b": 2}}, SOURCE, "params.a_b: would share a column with a.b"),
    ({"space": {"data.q": [1]}}, SOURCE, "space.data.q: unknown setting"),
    ({"space": {"k": [[1], [1]]}}, SOURCE, "space.k: [1] is listed twice"),
    ({"objectives": ["cost"]}, SOURCE, "A trainer's own metric needs its direction"),
    ({"limits": ["rd_sex<=5"]}, SOURCE, "limits: the limit on rd is 5"),
    ({"data": {"path": "x.csv"}}, SOURCE, "data.name: this key is required"),
]


@pytest.mark.parametrize(("keys", "source", "expected"), FAULTS, ids=[each[2] for each in FAULTS])
def test_a_fault_is_found_before_anything_starts(cli, project, keys, source, expected):
    (project / "mine.py").write_text(source)
    shown = cli("sweep", write_sweep(project, **OWN | keys))
    assert (shown.status, shown.err.count("\n")) == (2, 1)
    assert expected in shown.err
    assert not (project / "results").exists()


@pytest.mark.parametrize("values", [[1, 1.0], [0.0, 0.5, 0], [True, 1]])
def test_equal_numbers_of_two_types_are_two_values(project, values):
    study = only_study(project, **OWN, sampler="grid", space={"most": values})
    runs = [RunSpec.of(study, point, 0) for point in study.grid()]
    assert [repr(run.params.model_dump()["most"]) for run in runs] == list(map(repr, values))
    assert [run.id for run in runs] == [run_id(project, params={"most": each}) for each in values]
    assert len({run.id for run in runs}) == len({run.settings["most"] for run in runs}) == len(runs)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"params": {"most": 1}}, {"params": {"most": 1.0}}),
        ({"space": {"most": [1, 2]}}, {"space": {"most": [1.0, 2, 3]}}),
    ],
)
def test_a_sweep_with_1_is_not_resumed_with_1_point_0(project, old, new):
    first, second = (
        load_sweep(write_sweep(project, **OWN, sampler="grid", **keys)) for keys in (old, new)
    )
    with pytest.raises(InputError, match=r"most was \[?1\b.* and is now \[?1\.0"):
        resumed(second, first.studies)
