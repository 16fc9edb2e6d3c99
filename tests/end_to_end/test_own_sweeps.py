"""A user's trainer through whole sweeps, on the fake engine."""

from pathlib import Path

import pytest

import fairtune
from fairtune.tracking import local_uri
from tests.helpers import assert_mirrored, sweep_in_this_process, write_sweep

EXAMPLES = Path(__file__).parents[2] / "examples"
OWN = {"trainer": "mine.py:train", "data": None}

PEOPLE = """
import numpy as np

def people(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=4000)
    score = rng.normal(size=4000) + group
    return score, group, score + rng.normal(0, 0.3, 4000) > 0.5
"""
TRAINER = """
import numpy as np
import fairtune
from people import people

def train(run):
    assert type(run.params["scale"]) is {1: int, 0.5: float}[run.params["scale"]]
    found = {}
    for seed, name in enumerate(["val", "audit", "test"]):
        score, group, label = people(seed)
        found[name] = fairtune.Predictions(
            label=label,
            predicted=score - run.params["shift"] * group > 0.5 - run.params["shift"] / 2,
            group=np.array(["f", "m"])[group],
            row=4000 * seed + np.arange(len(label)),
            extra={"cost": 10 * run.params["shift"] + len(str(run.params["kind"]))},
        )
    return found
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "people.py").write_text(PEOPLE)
    (tmp_path / "mine.py").write_text(TRAINER)
    return tmp_path


@pytest.mark.filterwarnings("ignore:::fairlearn.*")
def test_the_fairlearn_example_trades_accuracy_for_a_smaller_gap(results):
    quick = {"params.max_iter": 3, "params.max_depth": 4, "data.bags": "random"}
    quick |= {"space.bound": [0.005, 0.2], "sampler": "grid"}
    found = sweep_in_this_process(EXAMPLES / "fairlearn-adult.yaml", set=quick, results=results)
    tight, loose = found.runs.sort_values("param_bound").itertuples()
    assert tight.test_rd < 0.05 < 0.1 < loose.test_rd
    always_low_income = 12_435 / 16_281
    assert always_low_income < tight.test_accuracy < loose.test_accuracy
    assert found.pareto(max=0.1, confidence=0.95).certificate.run_id == tight.run_id
    assert_mirrored(found.runs, local_uri(results), "fairlearn-adult")


def test_a_trainer_without_data_is_searched_resumed_and_certified(results, project):
    space = {"shift": [0.0, 0.5, 1.0], "scale": [1, 0.5], "kind": [[8, 8], "auto"]}
    objectives = {"accuracy": "max", "rd": "min", "cost": "min"}
    keys = OWN | {"space": space, "objectives": objectives, "sampler": "grid"}
    path = write_sweep(project, "own", **keys)
    first = sweep_in_this_process(path, mlflow=False, results=results).runs
    assert (len(first), set(first["status"])) == (12, {"complete"})
    assert set(first["param_kind"]) == {"[8, 8]", "auto"}
    assert sorted(set(first["val_cost"])) == [4, 6, 9, 11, 14, 16]

    found = sweep_in_this_process(path, results=results, seeds=2)
    assert set(found.runs["status"]) == {"complete"}
    assert found.runs.query("seed == 0")["finished"].tolist() == first["finished"].tolist()
    assert_mirrored(found.runs, local_uri(results), "own")
    assert found.pareto(max=0.1, confidence=0.95).choice.params["shift"] == 1
    assert [each.val["cost"] for each in found.pareto("cost").front] == [4] * 2
    assert not (found.path / "models").exists()

    (project / "people.py").write_text(PEOPLE.replace("4000", "5000"))
    with pytest.raises(fairtune.InputError, match=r"the source of mine\.py:train was"):
        sweep_in_this_process(path, results=results, retry_failed=True)


def test_a_broken_trainer_says_what_to_mend_and_a_retry_takes_the_mended_file(results, project):
    keys = {"params": {"scale": 1, "kind": 0}, "space": {"shift": [0, 1]}, "sampler": "grid"}
    path = write_sweep(project, "mended", **OWN, **keys)
    (project / "mine.py").write_text(
        "def train(run):\n    return 0.9 if run.params['shift'] else run.params['shfit']\n"
    )
    raised, returned = sweep_in_this_process(path, results=results).runs["error"]
    assert raised == "KeyError: 'shfit' (mine.py, line 2)"
    assert returned.startswith('the trainer returned a value of type float. Return {"val": fair')

    (project / "mine.py").write_text(TRAINER)
    runs = sweep_in_this_process(path, results=results, retry_failed=True).runs
    assert runs["status"].tolist() == ["complete"] * 2
    assert_mirrored(runs, local_uri(results), "mended")
