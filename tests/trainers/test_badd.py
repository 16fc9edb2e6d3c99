from dataclasses import replace

import numpy as np
import pytest
import torch

from fairtune.model.images.networks import ConvNet, load_weights, on_device
from fairtune.spec.load import load_sweep
from fairtune.spec.runs import RunSpec
from fairtune.trainers.images.labels import Labels, corrupt
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.images.trainer import train, train_shared
from fairtune.trainers.protocol import Job
from tests.helpers import first_rows, only_study, same_weights, val_metrics, with_split


def train_one(data, device, shared=None, **settings):
    return train(
        Job(data, [BaddSettings(**{"epochs": 1, "bias_steps": 0} | settings)], 0, device, shared)
    )[0]


def assert_images_alone_give_the_counts(network, trained, data, device):
    load_weights(network, trained.weights)
    predicted = network.eval()(torch.tensor(data["test"].x, device=device)).argmax(dim=1)
    assert len(set(predicted.tolist())) > 1
    counts = data.tally("test")(predicted.cpu().numpy())
    assert np.array_equal(counts.instances, trained.counts["test"].instances)


@pytest.mark.parametrize("source", ["model", "projection"])
@pytest.mark.parametrize("fusion", ["add", "concat"])
@pytest.mark.parametrize("layer", [1, 2, 3, 4])
def test_inference_needs_no_bias_input(few_digits, device, layer, fusion, source):
    trained = train_one(
        few_digits, device, layer=layer, fusion=fusion, bias_source=source, batch_size=32, width=0.5
    )
    network = on_device(ConvNet("compact", 10, layer, fusion == "concat", width=0.5), device)
    assert_images_alone_give_the_counts(network, trained, few_digits, device)


@pytest.mark.parametrize("native", [False, True])
def test_mixed_precision_acts_only_where_native_and_saves_float32(
    few_digits, device, monkeypatch, native
):
    # Emulation lets a processor without bfloat16 test both cases.
    monkeypatch.setattr("fairtune.trainers.images.run.has_native_bfloat16", lambda _: native)
    plain, mixed = (
        train_one(few_digits, device, mixed_precision=wanted, batch_size=32)
        for wanted in (False, True)
    )
    assert same_weights(plain.weights, mixed.weights) != native
    assert mixed.weights["head.weight"].dtype == np.float32
    network = on_device(ConvNet("compact", 10), device)
    assert_images_alone_give_the_counts(network, mixed, few_digits, device)


@pytest.mark.parametrize("fusion", ["add", "concat", "concat_keep"])
def test_only_concat_keep_reads_held_out_bias_labels_and_it_is_not_deployable(
    few_digits, device, fusion
):
    wrong = with_split(few_digits, "val", group={"background": np.zeros(300, np.int64)})
    confusions = [
        train_one(data, device, fusion=fusion, bias_source="projection")
        .counts["val"]
        .instances.sum(axis=0)
        for data in (few_digits, wrong)
    ]
    assert (
        np.array_equal(*confusions)
        == BaddSettings(fusion=fusion).is_deployable()
        == (fusion != "concat_keep")
    )


@pytest.mark.parametrize("layer", [1, 2, 3, 4])
def test_the_bias_features_reach_training_and_at_scale_0_leave_vanilla(few_digits, device, layer):
    vanilla = train_one(few_digits, device, method="vanilla").weights
    assert same_weights(train_one(few_digits, device, layer=layer, bias_scale=0).weights, vanilla)
    assert not same_weights(train_one(few_digits, device, layer=layer).weights, vanilla)


def test_badd_beats_vanilla_on_unbiased_digits(biased_mnist, device):
    data = first_rows(biased_mnist, train=12_000, held_out=2_000)
    recipe = {"epochs": 3, "lr": 5e-3, "batch_size": 64, "width": 0.5}
    vanilla, badd = (
        val_metrics(train_one(data, device, method=method, **recipe))
        for method in ("vanilla", "badd")
    )
    assert badd["accuracy"] > vanilla["accuracy"] + 0.15


def test_ids_never_change_between_releases():
    study = load_sweep("badd-ablations").studies["batch-size"]
    run = RunSpec.of(study, {"batch_size": 32}, seed=0)
    assert (run.id, run.shared_id) == ("1cd4bf770ad9cc91", "3df394b7388e9fa0")


