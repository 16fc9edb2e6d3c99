"""One suite that every sampler passes, on a made-up objective."""

import random
from dataclasses import replace

import pytest
from optuna.trial import TrialState

from fairtune.tuning.scheduling.packs import PackQueue
from fairtune.tuning.search.samplers import make_sampler
from fairtune.tuning.search.study import StudySearch
from tests.helpers import made_up_row, only_study

SPACE = {
    "alpha": {"low": 0.1, "high": 0.9, "step": 0.1},
    "hidden": {"low": 2, "high": 3},
    "pooling": ["max", "noisy_or"],
}
WIDE_SPACE = {"alpha": {"low": 0.0, "high": 1.0}, "lr": {"low": 1e-4, "high": 0.1, "log": True}}
ADAPTIVE = ["tpe", "nsga2", "gp"]
SAMPLERS = [*ADAPTIVE, "random", "grid"]


def trade_off(run):
    return {"accuracy": run.params.alpha, "rd": run.params.alpha**2}


def answer(request, objective=trade_off):
    run = request.run
    point = {key: run.settings[key] for key in request.study.space}
    return made_up_row(request.study, request.trial, run.seed, point, val=objective(run))


def finish(study, stored=(), objective=trade_off, **options):
    search = StudySearch(study, stored, slots=1, **options)
    planned, runs = search.runs_left, []
    while search.has_more:
        for request in search.ask():
            runs.append(answer(request, objective))
            search.record(runs[-1])
    assert (len(runs), search.runs_left) == (planned, 0)
    return runs


def keys(runs):
    return sorted((run.trial, run.seed) for run in runs)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_trial_runs_once_a_seed_within_the_space_even_when_resumed(tmp_path, sampler):
    study = only_study(
        tmp_path, sampler=sampler, space=SPACE, trials=13, seeds=[0, 5], limits=["rd<=0.3"]
    )
    whole = finish(study)
    assert keys(whole) == [(trial, seed) for trial in range(study.trials) for seed in (0, 5)]
    assert {run.params["alpha"] for run in whole} <= {n / 10 for n in range(1, 10)}
    assert {run.params["hidden"] for run in whole} == {2, 3}

    survivors = whole[:3] + whole[8:15]
    resumed = survivors + finish(study, survivors)
    assert keys(resumed) == keys(whole)
    assert (
        len({(run.trial, run.params["alpha"], run.params["hidden"]) for run in resumed})
        == study.trials
    )
    if sampler not in ADAPTIVE:
        assert sorted(resumed, key=lambda run: (run.trial, run.seed)) == whole


