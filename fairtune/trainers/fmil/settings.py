"""The settings of the `fmil` trainer, and its record."""

from collections.abc import Hashable
from typing import Literal

from pydantic import Field

from fairtune.core.settings import Integer, Number
from fairtune.trainers.protocol import TrainerSettings
from fairtune.trainers.record import Deferred, Trainer
from fairtune.trainers.schedules import Schedule


class FmilSettings(TrainerSettings):
    """The settings of one FMIL run, or of one of its baselines."""

    method: Literal["fmil", "fattmil", "freg", "faab", "faar"] = "fmil"
    pooling: Literal["max", "noisy_or"] = "noisy_or"
    constraint: Literal["rd", "eo"] = "rd"
    alpha: Number = Field(0.7, ge=0, le=1)
    confidence: Number = Field(0.7, ge=0.5, le=1, alias="lambda")
    warmup_epochs: Integer = Field(0, ge=0)
    threshold: Number = Field(0.5, gt=0, lt=1)
    epochs: Integer = Field(30, ge=1)
    lr: Number = Field(3e-3, gt=0)
    schedule: Schedule = "cosine"
    hidden: Integer = Field(64, ge=1)
    attention_hidden: Integer = Field(16, ge=1)
    batch_size: Integer = Field(128, ge=1)

    @property
    def attention_width(self) -> int:
        return self.attention_hidden if self.method == "fattmil" else 0

    def sees_instance_labels(self) -> bool:
        return self.method == "freg"

    def judged_epochs(self) -> range:
        return range(self.warmup_epochs + 1, self.epochs + 1)

    def pack_key(self) -> Hashable:
        shapes = self.hidden, self.attention_width, self.batch_size
        return self.method, self.epochs, self.schedule, shapes

    def unused(self) -> set[str]:
        used = {
            "pooling": self.method == "fmil",
            "lambda": self.method in ("fmil", "fattmil") and self.constraint == "eo",
            "attention_hidden": self.method == "fattmil",
        }
        return {name for name, is_used in used.items() if not is_used}


FMIL = Trainer(
    name="fmil",
    settings=FmilSettings,
    train=Deferred("fairtune.trainers.fmil.trainer:train"),
    load=Deferred("fairtune.model.fmil:FmilPredictor"),
    inputs=("bags",),
    max_pack=16,
    # A GPU spends a small step on launching kernels, whatever their width.
    max_gpu_pack=64,
    gpu_share=0.25,
    uses_torch=True,
    reports_epochs=True,
)
