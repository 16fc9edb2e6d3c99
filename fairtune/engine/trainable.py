"""A pack as a Ray Tune trial: what is sent to a worker, and what runs there."""

import faulthandler
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune

from fairtune.data.dataset import Dataset
from fairtune.engine.capacity import Amount
from fairtune.engine.nodes import Placing
from fairtune.engine.worker import PackResult, import_trainer, run_pack
from fairtune.search.halving import Showing
from fairtune.search.packs import Pack
from fairtune.search.retries import Setback
from fairtune.store.checkpoints import Storage
from fairtune.trainers.protocol import Failed, Weights

# Time for a trainer to notice its timeout itself, which spares its process.
_GRACE_SECONDS = 5.0
_SECONDS_FOR_IMPORTS = 300.0


@dataclass(frozen=True, repr=False)
class Order:
    """A trial's whole config. As one object, Tune neither flattens nor prints it."""

    pack: Pack
    data: "ray.ObjectRef[Dataset]"
    shared: Weights | None
    demand: Amount
    placing: Placing
    storage: Storage | None
    rungs: Any
    """The actor that holds early stopping's `Rungs`."""

    def __deepcopy__(self, memo: object) -> "Order":
        return self

    @property
    def resources(self) -> tune.PlacementGroupFactory:
        bundles = [{"CPU": self.demand.cpus, "GPU": self.demand.gpus}]
        if not self.placing.unfit:
            return tune.PlacementGroupFactory(bundles)
        elsewhere = {"ray.io/node-id": f"!in({','.join(self.placing.unfit)})"}
        return tune.PlacementGroupFactory(bundles, bundle_label_selector=[elsewhere])

    @property
    def seconds_until_killed(self) -> float | None:
        timeout = self.pack.study.run_timeout
        return None if timeout is None else timeout * len(self.pack.runs) + _GRACE_SECONDS

    def losers(self, showings: Sequence[Showing]) -> list[str]:
        return list(ray.get(self.rungs.losers.remote(showings)))


class PackTrainable(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        order: Order = config["order"]
        return order.resources

    def setup(self, config: dict[str, Any]) -> None:
        """Imports and the data's transfer come before the trial's start, and its timeout."""
        order: Order = config["order"]
        self._data = ray.get(order.data)
        self._lack = order.placing.lack_here()
        limit = order.seconds_until_killed and _SECONDS_FOR_IMPORTS
        # A fault here comes up again in `step`, as the runs' error.
        with _killed_after(limit), suppress(Exception):
            import_trainer(order.pack, self._data)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        order: Order = self.config["order"]
        if self._lack:
            refusal = PackResult([Failed(self._lack)], setback=Setback.NODE_LOST)
            return {"done": True, "pack_result": refusal}
        with _killed_after(order.seconds_until_killed):
            result = run_pack(
                order.pack, self._data, order.shared, order.demand, order.storage, order.losers
            )
        if not (address := ray.util.get_node_ip_address()).startswith("127."):
            result = replace(result, node=f"{result.node}/{address}")
        return {"done": True, "pack_result": result}

    def get_auto_filled_metrics(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """Without the config, which would send the order back with each result."""
        filled = super().get_auto_filled_metrics(*arguments, **options)
        return {key: value for key, value in filled.items() if key != "config"}


@contextmanager
def _killed_after(seconds: float | None) -> Iterator[None]:
    if seconds:
        # Its thread needs no interpreter lock, so it also ends a hang in compiled code.
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