@pytest.mark.parametrize(
    ("params", "run_id", "shared_id"),
    [
        ({}, "47bbb5320718216e", "3df394b7388e9fa0"),
        (
            {"layer": 2, "fusion": "concat_keep", "bias_noise": 0.1},
            "f0c8c9b283c86bf2",
            "cd9372cf7c0cc724",
        ),
        ({"bias_source": "projection", "bias_epochs": 3}, "b13787c801f9f14d", None),
        ({"bias_steps": 0, "width": 2, "augment": "flip"}, "53e8a5283d5016ee", "61a9c6d72996a3aa"),
        ({"bias_checkpoint": "b.pt#0123456789abcdef", "bias_noise": 0.1}, "2127a0f756df4cc0", None),
        ({"backbone": "resnet18", "pretrained": True}, "adf5fd8159240e1c", "97cb95daf9650fa7"),
        ({"method": "vanilla", "layer": 2, "bias_noise": 0.1}, "62489b669055394e", None),
        (
            {"method": "vanilla", "head_epochs": 1, "head_balance": True, "bias_noise": 0.1},
            "b0d05d6fced795e0",
            None,
        ),
        ({"method": "groupdro", "dro_step": 1}, "0767b3e8792e4f67", None),
        ({"method": "bias_balance"}, "159b9f0709d281ec", None),
        ({"method": "dfr", "head_epochs": 2, "head_balance": True}, "555bb94d323038fd", None),
    ],
)
def test_every_methods_ids_are_those_of_the_first_release(tmp_path, params, run_id, shared_id):
    study = only_study(tmp_path, trainer="badd", data="biased-mnist", params=params)
    run = RunSpec.of(study, {}, seed=0)
    assert (run.id, run.shared_id) == (run_id, shared_id)


def test_a_shared_bias_model_gives_the_same_run_as_ones_own(few_digits, device):
    other = BaddSettings(batch_size=32, layer=2, lr=0.5, bias_steps=0)
    assert other.shared_model() == BaddSettings(bias_steps=0).shared_model()
    shared = train_shared(Job(few_digits, [other], 0, device))
    assert same_weights(
        train_one(few_digits, device, shared).weights, train_one(few_digits, device).weights
    )


@pytest.mark.parametrize("balance", [False, True])
def test_head_tuning_changes_the_head_alone(few_digits, device, balance):
    before = train_one(few_digits, device, head_epochs=0)
    after = train_one(few_digits, device, head_epochs=2, head_balance=balance)
    changed = {k for k in before.weights if not np.array_equal(before.weights[k], after.weights[k])}
    assert changed == {"head.weight", "head.bias"}
    assert (len(after.curve), before.steps, after.steps) == (3, 5, 15)


def test_balancing_gives_each_cell_the_same_total():
    labels = Labels(torch.tensor([0, 0, 0, 1]), 2, torch.tensor([[0, 0, 0, 1]]), (2,))
    assert labels.balancing_weights().tolist() == pytest.approx([2 / 3] * 3 + [2])


def test_noise_replaces_exactly_its_share_with_other_values():
    labels = np.arange(1000) % 10
    less, more = (corrupt(labels, share, 10, seed=0) for share in (0.03, 0.4))
    assert ((less != labels).sum(), (more != labels).sum()) == (30, 400)
    assert np.array_equal(less[less != labels], more[less != labels])


@pytest.mark.parametrize("source", ["model", "projection"])
def test_noise_reaches_both_sources_and_follows_the_data_seed(few_digits, device, source):
    def weights(data, noise):
        return train_one(data, device, bias_source=source, bias_noise=noise).weights

    assert not same_weights(weights(few_digits, 0), weights(few_digits, 0.4))
    assert not same_weights(weights(replace(few_digits, seed=1), 0.4), weights(few_digits, 0.4))


def test_the_papers_network_has_four_7x7_convolutions_and_trains(biased_mnist, device):
    shapes = [tuple(block[0].weight.shape) for block in ConvNet("paper", 10).blocks]
    assert shapes == [(16, 3, 7, 7), (32, 16, 7, 7), (64, 32, 7, 7), (128, 64, 7, 7)]
    trained = train_one(first_rows(biased_mnist, 16, 8), device, backbone="paper", epochs=2)
    assert trained.curve[1]["train_loss"] < trained.curve[0]["train_loss"]
