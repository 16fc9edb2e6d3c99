"""timm's ResNets, EfficientNet, Swin and ViT, each cut into four stages, and its others whole."""

import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import timm
import torch
from torch import Tensor, nn

from fairtune.model.images.architecture import POOLED_LAYER, timm_name
from fairtune.model.images.networks import Network

Step = Callable[[Tensor], Tensor]


class TimmNetwork(Network):
    """A timm model in four stages. `body` is that model without its classifier."""

    needs_size: ClassVar[bool] = False
    side_multiple: ClassVar[int] = 1
    body: Any
    mean: Tensor
    deviation: Tensor

    def __init__(self, backbone: str, classes: int, layer: int, concatenate: bool, size: int):
        super().__init__(layer, concatenate)
        name = timm_name(backbone)
        self.body = timm.create_model(name, num_classes=0, **self.options(name, size))
        for name, key in (("mean", "mean"), ("deviation", "std")):
            levels = 255 * torch.tensor(self.body.pretrained_cfg[key]).view(3, 1, 1)
            self.register_buffer(name, levels, persistent=False)
        self.channels = (*self.early_channels(), self.feature_count())
        joined = self.channels[layer - 1]
        is_last = layer == POOLED_LAYER
        self.merge = _merger(joined) if concatenate and not is_last else nn.Identity()
        self.head = nn.Linear(self.channels[-1] * (2 if concatenate and is_last else 1), classes)

    @abstractmethod
    def steps(self) -> Sequence[Sequence[Step]]:
        """What each stage runs, in order."""

    def options(self, name: str, size: int) -> dict[str, Any]:
        """What timm is told in building it."""
        return {"drop_path_rate": 0.0} | ({"img_size": size} if self.needs_size else {})

    def feature_count(self) -> int:
        return int(self.body.num_features)

    def early_channels(self) -> list[int]:
        return [each["num_chs"] for each in self.body.feature_info[-4:-1]]

    def adapted(self, published: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Published weights, fitted to this input size."""
        return published

    def normalised(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.deviation

    def stage(self, number: int, hidden: Tensor) -> Tensor:
        if number == self.layer + 1:
            hidden = self.merge(hidden)
        for step in self.steps()[number - 1]:
            hidden = step(hidden)
        return hidden


def _merger(channels: int) -> nn.Module:
    """A 1×1 convolution back to a stage's width, which at first passes its own half on as it is."""
    merge = nn.Conv2d(2 * channels, channels, 1, bias=False)
    merge.weight.data[:, :channels, 0, 0] = torch.eye(channels)
    return merge


class ResNet(TimmNetwork):
    """A ResNet, whose stages are its four groups of blocks."""

    def steps(self) -> Sequence[Sequence[Step]]:
        body = self.body
        stem = [body.conv1, body.bn1, body.act1, body.maxpool]
        return [*stem, body.layer1], [body.layer2], [body.layer3], [body.layer4]


class EfficientNet(TimmNetwork):
    """An EfficientNet, whose stages end at 1/4, 1/8, 1/16 and 1/32 of the image."""

    def steps(self) -> Sequence[Sequence[Step]]:
        body, blocks = self.body, list(self.body.blocks)
        first = [body.conv_stem, body.bn1, *blocks[:2]]
        return first, blocks[2:3], blocks[3:5], [*blocks[5:], body.conv_head, body.bn2]


class Swin(TimmNetwork):
    """A Swin transformer, in its own four stages."""

    needs_size = True
    side_multiple = 32

    def steps(self) -> Sequence[Sequence[Step]]:
        body, layers = self.body, self.body.layers
        return (
            [body.patch_embed, layers[0], _channels_first],
            [_channels_last, layers[1], _channels_first],
            [_channels_last, layers[2], _channels_first],
            [_channels_last, layers[3], body.norm, _channels_first],
        )

    def adapted(self, published: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        # Without a head, some releases of timm take the weights for an older layout.
        headed = {"head.fc.weight": torch.empty(0), **published}
        return timm.models.swin_transformer.checkpoint_filter_fn(headed, self.body)


class VisionTransformer(TimmNetwork):
    """A ViT with three blocks a stage. The tokens, class token first, form one column."""

    needs_size = True
    side_multiple = 16
    deepest_map = 3

    def steps(self) -> Sequence[Sequence[Step]]:
        body, blocks = self.body, list(self.body.blocks)
        return (
            [body.patch_embed, body._pos_embed, *blocks[:3], _as_column],
            [_as_tokens, *blocks[3:6], _as_column],
            [_as_tokens, *blocks[6:9], _as_column],
            [_as_tokens, *blocks[9:], body.norm, _as_column],
        )

    def early_channels(self) -> list[int]:
        return [self.body.num_features] * 3

    def adapted(self, published: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        return timm.models.vision_transformer.checkpoint_filter_fn(dict(published), self.body)

    def pooled(self, hidden: Tensor) -> Tensor:
        # A view would keep every token alive for as long as the features are cached.
        return hidden[:, :, :1].clone()

    def as_map(self, hidden: Tensor) -> Tensor:
        patches = hidden[:, :, 1:, 0]
        side = math.isqrt(patches.shape[-1])
        return patches.reshape(*patches.shape[:2], side, side)


class WholeModel(TimmNetwork):
    """Any other timm model. All of it is the last stage, and it pools in its own way."""

    def __init__(self, backbone: str, classes: int, layer: int, concatenate: bool, size: int):
        super().__init__(backbone, classes, layer, concatenate, size)
        self._is_channels_last = getattr(self.body, "output_fmt", None) == "NHWC"

    def options(self, name: str, size: int) -> dict[str, Any]:
        is_fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
        return {"img_size": size} if is_fixed else {}

    def feature_count(self) -> int:
        return int(getattr(self.body, "head_hidden_size", None) or self.body.num_features)

    def early_channels(self) -> list[int]:
        return [3] * 3

    def steps(self) -> Sequence[Sequence[Step]]:
        return [], [], [], [self.body.forward_features]

    def pooled(self, hidden: Tensor) -> Tensor:
        features: Tensor = self.body.forward_head(hidden)
        return features.reshape(len(features), -1, 1, 1).clone()

    def adapted(self, published: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        fit = getattr(sys.modules[type(self.body).__module__], "checkpoint_filter_fn", None)
        own = self.body.state_dict()
        is_fitting = all(
            each.shape == published.get(name, each).shape for name, each in own.items()
        )
        return published if is_fitting or not fit else fit(dict(published), self.body)

    def features_and_map(
        self, images: Tensor, bias: Tensor | None, layer: int | None
    ) -> tuple[Tensor, Tensor]:
        # A class token's model ignores the patches that leave its last block.
        watched = self.body.blocks[-1:] if hasattr(self.body, "cls_token") else []
        entering: list[Tensor] = []
        stages: list[Tensor] = []
        hooks = [
            each.register_forward_pre_hook(lambda _, x: entering.append(x[0])) for each in watched
        ]
        try:
            return self.features(images, bias, stages), (entering or stages)[-1]
        finally:
            for hook in hooks:
                hook.remove()

    def as_map(self, hidden: Tensor) -> Tensor:
        if hidden.ndim == 4:
            return _channels_first(hidden) if self._is_channels_last else hidden
        side = math.isqrt(hidden.shape[1] - getattr(self.body, "num_prefix_tokens", 0))
        return hidden[:, -side * side :].mT.reshape(len(hidden), -1, side, side)


def _channels_first(hidden: Tensor) -> Tensor:
    return hidden.permute(0, 3, 1, 2)


def _channels_last(hidden: Tensor) -> Tensor:
    return hidden.permute(0, 2, 3, 1)


def _as_column(tokens: Tensor) -> Tensor:
    return tokens.mT.unsqueeze(-1)


def _as_tokens(column: Tensor) -> Tensor:
    return column.squeeze(-1).mT


BACKBONES: dict[str, type[TimmNetwork]] = {
    "resnet18": ResNet,
    "resnet50": ResNet,
    "efficientnet_b0": EfficientNet,
    "swin_tiny": Swin,
    "vit_b16": VisionTransformer,
}
