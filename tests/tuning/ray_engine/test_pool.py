"""Which worker gets which pack, with the dispatcher, the nodes and the relay played by lists."""

import pickle

import pytest

from fairtune.core.errors import FairtuneError
from fairtune.tuning.ray_engine.messages import (
    Advanced,
    Died,
    Finished,
    Ready,
    RungReached,
    Started,
    TuneFailed,
)
from fairtune.tuning.ray_engine.pool import WorkerPool
from fairtune.tuning.scheduling.assignment import Assignment
from fairtune.tuning.scheduling.capacity import Amount

SMALL, LARGE = Amount(1, 0), Amount(2, 0.5)
CRASH = "The actor 4f2a is dead because its worker process has died."


class World:
    """Stands in for all that a pool talks to, and notes what it is told."""

    def __init__(self):
        self.is_exhausted, self.fit, self.unfit = False, {"node"}, {}
        self._queue, self._told = [], []
        self._pool = WorkerPool(self, self, self)

    def after(self, *events, **packs):
        """What the pool does on these events, with these new packs to train."""
        for event in events:
            self._pool.handle(event)
        for name, size in packs.items():
            self._queue.append(Assignment.__new__(Assignment))
            vars(self._queue[-1]).update(id=name, demand=size)
        self._pool.fill()
        told, self._told = self._told, []
        return told

    def next_assignment(self):
        return self._queue.pop(0) if self._queue else None

    def is_fit(self, node_id):
        return node_id in self.fit

    def judge(self, results):
        return results[-1:]

    def assign(self, worker, assignment):
        self._told.append(("assign", worker, assignment.id))

    def add(self, request):
        self._told.append(("add", *request))

    def __getattr__(self, call):
        assert call in ("answer", "retire", "started", "advanced", "finished", "lost")
        return lambda *arguments: self._told.append((call, *arguments))


def finished(worker):
    return Finished(worker, pickle.dumps("result"), None)


@pytest.fixture
def busy():
    """Workers 0 and 1 are training the small packs a and b."""
    world = World()
    assert world.after(a=SMALL, b=SMALL) == [("add", "0", 1, 0, ()), ("add", "1", 1, 0, ())]
    assigned = world.after(Ready("0", "node"), Ready("1", "node"))
    assert assigned == [("assign", "0", "a"), ("assign", "1", "b")]
    assert world.after(Started("0"), Started("1")) == [("started", "a"), ("started", "b")]
    return world


def test_idle_workers_are_kept_for_later_packs(busy):
    assert [told[0] for told in busy.after(finished("0"), finished("1"))] == ["finished"] * 2
    assert busy.after(c=SMALL, d=SMALL) == [("assign", "0", "c"), ("assign", "1", "d")]


def test_idle_workers_make_room_for_a_pack_of_another_size(busy):
    assert busy.after(finished("0"), c=LARGE)[1:] == [("retire", "0"), ("add", "2", 2, 0.5, ())]
    assert busy.after(finished("1"))[1:] == [("retire", "1")]
    assert busy.after(Ready("2", "node")) == [("assign", "2", "c")]


def test_an_idle_worker_is_given_back_when_no_pack_will_come(busy):
    busy.is_exhausted = True
    assert busy.after(finished("1")) == [("finished", "b", "result", None), ("retire", "1")]


def test_a_waiting_pack_takes_the_first_free_worker_and_no_more_are_asked_for(busy):
    assert busy.after(c=SMALL) == [("add", "2", 1, 0, ())]
    assert busy.after(finished("1"), d=SMALL)[1:] == [("assign", "1", "c")]


def test_a_question_is_answered_to_the_worker_that_asked(busy):
    assert busy.after(RungReached("1", pickle.dumps(["x", "y"]))) == [("answer", "1", ["y"])]


def test_a_report_of_epochs_is_put_down_to_the_workers_pack(busy):
    assert busy.after(Advanced("1", pickle.dumps("report"))) == [("advanced", "b", "report")]


def test_a_death_loses_only_the_pack_in_training_and_is_told_without_ids(busy):
    busy.after(finished("0"))
    [(call, pack, cause, seconds)] = busy.after(Died("0", CRASH), Died("1", CRASH, 7))
    assert (call, pack, seconds) == ("lost", "b", 7)
    assert cause.startswith("the process crashed")
    assert busy.after(c=SMALL) == [("add", "2", 1, 0, ())]


def test_a_worker_that_cannot_start_costs_a_pack_an_attempt():
    world = World()
    world.after(a=SMALL)
    assert world.after(Died("0", "Traceback\nImportError: x")) == [
        ("lost", "a", "ImportError: x", None)
    ]


def test_a_new_node_gets_work_only_after_its_check_and_an_unfit_one_is_avoided():
    world = World()
    world.after(a=SMALL, b=SMALL)
    assert world.after(Ready("0", "good"), Ready("1", "bad")) == []
    world.fit.add("good")
    world.unfit["bad"] = "it lacks a library"
    assert world.after() == [("assign", "0", "a"), ("retire", "1"), ("add", "2", 1, 0, ("bad",))]


def test_when_tune_gives_up_running_packs_are_lost_and_waiting_ones_get_new_workers(busy):
    busy.after(c=SMALL)
    assert busy.after(TuneFailed(("0", "1", "2"), "the node is running low on memory")) == [
        ("lost", "a", "its node ran low on memory", None),
        ("lost", "b", "its node ran low on memory", None),
        ("add", "3", 1, 0, ()),
    ]
    with pytest.raises(FairtuneError, match="Ray failed: OSError: no room"):
        busy.after(TuneFailed(("3",), "OSError: no room"))
