"""A sweep's data sets: checked before Ray starts, and loaded once while they fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product

import numpy as np

from fairtune.core.errors import Caution, InputError, unknown
from fairtune.data.dataset import SHOWN, Dataset
from fairtune.data.settings import DataSettings
from fairtune.data.undefined import NEED_WORDS, try_metrics, typical_results, undefined_metrics
from fairtune.metrics import BUILT_IN
from fairtune.metrics.measuring import figure
from fairtune.metrics.own_numbers import is_always_built_in
from fairtune.metrics.small_groups import REMEDY, groups_under
from fairtune.metrics.undefined import NO_TRAIN_GROUPS, why_undefined
from fairtune.metrics.user_files import load_metric
from fairtune.spec.model import DATA_PREFIX, Choice, StudySpec
from fairtune.spec.probing import telling_runs
from fairtune.spec.runs import RunSpec
from fairtune.trainers.protocol import TrainerSettings

_BYTES_KEPT = 500 * 10**6
# A study that sweeps its data more widely has the rest checked as they come up.
_VARIANTS_CHECKED = 16


class Datasets:
    """The data sets that a sweep's runs need, of which the most recently used stay loaded."""

    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._told: set[str] = set()
        self._loaded: dict[DataSettings, Dataset] = {}

    def of(self, run: RunSpec) -> Dataset:
        """The run's data, loaded if need be."""
        data = self._loaded.pop(run.data, None) or self._load(run)
        while self._loaded and sum(each.nbytes for each in self._loaded.values()) > _BYTES_KEPT:
            del self._loaded[next(iter(self._loaded))]
        self._loaded[run.data] = data
        return data

    def check(self, studies: Iterable[StudySpec]) -> None:
        """Try each study's data and metrics. Raises `InputError` if they can't score it."""
        for study in studies:
            for run in islice(_data_variants(study), _VARIANTS_CHECKED):
                data = self.of(run)
                run.params.check_on(data)
                if data.splits:
                    self.tell(_undefined_user_metrics(study, data))
                    self.tell(_unweighted_user_metrics(study, data))
                    self.tell(_check_measurable(study, run, data))
                    _check_metrics(study, run, data)
            for run in islice(_chosen_variants(study), _VARIANTS_CHECKED):
                run.params.check_on(self.of(run))
            if study.record.settings.check_together is not TrainerSettings.check_together:
                data = self.of(next(_data_variants(study)))
                for run in telling_runs(study):
                    run.params.check_together(data)

    def typical_runs(self, studies: Iterable[StudySpec]) -> Iterator[tuple[RunSpec, Dataset]]:
        """The runs that `check` tries, with their data, for other nodes to try too."""
        for study in studies:
            for variants in (_data_variants(study), _chosen_variants(study)):
                for run in islice(variants, _VARIANTS_CHECKED):
                    yield run, self.of(run)

    def _load(self, run: RunSpec) -> Dataset:
        data = run.data.load()
        if run.data.contents_hash() != run.data_contents:
            raise InputError(f"{run.data.title}: the data has changed since the sweep started")
        self.tell([*data.notices, *_null_notices(data)] if data.splits else [])
        return data

    def tell(self, texts: Iterable[str]) -> None:
        """Show each notice once, however many runs give rise to it."""
        for text in texts:
            if text not in self._told:
                self._told.add(text)
                self._notice(text)


def _undefined_user_metrics(study: StudySpec, data: Dataset) -> Iterator[str]:
    """Try the user's metrics on random scores, and name those that give no figure."""
    figures = try_metrics(data, study.metric_code) if study.metrics else {}
    for each in study.metrics:
        if figures.get(each.defines or "", 0) is not None:
            continue
        if "train" in load_metric(each.code()).needs and not data.has_train_bias:
            yield f"{NO_TRAIN_GROUPS}, so {each.name} is null"
        else:
            yield f"{each.name} gives no figure for random scores; does its compute return one?"