@pytest.mark.parametrize("sampler", ["grid", "random"])
def test_a_resumed_repeatable_search_forms_the_packs_that_were_left(tmp_path, sampler):
    space = {"hidden": {"low": 2, "high": 9}, "alpha": {"low": 0.1, "high": 0.9, "step": 0.1}}
    space |= {"lr": {"low": 1e-4, "high": 0.1}} if sampler == "random" else {}
    study = only_study(tmp_path, sampler=sampler, space=space, trials=72, seeds=[0, 1])

    def packs(stored):
        search, queue, asked = StudySearch(study, stored, slots=2), PackQueue(bool), {}
        while search.has_more:
            requests = search.ask()
            asked |= {request.run.id: request for request in requests}
            queue.add(study, [request.run for request in requests], search.width)
        found = {tuple(run.id for run in pack.runs) for pack in iter(queue.pop, None)}
        return found, asked

    whole, asked = packs([])
    for seed in range(10):
        done = random.Random(seed).sample(sorted(whole), len(whole) // 2)
        left, _ = packs([answer(asked[run_id]) for pack in done for run_id in pack])
        assert left == whole - set(done)


@pytest.mark.parametrize("sampler", [*ADAPTIVE, "random"])
def test_an_extension_draws_new_points_and_the_search_seed_fixes_them(tmp_path, sampler):
    def alphas(trials, stored=(), **keys):
        study = only_study(tmp_path, sampler=sampler, space=WIDE_SPACE, trials=trials, **keys)
        runs = finish(study, stored)
        return runs, [run.params["alpha"] for run in runs]

    stored, first = alphas(2)
    assert alphas(2)[1] == first != alphas(2, search_seed=1)[1]
    assert len({*first, *alphas(4, stored)[1]}) == 4


@pytest.mark.parametrize("sampler", ADAPTIVE)
def test_a_resumed_sampler_learns_from_stored_results(tmp_path, sampler):
    def peak(run):
        return {"accuracy": 1 - abs(run.params.alpha - 0.8)}

    # NSGA-II redraws one key a trial on average, so it needs several to inherit any.
    space = WIDE_SPACE | {key: {"low": 0.5, "high": 0.9} for key in ("threshold", "lambda")}
    common = {"space": space, "objectives": ["accuracy"]}
    stored = finish(only_study(tmp_path, sampler="random", trials=40, **common), objective=peak)
    later = finish(only_study(tmp_path, sampler=sampler, trials=46, **common), stored, peak)
    assert sum(run.val["accuracy"] > 0.85 for run in later) >= 4


def test_limits_steer_the_search(tmp_path):
    def late_trials_within(limits):
        study = only_study(
            tmp_path, space=WIDE_SPACE, trials=60, objectives=["accuracy"], limits=limits
        )
        return sum(run.val["rd"] <= 0.25 for run in finish(study)[30:])

    assert late_trials_within(["rd<=0.25"]) > late_trials_within([]) + 10


def test_optuna_hears_the_mean_over_seeds_of_val(tmp_path):
    study = only_study(tmp_path, space=WIDE_SPACE, trials=1, seeds=[0, 1])
    search = StudySearch(study, [], slots=1)
    for request in search.ask():
        run = answer(request, lambda run: {"accuracy": 0.5 + run.seed / 4, "rd": run.seed / 2})
        search.record(replace(run, test={"accuracy": 0.0}))
    assert search._sampler.study.trials[0].values == [0.625, 0.25]


@pytest.mark.parametrize("val", [None, {"accuracy": 0.9, "rd": None}])
def test_a_failed_or_undefined_trial_is_told_as_failed(tmp_path, val):
    sampler = make_sampler(only_study(tmp_path, space=WIDE_SPACE), 0)
    sampler.ask(0)
    sampler.tell(0, val)
    assert sampler.study.trials[0].state == TrialState.FAIL


def test_more_grid_values_keep_the_old_trials_numbers(tmp_path):
    stored = finish(only_study(tmp_path, sampler="grid", space={"alpha": [0.2, 0.4]}))
    added = finish(
        only_study(tmp_path, sampler="grid", space={"alpha": [0.1, 0.2, 0.3, 0.4]}), stored
    )
    assert [(run.trial, run.params["alpha"]) for run in added] == [(2, 0.1), (3, 0.3)]


def test_failed_runs_are_asked_for_again_only_on_request(tmp_path):
    study = only_study(tmp_path, space=WIDE_SPACE, trials=3, seeds=[0, 1])
    stored = finish(study)
    failed = replace(stored[3], status="failed")
    assert finish(study, [*stored[:3], failed, *stored[4:]]) == []
    assert finish(study, [*stored[:3], failed, *stored[4:]], retry_failed=True) == [stored[3]]


def test_a_long_study_weighs_a_bounded_number_of_trials_and_keeps_its_best(tmp_path):
    sampler = make_sampler(only_study(tmp_path, space=WIDE_SPACE, trials=2000), 1000)
    sampler.restore(1000, {"alpha": 0.25, "lr": 0.01})
    for number in range(1000):
        sampler.restore(number, {"alpha": number / 1000, "lr": 0.01})
        sampler.tell(number, {"accuracy": 1 - number / 1000, "rd": number / 1000})
    assert len(sampler.study.trials) < 400
    assert [trial.params["alpha"] for trial in sampler.study.best_trials] == [0]
    sampler.tell(1000, {"accuracy": 2, "rd": 0})
    assert [trial.params["alpha"] for trial in sampler.study.best_trials] == [0.25]
    assert 0 <= sampler.ask(1001)["alpha"] <= 1
