"""Running a sweep from start to end. A first run, a resume and an extension are the same path."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from fairtune.core.errors import FairtuneError, InputError, is_disk_full
from fairtune.core.text import counted
from fairtune.spec.model import DATA_PATH, SweepSpec
from fairtune.store.folder import SweepFolder
from fairtune.store.losses import has_lost_runs
from fairtune.store.writer import SweepWriter, open_writer
from fairtune.tracking import mirroring, note_unused_variable
from fairtune.tuning.data_checks import check_data
from fairtune.tuning.datasets import Datasets
from fairtune.tuning.options import Launch
from fairtune.tuning.plan import Plan, make_plan
from fairtune.tuning.ray_engine.cluster import starting
from fairtune.tuning.ray_engine.signals import terminate_as_interrupt
from fairtune.tuning.scheduling.capacity import Capacity
from fairtune.tuning.scheduling.retention import Retention
from fairtune.views.console import notice, say


def run_sweep(
    asked: SweepSpec,
    launch: Launch,
    datasets: Datasets | None = None,
    once_checked: Callable[[], None] | None = None,
) -> SweepFolder:
    """Train the runs that the sweep's folder lacks, and return that folder.

    `datasets` may hold its data already. `once_checked` is called when no bad input can stop it.
    """
    folder = SweepFolder(launch.results / asked.name)
    datasets = datasets or Datasets(notice)
    with terminate_as_interrupt(), _full_disk_explained(folder), ExitStack() as stack:
        # Checked before the folder is made, so that bad input leaves nothing behind.
        plan = make_plan(asked, folder, launch.address, launch.retry_failed)
        _refuse_a_jobs_own_folder(folder)
        connect, studies = None, plan.sweep.studies.values()
        # Ray starts while a bundled benchmark loads. A user's files may be at fault, so it waits.
        is_bundled = not any(DATA_PATH in study.settings for study in studies)
        if plan.runs_left and is_bundled and not (folder.exists() and folder.is_running()):
            connect = stack.enter_context(starting(launch.address))
        if plan.runs_left:
            check_data(plan.sweep, datasets)
        with open_writer(folder) as writer, writer.merging_at_the_end():
            plan = make_plan(asked, folder, launch.address, launch.retry_failed)
            if once_checked:
                once_checked()
            for text in plan.sweep.notices:
                notice(text)
            note_unused_variable(launch.tracking_uri, notice)
            if has_lost_runs(folder, plan.stored):
                notice(f"{folder.table_path('runs')} is missing, so its runs are trained again")
            left = f"{plan.runs_left} of {plan.runs} runs to do"
            say(f"{asked.name}: {left}, results in {folder.path}")
            if plan.runs_left:
                connect = connect or stack.enter_context(starting(launch.address))
                _train(plan, launch, datasets, writer, connect)
            else:
                _bring_up_to_date(plan, launch, writer)
    return folder


def _train(
    plan: Plan,
    launch: Launch,
    datasets: Datasets,
    writer: SweepWriter,
    connect: Callable[[], Capacity],
) -> None:
    # Imported late, so that a private Ray starts meanwhile.
    from fairtune.tuning.group_models import train_group_models
    from fairtune.tuning.training import train_what_is_left

    train_group_models(writer.folder, plan.sweep.studies.values(), datasets)
    capacity, tried = connect(), set[str]()
    while plan.runs_left:
        if again := {row["run_id"] for row in plan.again}:
            notice(f"training again {counted(len(again), 'run')} whose weights or counts are gone")
        is_done = train_what_is_left(plan, launch, datasets, writer, capacity)
        if not is_done or all(each.keep_models != "front" for each in plan.sweep.studies.values()):
            return
        # Further seeds may have brought a trial onto the front whose weights were deleted.
        tried |= again
        plan = make_plan(plan.sweep, writer.folder, launch.address, False, tried)
        if plan.runs_left and launch.time_budget is not None:
            notice("runs on the front lack their weights; run the sweep again to train those")
            return
        launch = replace(launch, retry_failed=False)


def _bring_up_to_date(plan: Plan, launch: Launch, writer: SweepWriter) -> None:
    writer.declare(plan.sweep)
    # `keep_models` may have changed.
    Retention(writer, plan.stored)
    with mirroring(writer.folder, launch.tracking_uri, notice, launch.experiment):
        say("Checking that MLflow is up to date")


def _refuse_a_jobs_own_folder(folder: SweepFolder) -> None:
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and "working_dir_files" in (
        folder.path.absolute().parts
    ):
        raise InputError(
            f"--results: {folder.path} lies in Ray's copy of the job's --working-dir, which Ray "
            "deletes. Name a folder on the head that lasts"
        )


@contextmanager
def _full_disk_explained(folder: SweepFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise FairtuneError(
            f"{error.filename or folder.path}: the disk is full ({error.strerror}). The stored "
            "runs are whole; free some space, and run the same command to resume"
        ) from None
