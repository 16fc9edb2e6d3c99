"""What the dispatcher does about packs that give no result, on the fake engine."""

import math
from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairtune import FairtuneError
from fairtune.trainers.protocol import Failed
from fairtune.tuning.datasets import Datasets
from fairtune.tuning.scheduling.capacity import Amount
from fairtune.tuning.scheduling.faults import Cause, Fault
from fairtune.tuning.scheduling.worker import PackResult, run_pack
from tests.fake_engine import FakeEngine, WorkerDied
from tests.tuning.scheduling import toy

CULPRIT = 0.5 + 2 / 32
ONE_A_PACK = {"space": {"shape": list(range(10))}}


def statuses(runs):
    return Counter(run.status for run in runs)


def errors(runs):
    return {run.params["quality"]: run.error for run in runs if run.status == "failed"}


def raising(error, when):
    def meddle(job, outcomes):
        if when(job):
            raise error
        return outcomes

    return meddle


def holds_the_culprit(job):
    return any(each.quality == CULPRIT for each in job.settings)


def interrupt(engine):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("error", "message", "widths"),
    [
        (ValueError("poison"), "ValueError: poison", [4, 1, 1, 1, 1, 4]),
        (WorkerDied(), "its worker died: the process crashed", [4, 4, 2, 2, 1, 1, 1, 4]),
    ],
)
def test_a_culprit_fails_without_its_pack_mates(sweep, trainer, error, message, widths):
    trainer(raising(error, holds_the_culprit))
    runs = sweep(engine := FakeEngine())
    assert (errors(runs), len(runs)) == ({CULPRIT: message}, 8)
    assert engine.widths == widths
    assert len({(run.scored_instances, run.scored_bags) for run in runs}) == 1


def test_one_death_costs_a_pack_nothing_but_a_second_try(sweep, trainer):
    deaths = iter([True])
    trainer(raising(WorkerDied(), lambda job: next(deaths, False)))
    assert statuses(sweep(engine := FakeEngine(), runs=4)) == {"complete": 4}
    assert engine.started[0].pack.runs == engine.started[1].pack.runs


def test_a_hung_run_is_killed_after_its_packs_time_and_fails_alone(sweep):
    def seconds(pack):
        return math.inf if any(run.params.quality == CULPRIT for run in pack.runs) else 1

    runs = sweep(engine := FakeEngine(seconds=seconds), runs=4, keys={"run_timeout": "10s"})
    assert errors(runs) == {CULPRIT: "hung past the run_timeout of 10 s"}
    assert engine.now == (4 * 10 + 5) + 3 + (10 + 5)


@pytest.mark.parametrize("error", [RuntimeError("CUDA out of memory. Tried"), MemoryError()])
def test_a_pack_out_of_memory_is_halved_and_so_are_those_after_it(sweep, trainer, error):
    trainer(raising(error, lambda job: len(job.settings) > 1))
    assert statuses(sweep(engine := FakeEngine())) == {"complete": 8}
    assert engine.widths == [4, 2, *[1] * 8]
    assert {"runs": 4, "gets_whole_gpu": False} in sweep.facts_of("pack-out-of-memory")


def test_a_run_too_large_for_its_share_gets_a_whole_gpu_and_then_fails(sweep, trainer):
    trainer(raising(MemoryError("too large"), lambda job: True))
    runs = sweep(engine := FakeEngine(Amount(4, 1)), runs=1)
    assert [each.demand.gpus for each in engine.started] == [0.5, 1]
    assert errors(runs) == {0.5: "MemoryError: too large"}
    assert sweep.facts_of("pack-out-of-memory") == [{"runs": 1, "gets_whole_gpu": True}]


@pytest.mark.parametrize("cause", Cause)
def test_retries_are_bounded(sweep, cause):
    engine = FakeEngine(Amount(1, 1), train=lambda *_: PackResult(fault=Fault(cause, "always")))
    assert [run.error for run in sweep(engine, runs=4)] == ["always"] * 4
    assert len(engine.started) <= 12


