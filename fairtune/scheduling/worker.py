"""Training one pack, in the process that Ray gave it."""

import hashlib
import importlib
import socket
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fairtune.data.dataset import Dataset
from fairtune.errors import FairtuneError, cause
from fairtune.scheduling.capacity import Amount
from fairtune.scheduling.halving import Showing
from fairtune.scheduling.judge import Judge, Losers
from fairtune.scheduling.packs import Pack
from fairtune.scheduling.retries import Setback
from fairtune.spec.model import StudySpec
from fairtune.store.checkpoints import Storage, StoredCheckpoint
from fairtune.trainers.protocol import (
    Checkpoint,
    Failed,
    Job,
    Outcome,
    Weights,
)

# PyTorch's own error is told by its words: on the CPU, and from cuBLAS, it has no class.
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "_alloc_failed")


# Tune would spend more time on a result's repr than on all else that it does with it.
@dataclass(frozen=True, repr=False)
class PackResult:
    outcomes: list[Outcome]
    """One for each run; none for a shared model; or the one failure that comes with a setback."""
    shared_model: Weights | None = None
    seconds: float | None = None
    node: str | None = None
    device: str | None = None
    setback: Setback | None = None
    showings: Sequence[Showing] = ()
    checkpoint: str | None = None
    """Its name, if one was left behind."""
    notices: Sequence[str] = ()


def run_pack(
    pack: Pack,
    data: Dataset,
    shared: Weights | None,
    demand: Amount,
    storage: Storage | None = None,
    losers: Losers = lambda showings: [],
) -> PackResult:
    device, node = prepared_device(pack.study, demand), socket.gethostname()
    judge, name = Judge(pack, data, losers), _checkpoint_name(pack)
    checkpoint = storage and StoredCheckpoint(storage, name)
    job = Job(
        data,
        [run.params for run in pack.runs],
        pack.first.seed,
        device,
        shared,
        on_epoch=_time_keeper(pack),
        time_limit=pack.study.run_timeout,
        run_id=pack.first.id,
        needed_metrics=pack.study.needed_metrics,
        metrics=pack.study.metric_code,
        checkpoint=checkpoint or Checkpoint(),
        to_stop=judge.to_stop,
    )
    started = time.monotonic()
    try:
        trainer = pack.first.trainer
        if pack.trains_shared_model and trainer.train_shared:
            result = PackResult([], trainer.train_shared(job))
        else:
            result = PackResult(list(trainer.train(job)))
    except Exception as error:
        result = PackResult([Failed(_described(error))], setback=_setback(error, device, demand))
    seconds = time.monotonic() - started
    if result.setback and device == "cuda" and (torch := sys.modules.get("torch")):
        torch.cuda.empty_cache()
    notices = []
    if demand.gpus and device == "cpu":
        notices.append(
            f"PyTorch finds no GPU on {node}, though Ray lists one; it trains on the CPU"
        )
    if checkpoint and checkpoint.problem:
        notices.append(f"checkpoints fail on {node}: {checkpoint.problem}")
    return replace(
        result,
        seconds=seconds,
        node=node,
        device=device,
        showings=judge.showings,
        checkpoint=name if checkpoint and checkpoint.exists else None,
        notices=notices,
    )


def import_trainer(pack: Pack, data: Dataset) -> None:
    if module := pack.first.trainer.module:
        importlib.import_module(module)
    if not pack.study.is_built_in:
        pack.first.params.check_on(data)


def prepared_device(study: StudySpec, demand: Amount) -> str:
    # PyTorch takes seconds to import, which neither the driver nor every trainer should pay.
    if not study.record.uses_torch:
        return "cuda" if demand.gpus else "cpu"
    from fairtune.trainers.runtime import prepare_device, usable_gpus

    use_gpu = demand.gpus > 0 and usable_gpus() > 0
    return prepare_device(use_gpu=use_gpu, threads=max(1, int(demand.cpus)))


def _checkpoint_name(pack: Pack) -> str:
    """A pack that early stopping has thinned must not stand in for one that it may not touch."""
    runs = [(run.id, run.id in pack.judged) for run in pack.runs]
    held = pack.first.shared_id if pack.trains_shared_model else runs
    return hashlib.sha256(repr(held).encode()).hexdigest()[:16]


def _setback(error: Exception, device: str, demand: Amount) -> Setback:
    if not (isinstance(error, MemoryError) or any(map(str(error).lower().count, _OUT_OF_MEMORY))):
        return Setback.RAISED
    is_sharing = device == "cuda" and demand.gpus < 1
    return Setback.OUT_OF_SHARED_GPU_MEMORY if is_sharing else Setback.OUT_OF_MEMORY


def _described(error: Exception) -> str:
    if isinstance(error, FairtuneError):
        return str(error)
    return " ".join([cause(error), *getattr(error, "__notes__", [])]).strip()


def _time_keeper(pack: Pack) -> Callable[[int, object], None]:
    timeout, started = pack.study.run_timeout, time.monotonic()

    def check_time(epoch: int, figures: object) -> None:
        if timeout is not None and time.monotonic() > started + timeout * len(pack.runs):
            raise TimeoutError(f"over the run_timeout of {timeout:g} s after epoch {epoch}")

    return check_time
