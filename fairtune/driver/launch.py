"""Running a sweep from start to end. A first run, a resume and an extension are the same path."""

from fairtune.analysis.trials import trials_of
from fairtune.driver.coordinator import Coordinator
from fairtune.driver.datasets import Datasets
from fairtune.driver.options import Launch
from fairtune.driver.plan import Plan, make_plan
from fairtune.driver.retention import Retention
from fairtune.engine.cluster import connected
from fairtune.engine.tuning import run_packs
from fairtune.report.console import notice, say
from fairtune.report.progress import Progress
from fairtune.search.study import StudySearch
from fairtune.spec.model import SweepSpec
from fairtune.store.folder import SweepFolder
from fairtune.store.launches import log_launch
from fairtune.store.writer import SweepWriter, open_writer
from fairtune.tracking import mirroring


def run_sweep(asked: SweepSpec, launch: Launch) -> SweepFolder:
    folder = SweepFolder(launch.results / asked.name)
    datasets = Datasets(notice)
    # Checked before the folder is made, so that bad input leaves nothing behind.
    plan = make_plan(asked, folder, launch.address, launch.retry_failed)
    if plan.runs_left:
        datasets.check(plan.sweep.studies.values())
    with open_writer(folder) as writer:
        plan = make_plan(asked, folder, launch.address, launch.retry_failed)
        for text in plan.sweep.notices:
            notice(text)
        say(f"{asked.name}: {plan.runs_left} of {plan.runs} runs to do, results in {folder.path}")
        try:
            if plan.runs_left:
                _train_what_is_left(plan, launch, datasets, writer)
            else:
                writer.declare(plan.sweep)
                # `keep_models` may have changed.
                Retention(writer, plan.stored)
                with mirroring(folder, launch.tracking_uri, notice):
                    say("Checking that MLflow is up to date")
        finally:
            writer.merge_parts()
    return folder


def _train_what_is_left(
    plan: Plan, launch: Launch, datasets: Datasets, writer: SweepWriter
) -> None:
    studies = plan.sweep.studies
    with connected(launch.address) as capacity:
        capacity.check(plan.sweep)
        writer.declare(plan.sweep)
        log_launch(writer.folder, launch.command)
        say(f"Running on {capacity.name}: {capacity.total}")
        searches = [
            StudySearch(study, plan.stored_of(name), capacity.slots(study), launch.retry_failed)
            for name, study in studies.items()
        ]
        with (
            mirroring(writer.folder, launch.tracking_uri, notice) as mirror,
            Progress(plan.runs, plan.runs_left, trials_of(plan.kept, studies)) as progress,
        ):
            work = Coordinator(
                searches, plan.kept, datasets, writer, mirror, progress, launch.time_budget
            )
            run_packs(work, capacity, max(map(capacity.slots, studies.values())))
    if left := sum(search.runs_left for search in searches):
        notice(f"the time budget is spent with {left} runs to go; run the sweep again to resume")
