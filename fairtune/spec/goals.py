"""A study's objectives and limits: which metrics they name, and whether the data can give them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from fairtune.core.errors import match_name, quoted, unknown
from fairtune.core.plugins.code import names_code
from fairtune.core.spelling import spelled
from fairtune.data.settings import DataSettings
from fairtune.data.undefined import NEED_WORDS, unmet_need
from fairtune.metrics import BUILT_IN, Catalog, Direction, Metric
from fairtune.metrics.catalog import DEFAULT_AGAINST, DEFAULT_METRIC, folded
from fairtune.metrics.limits import Limit, check_bound
from fairtune.metrics.own_numbers import is_always_built_in
from fairtune.spec.places import Given
from fairtune.trainers.own.interface import OWN_METRIC


def read_goals(
    objectives: Given,
    limits: Given,
    data: DataSettings,
    *,
    own: bool,
    is_default: bool,
    plugins: Given,
) -> tuple[dict[str, Direction], list[Limit]]:
    """Check a study's objectives and limits.

    `own` says that the trainer may report numbers of its own. `plugins` holds the code of the
    user's metrics, which is imported here.
    """
    reader = _Reader(BUILT_IN.with_files(plugins.value), data, own)
    written = objectives.value
    if is_default:
        given = (each for each in DEFAULT_AGAINST if not unmet_need(each, data))
        written = [(next(given, DEFAULT_AGAINST[0]).name, None), (DEFAULT_METRIC.name, None)]
    with objectives.place.blamed():
        directions = reader.objectives(written)
    with limits.place.blamed():
        return directions, [reader.limit(text, directions) for text in limits.value]


@dataclass(frozen=True)
class _Reader:
    """Reads one study's goals. Its methods raise `ValueError`."""

    catalog: Catalog
    data: DataSettings
    own: bool

    def objectives(self, written: Iterable[tuple[str, str | None]]) -> dict[str, Direction]:
        objectives: dict[str, Direction] = {}
        for spelling, stated in written:
            try:
                name, metric = self._named(spelling, self.own and stated is not None)
            except ValueError as error:
                advice = ". A trainer's own metric needs its direction: {rd: min, cost: min}"
                raise ValueError(f"{error}{advice if self.own else ''}") from None
            if name in objectives:
                raise ValueError(f"{name} is listed twice")
            if metric:
                self._check_measurable(metric)
            direction = metric.direction if metric and stated is None else stated
            is_min = match_name("direction", direction, ["min", "max"]) == "min"
            objectives[name] = "min" if is_min else "max"
        return objectives

    def limit(self, text: str, objectives: Mapping[str, Direction]) -> Limit:
        written = Limit.parse(text, str.strip)
        spelling = written.metric
        with suppress(ValueError):
            spelling = match_name("metric", spelling, objectives)
        name, metric = self._named(spelling, self.own)
        limit = Limit(name, written.operator, written.bound)
        if metric:
            check_bound(metric, limit.bound)
            self._check_measurable(metric)
        return limit

    def _named(self, written: str, may_be_own: bool) -> tuple[str, Metric | None]:
        """The name as the study keeps it, and its metric, unless it may be a trainer's number."""
        name, metric = written.strip(), self.catalog.find(written)
        is_users = metric is not None and metric.plain_name not in _BUILT_IN_NAMES
        if may_be_own and OWN_METRIC.fullmatch(name) and not is_users:
            # Only a run shows whether the trainer returns a number of this name.
            if metric is None or not is_always_built_in(folded(name)):
                return name, None
            # The trainer names its attributes, in any letter case.
            if metric.attribute:
                return name, metric if is_always_built_in(name) else None
        if metric:
            return metric.name, metric
        if names_code(name):
            raise ValueError(
                f"list {quoted(name)} under `metrics`, and give the metric's name here"
            )
        if may_be_own:
            raise ValueError(f"{quoted(written)} isn't letters, digits and underscores")
        raise ValueError(unknown("metric", written, self.catalog.names))

    def _check_measurable(self, metric: Metric) -> None:
        need = unmet_need(metric, self.data)
        if need == "labels":
            others = [n for n in self.catalog.names if not unmet_need(self.catalog[n], self.data)]
            raise ValueError(
                f"{metric.name} needs instance labels, and {spelled('data.label')} names none; "
                f"choose from: {', '.join(others)}"
            )
        if need:
            raise ValueError(
                f"{metric.name} needs {NEED_WORDS[need]}, and {self.data.name} has none"
            )


_BUILT_IN_NAMES = {metric.name for metric in BUILT_IN.metrics}
