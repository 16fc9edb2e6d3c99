"""What every built-in trainer must do, with each of its methods if it has several."""

from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

from fairtune.data.dataset import HELD_OUT
from fairtune.data.sources import AdultSettings
from fairtune.trainers.protocol import Failed, Job
from fairtune.trainers.registry import BUILT_IN
from tests.helpers import first_rows, same_weights, val_metrics, with_split
from tests.trainers.image_runs import with_assets

SHORT = {"epochs": 2, "bias_steps": 0, "rounds": 3, "patience": 0}
"""Each trainer gets those of these that it has."""
VARIANTS = {
    f"{trainer.name}-{method}": (trainer, {"method": method} if method else {})
    for trainer in BUILT_IN.values()
    for method in get_args(trainer.settings.annotations().get("method")) or [None]
}


def variants(wanted):
    """Run a test on only those trainers of which `wanted` holds."""
    names = [name for name, (trainer, _) in VARIANTS.items() if wanted(trainer)]
    return pytest.mark.parametrize("case", names, indirect=True)


every_variant = variants(lambda trainer: True)


@pytest.fixture(scope="module")
def first_outcomes():
    return {}


@pytest.fixture
def case(request, device, first_outcomes):
    """A short job, its outcome, what it reported, and the means to train it with a change."""
    trainer, chosen = VARIANTS[request.param]
    data = {
        "table": lambda: AdultSettings(name="adult", bags="none").load(),
        "bags": lambda: request.getfixturevalue("adult"),
        "images": lambda: first_rows(request.getfixturevalue("few_digits"), 256, 100),
    }[trainer.inputs[0]]()
    short = {key: SHORT[key] for key in SHORT.keys() & trainer.settings.annotations()}
    settings = trainer.settings(**short, **chosen)
    if chosen.get("method") in ("lle", "disc"):
        settings = with_assets(request.getfixturevalue("assets"), **short, **chosen)
    job = Job(data, [settings], seed=0, device=device)

    def train(**changes):
        [outcome] = trainer.train(replace(job, **changes))
        return outcome

    if (key := (request.param, device)) not in first_outcomes:
        heard = []
        first_outcomes[key] = train(on_epoch=lambda epoch, figures: heard.extend(figures)), heard
    trained, heard = first_outcomes[key]
    return SimpleNamespace(job=job, train=train, trained=trained, heard=heard)


@every_variant
def test_it_scores_every_held_out_instance(case):
    for split in HELD_OUT:
        assert case.trained.counts[split].instances.sum() == len(case.job.data[split].y)


@variants(lambda trainer: trainer.reports_epochs)
def test_it_reports_every_epoch_and_ends_with_the_last(case):
    curve = case.trained.curve
    assert case.heard[-len(curve) :] == list(curve)
    assert curve[-1]["val_accuracy"] == val_metrics(case.trained)["accuracy"]
    assert curve[1]["train_loss"] < curve[0]["train_loss"]
    assert all(name.startswith(("train_", "val_")) for name in curve[0])


@every_variant
def test_the_seed_fixes_its_numbers(case):
    other, again = case.train(seed=4), case.train()
    assert same_weights(case.trained.weights, again.weights)
    assert case.trained.curve == again.curve
    assert not same_weights(case.trained.weights, other.weights)


@every_variant
def test_no_held_out_label_reaches_the_weights(case):
    scrambled = case.job.data
    for split in HELD_OUT:
        scrambled = with_split(scrambled, split, y=np.roll(scrambled[split].y, 1))
    assert same_weights(case.trained.weights, case.train(data=scrambled).weights)


@variants(lambda trainer: trainer.uses_torch and "lr" in trainer.settings.annotations())
def test_divergence_is_a_failure_with_its_cause(case):
    outcome = case.train(settings=[case.job.settings[0].model_copy(update={"lr": 1e30})])
    assert isinstance(outcome, Failed)
    assert "diverged in epoch 1" in outcome.error
