"""The networks of a frozen run: the small one that trains, and that one behind its backbone."""

from torch import Tensor, nn

from fairtune.core.errors import FairtuneError
from fairtune.trainers.images.common_settings import POOLED_LAYER
from fairtune.trainers.images.network import Network

BACKBONE_PREFIX = "backbone."
"""In an exported model, marks the frozen backbone's weights."""
_HIDDEN = 256


class FeatureNetwork(Network):
    """One hidden layer and a head, on a backbone's standardised features.

    The hidden layer is its last stage: it gives methods that shape features something to shape.
    """

    def __init__(self, inputs: int, classes: int, concatenate: bool, width: float) -> None:
        super().__init__(POOLED_LAYER, concatenate)
        hidden = round(_HIDDEN * width)
        self.channels = (inputs,) * (POOLED_LAYER - 1) + (hidden,)
        # A plain average, since a moving one is still far off after a small data set's few steps.
        self.standardise = nn.BatchNorm1d(inputs, momentum=None, affine=False)
        self.hidden = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU())
        self.head = nn.Linear(hidden * (2 if concatenate else 1), classes)

    def allow_negative_features(self) -> None:
        self.hidden[1] = nn.Tanh()

    def normalised(self, pixels: Tensor) -> Tensor:
        standardised: Tensor = self.standardise(pixels)
        return standardised

    def stage(self, number: int, hidden: Tensor) -> Tensor:
        output: Tensor = self.hidden(hidden)[:, :, None, None]
        return output

    def block_output(self, images: Tensor, layer: int, seen: list[Tensor] | None = None) -> Tensor:
        if layer < POOLED_LAYER:
            raise FairtuneError(f"a frozen run has no maps of stage {layer}; set freeze to false")
        return self.stage(POOLED_LAYER, self.normalised(images))


class WithBackbone(Network):
    """A frozen run's whole model, which takes images. Its stages are the backbone's."""

    def __init__(self, backbone: Network, top: Network) -> None:
        super().__init__(POOLED_LAYER, concatenate=False)
        self.backbone, self.top, self.head = backbone, top, top.head

    def normalised(self, pixels: Tensor) -> Tensor:
        return self.backbone.normalised(pixels)

    def stage(self, number: int, hidden: Tensor) -> Tensor:
        return self.backbone.stage(number, hidden)

    def as_map(self, hidden: Tensor) -> Tensor:
        return self.backbone.as_map(hidden)

    def features(
        self, images: Tensor, bias: Tensor | None = None, seen: list[Tensor] | None = None
    ) -> Tensor:
        return self.top.features(self.backbone.features(images, seen=seen), bias)

    def features_and_map(
        self, images: Tensor, bias: Tensor | None, layer: int | None
    ) -> tuple[Tensor, Tensor]:
        # The backbone's weights take no gradient, so the map must get its own from the images.
        tracked = images.float().requires_grad_()
        features, hidden = self.backbone.features_and_map(tracked, None, layer)
        return self.top.features(features, bias), hidden
