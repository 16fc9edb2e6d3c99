"""What a trainer is given, and what it gives back. Nothing here needs PyTorch."""

import pkgutil
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from fairtune.counts import Array, Counts
from fairtune.data.dataset import Dataset
from fairtune.data.settings import DataKind
from fairtune.metrics import Metrics, compute_metrics
from fairtune.settings import Settings

Weights = dict[str, Array]

_CURVE_METRICS = ("accuracy", "bag_accuracy", "rd", "eo")


class TrainerSettings(Settings):
    """One run's settings, and all that the scheduler must know about its trainer."""

    version: ClassVar[int]
    """Part of every run's id: raise it when the same settings would give other numbers."""
    data_kind: ClassVar[DataKind]
    module: ClassVar[str]
    """Holds `train(job)`, and `train_shared(job)` if runs share a model. Imported only to train."""
    max_pack: ClassVar[int] = 1
    max_gpu_pack: ClassVar[int] = 1
    gpu_share: ClassVar[float] = 1.0
    """How much of a GPU a pack takes, unless the sweep says."""
    paths: ClassVar[tuple[str, ...]] = ()
    """The settings that name files, which a sweep file gives relative to itself."""

    def check_on(self, data: Dataset) -> None:
        """Called before Ray starts. Raises `InputError` if this run could never train."""

    def pack_key(self) -> Hashable:
        """Runs with the same key, data and seed can be trained together."""
        return ()

    def shared_model(self) -> Mapping[str, Any] | None:
        """What defines the model that this run needs first, if any. Runs that agree share it."""
        return None

    def judged_epochs(self) -> range:
        """The epochs that early stopping may go by: none of a warm-up, and none scored with b."""
        return range(0)

    def sees_instance_labels(self) -> bool:
        """False for a weak method, which learns from bag labels alone."""
        return True

    def is_deployable(self) -> bool:
        """False where predicting needs the protected attribute, which rules out choosing it."""
        return True


S = TypeVar("S", bound=TrainerSettings)


class Checkpoint:
    """Where a pack keeps its state between epochs. This one keeps nothing."""

    def load(self) -> bytes | None:
        """The latest state that an earlier attempt at this pack saved."""
        return None

    def offer(self, state: Callable[[], bytes]) -> None:
        """Call it after every epoch. `state` is called only when a save is worth its time."""


@dataclass(frozen=True)
class Job(Generic[S]):
    """One pack's work."""

    data: Dataset
    settings: Sequence[S]
    seed: int
    device: str = "cpu"
    shared: Weights | None = None
    on_epoch: Callable[[int, Sequence[Metrics]], None] = lambda epoch, figures: None
    """Hears each member's figures after every epoch. It may raise to end the job."""
    time_limit: float | None = None
    """In seconds, for a trainer that has no epochs."""
    run_id: str = ""
    """The first member's."""
    needed_metrics: Sequence[str] = ()
    """What the study's objectives and limits name."""
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    to_stop: Callable[[int, Mapping[int, Counts]], Collection[int]] = lambda epoch, val: ()
    """Hears the val counts of the members still training, by their place in `settings`, after
    every epoch but the last. Those that it returns end there, as `Stopped`."""


@dataclass(frozen=True)
class ScoredOn:
    """What results keep of the data behind a run's counts."""

    train_make_up: Array
    instances: str
    """Equal for runs whose instance metrics can be compared."""
    bags: str

    @classmethod
    def of(cls, data: Dataset) -> "ScoredOn":
        if not data.splits:
            return cls(np.zeros(0), "", "")
        return cls(data.train_make_up(), data.scored_instances_hash(), data.scored_bags_hash())


@dataclass(frozen=True)
class Trained:
    counts: Mapping[str, Counts]
    """By held-out split."""
    curve: Sequence[Metrics]
    """Train and val figures, one entry an epoch."""
    weights: Weights
    steps: int | None
    extra: Mapping[str, Metrics] = field(default_factory=dict)
    """By split, the trainer's own numbers, which counts can't give."""
    scored_on: ScoredOn | None = None
    """Given by a trainer that brings its own data or groups."""

    def metrics(self, split: str, train_make_up: Array | None) -> Metrics:
        return compute_metrics(self.counts[split], train_make_up) | self.extra.get(split, {})


@dataclass(frozen=True)
class Failed:
    error: str


@dataclass(frozen=True)
class Stopped:
    """Ended early, so it has no final figures and no weights."""

    curve: Sequence[Metrics]
    steps: int


Outcome = Trained | Failed | Stopped


def diverged(epoch: int) -> Failed:
    return Failed(f"diverged in epoch {epoch}: the loss or the scores are no longer finite")


def epoch_figures(val: Counts, **train: float) -> Metrics:
    metrics = compute_metrics(val)
    return {
        **{f"train_{name}": value for name, value in train.items()},
        **{f"val_{name}": metrics[name] for name in _CURVE_METRICS if name in metrics},
    }


def train(job: Job[S]) -> list[Outcome]:
    """One outcome for each of the job's settings, in order."""
    outcomes: list[Outcome] = pkgutil.resolve_name(job.settings[0].module).train(job)
    return outcomes


def train_shared(job: Job[S]) -> Weights:
    """The model that `shared_model` describes."""
    weights: Weights = pkgutil.resolve_name(job.settings[0].module).train_shared(job)
    return weights
