"""BAdd (Sarridis et al., "BAdd: Bias Mitigation through Bias Addition")."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from fairtune.trainers.images.common_settings import POOLED_LAYER
from fairtune.trainers.images.lazy import bias, building, torch
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.weight_files import WeightFiles

if TYPE_CHECKING:
    from fairtune.trainers.images.labels import Labels
    from fairtune.trainers.images.network import Network
    from fairtune.trainers.images.pixels import OfBatch, Pixels
    from fairtune.trainers.images.run import Batch
    from fairtune.trainers.protocol import Weights

_BIAS_MODEL_TRAINING = {"bias_epochs", "bias_steps", "bias_lr", "bias_balanced"}
_BIAS_MODEL_NETWORK = {"backbone", "width", "backbone_weights", "augment"}


class BAdd(ImageMethod):
    """Training adds features that capture the bias, so the network has no reason to learn them."""

    weight_files = ("bias_checkpoint",)
    added_later: ClassVar = {
        "bias_steps": 50,
        "bias_lr": 1e-3,
        "bias_checkpoint": None,
        "bias_balanced": False,
    }

    layer: int = ImageMethod.setting(POOLED_LAYER, ge=1, le=POOLED_LAYER, search=[2, 3, 4])
    fusion: Literal["add", "concat", "concat_keep"] = "add"
    bias_source: Literal["model", "projection"] = "model"
    bias_scale: float = ImageMethod.setting(1.0, ge=0, search={"low": 0.25, "high": 4, "log": True})
    bias_epochs: int = ImageMethod.setting(1, ge=1)
    bias_steps: int = ImageMethod.setting(50, ge=0)
    bias_lr: float = ImageMethod.setting(1e-3, gt=0)
    bias_balanced: bool = False
    bias_checkpoint: WeightFiles = ()

    @property
    def needs_bias_labels(self) -> bool:  # type: ignore[override]
        return not (self.bias_source == "model" and self.bias_checkpoint)

    def setup(self) -> None:
        run, source = self.run, self.source
        recurring = self.settings.augment == "none" and self.settings.epochs > 1
        with run.autocast():
            self._bias_of = source.features(run.pixels, run.labels, recurring)

    def features(self, batch: Batch) -> torch.Tensor:
        return self.run.network.features(batch.images, self._bias_of(batch.rows, batch.images))

    @cached_property
    def source(self) -> bias.BiasSource:
        """Where the bias features come from."""
        if self.bias_source == "projection":
            return bias.ProjectedBias(self.run, self.layer, self.bias_scale)
        return bias.CapturedBias(self.run, self.layer, self.bias_scale, self.bias_checkpoint)

    def shared_model(self) -> Mapping[str, Any] | None:
        if not self._trains_bias_model:
            return None
        used = self.settings.identity()
        model = {k: used[k] for k in used.keys() & (_BIAS_MODEL_NETWORK | _BIAS_MODEL_TRAINING)}
        pretrained = {"pretrained": True} if self.settings.pretrained else {}
        return model | {"bias_noise": self.settings.bias_noise} | pretrained

    def train_shared(self) -> Weights:
        return bias.train_bias_models(
            self.run, self.bias_epochs, self.bias_steps, self.bias_lr, self.bias_balanced
        )

    def unused(self) -> set[str]:
        if self.bias_source == "projection":
            return {"bias_checkpoint", *_BIAS_MODEL_TRAINING}
        return set() if self._trains_bias_model else _BIAS_MODEL_TRAINING

    def judged_epochs(self) -> range:
        return super().judged_epochs() if self.is_deployable() else range(0)

    def is_deployable(self) -> bool:
        return self.fusion != "concat_keep"

    def check(self, size: int) -> None:
        files = self.bias_checkpoint or self.settings.backbone_weights
        if self.bias_source == "model" and files:
            building.check_fit(partial(building.blank_network, self.settings), size, files)

    def build_network(self, size: int, classes: int) -> Network:
        concatenate = self.fusion != "add"
        return building.blank_network(self.settings, size, classes, self.layer, concatenate)

    def inference_input(self, pixels: Pixels, labels: Labels) -> OfBatch | None:
        return None if self.is_deployable() else self.source.features(pixels, labels)

    def inference_weights(self) -> Weights:
        return {} if self.is_deployable() else self.source.weights()

    @property
    def _trains_bias_model(self) -> bool:
        return self.bias_source == "model" and not self.bias_checkpoint
