"""A pack's written-out gradients against one plain model, trained by autograd and `torch.optim`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from fairtune.trainers.fmil.methods import METHODS
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.fmil.trainer import train
from fairtune.trainers.protocol import Job
from fairtune.trainers.schedules import LR_FACTORS

MEMBERS = [
    {"pooling": "noisy_or", "constraint": "eo", "lambda": 0.52, "warmup_epochs": 1},
    {"pooling": "max", "alpha": 0.4, "threshold": 0.45},
    {"pooling": "noisy_or", "alpha": 0.8, "lr": 0.02, "threshold": 0.4},
    {"pooling": "max", "constraint": "eo", "lambda": 0.5, "alpha": 0.5},
]
COMMON = {"epochs": 3, "hidden": 8, "attention_hidden": 3, "batch_size": 16, "lr": 0.01}


@pytest.fixture(scope="module", params=["sparse", "dense"])
def data(request, adult):
    """Every 50th bag in double precision, with a second attribute of three groups."""

    def shortened(split):
        rows = split.bag % 50 == 0
        x = split.x[rows].astype(np.float64)
        return replace(
            split,
            x=x if request.param == "sparse" else np.sin(x @ np.arange(100).reshape(5, 20)),
            codes=split.codes[rows, : None if request.param == "sparse" else 1],
            y=split.y[rows],
            group={"sex": split.group["sex"][rows], "age": np.digitize(x[:, 0], [-0.5, 0.5])},
            bag=split.bag[rows] // 50,
            bag_label=split.bag_label[::50],
        )

    attributes = {**adult.vocabulary.attributes, "age": ("young", "middle", "old")}
    return replace(
        adult,
        splits={name: shortened(split) for name, split in adult.splits.items()},
        vocabulary=replace(adult.vocabulary, attributes=attributes),
    )


def gap(values, groups, among):
    gaps = []
    for group in groups:
        means = [values[among & (group == each)].mean() for each in group[among].unique()]
        means = torch.stack(means or [values.new_zeros(())])
        gaps.append(means.amax() - means.amin())
    return torch.stack(gaps).amax()


def penalty_of(settings, logits, groups, label, in_positive_bag):
    soft = (logits - logits.new_tensor(settings.threshold).logit()).sigmoid()
    hard = (soft >= 0.5) + (soft - soft.detach())
    if settings.constraint == "rd":
        return gap(hard, groups, torch.ones_like(in_positive_bag))
    if settings.method not in ("fmil", "fattmil"):
        return gap(hard, groups, label == 0) + gap(hard, groups, label == 1)
    positive = in_positive_bag & (logits.sigmoid() >= settings.confidence)
    negative = ~in_positive_bag | (logits.sigmoid() <= 1 - settings.confidence)
    return gap(hard, groups, negative) + gap(soft, groups, positive)


def bag_logit(settings, layers, hidden):
    logits = layers["output"](hidden)
    if settings.method == "fattmil":
        attention = layers["attention_w"](layers["attention_v"](hidden).tanh()).softmax(dim=0)
        return layers["output"]((attention * hidden).sum(dim=0)).squeeze()
    if settings.pooling == "max":
        return logits.amax()
    return (1 - (1 - logits.sigmoid()).prod()).logit()


def plainly_trained(data, settings, initial):
    layers = nn.ModuleDict()
    for name in {key.partition(".")[0] for key in initial}:
        outputs, inputs = initial[f"{name}.weight"].shape
        layers[name] = nn.Linear(inputs, outputs, f"{name}.bias" in initial, dtype=torch.float64)
    layers.load_state_dict({name: torch.tensor(each) for name, each in initial.items()})
    adam = torch.optim.Adam(layers.parameters())

    split = data["train"]
    x = torch.tensor(np.hstack([split.x, np.eye(data.categories)[split.codes].sum(axis=1)]))
    assigned = METHODS[settings.method].assign_labels(*split.bags(), seed=0)
    label = torch.tensor(split.y if settings.method == "freg" else assigned).double()
    rng, curve = np.random.default_rng(0), []
    for epoch in range(settings.epochs):
        order = rng.permutation(len(split.bag_label))
        batches = np.split(order, range(settings.batch_size, len(order), settings.batch_size))
        terms = []
        for step, bags in enumerate(batches):
            rows = np.flatnonzero(np.isin(split.bag, bags))
            hidden = layers["hidden"](x[rows]).relu()
            logits = layers["output"](hidden).squeeze(1)
            if settings.method in ("fmil", "fattmil"):
                pooled = [bag_logit(settings, layers, hidden[split.bag[rows] == b]) for b in bags]
                bag_label = torch.tensor(split.bag_label[bags]).double()
                loss = cross_entropy(torch.stack(pooled), bag_label)
            else:
                loss = cross_entropy(logits, label[rows])
            groups = [torch.tensor(group[rows]) for group in split.group.values()]
            in_positive_bag = torch.tensor(split.bag_label[split.bag[rows]] > 0)
            penalty = penalty_of(settings, logits, groups, label[rows], in_positive_bag)
            alpha = 1 if epoch < settings.warmup_epochs else settings.alpha
            progress = (epoch + step / len(batches)) / settings.epochs
            adam.param_groups[0]["lr"] = settings.lr * LR_FACTORS[settings.schedule](progress)
            adam.zero_grad()
            (alpha * loss + (1 - alpha) * penalty).backward()
            adam.step()
            terms.append([loss.item(), penalty.item()])
        curve.append(np.mean(terms, axis=0))
    return layers.state_dict(), curve


@pytest.mark.parametrize("method", METHODS)
def test_a_pack_takes_the_steps_of_autograd_and_pytorchs_adam(data, device, method):
    members = [{**COMMON, **each, "method": method} for each in MEMBERS]
    unmoved = members[0] | {"lr": 1e-300}
    settings = [FmilSettings(**each) for each in [*members, unmoved]]
    *packed, initial = train(Job(data, settings, seed=0, device=device))
    for own, found in zip(settings[:-1], packed, strict=True):
        weights, curve = plainly_trained(data, own, initial.weights)
        assert weights.keys() == found.weights.keys()
        for name, expected in weights.items():
            np.testing.assert_allclose(found.weights[name], expected, rtol=0, atol=1e-8)
        figures = [[each["train_loss"], each["train_penalty"]] for each in found.curve]
        np.testing.assert_allclose(figures, curve, rtol=0, atol=1e-8)
