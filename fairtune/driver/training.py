"""Putting search, cluster, store and tracking together to train a sweep's missing runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fairtune.analysis.trials import trials_of
from fairtune.driver.options import Launch
from fairtune.driver.plan import Plan
from fairtune.engine.needs import needs_of
from fairtune.engine.nodes import Nodes
from fairtune.engine.tuning import run_packs
from fairtune.report.console import notice, say
from fairtune.report.progress import Progress
from fairtune.scheduling.capacity import Capacity
from fairtune.scheduling.coordinator import Coordinator
from fairtune.scheduling.datasets import Datasets
from fairtune.scheduling.dispatch import Dispatcher
from fairtune.scheduling.recorder import Recorder
from fairtune.scheduling.retention import Retention
from fairtune.search.study import StudySearch
from fairtune.store.begun import read_begun
from fairtune.store.checkpoints import Storage
from fairtune.store.launches import log_launch
from fairtune.store.rows import Row
from fairtune.store.writer import SweepWriter
from fairtune.tracking import mirroring


def train_what_is_left(
    plan: Plan, launch: Launch, datasets: Datasets, writer: SweepWriter, capacity: Capacity
) -> None:
    studies = plan.sweep.studies.values()
    if not launch.wait_for_nodes:
        capacity.check(plan.sweep)
    storage = _storage(launch, writer, capacity)
    needs = None if capacity.is_private else needs_of(datasets.typical_runs(studies), storage)
    nodes = Nodes(capacity, studies, needs, notice)
    say(f"Running on {capacity.name}: {capacity.total}")
    nodes.check_all()
    manifest = writer.declare(plan.sweep)
    log_launch(writer.folder, launch.command)
    with (
        mirroring(writer.folder, launch.tracking_uri, notice) as mirror,
        coordinating(plan, launch, datasets, writer, mirror, storage) as work,
    ):
        run_packs(Dispatcher(work, nodes, storage, launch.wait_for_nodes, notice), nodes)
    if left := work.runs_left:
        notice(f"the time budget is spent with {left} runs to go; run the sweep again to resume")
    elif storage and manifest.studies.keys() == plan.sweep.studies.keys():
        storage.clear()


@contextmanager
def coordinating(
    plan: Plan,
    launch: Launch,
    datasets: Datasets,
    writer: SweepWriter,
    mirror: Callable[[Sequence[Row]], None],
    storage: Storage | None = None,
) -> Iterator[Coordinator]:
    """The sweep's packs to be taken and their results to be given, whoever trains them."""
    studies, begun = plan.sweep.studies, read_begun(writer.folder)
    searches = [
        StudySearch(study, plan.stored_of(name), 1, launch.retry_failed, begun.get(name, {}))
        for name, study in studies.items()
    ]
    with (
        Progress(plan.runs, plan.runs_left, trials_of(plan.kept, studies)) as progress,
        Recorder(writer, Retention(writer, plan.kept), mirror, progress, storage).running() as log,
    ):
        work = Coordinator(searches, plan.kept, datasets, writer, log, launch.time_budget)
        try:
            yield work
        finally:
            work.note_begun()


def _storage(launch: Launch, writer: SweepWriter, capacity: Capacity) -> Storage | None:
    if launch.storage:
        storage = Storage(launch.storage, f"{writer.folder.name}-{writer.sweep_id}")
        storage.prepare()
        return storage
    if capacity.is_private:
        return Storage(str(writer.folder.path.absolute()), "checkpoints")
    notice(
        "without --storage, a run whose worker or node is lost starts again from its first epoch"
    )
    return None
