"""Runs that share the start of their training, and runs that limit their own packs."""

import pytest

from fairtune.store.checkpoints import Storage
from fairtune.tuning.scheduling.capacity import Amount
from tests.fake_engine import CORE, FakeEngine, WorkerDied

QUALITIES = [0.6, 0.7, 0.8]
REAL = {"low": 0.5, "high": 1.0}


class Watched:
    """Makes the toy use its start, and notes what it did with it."""

    def __init__(self):
        self.trained, self.saved, self.loaded = [], [], []
        self.before = lambda settings: None

    def __call__(self, job, outcomes):
        settings = job.settings[0]
        self.before(settings)
        if state := job.start.load():
            assert state == f"{settings.stem} {job.seed}".encode()
            self.loaded.append(settings.stem)
        else:
            self.trained.append(settings.stem)
            job.start.offer(lambda: self._state(settings.stem, job.seed))
        return outcomes

    def _state(self, stem, seed):
        self.saved.append(stem)
        return f"{stem} {seed}".encode()


@pytest.fixture
def starts(trainer):
    trainer(watched := Watched())
    return watched


def alone(space, stem=None, **keys):
    return {"params": {"most": 1} | ({"stem": stem} if stem else {}), "space": space, **keys}


def left_in(sweep):
    return list(sweep.folder.path.parent.glob("checkpoints/*"))


def test_each_start_is_trained_once_while_other_work_fills_the_slots(sweep, starts):
    engine = FakeEngine(CORE, CORE)
    runs = sweep(engine, keys=alone({"stem": [1, 2], "quality": QUALITIES}))
    assert [run.status for run in runs] == ["complete"] * 6
    assert (starts.trained, sorted(starts.loaded)) == ([1, 2], [1, 1, 2, 2])
    assert engine.now == 3
    assert not left_in(sweep)


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe"])
def test_a_later_study_finds_the_start_of_its_seed(sweep, starts, sampler):
    later = {"space": {"quality": QUALITIES if sampler == "grid" else REAL}, "sampler": sampler}
    studies = {"first": {}, "later": later | {"trials": 3}}
    sweep(FakeEngine(CORE, CORE), keys=alone({}, stem=1, seeds=[0, 1], studies=studies))
    assert (len(starts.trained), len(starts.loaded)) == (2, 6)
    assert not left_in(sweep)


@pytest.mark.parametrize(
    "keys",
    [
        alone({"stem": [1, 2]}, studies={"a": {}, "equal": {}}),
        alone({"stem": REAL, "quality": QUALITIES}, sampler="tpe", trials=4),
        alone({"stem": REAL}, sampler="random", trials=4),
        {"params": {"stem": 1, "most": 2}, "space": {"quality": [*QUALITIES, 0.9]}},
    ],
    ids=["equal runs", "adaptive", "random", "wide packs"],
)
def test_a_start_that_no_other_run_can_use_is_not_saved(sweep, starts, keys):
    sweep(keys=keys)
    assert starts.trained
    assert not starts.saved


def test_a_long_search_keeps_few_starts_on_chance(sweep, starts, monkeypatch):
    stored, sizes = set(), []
    monkeypatch.setattr("fairtune.tuning.scheduling.starts._MOST_KEPT_ON_CHANCE", 2)
    monkeypatch.setattr(
        "fairtune.tuning.scheduling.recorder.Recorder.add",
        lambda self, update: stored.difference_update(update.spent_checkpoints),
    )
    monkeypatch.setattr(
        Storage, "write", lambda self, name, content: sizes.append(len(stored)) or stored.add(name)
    )
    space = {"stem": {"low": 1, "high": 10**6, "step": 1}, "quality": REAL}
    sweep(keys=alone(space, sampler="tpe", trials=8))
    assert (max(sizes), stored) == (2, set())


@pytest.mark.parametrize("error", [WorkerDied, RuntimeError])
def test_the_next_run_takes_over_from_one_that_fails(sweep, starts, error):
    def fail(settings):
        if settings.quality == QUALITIES[0]:
            raise error

    starts.before = fail
    runs = sweep(FakeEngine(Amount(3, 0)), keys=alone({"quality": QUALITIES}, stem=1))
    assert [run.status for run in runs] == ["failed", "complete", "complete"]
    assert (starts.trained, starts.loaded) == ([1], [1])


def test_a_start_outlasts_a_launch_that_leaves_runs_to_do(sweep, starts):
    keys = alone({"quality": QUALITIES[:2]}, stem=1)
    assert len(sweep(FakeEngine(seconds=lambda pack: 5), keys=keys, time_budget=1)) == 1
    sweep(keys=keys)
    assert (starts.trained, starts.loaded, left_in(sweep)) == ([1], [1], [])


def test_without_a_storage_no_run_waits(sweep, starts):
    sweep.storage = None
    sweep(engine := FakeEngine(Amount(3, 0)), keys=alone({"quality": QUALITIES}, stem=1))
    assert (engine.now, starts.trained) == (1, [1, 1, 1])


def test_runs_stop_waiting_for_a_start_that_is_never_saved(sweep):
    sweep(engine := FakeEngine(Amount(8, 0)), keys={"params": {"stem": 1, "most": 1}})
    assert (engine.now, engine.most_at_once) == (3, 6)


def test_a_judged_run_skips_no_rung_and_its_other_seeds_share(sweep, starts):
    keys = alone({"quality": QUALITIES[:2]}, stem=1, seeds=[0, 1], early_stopping=True)
    sweep(engine := FakeEngine(CORE, CORE), keys=keys)
    assert {(each.pack.first.seed, bool(each.pack.start)) for each in engine.started} == {
        (0, False),
        (1, True),
    }
    assert (len(starts.trained), len(starts.loaded)) == (3, 1)


def test_runs_that_train_alone_are_asked_for_one_at_a_time(sweep):
    ahead = []
    script = {1: lambda engine: ahead.append(engine.dispatcher.coordinator.begun["toy"])}
    sweep(FakeEngine(script=script), keys=alone({"quality": REAL}, sampler="tpe", trials=8))
    assert list(ahead[0]) == [0]


def test_a_study_may_mix_runs_that_pack_with_runs_that_do_not(sweep):
    sweep(engine := FakeEngine(), keys={"space": {"quality": QUALITIES[:2], "most": [1, 0]}})
    assert engine.widths == [1, 1, 2]
