"""What the dispatcher hands out, and what it makes of results, on the fake engine."""

from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from fairtune.core.tensors import Tensors
from fairtune.tuning.scheduling.capacity import Amount
from fairtune.tuning.scheduling.packs import pack_id
from tests.fake_engine import CORE, FakeEngine
from tests.helpers import wait_until

ONE_A_PACK = {"space": {"shape": list(range(10))}}


def test_every_slot_is_kept_busy_and_so_are_those_of_a_new_node(sweep):
    script = {2: lambda engine: engine.add_node(Amount(2, 0))}
    engine = FakeEngine(CORE, CORE, seconds=lambda pack: 5, script=script)
    assert len(sweep(engine, keys=ONE_A_PACK)) == 10
    assert (engine.most_at_once, engine.now) == (4, 15)


def test_packs_are_narrowed_so_that_no_slot_idles(sweep):
    sweep(engine := FakeEngine(Amount(4, 0)))
    assert engine.widths == [2] * 4


def test_the_order_of_finishing_changes_no_run_of_a_grid(new_sweep):
    def runs(seconds):
        found = new_sweep()(FakeEngine(Amount(3, 0), seconds=seconds), runs=12)
        order = [run.trial for run in sorted(found, key=lambda run: run.finished)]
        return [replace(run, finished=0, seconds=0) for run in found], order

    forward, in_order = runs(lambda pack: 100 * pack.first.params.quality)
    backward, reversed_order = runs(lambda pack: 100 - 100 * pack.first.params.quality)
    assert (in_order[0], reversed_order[0]) == (0, 8)
    assert forward == backward


def test_pack_id_and_finished_give_each_pack_again_in_its_order(sweep, monkeypatch):
    monkeypatch.setattr("fairtune.tuning.scheduling.coordinator.time.time", lambda: 1.8e9)
    runs = sweep(engine := FakeEngine(), keys={"seeds": [0, 1], "studies": {"a": {}, "b": {}}})
    packs = defaultdict(dict)
    for run in sorted(runs, key=lambda run: (run.finished, run.run_id)):
        packs[run.pack_id][run.run_id] = run
    trained = [[run.id for run in each.pack.runs] for each in engine.started]
    assert {name: list(runs) for name, runs in packs.items()} == {
        pack_id(run_ids): run_ids for run_ids in trained
    }
    assert engine.widths == [4] * 4


def test_a_time_budget_lets_started_packs_end_and_the_next_launch_finishes(sweep):
    engine = FakeEngine(seconds=lambda pack: 10)
    assert len(sweep(engine, keys=ONE_A_PACK, time_budget=25)) == 3
    assert engine.now == 30
    assert len(sweep(keys=ONE_A_PACK)) == len(sweep.appended) == 10


def test_a_time_budget_counts_from_the_first_start(sweep):
    engine = FakeEngine(Amount(0.5, 0), script={100: FakeEngine.add_node})
    assert len(sweep(engine, keys=ONE_A_PACK, time_budget=10, wait_for_nodes=True)) == 10


def test_a_pack_that_gets_its_worker_past_the_time_budget_is_not_waited_for(sweep):
    engine = FakeEngine(seconds=lambda pack: 10, script={7: FakeEngine.add_node})
    runs = sweep(engine, keys=ONE_A_PACK, time_budget=5, wait_for_nodes=True)
    assert (len(engine.started), len(runs), engine.now) == (2, 1, 10)


def test_a_shared_model_is_trained_once_before_its_runs_and_kept_for_later_ones(sweep):
    keys = {"params": {"base": 7}, "space": {"shape": [0, 1, 2]}}
    sweep(engine := FakeEngine(Amount(4, 0)), keys=keys)
    assert [each.pack.trains_shared_model for each in engine.started] == [True, *[False] * 3]
    runs = sweep(engine := FakeEngine(), keys=keys | {"space": {"shape": [0, 1, 2, 3]}})
    assert (len(engine.started), len(runs)) == (1, 4)
    for run in runs:
        assert Tensors.read(sweep.folder.model_path(run.run_id)).arrays["base"] == [7]


@pytest.mark.parametrize("slots", [1, 8])
def test_equal_runs_of_two_studies_are_trained_once(sweep, slots):
    studies = {"a": {}, "b": {}}
    runs = sweep(engine := FakeEngine(Amount(slots, 0)), runs=4, keys={"studies": studies})
    assert sum(engine.widths) == 4
    assert [replace(run, study="b") for run in runs[:4]] == runs[4:]


@pytest.mark.parametrize(("second", "models"), [("none", 0), ("all", 4)])
def test_weights_are_kept_if_any_study_that_waits_for_the_run_keeps_them(sweep, second, models):
    studies = {"a": {"keep_models": "none"}, "b": {"keep_models": second}}
    sweep(FakeEngine(Amount(8, 0)), runs=4, keys={"studies": studies})
    assert len(list(sweep.folder.models_path.glob("*"))) == models


def test_a_stopped_trials_other_seeds_never_start_and_its_rungs_judge_later_runs(sweep):
    keys = {"space": {"quality": [0.9, 0.6, 0.7]}, "seeds": [0, 1], "early_stopping": True}
    runs = sweep(engine := FakeEngine(), keys=keys)
    assert [run.status for run in runs] == ["complete"] * 2 + ["stopped"] * 4
    assert engine.widths == [3, 1]
    assert [run.rungs is not None for run in runs] == [True, False] * 3

    wider = {"space": {"quality": [0.9, 0.6, 0.7, 0.55]}, "seeds": [0, 1, 2]}
    runs = sweep(engine := FakeEngine(), keys=keys | wider)
    assert Counter(run.status for run in runs) == {"complete": 3, "stopped": 9}
    assert sum(engine.widths) == 2


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_study_that_waits_for_a_gpu_holds_up_none_that_needs_none(sweep, is_taken):
    """The cluster has no GPU until later, or another job holds it."""
    studies = {"gpu": {"resources": {"gpus": 0.5}}, "cpu": {"resources": {"gpus": 0}, "seeds": [1]}}
    script = {100: lambda engine: engine.add_node(Amount(1, 1))}
    engine = FakeEngine(Amount(2, is_taken), script=script)
    fits = engine.nodes[0].has_room_for
    engine.nodes[0].has_room_for = lambda demand: fits(demand) and not demand.gpus
    runs = sweep(engine, keys=ONE_A_PACK | {"studies": studies}, wait_for_nodes=not is_taken)
    assert [each.pack.study.name for each in engine.started] == ["cpu"] * 10 + ["gpu"] * 10
    assert (len(runs), engine.most_at_once) == (20, 2)


def test_runs_are_stored_while_nobody_reads_the_output(sweep, monkeypatch):
    def blocked(*arguments):
        wait_until(lambda: len(sweep.appended) == 10, 30)

    def after_a_write(engine):
        wait_until(lambda: sweep.appended)

    monkeypatch.setattr("fairtune.views.progress.say", blocked)
    assert len(sweep(FakeEngine(script={3: after_a_write}), keys=ONE_A_PACK)) == 10
