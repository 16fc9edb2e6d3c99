"""What the dispatcher hands out, and what it makes of results, on the fake engine."""

from collections import Counter, defaultdict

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


def test_the_order_of_finishing_changes_no_row_of_a_grid(new_sweep):
    def rows(seconds):
        found = new_sweep()(FakeEngine(Amount(3, 0), seconds=seconds), runs=12)
        order = [row["trial"] for row in sorted(found, key=lambda row: row["finished"])]
        return [row | {"finished": 0, "seconds": 0} for row in found], order

    forward, in_order = rows(lambda pack: 100 * pack.first.params.quality)
    backward, reversed_order = rows(lambda pack: 100 - 100 * pack.first.params.quality)
    assert (in_order[0], reversed_order[0]) == (0, 8)
    assert forward == backward


def test_pack_id_and_finished_give_each_pack_again_in_its_order(sweep, monkeypatch):
    monkeypatch.setattr("fairtune.tuning.scheduling.coordinator.time.time", lambda: 1.8e9)
    rows = sweep(engine := FakeEngine(), keys={"seeds": [0, 1], "studies": {"a": {}, "b": {}}})
    packs = defaultdict(dict)
    for row in sorted(rows, key=lambda row: (row["finished"], row["run_id"])):
        packs[row["pack_id"]][row["run_id"]] = row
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
    rows = sweep(engine, keys=ONE_A_PACK, time_budget=5, wait_for_nodes=True)
    assert (len(engine.started), len(rows), engine.now) == (2, 1, 10)


def test_a_shared_model_is_trained_once_before_its_runs_and_kept_for_later_ones(sweep):
    keys = {"params": {"base": 7}, "space": {"shape": [0, 1, 2]}}
    sweep(engine := FakeEngine(Amount(4, 0)), keys=keys)
    assert [each.pack.trains_shared_model for each in engine.started] == [True, *[False] * 3]
    rows = sweep(engine := FakeEngine(), keys=keys | {"space": {"shape": [0, 1, 2, 3]}})
    assert (len(engine.started), len(rows)) == (1, 4)
    for row in rows:
        assert Tensors.read(sweep.folder.model_path(row["run_id"])).arrays["base"] == [7]


@pytest.mark.parametrize("slots", [1, 8])
def test_equal_runs_of_two_studies_are_trained_once(sweep, slots):
    studies = {"a": {}, "b": {}}
    rows = sweep(engine := FakeEngine(Amount(slots, 0)), runs=4, keys={"studies": studies})
    assert sum(engine.widths) == 4
    assert [row | {"study": "b"} for row in rows[:4]] == rows[4:]


@pytest.mark.parametrize(("second", "models"), [("none", 0), ("all", 4)])
def test_weights_are_kept_if_any_study_that_waits_for_the_run_keeps_them(sweep, second, models):
    studies = {"a": {"keep_models": "none"}, "b": {"keep_models": second}}
    sweep(FakeEngine(Amount(8, 0)), runs=4, keys={"studies": studies})
    assert len(list(sweep.folder.models_path.glob("*"))) == models


def test_a_stopped_trials_other_seeds_never_start_and_its_rungs_judge_later_runs(sweep):
    keys = {"space": {"quality": [0.9, 0.6, 0.7]}, "seeds": [0, 1], "early_stopping": True}
    rows = sweep(engine := FakeEngine(), keys=keys)
    assert [row["status"] for row in rows] == ["complete"] * 2 + ["stopped"] * 4
    assert engine.widths == [3, 1]
    assert [row["rungs"] is not None for row in rows] == [True, False] * 3

    wider = {"space": {"quality": [0.9, 0.6, 0.7, 0.55]}, "seeds": [0, 1, 2]}
    rows = sweep(engine := FakeEngine(), keys=keys | wider)
    assert Counter(row["status"] for row in rows) == {"complete": 3, "stopped": 9}
    assert sum(engine.widths) == 2


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_study_that_waits_for_a_gpu_holds_up_none_that_needs_none(sweep, is_taken):
    """The cluster has no GPU until later, or another job holds it."""
    studies = {"gpu": {"resources": {"gpus": 0.5}}, "cpu": {"resources": {"gpus": 0}, "seeds": [1]}}
    script = {100: lambda engine: engine.add_node(Amount(1, 1))}
    engine = FakeEngine(Amount(2, is_taken), script=script)
    fits = engine.nodes[0].has_room_for
    engine.nodes[0].has_room_for = lambda demand: fits(demand) and not demand.gpus
    rows = sweep(engine, keys=ONE_A_PACK | {"studies": studies}, wait_for_nodes=not is_taken)
    assert [each.pack.study.name for each in engine.started] == ["cpu"] * 10 + ["gpu"] * 10
    assert (len(rows), engine.most_at_once) == (20, 2)


def test_runs_are_stored_while_nobody_reads_the_output(sweep, monkeypatch):
    def blocked(*arguments):
        wait_until(lambda: len(sweep.appended) == 10, 30)

    def after_a_write(engine):
        wait_until(lambda: sweep.appended)

    monkeypatch.setattr("fairtune.views.progress.say", blocked)
    assert len(sweep(FakeEngine(script={3: after_a_write}), keys=ONE_A_PACK)) == 10
