"""Training one pack, in the process that Ray gave it."""

import socket
import time
from dataclasses import dataclass, replace
from typing import Any

from fairtune.data.dataset import Dataset
from fairtune.engine.capacity import Amount
from fairtune.errors import FairtuneError, cause
from fairtune.search.packs import Pack
from fairtune.spec.model import StudySpec
from fairtune.trainers.protocol import Failed, Job, Outcome, Weights, train, train_shared


@dataclass(frozen=True)
class PackResult:
    outcomes: list[Outcome]
    """One for each run. A pack that trained a shared model has none, unless it failed."""
    shared_model: Weights | None = None
    seconds: float | None = None
    node: str | None = None
    device: str | None = None


def run_pack(pack: Pack, data: Dataset, shared: Weights | None, demand: Amount) -> PackResult:
    device = prepared_device(pack.study, demand)
    job = Job(
        data,
        [run.params for run in pack.runs],
        pack.first.seed,
        device,
        shared,
        time_limit=pack.study.run_timeout,
        run_id=pack.first.id,
        needed_metrics=pack.study.needed_metrics,
    )
    started = time.monotonic()
    outcomes: list[Outcome] = []
    shared_model = None
    if pack.trains_shared_model:
        try:
            shared_model = train_shared(_with_timeout(job, pack.study.run_timeout))
        except Exception as error:
            outcomes = [Failed(f"its shared model failed: {cause(error)}")]
    else:
        outcomes = _train_sparing_the_others(job, pack.study.run_timeout)
    seconds = time.monotonic() - started
    return PackResult(outcomes, shared_model, seconds, socket.gethostname(), device)


def prepared_device(study: StudySpec, demand: Amount) -> str:
    # PyTorch takes seconds to import, which neither the driver nor every trainer should pay.
    if study.code and not study.code.imports_torch:
        return "cuda" if demand.gpus else "cpu"
    from fairtune.trainers.runtime import prepare_device

    return prepare_device(use_gpu=demand.gpus > 0, threads=max(1, int(demand.cpus)))


def _train_sparing_the_others(job: Job[Any], timeout: float | None) -> list[Outcome]:
    """If a pack raises, each run is tried alone, so that only the culprit fails."""
    try:
        return train(_with_timeout(job, timeout))
    except Exception as error:
        if len(job.settings) == 1:
            return [Failed(_described(error))]
    return [
        outcome
        for settings in job.settings
        for outcome in _train_sparing_the_others(replace(job, settings=[settings]), timeout)
    ]


def _described(error: Exception) -> str:
    if isinstance(error, FairtuneError):
        return str(error)
    return " ".join([cause(error), *getattr(error, "__notes__", [])]).strip()


def _with_timeout(job: Job[Any], timeout: float | None) -> Job[Any]:
    if timeout is None:
        return job
    deadline = time.monotonic() + timeout * len(job.settings)

    def check_time(epoch: int, figures: object) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"over the run_timeout of {timeout:g} s after epoch {epoch}")

    return replace(job, on_epoch=check_time)
