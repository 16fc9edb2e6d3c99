"""What several built-in methods have in common.

The bias models bring PyTorch, so they are imported only when a run needs them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from fairtune.model.images.architecture import Architecture
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.weight_files import WeightFiles

if TYPE_CHECKING:
    from fairtune.core.tensors import Weights
    from fairtune.trainers.images.bias import BiasSource


BIAS_MODEL_TRAINING = {"bias_epochs", "bias_steps", "bias_lr", "bias_balanced"}
_BIAS_MODEL_NETWORK = {"backbone", "width", "backbone_weights", "augment", "freeze"}


class WithBiasModel(ImageMethod):
    """A method that reads a frozen network which predicts the bias: trained first, or a file's."""

    weight_files = ("bias_checkpoint",)
    added_later: ClassVar = {
        "bias_steps": 50,
        "bias_lr": 1e-3,
        "bias_balanced": False,
        "bias_checkpoint": None,
    }

    bias_epochs: int = ImageMethod.setting(1, ge=1)
    bias_steps: int = ImageMethod.setting(50, ge=0)
    bias_lr: float = ImageMethod.setting(1e-3, gt=0)
    bias_balanced: bool = False
    bias_checkpoint: WeightFiles = ()

    @property
    def needs_bias_labels(self) -> bool:  # type: ignore[override]
        return not self.bias_checkpoint

    @property
    def needs_images(self) -> bool:
        return bool(self.bias_checkpoint)

    def shared_model(self) -> Mapping[str, Any] | None:
        if self.bias_checkpoint:
            return None
        used = self.settings.identity()
        model = {k: used[k] for k in used.keys() & (_BIAS_MODEL_NETWORK | BIAS_MODEL_TRAINING)}
        pretrained = {"pretrained": True} if self.settings.pretrained else {}
        return model | {"bias_noise": self.settings.bias_noise} | pretrained

    def train_shared(self) -> Weights:
        from fairtune.trainers.images.bias import train_bias_models

        return train_bias_models(
            self.run, self.bias_epochs, self.bias_steps, self.bias_lr, self.bias_balanced
        )

    def captured_bias(self, layer: int, scale: float) -> BiasSource:
        """The bias models' output at this stage, times `scale`."""
        from fairtune.trainers.images.bias import CapturedBias

        return CapturedBias(self.run, layer, scale, self.bias_checkpoint)

    def unused(self) -> set[str]:
        return BIAS_MODEL_TRAINING if self.bias_checkpoint else set()

    def check(self, size: int) -> None:
        if files := self.bias_checkpoint or self.settings.backbone_weights:
            from fairtune.trainers.images.building import check_fit

            check_fit(self.settings, size, files)


class OnUnitSphere(ImageMethod):
    """A method whose loss compares features, and whose head reads them at a length of 1."""

    takes_head_epochs = False
    needs_negative_features: ClassVar[bool] = False

    def inference_network(self) -> Architecture:
        plain = super().inference_network()
        return replace(plain, unit_features=True, negative_features=self.needs_negative_features)