def _unweighted_user_metrics(study: StudySpec, data: Dataset) -> Iterator[str]:
    """Name the user's metrics that may take the data's weighted rows for equal ones."""
    for metric in map(load_metric, study.metric_code if data["val"].weight is not None else ()):
        if not metric.allows_for_weights and (metric.needs_rows or metric.test or metric.interval):
            figures = (
                ", and is weighted only if it uses results.weight" if metric.needs_rows else ""
            )
            yield Caution(
                f"the rows have sample weights, and {metric.name} doesn't set allows_for_weights, "
                f"so it has no interval or certificate{figures}"
            )


def _check_measurable(study: StudySpec, run: RunSpec, data: Dataset) -> list[str]:
    """Raise `InputError` for a goal that no model has a figure for on val.

    Where the trainer may return its own number of that name, a notice is returned instead.
    """
    results, catalog = typical_results(data, "val"), BUILT_IN.on(data.vocabulary.attributes)
    notices: list[str] = []
    val = data.tally("val")(np.zeros_like(data["val"].y))
    for name in study.needed_metrics:
        metric = catalog[name]
        if not metric.compute or figure(metric, results) is not None:
            continue
        needs = f"{run.data.title}: study {study.name} needs {name} on val, which is undefined"
        reason = why_undefined(metric, results, "val")
        if run.data.kind != "images" and groups_under(0.01 * len(data["val"].y), [metric], val):
            reason += f"; {REMEDY}"
        if is_always_built_in(name) or not study.record.reports_own_numbers:
            raise InputError(f"{needs}: {reason}")
        notices.append(Caution(f"{needs} unless the trainer returns such a number: {reason}"))
    return notices


def _check_metrics(study: StudySpec, run: RunSpec, data: Dataset) -> None:
    attributes, may_be_own = data.vocabulary.attributes, study.record.reports_own_numbers
    catalog = BUILT_IN.on(attributes).with_files(study.metric_code)
    for name in study.needed_metrics:
        needs, metric = f"{run.data.title}: study {study.name} needs {name} on val", catalog[name]
        if "recoloured images" in metric.needs and data.recolour is None:
            copies = NEED_WORDS["recoloured images"]
            raise InputError(f"{name} needs {copies}, and {run.data.name} has none")
        if "train" in metric.needs and not data.has_train_bias and not may_be_own:
            raise InputError(f"{needs}, which is undefined: {NO_TRAIN_GROUPS}")
        if may_be_own or name in catalog.names:
            continue
        if len(attributes) == 1 and name.endswith(tuple(f"_{each}" for each in attributes)):
            raise InputError(f"{needs}; with one protected attribute, use the metric's plain name")
        raise InputError(
            f"{needs}, but the protected attributes are {', '.join(attributes)}, so it is an "
            f"{unknown('metric', name, catalog.names)}"
        )


def _data_variants(study: StudySpec) -> Iterator[RunSpec]:
    typical = {key: dimension.typical() for key, dimension in study.space.items()}
    values = {
        key: each.values if isinstance(each, Choice) else (each.low, each.high)
        for key, each in study.space.items()
        if key.startswith(DATA_PREFIX)
    }
    for chosen in product(*values.values()):
        yield RunSpec.of(study, typical | dict(zip(values, chosen, strict=True)), study.seeds[0])


def _chosen_variants(study: StudySpec) -> Iterator[RunSpec]:
    """Each listed value of each of the trainer's settings, such as another backbone."""
    typical = {key: dimension.typical() for key, dimension in study.space.items()}
    for key, each in study.space.items():
        if isinstance(each, Choice) and not key.startswith(DATA_PREFIX):
            for value in each.values[1:]:
                yield RunSpec.of(study, typical | {key: value}, study.seeds[0])


def _null_notices(data: Dataset) -> Iterator[str]:
    for split in SHOWN:
        for reason, undefined in undefined_metrics(data, split).items():
            yield f"{reason}, so these are null on {split}: {', '.join(undefined)}"
