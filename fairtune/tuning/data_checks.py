"""Trying a sweep's data before anything is trained on it."""

from collections.abc import Iterator
from pathlib import Path

from fairtune.core.errors import Caution
from fairtune.data.dataset import SHOWN, Dataset
from fairtune.data.settings import DataSettings, TabularSettings
from fairtune.data.table.settings import TableSettings
from fairtune.metrics import BUILT_IN
from fairtune.metrics.val_cells import val_cautions
from fairtune.selection.audit_reach import audit_reach
from fairtune.spec.model import StudySpec, SweepSpec
from fairtune.spec.runs import RunSpec
from fairtune.tuning.datasets import Datasets
from fairtune.views.console import warning

_NEARLY_ALL = 0.95


def check_data(sweep: SweepSpec, datasets: Datasets) -> None:
    """Raise `InputError` if the data can't serve a study, and warn of what would mislead one."""
    datasets.check(sweep.studies.values())
    datasets.tell(_cautions(sweep, datasets))
    datasets.tell(_audit_reach(sweep, datasets))
    on_bags = [study for study in sweep.studies.values() if study.record.inputs == ("bags",)]
    wasteful = {
        (Path(run.data.title).name, run.trainer.name): None
        for run, _ in datasets.typical_runs(on_bags)
        if _throws_labels_away(run)
    }
    for table, trainer in wasteful:
        warning(
            f"{table} has a label for each row and no real bags, so {trainer} is throwing labels "
            "away: it makes up bags, and learns from one label a bag. For the best model, use "
            "`trainer: trees`"
        )


def _audit_reach(sweep: SweepSpec, datasets: Datasets) -> Iterator[str]:
    """For the first study's data alone, since a sweep of many would say much the same of each."""
    studies = sorted(sweep.studies.values(), key=lambda study: study.reference)
    _, data = next(datasets.typical_runs(studies))
    is_clustered = bool(data.splits) and data.truth("audit").is_clustered
    if is_clustered and all(study.keep_models == "none" for study in studies):
        yield Caution(
            "rows come in clusters, and keep_models: none keeps no scores to allow for that with, "
            "so there will be no certificate and no intervals; keep `front` or `all`"
        )
    elif data.splits:
        catalog = BUILT_IN.on(data.vocabulary.attributes)
        names = (name for study in studies for name in study.needed_metrics)
        metrics = {catalog[name].name: catalog[name] for name in names}
        yield from filter(None, [audit_reach(data, metrics.values())])


def _cautions(sweep: SweepSpec, datasets: Datasets) -> Iterator[Caution]:
    searched: set[DataSettings] = set()
    for study in sweep.studies.values():
        for run, data in datasets.typical_runs([study]):
            found = _unfit_val(study, data) if run.data.kind == "images" else []
            if isinstance(run.data, TabularSettings):
                found += _uninformative_bags(run, run.data, data)
                found += [] if run.data in searched else _giveaways(run.data, data)
                searched.add(run.data)
            yield from (Caution(f"{Path(run.data.title).name}: {text}") for text in found)


def _unfit_val(study: StudySpec, data: Dataset) -> list[str]:
    """Say where an image val's cells can't measure the study's objectives and limits."""
    vocabulary = data.vocabulary
    catalog = BUILT_IN.on(vocabulary.attributes)
    val, test = (vocabulary.cell_counts(data[each].y, data[each].group) for each in SHOWN)
    metrics = [catalog[name] for name in study.needed_metrics]
    return val_cautions(metrics, vocabulary, data.train_counts(), val, test)


def _giveaways(settings: TabularSettings, data: Dataset) -> list[str]:
    # It brings pandas, which a sweep without a table needn't load.
    from fairtune.data.giveaways import giveaways

    return list(giveaways(data, settings.keep if isinstance(settings, TableSettings) else ()))


def _uninformative_bags(run: RunSpec, settings: TabularSettings, data: Dataset) -> Iterator[str]:
    """Say so if the run learns from bags that are nearly all positive."""
    needs_bags = run.trainer.inputs == ("bags",) or not run.params.sees_instance_labels()
    label = data["train"].bag_label
    if not needs_bags or settings.kind != "bags" or label is None or label.mean() < _NEARLY_ALL:
        return
    bags, remedies = "bags", []
    if settings.builds_bags and settings.bag_size > 1:
        bags, remedies = f"bags of {settings.bag_size}", ["a smaller data.bag_size"]
    if isinstance(settings, TableSettings) and not settings.bag_label:
        remedies.append("the other label as data.positive")
    yield (
        f"{label.sum():,} of train's {len(label):,} {bags} are positive, so they teach little: "
        "only a negative bag tells the label of each of its rows. Try "
        f"{', or '.join(remedies) or 'data with more negative bags'}"
    )


def _throws_labels_away(run: RunSpec) -> bool:
    # A benchmark's labels are hidden on purpose.
    return (
        isinstance(run.data, TableSettings)
        and run.data.builds_bags
        and run.data.bag_size > 1
        and not run.params.sees_instance_labels()
    )
