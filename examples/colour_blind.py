"""An image method in one file: features that owe nothing to colour. It needs no bias labels."""

from torch import nn
from torch.nn import functional

from fairtune import ImageMethod


class ColourBlind(ImageMethod):
    """Penalises features for correlating with those of a network that sees only colours."""

    strength: float = ImageMethod.setting(1.0, ge=0, search={"low": 0.1, "high": 30, "log": True})
    colour_features: int = ImageMethod.setting(16, ge=1)

    def setup(self):
        width = self.colour_features
        self.colour = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, width))
        self.colour_head = nn.Linear(width, self.run.labels.classes)

    def loss(self, batch):
        # An image's mean colour shows nothing of its shape.
        colour = self.colour(batch.images.float().mean(dim=(1, 2)) / 255)
        colour_loss = functional.cross_entropy(self.colour_head(colour), batch.labels)
        correlations = _standardised(batch.features).T @ _standardised(colour.detach())
        return super().loss(batch) + colour_loss + self.strength * correlations.square().mean()


def _standardised(features):
    return functional.normalize(features - features.mean(dim=0), dim=0, eps=1e-6)
