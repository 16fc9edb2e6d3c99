from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtune.core.counts import Counts
from fairtune.core.errors import InputError
from fairtune.metrics.limits import Limit
from fairtune.selection.candidates import Trial
from fairtune.selection.fronts import choose, front_of, hypervolume
from fairtune.spec.load import load_sweep
from fairtune.views.studies import show_grid
from tests.helpers import (
    codes,
    made_up_row,
    only_study,
    pareto_of,
    store,
    sweep_in_this_process,
    write_sweep,
)

OBJECTIVES = {"accuracy": "max", "rd": "min"}
# Tenths, so that ties are common.
POINTS = st.lists(st.tuples(*[st.integers(0, 10)] * 3), min_size=1, max_size=25)


@pytest.fixture(scope="module")
def trials_at(tmp_path_factory):
    study = only_study(tmp_path_factory.mktemp("fronts"))

    def trials(points):
        scores = [{"accuracy": a / 10, "rd": r / 10, "eo": e / 10} for a, r, e in points]
        return [Trial(study, [made_up_row(study, n, val=val)]) for n, val in enumerate(scores)]

    return trials


@given(points=POINTS, size=st.integers(1, 3))
def test_fronts_agree_with_brute_force(trials_at, points, size):
    objectives = dict([*OBJECTIVES.items(), ("eo", "min")][:size])
    costs = [(-a, r, e)[:size] for a, r, e in points]

    def is_beaten(cost):
        return any(other != cost and all(map(int.__le__, other, cost)) for other in costs)

    found = sorted(trial.number for trial in front_of(trials_at(points), objectives))
    assert found == [number for number, cost in enumerate(costs) if not is_beaten(cost)]


@given(points=POINTS)
def test_hypervolume_agrees_with_counting_squares(trials_at, points):
    covered = sum(
        any(x < a and y >= r for a, r, _ in points) for x, y in product(range(10), repeat=2)
    )
    assert hypervolume(trials_at(points), OBJECTIVES) == pytest.approx(covered / 100)


@given(points=POINTS, rd=st.integers(0, 10), eo=st.integers(0, 10))
def test_the_choice_is_the_most_accurate_within_all_limits(trials_at, points, rd, eo):
    limits = [Limit("rd", "<=", rd / 10), Limit("eo", "<=", eo / 10)]
    chosen = choose(trials_at(points), OBJECTIVES, limits)
    best = max((a / 10 for a, r, e in points if r <= rd and e <= eo), default=None)
    assert (chosen and chosen[0].val["accuracy"]) == best


@pytest.fixture
def stored(tmp_path):
    """Stores trials, each a list of (accuracy, rd, other columns) by seed."""

    def make(trials, **keys):
        seeds = list(range(max(map(len, trials))))
        sweep = load_sweep(write_sweep(tmp_path, **{"space": "fmil-rd", "seeds": seeds} | keys))
        [study] = sweep.studies.values()
        rows = [
            made_up_row(study, number, seed, val={"accuracy": accuracy, "rd": rd}, **dict(*columns))
            for number, runs in enumerate(trials)
            for seed, (accuracy, rd, *columns) in enumerate(runs)
        ]
        return store(tmp_path / "results", sweep, rows)

    return make


def test_a_trial_counts_only_with_all_its_seeds_complete_and_defined(stored):
    failed = (None, None, {"status": "failed"})
    folder = stored(
        [[(0.9, 0), failed], [(0.9, 0)], [(0.9, None), (0.9, 0)], [(0.7, 0.1), (0.8, 0.3)]]
    )
    found = pareto_of(folder, "rd")
    assert [(each.trial, each.val) for each in found.front] == [(3, {"accuracy": 0.75, "rd": 0.2})]
    assert found.choice is None
    assert codes(found, "informs") == ["trials-incomplete", "objective-undefined"]


def test_the_run_is_the_most_accurate_seed_within_the_limit(stored):
    folder = stored([[(0.80, 0.01), (0.85, 0.07), (0.82, 0.04)]])
    assert pareto_of(folder, "rd", max=0.05).choice.seed == 2


def test_a_gap_of_exactly_the_limit_meets_it(stored):
    assert pareto_of(stored([[(0.8, 0.55 - 0.5)]]), "rd", max=0.05).choice.trial == 0


def test_neither_a_constant_predictor_nor_what_it_beats_is_chosen(stored):
    folder = stored([[(0.75, 0, {"constant": True})], [(0.7, 0.01)], [(0.8, 0.1)]])
    assert pareto_of(folder, "rd", max=0.05).choice is None
    assert pareto_of(folder, "rd", max=0.1).choice.trial == 2


def test_a_model_that_needs_the_bias_is_shown_but_never_chosen(stored):
    found = pareto_of(stored([[(0.9, 0, {"deployable": False})], [(0.8, 0.01)]]), "rd", max=1)
    assert ([each.trial for each in found.front], found.choice.trial) == ([0], 1)


def test_trials_scored_on_other_data_are_apart_and_a_choice_asks_for_where(stored):
    other = {"scored_instances": "other", "param_data_seed": 1}
    folder = stored([[(0.9, 0.01)], [(0.8, 0.02, other)]], space={"data.seed": [0, 1]})
    found = pareto_of(folder, "rd")
    assert [each.data for each in found.studies] == [{"data.seed": 0}, {"data.seed": 1}]
    assert len(found.front) == 2
    with pytest.raises(InputError, match=r"where=\{'data\.seed': 0\}"):
        pareto_of(folder, "rd", max=0.05)
    for key in ("data.seed", "param_data_seed"):
        assert pareto_of(folder, "rd", max=0.05, where={key: 1}).choice.trial == 1


def test_other_bags_matter_only_to_a_metric_over_bags(stored):
    bags = [{"val_bag_accuracy": 0.5, "scored_bags": name} for name in "ab"]
    folder = stored([[(0.9, 0.01, bags[0])], [(0.8, 0.02, bags[1])]])
    assert len(pareto_of(folder, "rd").answer.pools) == 1
    assert len(pareto_of(folder, "rd", against="bag_accuracy").answer.pools) == 2


def test_a_grids_table_gives_mean_and_standard_deviation(stored, capsys):
    point = {"param_alpha": 0.5, "steps": 990}
    folder = stored(
        [[(0.7, 0.1, point), (0.9, 0.1, point)]], space={"alpha": [0.5]}, sampler="grid"
    )
    show_grid(folder.manifest().studies["sweep"], folder.runs())
    last_line = " ".join(capsys.readouterr().out.splitlines()[-1].split())
    assert last_line == "0.5 30 990" + " 0.800 ± 0.141 0.100 ± 0.000" * 2


def test_of_many_classes_only_the_commonest_are_tried_as_the_constant_predictor(
    tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text(
        "import fairtune\n"
        "def train(run):\n"
        "    label = [*range(300), 217, 217] * 2\n"
        "    group = [0] * 302 + [1] * 302\n"
        "    said = fairtune.Predictions(label=label, predicted=label, group=group)\n"
        "    return {'val': said, 'test': said}\n"
    )
    path = write_sweep(tmp_path, trainer="mine.py:train", data=None)
    found, tried = sweep_in_this_process(path, mlflow=False, results=tmp_path), set()
    if_always = Counts.if_always
    monkeypatch.setattr(
        Counts, "if_always", lambda it, code: tried.add(code) or if_always(it, code)
    )
    floor = found.pareto().answer.pools[0].constant
    assert (floor.predicts, floor.test["accuracy"]) == ("217", pytest.approx(3 / 302))
    assert len(tried) == 12