def test_a_failure_in_the_driver_does_not_load_the_data_again(sweep, monkeypatch):
    def die(*arguments):
        monkeypatch.setattr(Datasets, "of", lambda *_: pytest.fail("loaded again"))
        return PackResult(fault=Fault(Cause.RAISED, "boom"))

    [run] = sweep(FakeEngine(train=die), runs=1)
    assert (run.error, bool(run.scored_instances)) == ("boom", True)


def test_a_lost_nodes_packs_go_on_whole_however_often_a_worker_may_die(sweep):
    def replace_the_node(engine):
        engine.lose_node(min(engine.nodes))
        engine.add_node()

    script = dict.fromkeys(range(5, 30, 5), replace_the_node)
    engine = FakeEngine(seconds=lambda pack: 10, script=script)
    assert statuses(sweep(engine, runs=4)) == {"complete": 4}
    assert engine.widths == [4] * 6


def test_no_run_is_blamed_for_a_new_node_that_proves_unfit(sweep):
    script = {1: lambda engine: engine.add_node(lack="no module named toy")}
    engine = FakeEngine(seconds=lambda pack: 1 if pack.first.params.shape else 9, script=script)
    assert statuses(sweep(engine, keys=ONE_A_PACK)) == {"complete": 10}
    assert max(each.pack.nodes_lost for each in engine.started) == 1
    assert max(each.pack.deaths for each in engine.started) == 0


def test_without_nodes_a_sweep_gives_up_after_ten_minutes_unless_told_to_wait(sweep):
    def bereft():
        script = {2: lambda engine: engine.lose_node(0), 900: FakeEngine.add_node}
        return FakeEngine(script=script)

    with pytest.raises(FairtuneError, match="no node has had 1 CPU and 0 GPU for 10 minutes"):
        sweep(engine := bereft(), keys=ONE_A_PACK)
    assert (len(sweep.folder.runs()), 600 < engine.now < 610) == (1, True)
    assert [each["demand"] for each in sweep.facts_of("waiting-for-node")] == ["1 CPU and 0 GPU"]
    assert statuses(sweep(bereft(), keys=ONE_A_PACK, wait_for_nodes=True)) == {"complete": 10}


@pytest.mark.parametrize(
    ("train_shared", "message"),
    [
        (lambda job: 1 / 0, "ZeroDivisionError"),
        (lambda job: None, "train_shared returned a value of type NoneType as weights"),
    ],
)
def test_a_shared_model_that_fails_fails_the_runs_that_need_it(
    sweep, monkeypatch, train_shared, message
):
    monkeypatch.setattr(toy, "train_shared", train_shared)
    runs = sweep(keys={"space": {"base": [0, 1], "quality": [0.6, 0.7]}})
    assert [run.status for run in runs] == ["complete", "complete", "failed", "failed"]
    assert runs[-1].error.startswith(f"its shared model failed: {message}")


def failing_with(message):
    def meddle(job, outcomes):
        found = [message(each) for each in job.settings]
        return [Failed(text) if text else own for text, own in zip(found, outcomes, strict=True)]

    return meddle


def test_first_runs_that_fail_alike_stop_the_sweep_once(sweep, trainer):
    trainer(failing_with(lambda run: f"KeyError: 'shfit' in unit {run.shape}"))
    with pytest.raises(FairtuneError, match=r"first 6 runs all failed alike.*'shfit'"):
        sweep(keys=ONE_A_PACK)
    assert statuses(sweep.folder.runs()) == {"failed": 6}
    assert statuses(sweep(keys=ONE_A_PACK)) == {"failed": 10}
    trainer(lambda job, outcomes: outcomes)
    assert statuses(sweep(keys=ONE_A_PACK, retry_failed=True)) == {"complete": 10}


def test_unlike_failures_let_the_sweep_go_on(sweep, trainer):
    trainer(failing_with(lambda run: "ab"[run.shape % 2]))
    assert statuses(sweep(keys=ONE_A_PACK)) == {"failed": 10}


def test_quick_failures_do_not_outrun_a_slow_first_success(sweep, trainer):
    trainer(failing_with(lambda run: run.shape and "alike"))
    engine = FakeEngine(Amount(2, 0), seconds=lambda pack: 1 if pack.first.params.shape else 50)
    assert statuses(sweep(engine, keys=ONE_A_PACK)) == {"complete": 1, "failed": 9}


