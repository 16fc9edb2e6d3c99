"""A pack as a Ray Tune trial: what is sent to a worker, and what runs there."""

import faulthandler
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune

from fairtune.data.dataset import Dataset
from fairtune.engine.nodes import Placing
from fairtune.scheduling.engine import Assignment
from fairtune.scheduling.halving import Showing

_SECONDS_FOR_IMPORTS = 300.0


@dataclass(frozen=True, repr=False)
class Order:
    """A trial's whole config. As one object, Tune neither flattens nor prints it."""

    assignment: Assignment
    data: "ray.ObjectRef[Dataset]"
    placing: Placing
    rungs: Any
    """The actor that holds early stopping's `Rungs`."""

    def __deepcopy__(self, memo: object) -> "Order":
        return self

    @property
    def resources(self) -> tune.PlacementGroupFactory:
        bundles = [{"CPU": self.assignment.demand.cpus, "GPU": self.assignment.demand.gpus}]
        if not self.placing.unfit:
            return tune.PlacementGroupFactory(bundles)
        elsewhere = {"ray.io/node-id": f"!in({','.join(self.placing.unfit)})"}
        return tune.PlacementGroupFactory(bundles, bundle_label_selector=[elsewhere])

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
        limit = order.assignment.seconds_until_killed and _SECONDS_FOR_IMPORTS
        # A fault here comes up again in `step`, as the runs' error.
        with _killed_after(limit), suppress(Exception):
            order.assignment.prepare(self._data)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        order: Order = self.config["order"]
        if self._lack:
            return {"done": True, "pack_result": self._lack}
        with _killed_after(order.assignment.seconds_until_killed):
            result = order.assignment.run(self._data, order.losers)
        address = ray.util.get_node_ip_address()
        return {
            "done": True,
            "pack_result": (result, None if address.startswith("127.") else address),
        }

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
