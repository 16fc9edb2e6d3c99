from dataclasses import replace

import numpy as np
import pytest
import torch

from fairtune.metrics import compute_metrics
from fairtune.trainers.fmil.methods import METHODS
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.fmil.trainer import train
from fairtune.trainers.protocol import Failed, Job, Stopped, Trained, diverged
from tests.helpers import same_weights, val_metrics, with_split
from tests.trainers.image_runs import EveryEpoch

MIXED = [
    {"pooling": "max", "alpha": 0.4, "threshold": 0.7},
    {"pooling": "noisy_or", "alpha": 0.8, "lr": 0.01},
    {"pooling": "max", "constraint": "eo", "lambda": 0.55, "alpha": 0.5},
    {"pooling": "noisy_or", "constraint": "eo", "lambda": 0.6, "warmup_epochs": 1},
]
WEAK_METHODS = ["fmil", "fattmil", "faab", "faar"]


@pytest.fixture(scope="module")
def precise(adult):
    """In double precision, where rounding is too small to flip a decision."""
    splits = {
        name: replace(each, x=each.x.astype(np.float64)) for name, each in adult.splits.items()
    }
    return replace(adult, splits=splits)


def job_of(data, device, members, **common):
    settings = [FmilSettings(**{"epochs": 2, **common, **member}) for member in members]
    return Job(data, settings, seed=0, device=device)


def train_pack(data, device, members, **common):
    return train(job_of(data, device, members, **common))


