"""Each shortcut gives what the plain way gives, and none makes a GPU wait."""

import warnings
from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from fairtune.model.images import patch_conv
from fairtune.model.images.networks import on_device
from fairtune.model.images.patch_conv import PatchConv2d
from fairtune.trainers.images import bias, placing
from fairtune.trainers.images.building import starting_network
from fairtune.trainers.images.pixels import Pixels
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.images.trainer import train, train_shared
from fairtune.trainers.protocol import Job
from tests.helpers import first_rows

STEP_SETTINGS = [
    {"layer": 2, "augment": "affine"},
    {"layer": 2, "head_balance": True},
    {"bias_source": "projection", "fusion": "concat_keep"},
    {"method": "groupdro", "augment": "pad_crop"},
    {"method": "bias_balance"},
]


def trained(data, device="cpu", shared=None, **settings):
    short = {"epochs": 2, "head_epochs": 1, "bias_steps": 0}
    return train(Job(data, [BaddSettings(**short | settings)], 0, device, shared))[0]


@pytest.mark.parametrize(("side", "kernel"), [(14, 3), (7, 3), (4, 3), (1, 3), (9, 5)])
@pytest.mark.parametrize("is_mixed", [True, False])
def test_a_convolution_by_patches_has_the_usual_output_and_gradients(
    side, kernel, is_mixed, monkeypatch
):
    monkeypatch.setattr(patch_conv, "_PAYS_IN_FLOAT32", True)
    torch.manual_seed(0)
    conv = PatchConv2d(8, 6, kernel, 2, kernel // 2, bias=False)
    # Small whole numbers, whose sums bfloat16 holds exactly.
    conv.weight.data = torch.randint(-1, 2, conv.weight.shape).float()
    maps = torch.randint(-1, 2, (3, 8, side, side)).float().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
        found = conv(maps)
    assert "Convolution" not in found.grad_fn.name()
    expected = functional.conv2d(maps, conv.weight, None, 2, kernel // 2)
    assert torch.equal(found.float(), expected)
    pull = torch.randint(-1, 2, expected.shape)
    gradients = (
        torch.autograd.grad((each * pull).sum(), [maps, conv.weight]) for each in (found, expected)
    )
    assert all(map(torch.equal, *gradients))


def test_a_frozen_network_has_the_same_features_and_leaves_the_weights_alone(few_digits):
    network = on_device(starting_network(BaddSettings(), 28, 10, seed=0), "cpu")
    images, names = torch.tensor(few_digits["val"].x), list(network.state_dict())
    network(images)
    frozen = network.frozen()
    assert not any(isinstance(each, torch.nn.BatchNorm2d) for each in frozen.modules())
    assert torch.allclose(frozen.features(images), network.eval().features(images), atol=1e-5)
    assert list(network.state_dict()) == names


@pytest.mark.parametrize(("augment", "is_kept"), [("none", True), ("flip", False)])
def test_an_early_b_is_kept_only_where_it_fits_and_stays_the_same(
    few_digits, monkeypatch, augment, is_kept
):
    shared = train_shared(Job(few_digits, [BaddSettings(bias_steps=0)], 0))
    captured, images_seen, losses = bias.CapturedBias._captured, Counter(), []

    def counting(self, images):
        images_seen[bias._MOST_BYTES_KEPT] += len(images)
        return captured(self, images)

    monkeypatch.setattr(bias.CapturedBias, "_captured", counting)
    for room in (10**9, 0):
        monkeypatch.setattr(bias, "_MOST_BYTES_KEPT", room)
        run = trained(few_digits, shared=shared, layer=2, augment=augment)
        losses.append([epoch["train_loss"] for epoch in run.curve])
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert [count // 600 for count in images_seen.values()] == [1 if is_kept else 2, 2]


@pytest.mark.parametrize(
    ("given", "on_cpu", "on_cuda"), [(None, False, True), (False, False, False), (True, True, True)]
)
def test_mixed_precision_is_the_default_on_a_gpu_alone(given, on_cpu, on_cuda):
    settings = BaddSettings() if given is None else BaddSettings(mixed_precision=given)
    assert [settings.wants_mixed_precision(each) for each in ("cpu", "cuda")] == [on_cpu, on_cuda]
    assert settings.identity()["mixed_precision"] is given


class Reads(TorchDispatchMode):
    """Counts the operations whose result a GPU would have to hand to Python at once."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += any(
            name in str(operation) for name in ("local_scalar", "nonzero", "unique", "bincount")
        )
        return operation(*arguments, **options or {})


def waits_of(device, work):
    if device == "cpu":
        with Reads() as reads:
            work()
        return reads.count
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(each.message) for each in caught)


@pytest.mark.parametrize("settings", STEP_SETTINGS)
def test_more_steps_mean_no_more_waits_for_the_device(few_digits, device, settings, monkeypatch):
    # So that the CPU takes the path that a GPU would.
    monkeypatch.setattr(patch_conv, "_PAYS_IN_FLOAT32", False)
    data = first_rows(few_digits, train=64, held_out=8)
    trained(data, device, **settings)
    few, many = (
        waits_of(device, lambda size=size: trained(data, device, batch_size=size, **settings))
        for size in (64, 16)
    )
    assert few == many > 0


def test_images_stay_on_the_device_until_others_come_or_they_do_not_fit(monkeypatch):
    monkeypatch.setattr(placing, "_resident", {})
    monkeypatch.setattr(placing, "_free_bytes", lambda: 1000)
    images, others = np.zeros((2, 4, 4, 3), np.uint8), np.ones((2, 4, 4, 3), np.uint8)
    first = placing.resident("train", images, "meta")
    assert first.is_meta
    assert placing.resident("train", images[:], "meta") is first
    assert placing.resident("train", others, "meta") is not first
    assert placing.resident("train", np.zeros((9, 4, 4, 3), np.uint8), "meta") is None
    assert not placing._resident


@pytest.mark.parametrize("free", [0, 10**12])
def test_a_batch_is_the_same_whether_or_not_its_split_fits(few_digits, device, monkeypatch, free):
    monkeypatch.setattr(placing, "_resident", {})
    monkeypatch.setattr(placing, "_free_bytes", lambda: free)
    batch = Pixels(few_digits, "val", device)[torch.tensor([7, 2])]
    assert batch.device.type == device
    assert np.array_equal(batch.cpu(), few_digits["val"].x[[7, 2]])


def test_running_out_of_memory_is_left_to_the_caller(few_digits, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(PatchConv2d, "forward", exhausted)
    with pytest.raises(torch.OutOfMemoryError):
        trained(few_digits)
