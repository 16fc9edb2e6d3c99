"""An engine without Ray: scripted nodes on a made-up clock, which trains packs in this process."""

import pickle
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

from fairtune.tuning.scheduling.capacity import Amount, Capacity
from fairtune.tuning.scheduling.worker import run_pack

CORE = Amount(1, 0)
_SECONDS_TO_CHECK_A_NODE = 3
_MOST_SECONDS = 20_000


class WorkerDied(BaseException):
    """Raised by a trainer, it stands for the death of its process."""


@dataclass
class Node:
    amount: Amount
    lack: str | None = None
    checked_at: float | None = None
    """When its check ends, if that is still to come."""
    running: dict = field(default_factory=dict)
    """By id, an assignment, the time at which it ends, and whether it is killed then."""

    def has_room_for(self, demand):
        taken = [each.demand for each, *_ in self.running.values()]
        cpus, gpus = sum(each.cpus for each in taken), sum(each.gpus for each in taken)
        return cpus + demand.cpus <= self.amount.cpus and gpus + demand.gpus <= self.amount.gpus


class FakeEngine:
    """Both an `Engine` that drives a dispatcher, a second at a time, and its own `Cluster`.

    `seconds(pack)` is how long a pack takes, and so sets the order of finishing. `train` stands in
    for `run_pack`. `script` maps a time to a function of the engine, which may add or lose a node,
    or raise an interrupt.
    """

    def __init__(self, *nodes, seconds=lambda pack: 1, train=run_pack, script=None):
        self.nodes = {number: Node(amount) for number, amount in enumerate(nodes or [CORE])}
        self.now = 0.0
        self.losses = 0
        self.started = []
        """Every assignment that has begun, in order."""
        self.most_at_once = 0
        self._seconds, self._train, self._script = seconds, train, dict(script or {})
        self._waiting = []
        self._names = iter(range(len(self.nodes), 10**6))
        self._had_gpus = any(node.amount.gpus for node in self.nodes.values())

    def clock(self):
        return self.now

    @property
    def capacity(self):
        amounts = tuple(node.amount for node in self.nodes.values())
        return Capacity("the fake engine", amounts, is_private=True, had_gpus=self._had_gpus)

    @property
    def is_checking(self):
        return any(node.checked_at is not None for node in self.nodes.values())

    def starting(self):
        return nullcontext(lambda: self.capacity)

    def cluster(self, *_):
        return self

    def look(self, now=False):
        for name, node in list(self.nodes.items()):
            if node.checked_at is not None and self.now >= node.checked_at:
                node.checked_at = None
                if node.lack:
                    self.lose_node(name)

    def add_node(self, amount=CORE, lack=None):
        """It takes packs before its check ends. With a `lack`, it gives no result for any."""
        self.nodes[next(self._names)] = Node(amount, lack, self.now + _SECONDS_TO_CHECK_A_NODE)

    def lose_node(self, name):
        self.losses += 1
        running = self.nodes.pop(name).running
        while running:
            self.dispatcher.lost(running.popitem()[0], "its node was lost")

    @property
    def widths(self):
        return [len(assignment.pack.runs) for assignment in self.started]

    def run(self, dispatcher):
        self.dispatcher = dispatcher
        while not dispatcher.is_over:
            assert self.now < _MOST_SECONDS, "the sweep never ends"
            self._waiting += iter(dispatcher.next_assignment, None)
            self._start_what_fits()
            self.now += 1
            if event := self._script.pop(self.now, None):
                event(self)
            for node in list(self.nodes.values()):
                for assignment, end, is_killed in list(node.running.values()):
                    if end <= self.now and node.running.pop(assignment.id, None):
                        self._end(assignment, node.lack or (is_killed and "it was killed"))
            dispatcher.tick()

    def _start_what_fits(self):
        for assignment in list(self._waiting):
            for node in self.nodes.values():
                if node.has_room_for(assignment.demand):
                    self._waiting.remove(assignment)
                    seconds = self._seconds(assignment.pack)
                    allowed = min(seconds, assignment.seconds_until_killed or seconds)
                    node.running[assignment.id] = assignment, self.now + allowed, allowed < seconds
                    self.started.append(assignment)
                    self.dispatcher.started(assignment.id)
                    break
        at_once = sum(len(node.running) for node in self.nodes.values())
        self.most_at_once = max(self.most_at_once, at_once)

    def _end(self, assignment, death):
        dispatcher = self.dispatcher
        if death:
            began = dispatcher.out[assignment.id].started
            return dispatcher.lost(assignment.id, death, self.now - began)
        # Pickled both ways, as between processes.
        sent, data = pickle.loads(pickle.dumps(assignment)), dispatcher.dataset(assignment)
        tell = partial(dispatcher.advanced, assignment.id)
        try:
            result = self._train(
                sent.pack, data, sent.shared, sent.demand, sent.storage, dispatcher.judge, tell
            )
        except WorkerDied:
            return dispatcher.lost(assignment.id, "the process crashed", 0)
        return dispatcher.finished(assignment.id, pickle.loads(pickle.dumps(result)))