def assert_same_but_for_rounding(found, expected):
    assert found.weights["hidden.weight"].dtype == np.float64
    for name, weights in expected.weights.items():
        np.testing.assert_allclose(found.weights[name], weights, rtol=0, atol=1e-9)
    assert val_metrics(found) == val_metrics(expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_run_takes_the_same_steps_packed_and_alone(precise, device, method):
    for member, packed in zip(
        MIXED, train_pack(precise, device, MIXED, method=method), strict=True
    ):
        [alone] = train_pack(precise, device, [member], method=method)
        assert_same_but_for_rounding(packed, alone)


def test_one_members_divergence_leaves_the_others_untouched(precise, device):
    beside_healthy = train_pack(precise, device, [{}, *MIXED])
    failed, *beside_diverged = train_pack(precise, device, [{"lr": 1e300}, *MIXED])
    assert failed == diverged(1)
    for expected, found in zip(beside_healthy[1:], beside_diverged, strict=True):
        assert_same_but_for_rounding(found, expected)


@pytest.mark.parametrize("method", ["fmil", "fattmil"])
def test_stopped_members_leave_and_the_rest_train_on_as_before(precise, device, method):
    asked, heard = {}, []

    def to_stop(epoch, val):
        asked[epoch] = {
            place: compute_metrics(each.counts)["accuracy"] for place, each in val.items()
        }
        return {1: [0], 2: [2]}[epoch]

    job = job_of(precise, device, MIXED, method=method, epochs=3)
    whole = train(job)
    ended = train(replace(job, to_stop=to_stop, on_epoch=lambda _, figures: heard.append(figures)))
    assert asked == {
        epoch: {place: whole[place].curve[epoch - 1]["val_accuracy"] for place in places}
        for epoch, places in {1: [0, 1, 2, 3], 2: [1, 2, 3]}.items()
    }
    assert heard[-1] == [{}, ended[1].curve[-1], {}, ended[3].curve[-1]]
    for place, epochs in {0: 1, 2: 2}.items():
        curve = [pytest.approx(figures) for figures in whole[place].curve[:epochs]]
        assert ended[place] == Stopped(curve, whole[place].steps * epochs // 3)
    for place in (1, 3):
        assert_same_but_for_rounding(ended[place], whole[place])


def test_a_pack_whose_members_are_all_stopped_ends_there(adult, device):
    checkpoint = EveryEpoch()
    job = replace(job_of(adult, device, MIXED, epochs=5), to_stop=lambda epoch, val: val)
    outcomes = train(replace(job, checkpoint=checkpoint))
    assert [(type(each), len(each.curve)) for each in outcomes] == [(Stopped, 1)] * len(MIXED)
    [saved] = checkpoint.saved
    assert train(replace(job, checkpoint=EveryEpoch(saved))) == outcomes


@pytest.mark.parametrize("method", ["fmil", "fattmil", "faar"])
def test_a_pack_resumed_after_any_epoch_ends_as_an_unbroken_one(adult, device, method):
    job = job_of(adult, device, [{"lr": 1e30}, *MIXED], method=method, epochs=3)
    job = replace(job, to_stop=lambda epoch, val: [2] if epoch == 2 else [])
    first = EveryEpoch()
    unbroken = train(replace(job, checkpoint=first))
    assert list(map(type, unbroken)) == [Failed, Trained, Stopped, Trained, Trained]
    assert len(first.saved) == 3
    for epochs_done, saved in enumerate(first.saved, start=1):
        again = EveryEpoch(saved)
        resumed = train(replace(job, checkpoint=again))
        assert len(again.saved) == 3 - epochs_done
        for found, expected in zip(resumed, unbroken, strict=True):
            if isinstance(expected, Trained):
                assert same_weights(found.weights, expected.weights)
                assert (found.curve, found.steps) == (expected.curve, expected.steps)
            else:
                assert found == expected


@pytest.mark.parametrize("method", METHODS)
def test_shuffling_labels_inside_bags_changes_no_weak_methods_weights(adult, device, method):
    split = adult["train"]
    noise = np.random.default_rng(0).random(len(split.y))
    shuffled = np.empty_like(split.y)
    shuffled[np.argsort(split.bag, kind="stable")] = split.y[np.lexsort((noise, split.bag))]
    assert np.array_equal(np.bincount(split.bag, shuffled), np.bincount(split.bag, split.y))
    assert (shuffled != split.y).sum() > 1000

    before = train_pack(adult, device, MIXED, method=method)
    after = train_pack(with_split(adult, "train", y=shuffled), device, MIXED, method=method)
    unchanged = {same_weights(a.weights, b.weights) for a, b in zip(before, after, strict=True)}
    assert unchanged == {method in WEAK_METHODS}


def test_warm_up_trains_without_the_penalty(adult, device):
    members = [{"alpha": 1}, {"alpha": 0.3, "warmup_epochs": 2}, {"alpha": 0.3, "warmup_epochs": 1}]
    free, all_warm, half_warm = (train_pack(adult, device, [each])[0] for each in members)
    assert same_weights(free.weights, all_warm.weights)
    assert half_warm.curve[0] == free.curve[0]
    assert half_warm.curve[1]["train_penalty"] < free.curve[1]["train_penalty"]


@pytest.mark.parametrize(
    "member",
    [
        {},
        {"pooling": "max", "threshold": 0.7},
        {"method": "fattmil", "threshold": 0.85},
        {"method": "freg"},
        {"method": "faab", "threshold": 0.85},
    ],
)
def test_the_rd_penalty_closes_the_gap_and_still_beats_always_no(adult, device, member):
    outcomes = train_pack(adult, device, [{"alpha": 1}, {"alpha": 0.5}], epochs=10, **member)
    free, fair = map(val_metrics, outcomes)
    assert fair["rd"] < 0.07 < 0.12 < free["rd"]
    assert fair["accuracy"] > 0.8


@pytest.mark.parametrize("method", ["fmil", "fattmil"])
def test_the_weights_are_two_linear_layers_that_give_the_counts(adult, device, method):
    [trained] = train_pack(adult, device, [{"threshold": 0.3, "method": method}])
    test = adult["test"]
    one_hot = torch.nn.functional.one_hot(torch.tensor(test.codes).long(), adult.categories)
    features = torch.cat([torch.tensor(test.x), one_hot.sum(dim=1)], dim=1)
    layers = torch.nn.ModuleDict(
        {"hidden": torch.nn.Linear(features.shape[1], 64), "output": torch.nn.Linear(64, 1)}
    )
    layers.load_state_dict(
        {name: torch.tensor(trained.weights[name]) for name in layers.state_dict()}
    )
    score = layers["output"](layers["hidden"](features).relu()).sigmoid()
    counts = adult.tally("test")((score[:, 0] >= 0.3).numpy())
    # A score within rounding of the threshold may fall on either side.
    assert np.abs(counts.instances - trained.counts["test"].instances).max() <= 1


def test_the_penalty_closes_the_gaps_of_several_attributes_and_groups(adult, device):
    def with_age_bands(split):
        return replace(split, group={**split.group, "age": np.digitize(split.x[:, 0], [-0.5, 0.5])})

    attributes = {**adult.vocabulary.attributes, "age": ("young", "middle", "old")}
    data = replace(
        adult,
        splits={name: with_age_bands(split) for name, split in adult.splits.items()},
        vocabulary=replace(adult.vocabulary, attributes=attributes),
    )
    members = [{"alpha": 1}, {"alpha": 0.6}]
    free, fair = map(val_metrics, train_pack(data, device, members, epochs=10))
    assert max(fair["rd_sex"], fair["rd_age"]) < 0.08 < 0.12 < min(free["rd_sex"], free["rd_age"])
    assert fair["accuracy"] > 0.78


@pytest.mark.parametrize("kept", ["numbers", "categories"])
def test_numbers_alone_or_categories_alone_are_enough(adult, device, kept):
    def narrowed(split):
        field = "codes" if kept == "numbers" else "x"
        return replace(split, **{field: getattr(split, field)[:, :0]})

    data = replace(adult, splits={name: narrowed(split) for name, split in adult.splits.items()})
    assert (
        val_metrics(train_pack(data, device, [{"alpha": 1}], method="freg")[0])["accuracy"] > 0.78
    )
