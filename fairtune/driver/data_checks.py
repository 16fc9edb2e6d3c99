"""Trying a sweep's data before anything is trained on it."""

from pathlib import Path

from fairtune.data.table.settings import TableSettings
from fairtune.report.console import warning
from fairtune.scheduling.datasets import Datasets
from fairtune.spec.model import SweepSpec
from fairtune.spec.runs import RunSpec


def check_data(sweep: SweepSpec, datasets: Datasets) -> None:
    """Raise `InputError` if the data can't serve a study, and warn of labels that go unused."""
    datasets.check(sweep.studies.values())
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


def _throws_labels_away(run: RunSpec) -> bool:
    # A benchmark's labels are hidden on purpose.
    return (
        isinstance(run.data, TableSettings)
        and run.data.builds_bags
        and run.data.bag_size > 1
        and not run.params.sees_instance_labels()
    )