@pytest.mark.parametrize("order", [["short", "long"], ["long", "short"]])
def test_one_studys_timeout_fails_no_other(sweep, order):
    own = {"short": {"run_timeout": "1s"}, "long": {}}
    keys = {"studies": {name: own[name] for name in order}}
    runs = sweep(FakeEngine(seconds=lambda pack: 20), runs=2, keys=keys)
    assert statuses(run for run in runs if run.study == "long") == {"complete": 2}
    assert ("failed" in statuses(runs)) == (order[0] == "short")


def test_an_interrupt_keeps_what_has_finished_and_resuming_trains_only_the_rest(sweep):
    with pytest.raises(KeyboardInterrupt):
        sweep(FakeEngine(script={4: interrupt}), keys=ONE_A_PACK)
    kept = sweep.folder.runs()
    runs = sweep(engine := FakeEngine(), keys=ONE_A_PACK)
    assert (len(kept), runs[:3], len(engine.started)) == (3, kept, 7)


def test_an_interrupted_search_returns_to_the_trials_that_it_had_begun(sweep):
    keys = {"sampler": "tpe", "trials": 8, "space": {"quality": {"low": 0.1, "high": 1.0}}}
    with pytest.raises(KeyboardInterrupt):
        sweep(first := FakeEngine(script={2: interrupt}), keys=keys)
    assert len(sweep(second := FakeEngine(), keys=keys)) == 8
    assert second.started[0].pack.runs == first.started[1].pack.runs


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10**6),
    sampler=st.sampled_from(["grid", "random", "tpe"]),
    stops_early=st.booleans(),
    slots=st.integers(1, 3),
)
def test_under_any_faults_every_run_is_stored_exactly_once(
    new_sweep, seed, sampler, stops_early, slots
):
    sweep, chance = new_sweep(), Random(seed)
    keys = {
        "space": {"quality": [0.6, 0.7, 0.9], "base": [0, 1]},
        "sampler": sampler,
        "trials": 6,
        "seeds": [0, 1],
        "studies": {"a": {"early_stopping": stops_early}, "b": {"run_timeout": "2s"}},
    }

    def train(*arguments):
        if chance.random() < 0.1:
            raise WorkerDied
        if chance.random() < 0.2:
            cause = chance.choice(list(Cause))
            return PackResult(fault=Fault(cause, cause.name))
        return run_pack(*arguments)

    def replace_a_node(engine):
        fit = [name for name, node in engine.nodes.items() if not node.lack]
        engine.lose_node(chance.choice(fit))
        engine.add_node(Amount(2, 1))

    def add_an_unfit_node(engine):
        engine.add_node(Amount(2, 1), lack="unfit")

    runs = []
    for launches_left in reversed(range(6)):
        events = [replace_a_node, add_an_unfit_node, *[interrupt] * (launches_left > 1)]
        engine = FakeEngine(
            *[Amount(1, 1)] * slots,
            seconds=lambda pack: chance.choice([1, 2, 3, 30]),
            train=train,
            script={chance.randint(1, 40): chance.choice(events) for _ in range(4)},
        )
        budget = chance.choice([None, 10]) if launches_left > 1 else None
        try:
            runs = sweep(engine, keys=keys, time_budget=budget)
        except KeyboardInterrupt:
            continue
        except FairtuneError as error:
            if "failed alike" not in str(error):
                raise
        if len(runs) == 24:
            break

    expected = [(study, trial, seed) for study in "ab" for trial in range(6) for seed in (0, 1)]
    assert sorted(sweep.appended) == expected
    complete = {run.run_id for run in runs if run.status == "complete"}
    assert {path.stem for path in sweep.folder.models_path.glob("*")} == complete
    assert sweep.folder.details("curves", complete).num_rows == toy.EPOCHS * len(complete)
    trainings = {(run.run_id, run.finished) for run in runs if run.status == "complete"}
    assert len(trainings) == len(complete)
