"""The settings of the `badd` trainer."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from fairtune.settings import Integer, Number
from fairtune.trainers.protocol import TrainerSettings
from fairtune.trainers.schedules import Schedule

POOLED_LAYER = 4


class BaddSettings(TrainerSettings):
    version = 1
    data_kind = "images"
    module = "fairtune.trainers.badd.trainer"
    gpu_share = 0.5

    method: Literal["vanilla", "badd"] = "badd"
    backbone: Literal["compact", "paper"] = "compact"
    pretrained: bool = False
    layer: Integer = Field(POOLED_LAYER, ge=1, le=POOLED_LAYER)
    fusion: Literal["add", "concat", "concat_keep"] = "add"
    bias_source: Literal["model", "projection"] = "model"
    bias_noise: Number = Field(0.0, ge=0, le=1)
    bias_scale: Number = Field(1.0, ge=0)
    bias_epochs: Integer = Field(1, ge=1)
    batch_size: Integer = Field(128, ge=1)
    epochs: Integer = Field(8, ge=1)
    head_epochs: Integer = Field(0, ge=0)
    head_balance: bool = False
    lr: Number = Field(1e-3, gt=0)
    schedule: Schedule = "cosine"
    weight_decay: Number = Field(1e-4, ge=0)
    mixed_precision: bool = False

    @field_validator("pretrained")
    @classmethod
    def _has_no_weights(cls, pretrained: bool) -> bool:
        if pretrained:
            raise ValueError("the compact and paper networks have no pretrained weights")
        return pretrained

    @property
    def adds_bias(self) -> bool:
        return self.method == "badd"

    @property
    def keeps_bias(self) -> bool:
        """Whether the bias features are an input at inference too."""
        return self.adds_bias and self.fusion == "concat_keep"

    def is_deployable(self) -> bool:
        return not self.keeps_bias

    def shared_model(self) -> Mapping[str, Any] | None:
        if not self.adds_bias or self.bias_source != "model":
            return None
        return self.model_dump(include={"backbone", "bias_noise", "bias_epochs"})

    def unused(self) -> set[str]:
        unused = set() if self.head_epochs else {"head_balance"}
        if self.shared_model() is None:
            unused.add("bias_epochs")
        if not self.adds_bias:
            unused |= {"layer", "fusion", "bias_source", "bias_scale"}
            if not (self.head_epochs and self.head_balance):
                unused.add("bias_noise")
        return unused
