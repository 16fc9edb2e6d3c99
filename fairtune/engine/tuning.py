"""Running packs as Ray Tune trials. Tune places and reuses workers, and keeps no results."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from fairtune.data.dataset import Dataset
from fairtune.data.settings import DataSettings
from fairtune.engine.capacity import Amount, Capacity
from fairtune.engine.worker import PackResult, run_pack
from fairtune.search.packs import Pack
from fairtune.trainers.protocol import Weights

_DATA_SETS_KEPT = 4

_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune's own handler would turn Ctrl-C into an ordinary, successful end.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "RAY_AIR_NEW_OUTPUT": "0",
}


class Work(Protocol):
    """Where packs come from and results go."""

    def next_pack(self) -> Pack | None:
        """None when nothing can start until a running pack ends."""

    def is_exhausted(self) -> bool:
        """Whether no pack will come, unless a running one is lost."""

    def dataset(self, pack: Pack) -> Dataset: ...

    def shared_model(self, pack: Pack) -> Weights | None: ...

    def finish(self, pack: Pack, result: PackResult) -> None: ...

    def lose(self, pack: Pack, reason: str) -> None:
        """The pack's process or node died."""


def run_packs(work: Work, capacity: Capacity, slots: int) -> None:
    """Returns when the work is exhausted and every pack has ended."""
    searcher = _PackSearcher(work, capacity)
    with (
        tempfile.TemporaryDirectory(prefix="fairtune-") as scratch,
        patch.dict(os.environ, _TUNE_ENVIRONMENT),
    ):
        tune.run(
            _PackTrainable,
            name="fairtune",
            search_alg=searcher,
            callbacks=[_Courier(searcher.running, work)],
            num_samples=-1,
            max_concurrent_trials=slots,
            reuse_actors=True,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
        )


@dataclass(frozen=True, repr=False)
class _Order:
    """A trial's whole config. As one object, Tune neither flattens nor prints it."""

    pack: Pack
    data: "ray.ObjectRef[Dataset]"
    shared: Weights | None
    demand: Amount

    def __deepcopy__(self, memo: object) -> "_Order":
        return self


class _PackTrainable(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        demand = config["order"].demand
        return tune.PlacementGroupFactory([{"CPU": demand.cpus, "GPU": demand.gpus}])

    def step(self) -> dict[str, Any]:
        order: _Order = self.config["order"]
        result = run_pack(order.pack, ray.get(order.data), order.shared, order.demand)
        return {"done": True, "pack_result": result}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


class _PackSearcher(Searcher):
    def __init__(self, work: Work, capacity: Capacity) -> None:
        super().__init__()
        self.running: dict[str, Pack] = {}
        self._work = work
        self._capacity = capacity
        self._in_object_store: dict[DataSettings, ray.ObjectRef[Dataset]] = {}

    def suggest(self, trial_id: str) -> Any:
        pack = self._work.next_pack()
        if pack is None:
            return Searcher.FINISHED if self._work.is_exhausted() and not self.running else None
        self.running[trial_id] = pack
        data, shared = self._data_for(pack), self._work.shared_model(pack)
        return {"order": _Order(pack, data, shared, self._capacity.demand(pack.study))}

    def _data_for(self, pack: Pack) -> "ray.ObjectRef[Dataset]":
        held = self._in_object_store
        if pack.first.data not in held:
            if len(held) == _DATA_SETS_KEPT:
                del held[next(iter(held))]
            held[pack.first.data] = ray.put(self._work.dataset(pack))
        return held[pack.first.data]

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results come through `_Courier`, which can keep them out of Tune's memory."""

    def save(self, checkpoint_path: str) -> None:
        """The store holds the search's state."""


class _Courier(tune.Callback):
    """Hands results over between Tune's steps, where an exception isn't blamed on a trial."""

    def __init__(self, running: dict[str, Pack], work: Work) -> None:
        self._running = running
        self._work = work
        self._arrived: list[tuple[Trial, Callable[[Pack], None]]] = []

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        # Tune keeps every trial's last result for as long as it runs.
        pack_result = result.pop("pack_result")
        result.pop("config", None)
        self._arrived.append((trial, lambda pack: self._work.finish(pack, pack_result)))

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        reason = " ".join(str(trial.get_error()).split())[-700:]
        self._arrived.append((trial, lambda pack: self._work.lose(pack, reason)))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        while self._arrived:
            trial, deliver = self._arrived.pop(0)
            trial.config.pop("order", None)
            trial.evaluated_params.clear()
            if pack := self._running.pop(trial.trial_id, None):
                deliver(pack)
