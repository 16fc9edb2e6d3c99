"""The settings of the `fmil` trainer."""

from collections.abc import Hashable
from typing import Literal

from pydantic import Field

from fairtune.settings import Integer, Number
from fairtune.trainers.protocol import TrainerSettings
from fairtune.trainers.schedules import Schedule


class FmilSettings(TrainerSettings):
    version = 1
    data_kind = "bags"
    module = "fairtune.trainers.fmil.trainer"
    max_pack = 16
    gpu_share = 0.25

    method: Literal["fmil", "freg"] = "fmil"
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
    batch_size: Integer = Field(128, ge=1)

    def pack_key(self) -> Hashable:
        return self.method, self.epochs, self.schedule, self.hidden, self.batch_size

    def unused(self) -> set[str]:
        if self.method == "freg":
            return {"pooling", "lambda"}
        return {"lambda"} if self.constraint == "rd" else set()
