"""Checking a study's settings: the trainer's, the data's, and that the two suit each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairtune.core.settings import FieldError
from fairtune.core.spelling import spelled
from fairtune.data.settings import DataKind, DataSettings
from fairtune.spec.model import BAG_KEYS, DATA_PREFIX, Choice, Dimension
from fairtune.spec.places import Given, Place, validate_each
from fairtune.spec.runs import join_settings, split_settings
from fairtune.trainers.protocol import TrainerSettings
from fairtune.trainers.record import Trainer


@dataclass(frozen=True)
class WrittenSettings:
    """A study's fixed and swept settings, with the places that they were written in."""

    trainer: Trainer
    source: type[DataSettings]
    fixed: Mapping[str, Given]
    swept: Mapping[str, Given]
    space: Mapping[str, Dimension]
    top: Place
    trainer_place: Place

    @cached_property
    def asks_for_no_bags(self) -> bool:
        """Whether the data is a table that neither the sweep nor the trainer wants in bags."""
        return (
            "table" in self.trainer.inputs
            and "table" in self.source.kinds
            and {*self.fixed, *self.swept}.isdisjoint(BAG_KEYS)
            and "bags" not in self._only_inputs
        )

    def validated(self, **changed: Given) -> tuple[TrainerSettings, DataSettings]:
        """The settings of a typical run, but for the `changed` ones. Raises `InputError`."""
        own, of_data = split_settings(self._typical | changed)
        params = validate_each(self.trainer.settings, own, self.top / "params")
        # A trainer that may use bags still finds them in a plain table.
        if self.asks_for_no_bags and (
            "bags" not in self.trainer.inputs or self._only_inputs == {"table"}
        ):
            of_data["bags"] = Given("none", self.top / "data")
        data = validate_each(self.source, of_data, self.top / "data")
        if data.kind == "table" and "table" not in self.trainer.inputs:
            raise of_data["bags"].place.error(
                f"the {self.trainer.name} trainer learns from bags; choose similar or random, or "
                f"name the column of real bags in {spelled('data.bag')}"
            )
        params = self._for_data(params, data, own)
        if params.sees_instance_labels() and not data.has_instance_labels:
            raise (own["method"].place if "method" in own else self.top / "params").error(
                f"this method learns from instance labels, and {spelled('data.label')} names none"
            )
        return params, data

    def validator_of(self, key: str) -> Callable[[Given], Any]:
        """The function that gives a swept key's value as its setting holds it, or raises."""

        def valid(given: Given) -> Any:
            # Two methods may share a setting's name, each with bounds of its own.
            for other in self.space.keys() & set(self.trainer.settings.plugin_keys) - {key}:
                for value in self.space[other].grid():
                    self.validated(**{key: given, other: Given(value, self.swept[other].place)})
            return join_settings(*self.validated(**{key: given}))[key]

        return valid

    @cached_property
    def _typical(self) -> dict[str, Given]:
        # A swept key may be a required one, so its first choice or its middle stands in for it.
        return dict(self.fixed) | {
            key: Given(dimension.typical(), self.swept[key].place)
            for key, dimension in self.space.items()
            if isinstance(dimension, Choice)
            or (self.trainer.has_free_settings and not key.startswith(DATA_PREFIX))
        }

    @cached_property
    def _only_inputs(self) -> set[DataKind | None]:
        """The `only_input` of a typical run, and of one with each listed value of a setting."""
        own, _ = split_settings(self._typical)
        changes = [
            {key: Given(value, self.swept[key].place)}
            for key, dimension in self.space.items()
            if isinstance(dimension, Choice) and key in own
            for value in dimension.values[1:]
        ]
        return {
            validate_each(self.trainer.settings, own | change, self.top / "params").only_input()
            for change in [{}, *changes]
        }

    def _for_data(
        self, params: TrainerSettings, data: DataSettings, own: Mapping[str, Given]
    ) -> TrainerSettings:
        try:
            return params.for_data(data)
        except FieldError as error:
            key = str(error.key)
            place = own[key].place if key in own else self.top / "params" / key
            raise place.error(str(error)) from None
        except ValueError as error:
            raise self.trainer_place.error(str(error)) from None
