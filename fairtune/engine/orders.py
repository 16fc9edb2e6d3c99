"""A dispatcher's assignments as the configs of Tune trials."""

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fairtune.data.dataset import Dataset
from fairtune.engine.needs import as_sent
from fairtune.engine.nodes import Nodes
from fairtune.engine.trainable import Order
from fairtune.scheduling.dispatch import Dispatcher
from fairtune.scheduling.engine import Assignment
from fairtune.scheduling.halving import Rungs

_DATA_SETS_KEPT = 4


class Orders:
    def __init__(self, dispatcher: Dispatcher, nodes: Nodes) -> None:
        self.dispatcher = dispatcher
        self._nodes = nodes
        self._in_object_store: dict[object, ray.ObjectRef[Dataset]] = {}
        self._rungs: object = None

    def next(self) -> Order | None:
        if (assignment := self.dispatcher.next_assignment()) is None:
            return None
        rungs = self._rungs_actor() if assignment.needs_judge else None
        return Order(assignment, self._data_for(assignment), self._nodes.placing, rungs)

    def _data_for(self, assignment: Assignment) -> "ray.ObjectRef[Dataset]":
        held, key = self._in_object_store, assignment.data_key
        if key not in held:
            if len(held) == _DATA_SETS_KEPT:
                del held[next(iter(held))]
            data = self.dispatcher.dataset(assignment)
            held[key] = ray.put(data if self._nodes.capacity.is_private else as_sent(data))
        return held[key]

    def _rungs_actor(self) -> object:
        """All packs share one, so that a run is judged against those still training too."""
        if self._rungs is None:
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), False)
            actor = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3)(Rungs)
            earlier = self.dispatcher.work.earlier_showings()
            self._rungs = actor.options(scheduling_strategy=here).remote(earlier)
        return self._rungs


def cause_of_death(error: str) -> str:
    """Ray's report is mostly ids, which would make equal failures look unlike."""
    if "low on memory" in error:
        return "its node ran low on memory"
    if "node" in error.lower() and ("heartbeat" in error or "node has died" in error):
        return "its node was lost"
    if "Worker unexpectedly exits" in error or "process has died" in error:
        return "the process crashed, called exit or was killed, perhaps for lack of memory"
    return error.strip().rpartition("\n")[2][:500]
