"""The settings of the `badd` trainer."""

import pkgutil
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from fairtune.data.dataset import Dataset
from fairtune.settings import FieldError, Integer, Number
from fairtune.trainers.images.weight_files import WeightFiles, digests_of, published_weights
from fairtune.trainers.protocol import TrainerSettings
from fairtune.trainers.schedules import Schedule

POOLED_LAYER = 4
PLAIN_BACKBONES = ("compact", "paper")

Backbone = Literal[
    "compact", "paper", "resnet18", "resnet50", "efficientnet_b0", "swin_tiny", "vit_b16"
]
Augmentation = Literal["none", "affine", "flip", "pad_crop", "resized_crop"]

_OWN_SETTINGS = {
    "badd": {"layer", "fusion", "bias_source", "bias_scale"},
    "groupdro": {"dro_step"},
    "bias_balance": {"prior_scale"},
    "dfr": {"dfr_epochs"},
}
_BIAS_MODEL_TRAINING = {"bias_epochs", "bias_steps", "bias_lr"}


class BaddSettings(TrainerSettings):
    paths = ("backbone_weights", "bias_checkpoint")
    added_later: ClassVar[Mapping[str, object]] = {
        "width": 1.0,
        "backbone_weights": None,
        "augment": "none",
        "decay_all": True,
        "bias_steps": 50,
        "bias_lr": 1e-3,
        "bias_checkpoint": None,
    }

    method: Literal["vanilla", "badd", "groupdro", "bias_balance", "dfr"] = "badd"
    backbone: Backbone = "compact"
    width: Number = Field(1.0, ge=0.125, le=16)
    pretrained: bool = False
    backbone_weights: WeightFiles = Field((), max_length=1)
    layer: Integer = Field(POOLED_LAYER, ge=1, le=POOLED_LAYER)
    fusion: Literal["add", "concat", "concat_keep"] = "add"
    bias_source: Literal["model", "projection"] = "model"
    bias_noise: Number = Field(0.0, ge=0, le=1)
    bias_scale: Number = Field(1.0, ge=0)
    bias_epochs: Integer = Field(1, ge=1)
    bias_steps: Integer = Field(50, ge=0)
    bias_lr: Number = Field(1e-3, gt=0)
    bias_checkpoint: WeightFiles = ()
    dro_step: Number = Field(0.01, ge=0)
    prior_scale: Number = Field(1.0, ge=0)
    dfr_epochs: Integer = Field(5, ge=1)
    augment: Augmentation = "none"
    batch_size: Integer = Field(128, ge=2)
    epochs: Integer = Field(8, ge=1)
    head_epochs: Integer = Field(0, ge=0)
    head_balance: bool = False
    lr: Number = Field(1e-3, gt=0)
    schedule: Schedule = "cosine"
    weight_decay: Number = Field(1e-4, ge=0)
    decay_all: bool = True
    mixed_precision: bool | None = None

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.pretrained and self.is_plain and not self.backbone_weights:
            raise FieldError(
                "pretrained", "the compact and paper networks have no pretrained weights"
            )
        if self.backbone_weights and not self.pretrained:
            raise FieldError("backbone_weights", "is where to start from: set pretrained to true")
        return self

    @property
    def is_plain(self) -> bool:
        return self.backbone in PLAIN_BACKBONES

    @property
    def adds_bias(self) -> bool:
        return self.method == "badd"

    @property
    def keeps_bias(self) -> bool:
        """Whether the bias features are an input at inference too."""
        return self.adds_bias and self.fusion == "concat_keep"

    @property
    def _has_bias_model(self) -> bool:
        return self.adds_bias and self.bias_source == "model"

    def wants_mixed_precision(self, device: str) -> bool:
        return device != "cpu" if self.mixed_precision is None else self.mixed_precision

    def is_deployable(self) -> bool:
        return not self.keeps_bias

    def judged_epochs(self) -> range:
        # Until its head is rebalanced, such a run shows nothing of what it will reach.
        rebalances_head = self.method == "dfr" or (self.head_epochs and self.head_balance)
        return range(0) if self.keeps_bias or rebalances_head else range(1, self.epochs + 1)

    def check_on(self, data: Dataset) -> None:
        if self.pretrained and not self.backbone_weights:
            published_weights(self.backbone)
        if not self.is_plain or self.backbone_weights or self.bias_checkpoint:
            # Only now is PyTorch worth its import in the driver.
            pkgutil.resolve_name("fairtune.trainers.images.building:check_fit")(self, data)

    def shared_model(self) -> Mapping[str, Any] | None:
        if not self._has_bias_model or self.bias_checkpoint:
            return None
        network = {"backbone", "width", "backbone_weights", "augment"}
        own = self.identity()
        shared = {key: own[key] for key in own.keys() & (network | _BIAS_MODEL_TRAINING)}
        return (
            shared
            | {"bias_noise": self.bias_noise}
            | ({"pretrained": True} if self.pretrained else {})
        )

    def identity(self) -> dict[str, Any]:
        """A file counts by its contents, not by where it lies."""
        own = super().identity()
        return own | {key: digests_of(getattr(self, key)) for key in self.paths if key in own}

    def unused(self) -> set[str]:
        unused = {
            key for method, keys in _OWN_SETTINGS.items() if method != self.method for key in keys
        }
        if not self.is_plain:
            unused.add("width")
        if not self.head_epochs or self.method == "dfr":
            unused.add("head_balance")
        if self.method == "dfr":
            unused.add("head_epochs")
        if not self._has_bias_model:
            unused.add("bias_checkpoint")
        if not self._has_bias_model or self.bias_checkpoint:
            unused |= _BIAS_MODEL_TRAINING
        needs_no_bias_label = self.method == "vanilla" or (
            self._has_bias_model and self.bias_checkpoint
        )
        if needs_no_bias_label and not (self.head_epochs and self.head_balance):
            unused.add("bias_noise")
        return unused
