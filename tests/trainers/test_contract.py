"""What every method of every trainer must do."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from fairtune.data.dataset import HELD_OUT
from fairtune.trainers.protocol import Failed, Job
from fairtune.trainers.registry import BUILT_IN
from tests.helpers import same_weights, val_metrics, with_split

METHODS = {
    method: trainer
    for trainer in BUILT_IN.values()
    for method in get_args(trainer.settings.annotations()["method"])
}


def train(job):
    return METHODS[job.settings[0].method].train(job)


@pytest.fixture(params=METHODS)
def job(request, adult, few_digits, device):
    trainer = METHODS[request.param]
    data = {"bags": adult, "images": few_digits}[trainer.inputs[0]]
    return Job(data, [trainer.settings(method=request.param, epochs=2)], seed=0, device=device)


def test_it_counts_every_held_out_instance_and_reports_its_last_epoch(job):
    heard = []
    [trained] = train(replace(job, on_epoch=lambda epoch, figures: heard.extend(figures)))
    for split in HELD_OUT:
        assert trained.counts[split].instances.sum() == len(job.data[split].y)
    assert heard[-len(trained.curve) :] == list(trained.curve)
    assert trained.curve[-1]["val_accuracy"] == val_metrics(trained)["accuracy"]
    assert trained.curve[1]["train_loss"] < trained.curve[0]["train_loss"]
    assert all(name.startswith(("train_", "val_")) for name in trained.curve[0])


def test_the_seed_fixes_its_numbers(job):
    [first], [other], [again] = (train(replace(job, seed=seed)) for seed in (3, 4, 3))
    assert same_weights(first.weights, again.weights)
    assert first.curve == again.curve
    assert not same_weights(first.weights, other.weights)


def test_no_held_out_label_reaches_the_weights(job):
    scrambled = job.data
    for split in HELD_OUT:
        scrambled = with_split(scrambled, split, y=np.roll(job.data[split].y, 1))
    assert same_weights(train(job)[0].weights, train(replace(job, data=scrambled))[0].weights)


def test_divergence_is_a_failure_with_its_cause(job):
    [outcome] = train(replace(job, settings=[job.settings[0].model_copy(update={"lr": 1e30})]))
    assert isinstance(outcome, Failed)
    assert "diverged in epoch 1" in outcome.error
