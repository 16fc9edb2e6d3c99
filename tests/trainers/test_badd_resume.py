"""Checkpoints and early stopping."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fairtune.data.sources import FbBiasedMnistSettings
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.images.trainer import train, train_shared
from fairtune.trainers.protocol import Job, Stopped
from tests.helpers import first_rows, same_weights, with_split
from tests.trainers.image_runs import EveryEpoch

SHORT = {
    "epochs": 2,
    "head_epochs": 2,
    "batch_size": 32,
    "bias_epochs": 2,
    "bias_steps": 0,
    "width": 0.5,
}


@pytest.fixture(scope="module")
def two_biases():
    return first_rows(FbBiasedMnistSettings(name="fb-biased-mnist", q=0.5).load(), 70, 40)


def job_of(data, start=None, device="cpu", **settings):
    return Job(data, [BaddSettings(**SHORT | settings)], 0, device, checkpoint=EveryEpoch(start))


def assert_same(resumed, unbroken):
    assert same_weights(resumed.weights, unbroken.weights)
    assert (resumed.curve, resumed.steps) == (unbroken.curve, unbroken.steps)
    for split, counts in unbroken.counts.items():
        assert np.array_equal(resumed.counts[split].instances, counts.instances)


@pytest.mark.parametrize(
    ("settings", "epochs"),
    [
        ({"augment": "affine", "layer": 2, "mixed_precision": True}, 2 * 2 + 4),
        ({"fusion": "concat_keep", "schedule": "step", "decay_all": False}, 2 * 2 + 4),
        ({"bias_source": "projection", "bias_noise": 0.2, "head_balance": True}, 4),
        ({"method": "vanilla", "augment": "resized_crop"}, 4),
        ({"method": "groupdro", "dro_step": 0.5, "augment": "pad_crop"}, 4),
        ({"method": "bias_balance", "augment": "flip"}, 4),
        ({"method": "dfr", "dfr_epochs": 3}, 5),
    ],
)
def test_a_run_resumed_after_any_epoch_ends_as_an_unbroken_one(two_biases, settings, epochs):
    first = job_of(two_biases, **settings)
    [unbroken] = train(first)
    assert len(first.checkpoint.saved) == epochs
    for done, state in enumerate(first.checkpoint.saved, start=1):
        again = job_of(two_biases, state, **settings)
        assert_same(train(again)[0], unbroken)
        assert len(again.checkpoint.saved) == epochs - done


def test_a_run_can_be_resumed_again_and_again(two_biases):
    [unbroken], state = train(job_of(two_biases, augment="affine")), None
    for _ in range(8):
        [resumed] = train(job := job_of(two_biases, state, augment="affine"))
        state = job.checkpoint.saved[0]
    assert len(job.checkpoint.saved) == 1
    assert_same(resumed, unbroken)


def test_shared_bias_models_resume_within_and_between_attributes(two_biases):
    unbroken = train_shared(first := job_of(two_biases, augment="affine"))
    assert len(first.checkpoint.saved) == 4
    for done, state in enumerate(first.checkpoint.saved, start=1):
        again = job_of(two_biases, state, augment="affine")
        assert same_weights(train_shared(again), unbroken)
        assert len(again.checkpoint.saved) == 4 - done


def test_a_run_that_was_given_its_bias_models_resumes_with_or_without_them(two_biases):
    shared = train_shared(job_of(two_biases))
    [unbroken] = train(first := replace(job_of(two_biases), shared=shared))
    for given in (shared, None):
        again = replace(job_of(two_biases, first.checkpoint.saved[0]), shared=given)
        assert_same(train(again)[0], unbroken)


def test_a_timm_backbone_resumes_whatever_the_global_random_state(two_biases):
    few = first_rows(two_biases, train=4, held_out=2)
    settings = {"method": "vanilla", "backbone": "efficientnet_b0", "head_epochs": 0}
    [unbroken] = train(first := job_of(few, **settings))
    torch.rand(1)
    assert_same(train(job_of(few, first.checkpoint.saved[0], **settings))[0], unbroken)


def test_a_checkpoint_goes_from_any_device_to_the_cpu_and_back(two_biases, device):
    state, settings = None, {"method": "groupdro", "mixed_precision": False}
    for each in (device, "cpu", device):
        [trained] = train(job := job_of(two_biases, state, each, **settings))
        state = job.checkpoint.saved[0]
    [unbroken] = train(job_of(two_biases, **settings))
    losses = [[epoch["train_loss"] for epoch in each.curve] for each in (trained, unbroken)]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)


def heard_by_to_stop(job, stop_at=None):
    heard = {}

    def to_stop(epoch, val):
        heard[epoch] = val[0].counts.instances
        return [0] if epoch == stop_at else []

    return train(replace(job, to_stop=to_stop))[0], heard


def test_to_stop_hears_every_epoch_but_the_last_and_can_end_the_run(two_biases):
    whole, heard = heard_by_to_stop(job_of(two_biases))
    assert list(heard) == [1, 2, 3]
    stopped, heard = heard_by_to_stop(job_of(two_biases), stop_at=2)
    assert (stopped, list(heard)) == (Stopped(whole.curve[:2], steps=6), [1, 2])


@pytest.mark.parametrize("fusion", ["add", "concat", "concat_keep"])
def test_the_judged_epochs_are_scored_without_b(few_digits, fusion):
    # A projection's b follows the bias label, so other labels on val would move the predictions.
    relabelled = with_split(few_digits, "val", group={"background": np.zeros(300, np.int64)})
    jobs = [job_of(d, fusion=fusion, bias_source="projection") for d in (few_digits, relabelled)]
    first, second = (heard_by_to_stop(job)[1] for job in jobs)
    without_b = [e for e in (1, 2) if np.array_equal(first[e].sum(axis=0), second[e].sum(axis=0))]
    assert without_b == list(jobs[0].settings[0].judged_epochs())
    assert without_b == ([] if fusion == "concat_keep" else [1, 2])


@pytest.mark.parametrize("settings", [{"method": "dfr"}, {"head_epochs": 1, "head_balance": True}])
def test_a_run_that_rebalances_its_head_is_never_judged(settings):
    assert not BaddSettings(**settings).judged_epochs()
