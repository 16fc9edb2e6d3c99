"""One run in this process, for debugging: no Ray, nothing stored, and exceptions left to rise."""

from collections.abc import Sequence

from fairtune.data.dataset import SHOWN
from fairtune.driver.datasets import Datasets
from fairtune.errors import FairtuneError, InputError
from fairtune.metrics import Metrics
from fairtune.report.console import notice, say
from fairtune.report.formats import figure, settings_text
from fairtune.spec.model import SweepSpec
from fairtune.spec.runs import RunSpec
from fairtune.trainers.protocol import Failed, Job, train
from fairtune.trainers.runtime import prepare_device, usable_gpus


def train_once(sweep: SweepSpec) -> dict[str, Metrics]:
    """The first study's metrics. A swept key takes its first choice, or its range's middle."""
    study = next(iter(sweep.studies.values()))
    gpus = usable_gpus()
    if study.resources.gpus and not gpus:
        raise InputError(f"{sweep.source}: resources.gpus: this machine has no GPU")
    point = {key: dimension.typical() for key, dimension in study.space.items()}
    run = RunSpec.of(study, point, study.seeds[0])
    use_gpu = study.resources.gpus != 0 and gpus > 0
    device = prepare_device(use_gpu, threads=max(1, int(study.resources.cpus or 1)))
    say(f"Study {study.name}, seed {run.seed}, on {device}: {settings_text(run.settings)}")

    def print_epoch(epoch: int, figures: Sequence[Metrics]) -> None:
        shown = ", ".join(f"{name} {figure(value)}" for name, value in figures[0].items())
        say(f"epoch {epoch}: {shown}")

    data = Datasets(notice).of(run)
    run.params.check_on(data)
    [outcome] = train(Job(data, [run.params], run.seed, device, on_epoch=print_epoch))
    if isinstance(outcome, Failed):
        raise FairtuneError(f"the run {outcome.error}")
    return {split: outcome.metrics(split, data.train_make_up()) for split in SHOWN}
