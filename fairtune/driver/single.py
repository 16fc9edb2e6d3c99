"""One run in this process, for debugging: no Ray, nothing stored, and exceptions left to rise."""

from collections.abc import Sequence

from fairtune.data.dataset import SHOWN, Dataset
from fairtune.errors import FairtuneError, InputError
from fairtune.metrics import Metrics
from fairtune.report.console import notice, say
from fairtune.report.formats import figure, settings_text
from fairtune.scheduling.capacity import Amount
from fairtune.scheduling.datasets import Datasets
from fairtune.scheduling.outcomes import checked_outcomes
from fairtune.scheduling.worker import prepared_device
from fairtune.spec.model import StudySpec, SweepSpec
from fairtune.spec.runs import RunSpec
from fairtune.store.records import null_notices
from fairtune.store.soundness import fault_in
from fairtune.trainers.protocol import Failed, Job, ScoredOn, Trained
from fairtune.trainers.runtime import usable_gpus


def train_once(sweep: SweepSpec) -> dict[str, Metrics]:
    """Train one run of the first study, and return its metrics by split.

    A swept key takes its first choice, or its range's middle.
    """
    study = next(iter(sweep.studies.values()))
    if study.resources.gpus and not usable_gpus():
        raise InputError(f"{sweep.source}: resources.gpus: this machine has no GPU")
    point = {key: dimension.typical() for key, dimension in study.space.items()}
    trained, data = train_here(study, RunSpec.of(study, point, study.seeds[0]))
    train_counts = (trained.scored_on or ScoredOn.of(data)).train_counts
    return {split: trained.metrics(split, train_counts, study.metric_code) for split in SHOWN}


def train_here(
    study: StudySpec, run: RunSpec, pack: Sequence[RunSpec] = ()
) -> tuple[Trained, Dataset]:
    """Train a run in this process, and return it with its data.

    `pack`, if given, holds the run among those to train it with, in order.
    """
    members = list(pack or [run])
    place = members.index(run)
    gpus = study.gpu_share if study.resources.gpus is None else study.resources.gpus
    device = prepared_device(study, Amount(study.resources.cpus or 1, min(gpus, usable_gpus())))
    settings = settings_text(study.described(run.settings))
    say(f"Study {study.name}, seed {run.seed}, on {device}: {settings}")

    def print_epoch(epoch: int, figures: Sequence[Metrics]) -> None:
        # A pack whose runs train in turn only counts its epochs.
        if figures:
            shown = ", ".join(f"{name} {figure(value)}" for name, value in figures[place].items())
            say(f"epoch {epoch}: {shown}")

    datasets = Datasets(notice)
    data = datasets.of(run)
    run.params.check_on(data)
    job = Job(
        data,
        [each.params for each in members],
        run.seed,
        device,
        on_epoch=print_epoch,
        run_id=run.id,
        needed_metrics=study.needed_metrics,
        metrics=study.metric_code,
        threads=max(1, int(study.resources.cpus or 1)),
    )
    outcome = checked_outcomes(run.trainer.train(job), [False] * len(members))[place]
    if isinstance(outcome, Failed):
        raise FairtuneError(f"the run failed: {outcome.error}")
    assert isinstance(outcome, Trained), "nothing stops this job early"
    if fault := fault_in(run, outcome, data):
        raise FairtuneError(f"the run failed: {fault}")
    datasets.tell(null_notices(outcome))
    return outcome, data
