"""Grad-CAM (Selvaraju et al., 2017): where in an image a stored model finds its prediction."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fairtune.core.counts import Array
from fairtune.core.tensors import Weights
from fairtune.model.images.networks import KEPT_PREFIX, Network, WithBackbone, load_weights
from fairtune.trainers.images.frozen import frozen_backbone
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.pixels import Pixels
from fairtune.trainers.images.progress import Progress
from fairtune.trainers.images.run import ImageRun
from fairtune.trainers.images.settings import ImageSettings
from fairtune.trainers.protocol import Job


class Explained(NamedTuple):
    """Images with their Grad-CAM maps and predicted classes."""

    images: Array
    """As the network saw them."""
    heat: Array
    """By (image, height, width), from 0 to 1."""
    predicted: Array


def explain(job: Job[ImageSettings], weights: Weights, split: str, layer: int | None) -> Explained:
    """Compute a stored model's map of each image of the split.

    `layer` is by default the deepest that is fine enough.
    """
    kept = {k.removeprefix(KEPT_PREFIX): v for k, v in weights.items() if k.startswith(KEPT_PREFIX)}
    method: ImageMethod = job.settings[0].new_method()
    method.run = run = ImageRun(
        replace(job, shared=kept), Progress(job.checkpoint), method.needs_bias_labels, split
    )
    run.network = network = method.build_network(run.pixels.size, run.labels.classes)
    load_weights(network.eval(), {name: weights[name] for name in network.state_dict()})
    rows = torch.arange(len(run.pixels))
    second = method.inference_input(run.pixels, run.labels)
    bias = second(rows, run.pixels[rows]) if second else None
    if run.settings.freeze:
        network = WithBackbone(frozen_backbone(run.settings, run.pixels.size, job.device), network)
    images = Pixels(job.data, split, job.device)[rows]
    heat, predicted = grad_cam(network, images, bias, layer)
    return Explained(images.numpy(), heat, predicted)


def grad_cam(
    network: Network, images: Tensor, bias: Tensor | None, layer: int | None
) -> tuple[Array, Array]:
    """Each image's map for its predicted class, scaled to a peak of 1, and that class."""
    features, hidden = network.features_and_map(images, bias, layer)
    logits = network.head(features)
    # Against the other classes, since what raises every logit alike decides nothing.
    lead = logits.amax(dim=1) - logits.mean(dim=1)
    [gradient] = torch.autograd.grad(lead.sum(), hidden)
    importance = network.as_map(gradient).mean(dim=(2, 3), keepdim=True)
    heat = (importance * network.as_map(hidden.detach())).sum(dim=1, keepdim=True).relu()
    heat = functional.interpolate(heat, images.shape[1:3], mode="bilinear").squeeze(1)
    peak = heat.amax(dim=(1, 2), keepdim=True).clamp_min(np.finfo(np.float32).tiny.item())
    return (heat / peak).numpy(), logits.argmax(dim=1).numpy()
