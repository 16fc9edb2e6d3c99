"""What a question leaves unsaid, taken from the sweep's own objectives and limits."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fairtune.metrics import Catalog
from fairtune.metrics.catalog import DEFAULT_AGAINST, DEFAULT_METRIC
from fairtune.metrics.limits import Limit
from fairtune.selection.names import MetricNames
from fairtune.selection.options import Options
from fairtune.selection.selection import named_studies
from fairtune.spec.model import StudySpec
from fairtune.spec.places import Place
from fairtune.store.snapshot import Snapshot


def adjusting_study(studies: Iterable[StudySpec]) -> StudySpec | None:
    """The first study with `adjust`, whose goals stand for the sweep's. References come last.

    Trees count without it too, since with more than two classes they can't have it.
    """
    adjusting = (
        study for study in studies if study.adjust or (study.is_built_in and study.record.adjusts)
    )
    return min(adjusting, key=lambda study: study.reference, default=None)


def with_defaults(options: Options, study: StudySpec | None, names: MetricNames) -> Options:
    """The options with a metric, and with the goals of a study with `adjust` where they lack."""
    if study is None:
        return replace(options, metric=options.metric or DEFAULT_METRIC.name)
    if not options.has_limits:
        options = replace(options, limits=[str(limit) for limit in study.limits])
    with Place(f"the objectives of study {study.name}").blamed():
        objectives = [names.name_of(name) for name in study.objectives]
    with Place("--limit").blamed():
        limited = [Limit.parse(text, names.name_of).metric for text in options.limits]
    with Place("--against").blamed():
        given = options.against and names.name_of(options.against)
    against, metric = pair_of([name for name in objectives if name != given], names.catalog)
    if metric not in limited and options.maximum is None and options.minimum is None:
        fairness = (name for name in limited if names.catalog[name].by_attribute)
        metric = next((name for name in fairness if name != (given or against)), metric)
    with Place("--metric").blamed():
        metric = names.name_of(options.metric or metric)
    return replace(
        options, metric=metric, against=given or (against if against != metric else None)
    )


def lead_study(stored: Snapshot, options: Options) -> StudySpec:
    """The selected study whose goals a report takes for the sweep's."""
    studies = named_studies(stored.manifest.studies, options.studies).values()
    return adjusting_study(studies) or min(studies, key=lambda study: study.reference)


def as_report_takes(stored: Snapshot, options: Options) -> Options:
    """The options with the metrics that `report` defaults to: those that were searched for."""
    if options.metric or (lead := lead_study(stored, options)).adjust:
        return options
    names = MetricNames(stored, [row for row in stored.rows if row["study"] == lead.name])
    with Place("--against").blamed():
        given = options.against and names.name_of(options.against)
    with Place(f"the objectives of study {lead.name}").blamed():
        objectives = [names.name_of(name) for name in lead.objectives]
    against, metric = pair_of([name for name in objectives if name != given], names.catalog)
    return replace(options, metric=metric, against=options.against or against)


def pair_of(objectives: Sequence[str], catalog: Catalog) -> tuple[str | None, str]:
    """A study's objectives as `--against` and `--metric`."""
    gaps = [name for name in objectives if catalog[name].is_gap]
    others = [name for name in objectives if catalog[name] not in DEFAULT_AGAINST]
    metric = gaps[0] if gaps else others[-1] if others else DEFAULT_METRIC.name
    return next((name for name in objectives if name != metric), None), metric
