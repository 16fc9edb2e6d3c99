"""Folding a study's layers into one checked description."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from fairtune.data.settings import DataSettings
from fairtune.data.sources import SOURCES
from fairtune.errors import quoted
from fairtune.metrics import LABEL_FREE, Direction
from fairtune.spec.layers import Layer
from fairtune.spec.model import DATA_PATH, DATA_PREFIX, Choice, Resources, StudySpec
from fairtune.spec.places import Given, Place, validate_each
from fairtune.spec.runs import join_settings, split_settings
from fairtune.spec.space import check_values, read_dimension, written_space
from fairtune.trainers.protocol import TrainerSettings
from fairtune.trainers.registry import TRAINERS

_DATA_NAME = DATA_PREFIX + "name"
_DEFAULTS_THAT_LAST = ("sampler", "trials", "seeds", "objectives", "search_seed")


class StudyDraft:
    """A study whose size is known. `finish` checks its values, which takes longer."""

    def __init__(self, name: str, layers: list[Layer], data_dir: Path) -> None:
        self.name = name
        self._data_dir = data_dir
        self.notices: list[str] = []
        self._layers = layers
        self._trainer_name, self._trainer = self._find_trainer()
        self._data_name, self._source = self._find_data()
        self._types = self._trainer.annotations() | {
            DATA_PREFIX + key: kind for key, kind in self._source.annotations().items()
        }
        self._fixed: dict[str, Given] = {}
        self._swept: dict[str, Given] = {}
        for layer in layers:
            self._apply(layer)
        on_grid = self._option("sampler") == "grid"
        self._space = {
            key: read_dimension(given, self._types[key], on_grid)
            for key, given in self._swept.items()
        }
        self.is_grid = on_grid or not self._space
        self.trials: int = (
            math.prod(dimension.size() for dimension in self._space.values())
            if self.is_grid
            else self._option("trials")
        )
        self.runs = self.trials * len(self._option("seeds"))

    def place_of(self, key: str) -> Place:
        """Where the key was last given, or else where it belongs."""
        return (self._last_with(key) or self._layers[0]).place / key

    def finish(self) -> StudySpec:
        params, data = self._validated()
        objectives = self._objectives(data)
        self._check_metrics(objectives, data)
        space = {
            key: check_values(dimension, self._swept[key], self._validator_of(key))
            for key, dimension in self._space.items()
        }
        data = data.fetched(self._data_dir)
        settings = join_settings(params, data)
        given = {*self._fixed, *space, DATA_PATH}
        return StudySpec(
            name=self.name,
            trainer=self._trainer_name,
            trainer_version=self._trainer.version,
            data_contents=data.contents_hash(),
            settings={key: value for key, value in settings.items() if key not in space},
            space=space,
            sampler=self._option("sampler"),
            trials=self.trials,
            seeds=self._option("seeds"),
            objectives=objectives,
            limits=self._option("limits"),
            search_seed=self._option("search_seed"),
            resources=self._resources(),
            keep_models=self._option("keep_models"),
            run_timeout=self._option("run_timeout"),
            reference=self._option("reference"),
            defaulted=(
                *(key for key in settings if key not in given),
                *(key for key in _DEFAULTS_THAT_LAST if not self._last_with(key)),
            ),
        )

    def _last_with(self, key: str) -> Layer | None:
        return next(
            (each for each in self._layers[::-1] if key in each.form.model_fields_set), None
        )

    def _option(self, key: str) -> Any:
        return getattr((self._last_with(key) or self._layers[0]).form, key)

    def _resources(self) -> Resources:
        amounts: dict[str, Any] = {}
        for layer in self._layers:
            if "resources" in layer.form.model_fields_set:
                kept = amounts if layer.is_option else {}
                amounts = kept | layer.form.resources.model_dump(exclude_unset=True)
        return Resources(**amounts)

    def _find_trainer(self) -> tuple[str, type[TrainerSettings]]:
        place = self.place_of("trainer")
        if not self._option("trainer"):
            raise place.error(f"this key is required; choose from: {', '.join(TRAINERS)}")
        name = place.match("trainer", self._option("trainer"), TRAINERS)
        return name, TRAINERS[name]

    def _find_data(self) -> tuple[Given, type[DataSettings]]:
        names = [
            Given(value, layer.place / "data" / key)
            for layer in self._layers
            for key, value in layer.form.data.items()
            if str(key).lower() == "name"
        ]
        if not names:
            place = self.place_of("data") / "name"
            raise place.error(f"this key is required; choose from: {', '.join(SOURCES)}")
        place = names[-1].place
        name = place.match("data set", names[-1].value, SOURCES)
        kind = self._trainer.data_kind
        if SOURCES[name].kind != kind:
            fitting = ", ".join(each for each, source in SOURCES.items() if source.kind == kind)
            raise place.error(
                f"the {self._trainer_name} trainer needs {kind}; choose from: {fitting}"
            )
        return Given(name, place), SOURCES[name]

    def _apply(self, layer: Layer) -> None:
        params = _by_name(layer.form.params, layer.place / "params", self._trainer.annotations())
        data = _by_name(layer.form.data, layer.place / "data", self._source.annotations())
        for key, given in (params | {DATA_PREFIX + key: data[key] for key in data}).items():
            self._fixed[key] = self._anchored(key, given, layer.folder)
            if self._swept.pop(key, None) and layer.is_option:
                self.notices.append(
                    f"--set pins {key} to {quoted(given.value)}; study {self.name} would sweep it"
                )
        if "space" not in layer.form.model_fields_set:
            return
        space = written_space(layer)
        swept = {
            key: self._anchored(key, given, layer.folder)
            for key, given in _by_name(space.value, space.place, self._types).items()
        }
        for key, given in swept.items():
            if key in params:
                raise params[key].place.error(f"is fixed here but swept at {given.place}; keep one")
            if key in (DATA_PREFIX + each for each in self._source.choose_files):
                raise given.place.error("can't be swept; give each data set a study of its own")
        is_one_key = layer.is_option and isinstance(layer.form.space, dict) and swept
        self._swept = self._swept | swept if is_one_key else swept

    def _anchored(self, key: str, given: Given, folder: Path) -> Given:
        """A path, or a list of them, is relative to the file that holds it."""

        def anchored(value: object) -> object:
            if isinstance(value, list):
                return list(map(anchored, value))
            return folder / Path(value).expanduser() if isinstance(value, str | Path) else value

        is_path = key == DATA_PATH or key in self._trainer.paths
        return Given(anchored(given.value), given.place) if is_path else given

    def _validated(self, **changed: Given) -> tuple[TrainerSettings, DataSettings]:
        # A swept key may be a required one, so its first choice stands in for it.
        first_choices = {
            key: Given(dimension.typical(), self._swept[key].place)
            for key, dimension in self._space.items()
            if isinstance(dimension, Choice)
        }
        given = self._fixed | first_choices | changed | {_DATA_NAME: self._data_name}
        own, of_data = split_settings(given)
        top = self._layers[0].place
        params = validate_each(self._trainer, own, top / "params")
        data = validate_each(self._source, of_data, top / "data")
        if params.sees_instance_labels() and not data.has_instance_labels:
            raise (own["method"].place if "method" in own else top / "params").error(
                "this method learns from instance labels, and data.label names none"
            )
        return params, data

    def _validator_of(self, key: str) -> Callable[[Given], Any]:
        return lambda given: join_settings(*self._validated(**{key: given}))[key]

    def _objectives(self, data: DataSettings) -> dict[str, Direction]:
        if data.has_instance_labels or self._last_with("objectives"):
            return dict(self._option("objectives"))
        return {"bag_accuracy": "max", "rd": "min"}

    def _check_metrics(self, objectives: Iterable[str], data: DataSettings) -> None:
        used = {
            "objectives": list(objectives),
            "limits": [limit.metric for limit in self._option("limits")],
        }
        for key, metrics in used.items():
            for metric in metrics:
                if lack := data.lacks_for(metric):
                    raise self.place_of(key).error(
                        f"{metric} needs {lack}, and {self._data_name.value} has none"
                    )
                if metric not in LABEL_FREE and not data.has_instance_labels:
                    raise self.place_of(key).error(
                        f"{metric} needs instance labels, and data.label names none; "
                        f"choose from: {', '.join(LABEL_FREE)}"
                    )


def _by_name(
    written: Mapping[Any, Any], place: Place, valid: Mapping[str, Any]
) -> dict[str, Given]:
    named: dict[str, Given] = {}
    for key, value in written.items():
        name = (place / key).match("setting", key, valid)
        if name in named:
            raise (place / key).error(f"{name!r} is given twice")
        named[name] = Given(value, place / key)
    return named
