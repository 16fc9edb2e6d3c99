"""A PyTorch network of your own that exports: fairtune sweep examples/kept-network.yaml"""

import torch
from torch import nn

import fairtune


class Network(nn.Module):
    """It scales its input itself, since an exported model gets the pixels as they are."""

    def __init__(self, classes, width):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, width, 5, stride=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(6),
            nn.Flatten(),
            nn.Linear(36 * width, classes),
        )

    def forward(self, pixels):
        return self.layers(pixels.permute(0, 3, 1, 2) / 127.5 - 1)


def train(run: fairtune.Run) -> dict[str, fairtune.Predictions]:
    rows = run.data["train"]
    network = Network(len(rows.classes), run.params["width"]).to(run.device)
    optimizer = torch.optim.Adam(network.parameters(), run.params["lr"])

    def logits(pixels):
        return network(torch.tensor(pixels, device=run.device))

    for _ in range(run.params["epochs"]):
        for batch in torch.randperm(len(rows)).split(64):
            label = torch.tensor(rows.y[batch.numpy()], device=run.device)
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits(rows.x[batch.numpy()]), label).backward()
            optimizer.step()

    run.keep(network.eval())
    with torch.no_grad():
        return {
            name: fairtune.Predictions(score=logits(run.data[name].x).softmax(dim=1))
            for name in ("val", "audit", "test")
        }
