"""Following a cluster's nodes as they come and go. Each is checked before it is trusted."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fairtune.core.errors import InputError
from fairtune.findings import Finding
from fairtune.findings.training import node_joined, node_lost, node_unfit
from fairtune.spec.model import StudySpec
from fairtune.tuning.ray_engine.needs import Needs, lack_of_this_node
from fairtune.tuning.ray_engine.session import Head
from fairtune.tuning.scheduling.capacity import Amount, Capacity

_SECONDS_BETWEEN_LOOKS = 2.0


class Nodes:
    """The cluster's live nodes, their capacity, and what their checks have found."""

    def __init__(
        self,
        capacity: Capacity,
        studies: Iterable[StudySpec],
        needs: Needs | None,
        notice: Callable[[Finding], None],
    ) -> None:
        """Follow the nodes. `needs` is None on a private Ray, whose one node is the driver's."""
        self.capacity = capacity
        self.unfit: dict[str, str] = {}
        """By node id, what it lacks."""
        self.losses = 0
        """Counts the nodes that died or proved unfit."""
        self._studies = list(studies)
        self._needs = None if needs is None else ray.put(needs)
        self._notice = notice
        self._alive: dict[str, dict[str, Any]] = {}
        self._checks: dict[str, ray.ObjectRef[str | None]] = {}
        self._next_look = 0.0
        self._head = Head.of_this_process(capacity.is_private)
        self._has_started = False

    @property
    def is_checking(self) -> bool:
        """Whether a new node's check has yet to end."""
        return bool(self._checks)

    def is_fit(self, node_id: str) -> bool:
        """Whether the node is alive and has passed its check."""
        if self._needs is None:
            return True
        return node_id in self._alive and node_id not in self._checks and node_id not in self.unfit

    def check_all(self) -> None:
        """Check every node before the start, and refuse the sweep if one lacks something."""
        self.look()
        while self._checks and not self.unfit:
            ray.wait(list(self._checks.values()), timeout=_SECONDS_BETWEEN_LOOKS)
            self.look(now=True)
        if self.unfit:
            raise InputError(next(iter(self.unfit.values())))
        self._has_started = True

    def look(self, now: bool = False) -> None:
        """Note which nodes came, went or finished their check: at intervals, or else `now`."""
        if not (now or time.monotonic() >= self._next_look):
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        # Without a head, `ray.nodes` would never return.
        if (self._head and not self._head.answers()) or self._needs is None:
            return
        before, self._alive = self._alive, {n["NodeID"]: n for n in ray.nodes() if n["Alive"]}
        for node_id in before.keys() - self._alive.keys():
            self._checks.pop(node_id, None)
            if self._can_train(before[node_id]):
                self.losses += 1
                self._notice(node_lost(_name(before[node_id])))
        for node_id in self._alive.keys() - before.keys():
            if self._can_train(self._alive[node_id]):
                self._checks[node_id] = _check(node_id, self._needs)
        self._collect_checks()
        fit = [node for node_id, node in self._alive.items() if node_id not in self.unfit]
        self.capacity = replace(
            self.capacity,
            nodes=tuple(Amount.of(node["Resources"]) for node in fit),
            had_gpus=self.capacity.had_gpus or self.capacity.total.gpus > 0,
        )

    def _can_train(self, node: dict[str, Any]) -> bool:
        amount = Amount.of(node["Resources"])
        return any(amount.holds(self.capacity.demand(study)) for study in self._studies)

    def _collect_checks(self) -> None:
        for node_id, check in list(self._checks.items()):
            if not ray.wait([check], timeout=0)[0]:
                continue
            del self._checks[node_id]
            try:
                lack = ray.get(check)
            except ray.exceptions.RayError as error:
                if not any(n["Alive"] and n["NodeID"] == node_id for n in ray.nodes()):
                    continue
                lack = str(error).strip().splitlines()[-1]
            name = _name(self._alive[node_id])
            if lack:
                self.losses += 1
                self.unfit[node_id] = f"node {name} can't run this sweep: {lack}"
            if self._has_started:
                self._notice(node_unfit(name, lack) if lack else node_joined(name))


def _check(node_id: str, needs: Any) -> "ray.ObjectRef[str | None]":
    # With one call to a process, the check's imports don't stay in an idle worker's memory.
    task = ray.remote(num_cpus=0, max_calls=1)(lack_of_this_node)
    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return task.options(scheduling_strategy=there).remote(needs)


def _name(node: dict[str, Any]) -> str:
    return f"{node['NodeManagerHostname']}/{node['NodeManagerAddress']}"
